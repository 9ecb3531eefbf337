"""A trained segmenter is validated here, which chooses its threshold and flips, and is then saved."""

from pathlib import Path

import numpy as np
import pandas as pd

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.engine.fitting import save_model
from weedsight.engine.holdout import POINTS_PER_WEED, HeldOutImage, holdout_table
from weedsight.engine.runtimes import Runtime
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.engine.trainer import Progress
from weedsight.metrics.segmentation import weed_plants
from weedsight.models.base import Segmenter
from weedsight.tasks.segmentation.objective import SegmentationObjective
from weedsight.tasks.segmentation.plants import find_plants
from weedsight.tasks.segmentation.predictor import CachingPredictor
from weedsight.tasks.segmentation.scoring import evaluate


def validated_predictor(runtime: Runtime, objective: SegmentationObjective, quality: Quality) -> CachingPredictor:
    """Choose the threshold on the validation images, and whether flips gain enough if the recipe leaves that open."""

    def tried(card: Card) -> tuple[CachingPredictor, float]:
        scores = objective.scores(predictor := CachingPredictor(runtime, card, quality))
        predictor.threshold = scores["threshold"]
        return predictor, scores[objective.recipe.training.goal]

    planned, score = tried(objective.card)
    if objective.recipe.flips is not None or not planned.flips:
        return planned
    one_pass, its_score = tried(objective.card.with_network(quality, flips=False))
    return planned if score - its_score >= objective.recipe.flips_gain else one_pass


def finish(
    network: Segmenter,
    progress: Progress,
    objective: SegmentationObjective,
    quality: Quality,
    folder: Path,
    threshold: float | None = None,
) -> SavedModel:
    """Validate and save a trained network, with the given `threshold` or else the one that validation chooses."""
    predictor, images = validated_predictor(TorchRuntime(network, objective.card), objective, quality), objective.val
    card, predictor.threshold = predictor.card, threshold or predictor.threshold
    scores = evaluate(images, predictor).scores
    validation = {key: scores[key] or 0 for key in ("weed_iou", "weeds_found", "miou")}
    card = card.with_network(quality, threshold=predictor.threshold)
    card = card.with_network(quality, validation=validation, validation_weeds=scores["weed_plants"])

    def weeds_of(index: int, rng: np.random.Generator) -> HeldOutImage:
        labels, probabilities = images.labels(index), predictor.for_photo(images.photo(index))
        pixels, numbers = weed_plants(labels, images.manifest.plants(index), predictor.weeds)
        weeds = []
        for members in pd.Series(numbers).groupby(numbers).indices.values():
            down, across = np.divmod(rng.permutation(pixels[members])[:POINTS_PER_WEED], labels.shape[1])
            weeds.append((int(labels[down[0], across[0]]), np.c_[across, down] + 0.5))
        return HeldOutImage(weeds, find_plants(predictor, probabilities, predictor.classes(probabilities)))

    save_model(network, progress, holdout_table(images, weeds_of), card, folder, quality)
    return SavedModel.open(folder)
