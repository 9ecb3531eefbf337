"""Detectors: their batches, losses and scores, and each plant once across windows."""

import contextlib
import io

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_convert
from transformers import DetrConfig
from transformers.loss.loss_for_object_detection import ForObjectDetectionLoss

from support import UTM_GRID, card_of, write_raster
from weedsight.core.boxes import Boxes, LabelledBoxes
from weedsight.core.card import SavedModel
from weedsight.data.sampling.boxes import BoxCrops
from weedsight.data.sampling.settings import AugmentSettings
from weedsight.engine import runtimes
from weedsight.engine.holdout import empty_holdout
from weedsight.mapping import flight, mapper
from weedsight.mapping.weed_map import WeedMap
from weedsight.metrics.detection import COCO_METRICS, coco_records, coco_scores
from weedsight.models.base import Candidates, Targets
from weedsight.models.detr import Detr
from weedsight.models.pyramid import Pyramid, cells
from weedsight.tasks.classification.predictor import ClassScores
from weedsight.tasks.detection.predictor import DetectionPredictor

PYRAMID, DETR = {"kind": "pyramid", "encoder": "none"}, {"kind": "detr", "queries": 100}


class Blobs:
    """Stands in for a perfect network: it boxes red patches as weeds and green ones as crop, up to `most`."""

    name = "blobs"

    def __init__(self, most=None):
        self.most = most

    def __call__(self, pixels):
        rows = [
            (x, y, x + w, y + h, 0.9 * (band == 0), 0.9 * (band == 1))
            for band in (0, 1)
            for x, y, w, h, _ in cv2.connectedComponentsWithStats((pixels[0, ..., band] > 200).view(np.uint8))[2][1:]
        ]
        return np.array(rows[: self.most], np.float32).reshape(1, -1, 6)


def scene(shape, boxes):
    pixels = np.full((*shape, 3), 100, np.uint8)
    for left, top, right, bottom, index in boxes:
        pixels[top:bottom, left:right, index - 1] = 255
    return pixels


class OneImage:
    def __init__(self, shape, boxes):
        self.pixels, self.rows = scene(shape, boxes), np.array([(*box, 0) for box in boxes], np.float32)

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.pixels, np.zeros(self.pixels.shape[:2], np.uint8)

    def boxes(self, index):
        return LabelledBoxes.from_rows(self.rows)


def grid_of_plants(count, step, side):
    return [(x, y, x + side, y + side, 1) for x in range(5, count * step, step) for y in range(5, count * step, step)]


def test_boxes_follow_their_plants_through_augmentation():
    image = OneImage((400, 460), [(190, 180, 220, 200, 1), (240, 200, 252, 230, 2)])
    sampler, seen = BoxCrops(image, 128, False, None, AugmentSettings(warp=0.7, zoom=1.4, grow=2, stretch=1.5)), 0
    for pixels, corners, classes, _ in zip(*sampler.batch(0, 40, 0), strict=True):
        for box, index in zip(corners[classes > 0], classes[classes > 0], strict=True):
            left, top, width, height = cv2.boundingRect((pixels[..., int(index) - 1] > 177).view(np.uint8))
            assert box == pytest.approx([left, top, left + width, top + height], abs=1)
            seen += 1
    assert seen > 40


def test_a_tiles_edge_is_not_taught_as_soil():
    sampler = BoxCrops(OneImage((128, 128), [(50, 50, 70, 70, 1)]), 128, True, None, AugmentSettings(flips="none"))
    _, *plants, unknown = map(torch.from_numpy, sampler.batch(0, 1, 0))
    grid = cells(unknown[:, None])
    found = Candidates(
        torch.cat([grid[:, :2] - 8, grid[:, :2] + 8], 1)[None], torch.zeros(1, len(grid), 3, requires_grad=True)
    )
    for loss, nothing in ((Pyramid.loss, -1), (Detr.loss, 2)):
        (gradient,) = torch.autograd.grad(loss(None, found, Targets(*plants), unknown), found.logits)
        at_edge = ((grid[:, :2] < 10) | (grid[:, :2] > 118)).any(1)
        assert (gradient[0, at_edge, nothing] == 0).all()
        assert (gradient[0, (grid[:, :2] == 28).all(1), nothing] != 0).all()


def test_a_crowded_tile_is_taught_in_parts_that_detr_can_hold():
    sampler = BoxCrops(OneImage((320, 320), grid_of_plants(16, 20, 10)), 320, True, 100, AugmentSettings(flips="none"))
    for pixels, _, classes, _ in zip(*sampler.batch(0, 8, 0), strict=True):
        whole = cv2.connectedComponents((pixels[..., 0] > 177).view(np.uint8))[0] - 1
        assert 0.7 * whole <= (classes > 0).sum() <= 100


def test_more_plants_than_queries_are_all_found():
    plants = grid_of_plants(16, 40, 14)
    found = DetectionPredictor(Blobs(most=100), card_of("detect", DETR, resize=640, image_side=640))(
        scene((640, 640), plants)
    )
    assert len(found.corners) == 256
    assert np.abs(found.corners[:, None] - np.array(plants)[:, :4]).max(2).min(0).max() < 2


