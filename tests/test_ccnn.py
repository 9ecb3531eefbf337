"""Cleaning, the CCNN, and `ccnn` as users type it."""

import shutil

import cv2
import pandas as pd
import pytest

from support import TINY_CCNN, card_of, parameters, plant_picture, run, soil, write_image, write_plant_folders
from weedsight.data import sample
from weedsight.data.sampling.cleaning import cleaned, faults
from weedsight.data.sources.ingest import ingest
from weedsight.models import networks


def weights_of(architecture, classes):
    card = card_of("classify", architecture, classes=[{"name": str(n)} for n in range(classes)])
    return sum(weight.numel() for weight in networks.build(card, "best").parameters())


def test_the_ccnn_has_the_papers_size_and_the_default_no_more():
    assert weights_of({"kind": "ccnn"}, 4) == pytest.approx(1.5e6, rel=0.02)
    assert weights_of(parameters().ccnn.for_plants.network, 12) <= 1.5e6


def test_cleaning_finds_poor_images_in_training_alone(tmp_path, cache):
    for part in ("train", "test"):
        good = [soil(96, 96, seed + 20 * (part == "test")) for seed in range(9)]
        poor = {"twin": good[0], "blurred": cv2.GaussianBlur(good.pop(), (0, 0), 6), "dark": good.pop() // 40}
        for name, pixels in [*enumerate(good), *poor.items(), ("white", cv2.add(soil(96, 96, 99), (190,) * 3))]:
            write_image(tmp_path / part / "dock" / f"{name}.{'jpg' if name == 'twin' else 'png'}", pixels)
    images = ingest(tmp_path, cache, whole_images=True)
    left_out = cleaned(images, faults(images, parameters().ccnn.cleaning)).about.left_out
    assert {name: cause.partition(":")[0] for name, cause in left_out.items()} == {
        "train/dock/twin": "a duplicate of train/dock/0",
        "train/dock/blurred": "blurred",
        "train/dock/dark": "badly exposed",
        "train/dock/white": "badly exposed",
    }


def test_a_stranger_comes_out_as_unknown(plant_run, tmp_path):
    assert plant_run.metrics["test"]["accuracy"] == 1
    for part in ("ROC", "Mistakes", "Cleaning", "Validation: Accuracy", "Weighted F1", "Latency"):
        assert part in plant_run.report
    for n in range(6):
        write_image(tmp_path / f"=flax{n}.png", plant_picture((40, 40, 220), 500 + n))
        write_image(tmp_path / f"stranger{n}.png", plant_picture((240, 240, 30), 600 + n))
    result = run("predict", plant_run.output, source=tmp_path, model="ccnn@champion", overrule=True)
    verdicts = pd.read_csv(result.path("Predictions") / "plants.csv")["class"].tolist()
    assert verdicts[:6].count("'=flax") >= 4  # It stays text in a spreadsheet.
    assert verdicts[6:] == ["unknown"] * 6


def test_outlines_give_soil_as_a_class_and_a_dense_form_that_maps(tmp_path):
    dense = "ccnn.dense.crop=64,ccnn.dense.training.steps=60,ccnn.dense.training.validations=1"
    sample.write_photos(tmp_path / "photos", 0, {"train": 4, "val": 1, "test": 1})
    result = run("ccnn", tmp_path / "out", source=tmp_path / "photos", extra=f"{TINY_CCNN},{dense}")
    assert list(result.metrics["test"]["f1"]) == ["weed", "crop", "soil"]
    assert result.metrics["dense"]["test"]["iou"]["crop"] > 0.6
    sample.write_field(tmp_path / "flight", 0, (300, 400))
    mapped = run("map", tmp_path / "out", source=tmp_path / "flight/field.tif", model="sample-ccnn@champion")
    assert mapped.metrics["stands"]["crop"]["plants"] > 10


def test_the_papers_recipe_trains_the_ccnn(tmp_path):
    plants, extra = (
        write_plant_folders(tmp_path / "plants", 10),
        "ccnn.classifier.training={steps: 12, batch: 4, validations: 1}",
    )
    result = run("ccnn", tmp_path / "out", "--env=paper", source=plants, extra=extra)
    assert result.metrics["cost"]["parameters"] == weights_of({"kind": "ccnn"}, 3)


def test_the_comparison_takes_any_timm_network(tmp_path):
    arms = "ccnn_ablation.trained=Default,test_vit,ccnn_ablation.measured=CCNN,"
    arms += "ccnn.classifier.training.steps=2"
    result = run(
        "ccnn_ablation",
        tmp_path / "out",
        source=write_plant_folders(tmp_path / "plants", 10),
        extra=f"{TINY_CCNN},{arms}",
    )
    rows = result.metrics["test"]
    assert [("accuracy" in row, row.get("pretrained")) for row in rows.values()] == [(True, False)] * 2 + [
        (False, None)
    ]
    convolutions = sum(
        9 * a * b * (256 >> n) ** 2
        for n, (a, b) in enumerate(zip((3, 16, 32, 64, 128), (16, 32, 64, 128, 256), strict=True))
    )
    assert rows["CCNN"]["gflop"] == pytest.approx(2 * convolutions / 1e9, rel=0.01)


def test_one_class_is_refused(tmp_path):
    plants = write_plant_folders(tmp_path / "plants", 10)
    for folder in [*plants.glob("*/poppy"), *plants.glob("*/=flax")]:
        shutil.rmtree(folder)
    assert "needs two classes" in run("ccnn", tmp_path / "out", source=plants, extra=TINY_CCNN).stderr
