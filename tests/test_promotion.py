"""`promote` and `rollback`, and the paired bootstrap beneath them."""

import shutil
from dataclasses import replace

import cv2
import mlflow
import numpy as np
import pytest
from scipy.stats import bootstrap

import weedsight
from support import altered, register, run
from weedsight.app.places import tracking_uri
from weedsight.core.boxes import Boxes, LabelledBoxes
from weedsight.core.card import SavedModel
from weedsight.core.classes import PlantClass
from weedsight.data import sample
from weedsight.metrics.detection import coco_scores
from weedsight.metrics.paired import differences, mean_ap, ratio
from weedsight.tasks.comparison import _forgotten

NAME = "sample-swnet"


def client(output):
    return mlflow.MlflowClient(tracking_uri(output))


def champion(output, name=NAME):
    return int(client(output).get_model_version_by_alias(name, "champion").version)


def test_the_bound_is_scipys():
    rng = np.random.default_rng(0)
    totals = rng.integers(20, 200, 40)
    old, new = rng.binomial(totals, [[0.7], [0.68]])
    ours = differences({"iou": ratio(old, totals)}, {"iou": ratio(new, totals)}, np.arange(40))["iou"]
    theirs = bootstrap(
        (old, new, totals),
        lambda a, b, n: (b.sum() - a.sum()) / n.sum(),
        paired=True,
        method="percentile",
        alternative="greater",
        rng=rng,
    )
    assert (ours.champion, ours.challenger) == pytest.approx((old.sum() / totals.sum(), new.sum() / totals.sum()))
    assert ours.least == pytest.approx(theirs.confidence_interval.low, abs=0.002)


@pytest.mark.parametrize("seed", range(4))
def test_a_draws_map_is_cocos_on_the_drawn_images(seed):
    rng, labelled, found = np.random.default_rng(seed), [], []
    for count in rng.integers(0, 9, 8):
        corners = (
            np.tile(rng.uniform(0, 200, (count, 2)), 2) + np.c_[np.zeros((count, 2)), rng.uniform(20, 60, (count, 2))]
        )
        labelled.append(LabelledBoxes(corners, rng.integers(1, 3, count), rng.random(count) < 0.15))
        guesses = np.tile(corners, (2, 1)) + rng.normal(0, 3, (2 * count, 4))
        found.append(Boxes(guesses, rng.random((2 * count, 2)) / 2))
    classes, score = [PlantClass(name=name) for name in "ab"], mean_ap(labelled, found)
    for drawn in (np.arange(8), rng.integers(0, 8, 8)):
        expected = coco_scores([labelled[i] for i in drawn], [found[i] for i in drawn], classes)["map"]
        assert score(np.bincount(drawn, minlength=8)[None]) == pytest.approx([expected], abs=1e-6)


def test_an_equal_challenger_is_promoted_and_one_command_rolls_back(model, tmp_path):
    register(tmp_path, "swnet", model.folder, model.folder, model.folder)
    verdict = run("promote", tmp_path, model=f"{NAME}/2").metrics
    assert (verdict["promoted"], champion(tmp_path), set(verdict["test"])) == (True, 2, {"best", "fast"})
    scores = run("evaluate", tmp_path).metrics["test"]
    assert {name: one["champion"] for name, one in verdict["test"]["best"].items()} == pytest.approx(
        {name: scores[name] for name in ("weed_iou", "weeds_found")}
    )
    tags = client(tmp_path).get_model_version(NAME, "2").tags
    assert (tags["promotion.promoted"], tags["promotion.fast.weeds_found.least"]) == ("True", "0.0")
    assert "champion already" in run("promote", tmp_path, model=f"{NAME}/2").stderr

    client(tmp_path).set_registered_model_alias(NAME, "champion", 3)  # As MLflow's UI does.
    assert weedsight.load(NAME, tmp_path).name == f"{NAME}/3"
    for earlier in (2, 1):
        assert run("rollback", tmp_path, model=NAME).metrics["champion"] == f"{NAME}/{earlier}"
        assert champion(tmp_path) == earlier
    assert "no champion before" in run("rollback", tmp_path, model=NAME).stderr


