import cv2
import numpy as np
import py_sod_metrics as reference
import pytest
import skimage.metrics
from sklearn import metrics

from support import soil
from weedsight.core.classes import IGNORE, PlantClass
from weedsight.metrics.saliency import SaliencyScores
from weedsight.metrics.segmentation import SegmentationScores, best_threshold
from weedsight.metrics.similarity import structural_similarity

CLASSES = [
    PlantClass(name="dock", role="weed"),
    PlantClass(name="beet", role="crop"),
    PlantClass(name="grass", role="weed"),
]


def by_pysodmetrics(pairs):
    meters = [getattr(reference, name)() for name in ("Smeasure", "WeightedFmeasure", "MAE", "Emeasure", "Fmeasure")]
    found = {}
    for meter in meters:
        for prediction, truth in pairs:
            meter.step(prediction, truth.astype(np.uint8) * 255)
        found |= meter.get_results()
    scores = {"s": found["sm"], "weighted_f": found["wfm"], "mae": found["mae"]}
    for name in "ef":
        part = found[f"{name}m"]
        scores |= {
            f"adaptive_{name}": part["adp"],
            f"mean_{name}": part["curve"].mean(),
            f"max_{name}": part["curve"].max(),
        }
    return scores


def by_us(pairs):
    scores = SaliencyScores()
    for pair in pairs:
        scores.add(*pair)
    return scores.results()


def random_pair(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 300, 2)
    field = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), rng.uniform(0.5, 6))
    field /= field.std()
    noisy = (field + rng.normal(0, rng.uniform(0.05, 1), shape)) * rng.uniform(10, 300) + rng.uniform(-100, 100)
    return noisy.clip(0, 255).astype(np.uint8), field > rng.uniform(-1, 1.5)


@pytest.mark.parametrize("seed", range(40))
def test_nine_scores_equal_pysodmetrics(seed):
    assert by_us([random_pair(seed)]) == pytest.approx(by_pysodmetrics([random_pair(seed)]), abs=1e-6)


@pytest.mark.parametrize("truth", ["empty", "full", "one pixel", "plants"])
@pytest.mark.parametrize("prediction", ["black", "grey", "white", "perfect", "noise"])
def test_nine_scores_at_the_extremes(truth, prediction):
    noise, mask = random_pair(1)
    if truth != "plants":
        mask = np.full_like(mask, truth == "full")
        mask[7, 9] |= truth == "one pixel"
    flat = {name: np.full_like(noise, value) for name, value in (("black", 0), ("grey", 77), ("white", 255))}
    pair = (flat | {"perfect": mask.astype(np.uint8) * 255, "noise": noise})[prediction], mask
    assert by_us([pair]) == pytest.approx(by_pysodmetrics([pair]), abs=1e-6)


def test_nine_scores_over_a_set_with_an_empty_mask():
    pairs = [random_pair(seed) for seed in range(4)]
    pairs.append((pairs[0][0], pairs[0][1] & False))
    assert by_us(pairs) == pytest.approx(by_pysodmetrics(pairs), abs=1e-6)


def test_pixel_scores_equal_scikit_learns():
    rng, scores = np.random.default_rng(0), SegmentationScores(CLASSES)
    labels = rng.choice([0, 1, 2, 3, IGNORE], (5, 300, 40)).astype(np.uint8)
    predicted = np.where(
        (rng.random(labels.shape) < 0.6) & (labels != IGNORE), labels, rng.integers(0, 4, labels.shape, np.uint8)
    )
    for pair in zip(predicted, labels, strict=True):
        scores.add(*pair)
    results, pair = scores.results(), (labels[labels != IGNORE], predicted[labels != IGNORE])
    for name, score in (
        ("iou", metrics.jaccard_score),
        ("precision", metrics.precision_score),
        ("recall", metrics.recall_score),
    ):
        assert list(results[name].values()) == pytest.approx(score(*pair, average=None))
    assert results["miou"] == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert results["macro_f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    assert results["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert results["weed_iou"] == pytest.approx(metrics.jaccard_score(*(np.isin(side, (1, 3)) for side in pair)))
    assert results["weed_iou_interval"][0] < results["weed_iou"] < results["weed_iou_interval"][1]


def test_a_weed_is_found_when_a_quarter_of_it_is():
    labels, predicted = np.zeros((2, 20, 60), np.uint8)
    labels[:10, :10] = labels[:10, 20:30] = labels[:10, 40:50] = labels[15, 15] = 1
    predicted[:3, :10], predicted[:2, 20:30], predicted[:10, 40:50] = 3, 1, 2
    scores = SegmentationScores(CLASSES)
    scores.add(predicted, labels)
    assert (scores.results()["weed_plants"], scores.results()["weeds_found"]) == (3, pytest.approx(1 / 3))


@pytest.mark.parametrize(("soil", "weed", "expected"), [(150, 200, 0.6), (10, 70, 0.25), (0, 255, 0.5)])
def test_the_threshold_separates_and_stays_near_a_half(soil, weed, expected):
    counts = np.zeros((2, 256))
    counts[0, soil] = counts[1, weed] = 100
    assert best_threshold(counts) == expected


def test_ssim_is_that_of_scikit_image():
    first, second = soil(40, 56, 0) / 255, (soil(40, 56, 0) * 0.7 + soil(40, 56, 1) * 0.2) / 255
    options = {"data_range": 1, "channel_axis": 2, "full": True, "gaussian_weights": True}
    theirs = skimage.metrics.structural_similarity(first, second, **options)
    for ours, expected in zip(structural_similarity(first, second), theirs, strict=True):
        assert ours == pytest.approx(expected, abs=1e-9)
