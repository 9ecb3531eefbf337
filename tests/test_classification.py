"""Classifiers: their batches, scores and calibration."""

import numpy as np
import pytest
from sklearn import metrics

from weedsight.data.imagery.photos import squared
from weedsight.data.sampling.plants import PlantCrops
from weedsight.data.sampling.settings import AugmentSettings
from weedsight.metrics.classification import calibration_error, classification_scores
from weedsight.tasks.classification.training import best_temperature


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


@pytest.fixture
def guesses():
    """Classes drawn from the softmax of the logits, which are therefore calibrated."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 4)) + [2, 0, 0, -1]
    return logits, (softmax(logits).cumsum(1) > rng.random((4000, 1))).argmax(1)


def test_scores_are_those_of_scikit_learn(guesses):
    probabilities, truth = softmax(guesses[0]), guesses[1]
    ours, named = (
        classification_scores(truth, probabilities, list("abcd"), np.arange(4000) // 8),
        probabilities.argmax(1),
    )
    theirs = metrics.classification_report(truth, named, target_names=list("abcd"), output_dict=True)
    for kind, their_kind in (("precision", "precision"), ("recall", "recall"), ("f1", "f1-score")):
        assert ours[kind] == pytest.approx({name: theirs[name][their_kind] for name in "abcd"})
        for mean in ("macro", "weighted"):
            assert ours[f"{mean}_{kind}"] == pytest.approx(theirs[f"{mean} avg"][their_kind])
    assert ours["confusion"] == metrics.confusion_matrix(truth, named).tolist()
    assert ours["macro_auc"] == pytest.approx(metrics.roc_auc_score(truth, probabilities, multi_class="ovr"))
    spread = 1.96 * np.sqrt(ours["accuracy"] * (1 - ours["accuracy"]) / 4000)
    assert ours["accuracy_interval"] == pytest.approx([ours["accuracy"] - spread, ours["accuracy"] + spread], abs=0.003)


def test_calibration_undoes_overconfidence(guesses):
    logits, truth = guesses
    assert best_temperature(softmax(logits * 2.5), truth) == pytest.approx(2.5, rel=0.07)
    errors = [calibration_error(softmax(logits * t).max(1), logits.argmax(1) == truth) for t in (1, 2.5)]
    assert errors[0] < 0.03 < 0.1 < errors[1]


@pytest.mark.parametrize(("balance", "share"), [(1, 0.5), (0, 0.05)])
def test_the_inverse_frequency_sampler(balance, share):
    labels = np.array([0] * 190 + [1] * 10)
    sampler = PlantCrops(
        lambda i: np.full((9, 5, 3), labels[i], np.uint8), labels, 32, True, balance, AugmentSettings(crowd=0.5)
    )
    pixels, drawn = sampler.batch(0, 400, 0)
    assert drawn.mean() == pytest.approx(share, abs=0.01)
    assert (pixels == drawn[:, None, None, None]).all()


def test_a_long_plant_keeps_its_shape():
    plant = np.zeros((40, 10, 1), np.uint8)
    plant[15:25] = 255
    assert (squared(plant, 40, True)[:, 15:25] == plant).all()