@pytest.mark.parametrize("quality", ["best", "fast"])
def test_a_challenger_with_one_worse_network_stays_the_challenger(model, tmp_path, quality):
    register(tmp_path, "swnet", model.folder, altered(model, tmp_path / "timid", quality, threshold=0.999))
    verdict = run("promote", tmp_path).metrics
    assert (verdict["promoted"], champion(tmp_path)) == (False, 1)
    assert all(f"its {quality} network" in objection for objection in verdict["objections"])
    assert "stays the champion" in client(tmp_path).get_model_version(NAME, "2").tags["promotion.verdict"]


def test_data_that_either_model_learned_from_is_refused_even_if_saved_again(model, photos, tmp_path):
    unlearned = shutil.copytree(model.folder, tmp_path / "unlearned")
    model.card.model_copy(update={"learned_from": []}).write(unlearned)
    output, again = tmp_path / "out", shutil.copytree(photos / "val", tmp_path / "again/photos")
    register(output, "swnet", model.folder, unlearned)
    shutil.copy(photos / "dataset.yml", again)
    assert f"{NAME}/1 learned from it" in run("promote", output, source=again).stderr
    for path in again.glob("Imgs/*.png"):
        cv2.imwrite(path.with_suffix(".jpg"), cv2.imread(path))
        path.unlink()
    assert "learned from its ground" in run("promote", output, source=again).stderr

    sample.write_photos(again, 7, {"new": 3})
    assert "Only 3 held-out images" in run("promote", output, source=again).stderr
    assert champion(output) == 1
    sample.write_photos(again, 7, {"new": 5})
    verdict = run("promote", output, source=again).metrics
    assert (verdict["resampled"], verdict["warnings"]) == ("5 images", ["6 images are refused; the report lists them."])


def test_a_copy_that_joins_the_training_folder_later_is_refused(model, photos, tmp_path):
    grown, folder = shutil.copytree(photos, tmp_path / "photos"), shutil.copytree(model.folder, tmp_path / "model")
    model.card.model_copy(update={"sources": (str(grown), None)}).write(folder)
    for path in grown.glob("train/*/patch_0000.png"):
        name = "again.jpg" if path.parent.name == "Imgs" else "again.png"
        cv2.imwrite(grown / "test" / path.parent.name / name, cv2.imread(path, cv2.IMREAD_UNCHANGED))
    register(tmp_path / "out", "swnet", folder, folder)
    verdict = run("promote", tmp_path / "out", source=grown).metrics
    assert (verdict["resampled"], verdict["warnings"]) == ("6 images", ["1 images are refused; the report lists them."])


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("weed:weed dock:weed", "dock:weed", ["weed"]),
        ("dock:weed thistle:weed", "dock:weed thistle:", ["thistle"]),
        ("weed:weed", "dock:weed thistle:weed", []),
        ("dock:weed", "weed:weed", []),
        ("dock: beet:", "dock:weed beet:crop", []),
    ],
)
def test_a_weed_that_the_challenger_lost_is_an_objection(model, old, new, lost):
    def knowing(text):
        pairs = (one.split(":") for one in text.split())
        classes = [PlantClass(name=name, role=role or None) for name, role in pairs]
        return replace(model, card=model.card.model_copy(update={"classes": classes}))

    assert _forgotten(knowing(old), knowing(new)) == lost


def test_a_classifier_that_mixes_up_its_classes_is_not_promoted(plant_run, tmp_path):
    good, muddled = SavedModel.open(plant_run.path("Model")), tmp_path / "muddled"
    good.card.model_copy(update={"classes": good.card.classes[::-1]}).write(shutil.copytree(good.folder, muddled))
    register(tmp_path / "out", "ccnn", good.folder, muddled)
    verdict = run("promote", tmp_path / "out", source=good.card.sources[0], model="ccnn").metrics
    accuracy = verdict["test"]["best"]["accuracy"]
    assert not verdict["promoted"]
    assert (accuracy["champion"], accuracy["challenger"]) == pytest.approx(
        (plant_run.metrics["test"]["accuracy"], 1 / 3), abs=0.1
    )
