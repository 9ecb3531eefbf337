"""What a model may be trusted with, and labels that would teach it wrongly."""

import json
import shutil

import geopandas as gpd
import mlflow
import numpy as np
import pytest
from scipy.stats import binomtest

from support import TINY, altered, parameters, register, run, write_image
from weedsight.app.places import tracking_uri
from weedsight.checks.verdict import judged, least_share, verdict_from_holdout, verdict_on
from weedsight.core.classes import IGNORE, PlantClass, require_roles
from weedsight.data import sample
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import ingest
from weedsight.errors import BadFilesError, DataError
from weedsight.tasks.segmentation.training import plan

UNFIT = {"weed_iou": 0.015, "weeds_found": 1, "miou": 0.4}


@pytest.mark.parametrize(("found", "count"), [(6, 6), (0, 9), (120, 129), (1, 2)])
def test_the_least_share_is_scipys(found, count):
    theirs = binomtest(found, count, alternative="greater").proportion_ci(0.95, "wilson").low
    assert least_share(found / count, count) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    ("validation", "weeds", "grade"),
    [
        ({"weed_iou": 0.6, "weeds_found": 0.93}, 130, "fit"),
        ({"weed_iou": 0.9, "weeds_found": 1}, 20, "doubtful"),
        ({"weed_iou": 0.6, "weeds_found": 0.83}, 130, "doubtful"),
        ({"weed_iou": 0.3, "weeds_found": 0.99}, 500, "doubtful"),
        ({"map50": 0.5}, 0, "doubtful"),
        ({"map50": 0.6, "weeds_found": 0.43}, 40, "unfit"),
        (UNFIT, 6, "unfit"),
    ],
)
def test_the_rule(validation, weeds, grade):
    assert judged(validation, weeds).grade == grade


def test_an_older_model_and_map_are_judged_by_their_holdout(model, tmp_path):
    network = model.card.networks["best"]
    old = type(model).open(altered(model, tmp_path / "old", validation_weeds=None))
    assert verdict_on(old) == verdict_on(model)
    assert f"of {network.validation_weeds} weeds" in verdict_on(model).reason
    assert verdict_from_holdout(model.holdout("best"), network.threshold).grade == verdict_on(model).grade == "fit"
    assert verdict_from_holdout(model.holdout("best"), 1.01).grade == "unfit"


def test_an_unfit_model_is_no_champion_and_prescribe_stops_at_it(model, tmp_path):
    register(tmp_path, "swnet", altered(model, tmp_path / "unfit", validation=UNFIT))
    assert "no champion, since sample-swnet/1 is unfit" in run("map", tmp_path).stderr
    assert run("map", tmp_path, model="sample-swnet/1", quality="best").metrics["verdict"]["grade"] == "unfit"
    assert "unfit to spray by" in run("prescribe", tmp_path).stderr
    assert "The model is unfit" in run("prescribe", tmp_path, overrule="true").metrics["warnings"][-1]

    register(tmp_path, "swnet", model.folder, tmp_path / "unfit")
    assert "unfit" in run("promote", tmp_path).metrics["objections"][0]
    aliases = mlflow.MlflowClient(tracking_uri(tmp_path)).get_registered_model("sample-swnet").aliases
    assert int(aliases["champion"]) == 2
    assert "no champion before" in run("rollback", tmp_path, model="sample-swnet").stderr


def test_the_sheet_names_the_crop_and_no_figure_passes_for_the_fields(sample_run):
    sheet = (sample_run.path("Prescription") / "operator_sheet.html").read_text("utf-8")
    assert "It knows the crop crop" in sheet and "no figure of this flight" in sheet
    assert "Nothing here was measured on this flight" in sample_run.paths("Report")[-1].read_text("utf-8")


