"""Collages, patches, the ranking scores, and `xpressweed` as users type it."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import average_precision_score

from support import parameters, run, soil, write_image
from weedsight.core.bands import RGB
from weedsight.core.card import SavedModel
from weedsight.core.classes import IGNORE
from weedsight.data import sample
from weedsight.data.sampling.augment import recoloured
from weedsight.data.sampling.collages import leaf_mask, make_collages
from weedsight.data.sampling.crops import Crops
from weedsight.data.sampling.settings import AugmentSettings, CollageSettings
from weedsight.data.sampling.splits import split
from weedsight.data.sources.cache import Decoded
from weedsight.data.sources.ingest import ingest
from weedsight.data.sources.patches import cut_patches, limit_patches
from weedsight.methods.rehearsing import with_old_images
from weedsight.metrics.ranking import RankingScores

SMALL = [
    "collages={count: 8, side: 64, leaves: 3}",
    "for_fcn.network.widths=8,8,16,16,16,16",
    "meta.steps=2",
    "meta.episode={ways: 2, support: 2, query: 1}",
    "meta.training.validations=1",
    "patch=64,64",
    "segmenter.flips=false",
    "segmenter.crop=64",
    "segmenter.network.encoder=test_resnet",
    "segmenter.training.pretrained=false",
    "segmenter.training.validations=1",
]


def small(*more):
    return ",".join(f"xpressweed.{setting}" for setting in (*SMALL, *more))


@pytest.mark.parametrize("ground", ["black", "white", "soil"])
def test_a_leaf_is_cut_from_any_background(ground):
    truth = cv2.ellipse(np.zeros((128, 160), np.uint8), ((80, 64), (120, 70), 20), 1, -1)
    pixels = {"black": 0, "white": 1, "soil": soil(128, 160) / 255}[ground] * np.full((128, 160, 3), 255)
    pixels[truth > 0] = (50, 140, 40)
    pixels[60:66, 70:76] = pixels[0, 0]  # A spot in the background's colour is still leaf.
    mask = leaf_mask(pixels.astype(np.uint8))
    assert (mask & truth).sum() / (mask | truth).sum() > 0.92


def test_collages_have_exact_masks_and_keep_their_leaves_apart(tmp_path, cache):
    colours = np.array([(255, 0, 255), (0, 255, 255)])
    for name, colour in zip("ab", colours, strict=True):
        for n in range(8):
            leaf = cv2.circle(np.zeros((64, 64, 4), np.uint8), (32, 32), 18 + n, (*colour.tolist(), 255), -1)
            (tmp_path / name).mkdir(exist_ok=True)
            Image.fromarray(leaf if n % 2 else leaf[..., :3]).save(tmp_path / name / f"leaf{n}.png")
    leaves = split(ingest(tmp_path, cache, whole_images=True), parameters().split, 0)
    collages = make_collages(leaves, CollageSettings(count=12, side=96, leaves=4), 0)
    side_of = dict(zip(leaves.table["name"], leaves.table["split"], strict=True))
    for (pixels, labels), row in zip(collages, collages.table.itertuples(), strict=True):
        assert {side_of[name] for name in row.leaves} == {row.split}
        for index, colour in enumerate(colours, 1):
            shown = (pixels == colour).all(2)
            assert (labels[shown] == index).all()
            assert shown.sum() >= 0.8 * (labels == index).sum()
    assert set(collages.table["split"]) == {"train", "val", "test"}


def test_patches_cover_a_training_image_once(tmp_path, cache):
    sample.write_photos(tmp_path, 0, {"train": 1, "test": 1}, 200)
    images = ingest(tmp_path, cache)
    patches = cut_patches(images, (64, 96))
    assert patches.table["split"].value_counts().to_dict() == {"train": 6, "test": 1}
    pieces = [pixels for pixels, _ in patches.part("train")]
    assert (np.vstack([np.hstack(pieces[row : row + 2]) for row in (0, 2, 4)]) == images.part("train")[0][0]).all()
    two, four = (set(limit_patches(patches, count, 0).table["name"]) for count in (2, 4))
    assert (len(two), len(four), two < four) == (3, 5, True)


def test_the_papers_flip_and_zoom_move_image_and_mask_alike():
    labels = np.zeros((64, 96), np.uint8)
    labels[10:30, 12:40] = 1
    settings = parameters(env="paper").xpressweed.segmenter.augment
    crops = Crops([(labels[..., None].repeat(3, 2) * 200, labels)], np.array([[0, 1]]), (96, 64), settings)
    pixels, masks = crops.batch(0, 30, 0)
    assert ((pixels[..., 0] > 100) == masks).mean() > 0.998
    assert 8 < (masks[:, 20, 25] == 1).sum() < 22  # Half are mirrored ...
    assert not masks[:, 40:].any()  # ... and none is upside down.
    assert np.ptp(masks.sum((1, 2))) > 0.2 * labels.sum()


@pytest.mark.parametrize("setting", [{"shadow": 1}, {"noise": 1}, {"hue": 0.1}, {"saturation": 0.5}, {"light": 0.3}])
def test_each_change_of_light_does_what_it_says(setting):
    plain = torch.tensor([0.2, 0.5, 0.3]).view(1, 3, 1, 1).repeat(4, 1, 32, 32)
    changed = recoloured(plain.clone(), RGB, AugmentSettings(**setting), np.random.default_rng(0))
    assert not torch.allclose(changed, plain, atol=1e-3)
    assert (changed.std((2, 3)).max() > 1e-4) == ("shadow" in setting or "noise" in setting)
    if "shadow" in setting:
        assert set((changed / plain).round(decimals=3).unique().tolist()) == {0.5, 1, 1.5}
    if "hue" in setting or "saturation" in setting:
        assert torch.allclose(changed.mean(1), plain.mean(1))


def test_average_precision_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(np.array([0, 0, 0, 1, 2, 255], np.uint8), (3, 40, 40))
    truth = labels[:, None] == np.arange(3)[:, None, None]
    probabilities, scores = (
        (rng.integers(0, 200, truth.shape) + 55 * truth).astype(np.uint8),
        RankingScores(list("abc")),
    )
    for layers, image in zip(probabilities, labels, strict=True):
        scores.add(layers, layers.argmax(0).astype(np.uint8), image)
    true, said = (np.moveaxis(array, 1, 3)[labels != 255] for array in (truth, probabilities))
    ours = scores.results()
    assert list(ours["ap"].values()) == pytest.approx(average_precision_score(true, said, average=None))
    assert ours["micro_auprc"] == pytest.approx(average_precision_score(true, said, average="micro"))


def test_map_over_iou_thresholds_by_hand():
    """The surer region has an IoU of 0.72 and the other of 1: AP is 1 at five thresholds, and 1/4 at five."""
    scores, labels = RankingScores(["background", "weed"]), np.ones((1, 100), np.uint8)
    for right, sure in ((72, 250), (100, 200)):
        predicted = (np.arange(100) < right).astype(np.uint8)[None]
        scores.add(np.stack([255 - predicted * sure, predicted * sure]), predicted, labels)
    assert scores.results()["map_over_iou"] == pytest.approx(0.625)


def test_the_papers_recipe_trains_its_prior_once(tmp_path):
    extra = small("segmenter.training.steps=4", "meta.training.steps=3", "patch=128,128")
    first, second = (run("xpressweed", tmp_path, "--env=paper", extra=extra) for _ in range(2))
    assert "Training (best)" in first.stderr
    assert "Training (best)" not in second.stderr
    assert (second.metrics["model"], second.metrics["prior"]["model"]) == (
        "sample-xpressweed/2",
        "sample-xpressweed-prior/1",
    )
    assert SavedModel.open(second.path("Model")).card.networks["best"].architecture.kind == "fcn"
    assert second.report.index("mIoU") < second.report.index("Accuracy")

    sample.write_photos(real := tmp_path.with_name(f"{tmp_path.name}-real"), 0, {"train": 2, "val": 1, "test": 1}, 64)
    (real / "dataset.yml").write_text((real / "dataset.yml").read_text().replace("synthetic: true", ""))
    assert "Give leaves=DIR" in run("xpressweed", tmp_path, "--env=paper", source=real).stderr
    refused = run("xpressweed", tmp_path, "--env=paper", source=real, prior="sample-xpressweed-prior/1")
    assert "generated leaves" in refused.stderr


def test_a_new_weed_is_added_from_labels_of_it_alone(model, sample_run, tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 4), ("val", 2), ("test", 2)):
        for n in range(count):
            pixels, mask = sample.scene((128, 128), 0.4, rng)[0], np.zeros((128, 128), np.uint8)
            pixels[cv2.circle(mask, rng.integers(20, 108, 2).tolist(), 14, 1, -1) > 0] = (200, 60, 170, 170)
            for folder, layer in (("Imgs", pixels[..., :3]), ("NIR", pixels[..., 3]), ("GT", mask)):
                write_image(tmp_path / "new" / part / folder / f"{n}.png", layer)
    (tmp_path / "new/dataset.yml").write_text("classes: {thistle: {role: weed}}\nsynthetic: true")
    extra = "xpressweed.for_adding.training.steps=80,xpressweed.segmenter.crop=64,xpressweed.rehearse=true"
    result = run("xpressweed", tmp_path / "out", source=tmp_path / "new", base=model.folder, extra=extra)
    assert result.metrics["test"]["iou"]["thistle"] > 0.7
    assert "model-labelled" in result.report
    old = run("evaluate", tmp_path / "out", model=result.path("Model")).metrics["test"]["iou"]
    for name in ("weed", "crop"):
        assert old[name] > sample_run.metrics["test"]["iou"][name] - 0.05
    assert "would forget" in run("swnet", tmp_path / "out", source=tmp_path / "new", base=model.folder).stderr


def test_the_comparison_has_every_arm_at_each_size(tmp_path):
    extra = small("segmenter.training.steps=4", "meta.training.steps=1") + ",xpressweed_ablation.patches=4,8"
    sample.write_photos(tmp_path / "photos", 0, {"train": 2, "val": 1, "test": 1}, 128)
    sample.write_leaves(tmp_path / "leaves", 0, 6, 64)
    tables = run(
        "xpressweed_ablation", tmp_path / "out", source=tmp_path / "photos", leaves=tmp_path / "leaves", extra=extra
    ).metrics["test"]
    for count, arms in tables.items():
        assert [arm["patches"] for arm in arms.values()] == [int(count)] * 5
        assert [arm["prior_miou"] is not None for arm in arms.values()] == [False, True, True, False, True]
        assert len({(arm["mae"], arm["micro_auprc"]) for arm in arms.values()}) == 5


def test_images_without_labels_teach_too_unless_they_show_held_out_ground(tmp_path, cache):
    sample.write_photos(source := tmp_path / "photos", 0, {"train": 3, "val": 1, "test": 1}, 256)
    rng, held_out = np.random.default_rng(5), ingest(source, cache).part("test").array(0, "pixels")
    unlabelled = {f"train/{{}}/new_{n}.png": sample.scene((256, 256), 0.4, rng)[0] for n in range(3)}
    unlabelled["test/{}/other.png"] = sample.scene((256, 256), 0.4, rng)[0]
    unlabelled["train/{}/shifted.png"] = np.array(held_out[16:, 16:])
    for name, pixels in unlabelled.items():
        write_image(source / name.format("Imgs"), pixels[..., :3])
        write_image(source / name.format("NIR"), pixels[..., 3])
    write_image(source / "train/Imgs/logo.png", soil(40, 40))
    (source / "train/Imgs/broken.png").write_bytes(b"no image")

    extra = small(
        "segmenter.training.steps=80", "segmenter.training.encoder_rate=3e-3", "patch=256,256", "self_train=true"
    )
    result = run("xpressweed", tmp_path / "out", source=source, extra=extra)
    model = SavedModel.open(result.path("Model"))
    learned = {name for name, pixels in unlabelled.items() if Decoded(pixels, []).digest in model.card.learned_from}
    assert learned == {f"train/{{}}/new_{n}.png" for n in range(3)}
    assert (result.metrics["model_labelled"], model.progress("best")["step"]) == (3, 200)
    assert result.metrics["test"]["weed_iou"] > 0.3


def test_old_images_are_rehearsed_and_their_unlabelled_plants_are_not_taught_as_soil(model, tmp_path, cache):
    sample.write_photos(old := tmp_path / "old", 1, {"train": 3, "val": 1, "test": 1}, 128)
    mask = cv2.imread(path := old / "train/GT/patch_0000.png", cv2.IMREAD_UNCHANGED)
    cv2.imwrite(path, mask * (np.arange(128) < 64).reshape(-1, *[1] * (mask.ndim - 1)).astype(np.uint8))
    known = ingest(old, cache)
    learned = known.table["digest"][known.table["split"] != "test"].tolist()
    base = replace(model, card=model.card.model_copy(update={"sources": (str(old), None), "learned_from": learned}))
    sample.write_photos(tmp_path / "new", 2, {"train": 1, "val": 1, "test": 1}, 128)
    new = ingest(tmp_path / "new", cache)

    both = with_old_images(new, base)
    assert sorted(both.table["digest"][len(new) :]) == sorted(learned)
    labels = both.labels(both.table["name"].tolist().index(f"{model.name}: train/patch_0000"))
    erased = np.atleast_3d(mask).any(2)[70:]
    assert (labels[70:][erased] == IGNORE).mean() > 0.8 > 0.1 > (labels[70:][~erased] == IGNORE).mean()
    shutil.rmtree(old)
    assert len(with_old_images(new, base)) == len(new)