def test_detrs_loss_is_that_of_transformers():
    torch.manual_seed(0)
    logits, boxes = torch.randn(2, 20, 4), torch.rand(2, 20, 4) * 0.4 + 0.2
    labels = [{"class_labels": torch.randint(3, (n,)), "boxes": torch.rand(n, 4) * 0.3 + 0.2} for n in (5, 2)]
    plants = torch.zeros(2, 5, 5)
    for rows, label in zip(plants, labels, strict=True):
        rows[: len(label["boxes"])] = torch.cat(
            [box_convert(label["boxes"], "cxcywh", "xyxy") * 64, label["class_labels"][:, None] + 1], 1
        )
    theirs = ForObjectDetectionLoss(logits, labels, "cpu", boxes, DetrConfig(num_labels=3))[0]
    found = Candidates(box_convert(boxes, "cxcywh", "xyxy") * 64, logits)
    ours = Detr.loss(None, found, Targets(plants[..., :4], plants[..., 4].long()), torch.zeros(2, 64, 64))
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)


def test_the_twelve_figures_are_those_of_pycocotools():
    rng, labelled, found = np.random.default_rng(0), [], []
    for count in (0, 3, 30, 130):
        corner, sides = (
            rng.uniform(0, 500, (count, 2)),
            rng.uniform(5, 150, (count, 1)) * rng.uniform(0.7, 1.3, (count, 2)),
        )
        labelled.append(
            LabelledBoxes(np.c_[corner, corner + sides], rng.integers(1, 3, count), rng.random(count) < 0.1)
        )
        guesses = np.tile(labelled[-1].corners, (2, 1)) + rng.normal(0, 0.07, (2 * count, 4)) * np.tile(sides, (2, 2))
        found.append(Boxes(guesses, rng.random((2 * count, 2)) / 2))
    reference = COCO()
    reference.dataset, results = coco_records(labelled, found, 2)
    with contextlib.redirect_stdout(io.StringIO()):
        reference.createIndex()
        theirs = COCOeval(reference, reference.loadRes(results), "bbox")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = coco_scores(labelled, found, card_of("detect", PYRAMID).classes)
    assert [ours[name] for name in COCO_METRICS] == pytest.approx(theirs.stats, abs=1e-12)
    assert np.mean(list(ours["ap"].values())) == pytest.approx(ours["map"])
    assert 0.05 < ours["map"] < 0.9


def test_a_difficult_plant_is_neither_a_miss_nor_a_false_alarm():
    labelled = [LabelledBoxes.from_rows([[0, 0, 40, 40, 1, 0], [50, 0, 90, 40, 1, 1], [0, 50, 40, 90, 1, 1]])]
    found = [Boxes(labelled[0].corners[:2], np.array([[0.5, 0], [0.9, 0]]))]
    assert coco_scores(labelled, found, card_of("detect", PYRAMID).classes)["ap"] == {
        "weed": pytest.approx(1),
        "crop": None,
    }


@pytest.mark.parametrize("shift", [0, 211, 500])
def test_each_plant_is_once_at_its_place_on_the_map(tmp_path, monkeypatch, shift):
    """Weeds lie all over, so that some are on every seam. The crop is larger than any overlap, and has weeds in it."""
    rng = np.random.default_rng(shift)
    spots = np.mgrid[0:1650:55, 0:1650:55].reshape(2, -1).T + rng.integers(0, 10, (900, 2))
    plants = [(*spot, *spot + rng.integers(8, 42, 2), 1) for spot in spots] + [(300, 250, 1500, 1400, 2)]
    card = card_of("detect", PYRAMID, pixel_size=0.005)
    model = SavedModel(tmp_path, card, "blobs")
    model.weights("best").touch(), empty_holdout().to_parquet(model.holdout("best"))
    monkeypatch.setattr(runtimes, "fastest_runtime", lambda *_: Blobs())
    monkeypatch.setattr(flight, "judge", lambda *_: flight.Judgement())  # The scene is flat, like blank ground.
    field, weed_map = write_raster(tmp_path / "field.tif", scene((1700, 1700), plants)), WeedMap(tmp_path / "map")
    weed_map.folder.mkdir()
    mapper.Mapper(model, "best", tmp_path / "work", tmp_path, overrule=True, shift=shift).map(field, weed_map)

    mapped = gpd.read_file(weed_map.plants, layer="plants")
    bounds = mapped.affine_transform((~UTM_GRID).to_shapely()).bounds.round().astype(int).to_numpy().tolist()
    assert sorted((*box, 1 + (name == "crop")) for box, name in zip(bounds, mapped["class"], strict=True)) == sorted(
        plants
    )
    assert set(mapped["confidence"]) == {0.9}
    with rasterio.open(weed_map.classes) as classes:
        assert ((classes.read(1) == 1) == (scene((1700, 1700), plants)[..., 0] == 255)).all()


def test_the_full_classifier_gets_only_the_boxes_that_the_small_one_doubts():
    """The small one is sure of the large plant alone. The full one lists its classes the other way round."""
    card, asked = card_of("detect", PYRAMID), []

    def small(plants):
        return ClassScores(np.array([(0.99, 0.01) if len(plant) > 30 else (0.3, 0.7) for plant in plants]), None)

    def full(plants):
        asked.extend(len(plant) for plant in plants)
        return ClassScores(np.array([(0.2, 0.8)] * len(asked)), None)

    small.card, full.card = card, card.model_copy(update={"classes": card.classes[::-1]})
    image = scene((128, 128), [(10, 10, 50, 50, 1), (80, 80, 100, 100, 2)])
    found = DetectionPredictor(Blobs(), card, [small, full])(image)
    assert asked == [20]
    assert found.scores[found.corners[:, 0].argsort()] == pytest.approx(0.9 * np.array([(0.995, 0.005), (0.4, 0.6)]))
