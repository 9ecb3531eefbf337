"""Predictions become label files, people correct those, and the next version learns from them."""

import json
import shutil

import numpy as np
import pytest
import rasterio
import yaml
from PIL import Image

from support import TINY, register, run, write_raster
from weedsight.data import sample
from weedsight.data.labels.annotation import Annotation
from weedsight.data.sources.ingest import ingest
from weedsight.labelling.picking import diverse_picks
from weedsight.tasks.segmentation.prediction import PixelPrediction
from weedsight.tasks.segmentation.predictor import SegmentationPredictor


def test_corrected_files_train_the_next_version(model, tmp_path, cache):
    sample.write_photos(tmp_path / "photos", 5, {"new": 8})
    result = run("predict", tmp_path / "out", source=tmp_path / "photos", model=model.folder, label_format="labelme")
    labels = result.path("Labels")
    drafts = ingest(labels, cache)
    assert list(drafts.table["digest"]) == list(ingest(tmp_path / "photos", cache).table["digest"])
    assert (drafts.about.classes, drafts.by_model.all()) == (model.card.classes, True)
    for index, name in enumerate(drafts.table["name"]):
        drawn, said = drafts.labels(index), np.array(Image.open(result.path("Predictions") / f"classes/{name}.png"))
        assert ((drawn == said) & (said > 0)).sum() / ((drawn > 0) | (said > 0)).sum() > 0.9

    for path in sorted(labels.rglob("*.json"))[:4]:
        content = json.loads(path.read_bytes())
        assert (path.parent / content["imagePath"]).exists()
        content["shapes"][0]["points"][0][0] += 0.5
        path.write_text(json.dumps(content, indent=2))
    trained = run("swnet", tmp_path / "out", source=labels, base=model.folder, extra=TINY).metrics
    assert trained["warnings"] == ["4 of 8 images are model-labelled: their files are as `predict` wrote them."]
    assert trained["test"]["weed_iou"] > 0.6

    run("predict", tmp_path / "out", source=tmp_path / "photos", model=model.folder, label_format="labelimg")
    run("prune", tmp_path / "out")
    assert len(list(labels.rglob("*.json"))) == 8


def test_a_hole_and_a_plant_within_it_are_drawn(model):
    classes = np.zeros((80, 90), np.uint8)
    classes[10:70, 10:80], classes[20:60, 20:70], classes[30:40, 30:45], classes[0:5, 85:] = 2, 0, 1, 1
    probabilities = (classes == np.arange(3)[:, None, None]) * np.uint8(255)
    shapes = PixelPrediction(SegmentationPredictor(None, model.card, "best"), probabilities, None).draft(True).shapes
    np.testing.assert_array_equal(Annotation((90, 80), shapes=shapes).paint(model.card.classes)[0], classes)


def test_the_tiles_that_puzzle_the_model_are_picked_with_their_bands_and_place(model, tmp_path, cache):
    pixels, labels = sample.scene((768, 1024), 0.1, np.random.default_rng(3))
    for column, row in ((0, 2), (3, 0)):  # Their plants lie between crop and weed.
        part = np.s_[row * 256 : row * 256 + 256, column * 256 : column * 256 + 256]
        pixels[part][labels[part] > 0, 3] = 182
    source = write_raster(tmp_path / "flight/field.tif", pixels, descriptions=["red", "green", "blue", "nir"])
    source.with_suffix(".yml").write_text("synthetic: true")
    given = {"source": source, "tile_size": 256, "pick": 6}
    result = run("predict", tmp_path / "out", model=model.folder, **given)
    assert set(list(result.metrics["picked"])[:2]) == {"field_0_2", "field_3_0"}
    tiles = ingest(result.path("Labels"), cache)
    np.testing.assert_array_equal(
        tiles.array(list(tiles.table["name"]).index("field_3_0"), "pixels"), pixels[:256, 768:]
    )
    with rasterio.open(result.path("Labels") / "geotiff/field_3_0.tif") as tile, rasterio.open(source) as field:
        assert (tile.crs, tile.xy(0, 0)) == (field.crs, pytest.approx(field.xy(0, 768)))

    later = run("swnet", tmp_path / "out", source=result.path("Labels"), base=model.folder, extra=TINY)
    assert "of the scored images are model-labelled" in later.report
    for name in ("1", "2"):  # As docs/labelling.md has users join their rounds.
        shutil.copytree(result.path("Labels"), tmp_path / "rounds" / name)
    shutil.copy(result.path("Labels") / "dataset.yml", tmp_path / "rounds")
    assert (len(joined := ingest(tmp_path / "rounds", cache)), joined.about.bands) == (12, tiles.about.bands)
    again = run("predict", tmp_path / "out", model=later.path("Model"), **given | {"pick": 12}).metrics["picked"]
    assert set(again).isdisjoint(result.metrics["picked"])
    assert len(again) == 6


def test_ground_that_was_learned_in_smaller_tiles_is_not_picked(model, tmp_path, cache):
    sample.write_field(tmp_path / "flight", 0, (256, 768))
    tiles = ingest(source := tmp_path / "flight/field.tif", cache, tile=128).table
    learned = list(tiles["digest"][tiles["name"].str.match("field_[2-5]_")])
    folder = shutil.copytree(model.folder, tmp_path / "model")
    model.card.model_copy(update={"learned_from": learned, "tile": 128}).write(folder)
    assert list(run("predict", tmp_path / "out", source=source, model=folder, tile_size=256).metrics["picked"]) == [
        "field_0_0"
    ]


def test_a_pick_makes_its_like_less_worth():
    looks = np.array([[0, 0], [0.01, 0], [5, 5], [5, 0]])
    assert diverse_picks(np.array([10.0, 9, 3, 0]), looks, 3) == [0, 2, 1]


def test_a_classifier_sets_a_flag(plant_run, cache):
    poppies = plant_run.output.parent / "plants/test/poppy"
    labels = run("predict", plant_run.output, source=poppies, model="ccnn", label_format="labelme").path("Labels")
    images = ingest(labels, cache, whole_images=True)
    assert {images.about.classes[index - 1].name for index in images.stack("counts").argmax(1)} == {"poppy"}
    assert list(yaml.safe_load((labels / "dataset.yml").read_bytes())["classes"]) == ["=flax", "fat hen", "poppy"]
    assert (
        "only boxes" in run("predict", plant_run.output, source=poppies, model="ccnn", label_format="labelimg").stderr
    )


def test_map_says_when_a_newer_version_is_not_in_use(model, tmp_path, caplog):
    register(tmp_path, "swnet", model.folder, model.folder)
    sample.write_field(tmp_path / "flight", 0, (256, 256))
    result = run("map", tmp_path, source=tmp_path / "flight/field.tif", overrule=True)
    assert (result.metrics["model"], "give model=sample-swnet/2" in caplog.text) == ("sample-swnet/1", True)