@pytest.mark.parametrize("kept", [{"weed": 0.15, "crop": 0.1}, {"weed": 0.2, "crop": 1}, {"weed": 1, "crop": 1}])
def test_plants_with_no_label_are_never_taught_as_soil(tmp_path, cache, kept):
    sample.write_field(tmp_path, 2, (1024, 1536))
    whole = ingest(tmp_path / "field.tif", cache)
    plants = gpd.read_file(tmp_path / "field.geojson")
    plants[np.random.default_rng(0).random(len(plants)) < plants["label"].map(kept)].to_file(tmp_path / "field.geojson")
    some = ingest(tmp_path / "field.tif", cache)
    assert some.about.partly_labelled == (kept["weed"] < 1)
    truth, taught = (
        np.concatenate([images.labels(list(images.table["name"]).index(name)).ravel() for name in some.table["name"]])
        for images in (whole, some)
    )
    assert (taught[truth == 1] == 0).mean() < 0.01
    assert (taught[truth == 0] == 0).mean() > 0.5
    assert some.stack("counts").sum() == (taught != IGNORE).sum()


def test_a_crop_that_has_no_labels_at_all_is_still_taught_as_no_weed(tmp_path, cache):
    sample.write_field(tmp_path, 2, (1024, 1024))
    gpd.read_file(tmp_path / "field.geojson").query("label == 'weed'").to_file(tmp_path / "field.geojson")
    about = ingest(tmp_path / "field.tif", cache).about
    assert not about.partly_labelled and "count as the crop" in about.notes[-1]


@pytest.mark.parametrize(
    ("classes", "asks"),
    [
        ("soy: caruru: grass:", True),
        ("weed:weed crop:crop dock:", True),
        ("weed:weed potato:", False),
        ("weed:", False),
    ],
)
def test_roles_are_asked_for_where_they_are_not_plain(classes, asks):
    classes = [PlantClass(name=name, role=role or None) for name, role in (one.split(":") for one in classes.split())]
    if asks:
        with pytest.raises(DataError, match=f'"{classes[-1].name}": {{role: \\?}}'):
            require_roles(classes, "photos")
    else:
        assert require_roles(classes, "photos") is None


def test_training_and_scoring_ask_for_roles(model, photos, tmp_path):
    source = shutil.copytree(photos, tmp_path / "photos")
    (source / "dataset.yml").write_text(
        "synthetic: true\nclasses: {weed: {colour: [255, 0, 0]}, crop: {colour: [0, 255, 0]}}"
    )
    assert "Which classes" in run("swnet", tmp_path / "out", source=source, extra=TINY).stderr
    card = json.loads((shutil.copytree(model.folder, tmp_path / "old") / "card.json").read_bytes())
    (tmp_path / "old/card.json").write_text(json.dumps(card | {"classes": [{"name": "weed"}, {"name": "crop"}]}))
    assert "Which classes" in run("evaluate", tmp_path / "out", source=source, model=tmp_path / "old").stderr


def test_a_mask_that_names_no_class_marks_the_weed(tmp_path, cache):
    pixels, labels = sample.scene((128, 128), 0.9, np.random.default_rng(0))
    write_image(tmp_path / "set/a.png", pixels[..., :3])
    write_image(tmp_path / "set/a_mask.png", (labels == 1) * np.uint8(255))
    crop, dock, grass = (PlantClass(name=n, role=r) for n, r in (("beet", "crop"), ("dock", "weed"), ("grass", "weed")))
    np.testing.assert_array_equal(ingest(tmp_path / "set", cache, known=[crop, dock]).labels(0), (labels == 1) * 2)
    with pytest.raises(BadFilesError, match="which of dock, grass it marks"):
        ingest(tmp_path / "set", cache, known=[crop, dock, grass])


def test_training_on_a_base_converts_a_stated_scale_as_prediction_does(model, photos, tmp_path, cache):
    source = shutil.copytree(photos, tmp_path / "photos")
    (source / "dataset.yml").write_text((photos / "dataset.yml").read_text() + "scale: 510\n")
    images = split(ingest(source, cache), parameters().split, 0)
    card = plan(images, parameters().swnet, model)
    np.testing.assert_allclose(ModelImages(images, card).pixels(0), images.array(0, "pixels") / 2)
    assert np.multiply(card.familiar.brightness, 2) == pytest.approx(np.array(model.card.familiar.brightness), rel=0.02)
