"""A trained segmenter is validated here, which chooses its threshold and flips, and is then saved."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.files import fingerprint
from weedsight.data.model_images import ModelImages
from weedsight.engine.fitting import save_model
from weedsight.engine.holdout import POINTS_PER_WEED, HeldOutImage, holdout_table
from weedsight.engine.runtimes import Runtime
from weedsight.engine.trainer import Progress
from weedsight.metrics.segmentation import weed_plants
from weedsight.models import networks
from weedsight.models.base import Segmenter
from weedsight.tasks.loading import for_scoring
from weedsight.tasks.segmentation.objective import SegmentationObjective
from weedsight.tasks.segmentation.plants import find_plants
from weedsight.tasks.segmentation.predictor import SegmentationPredictor
from weedsight.tasks.segmentation.scoring import evaluate

MOST_KEPT_BYTES = 1_000_000_000


class RememberingPredictor(SegmentationPredictor):
    """This serves several passes over the same images. Its answers wait in a `scratch` folder, and not in memory."""

    def __init__(self, runtime: Runtime, card: Card, quality: Quality, scratch: Path) -> None:
        super().__init__(runtime, card, quality)
        self._scratch, self._room = scratch, MOST_KEPT_BYTES

    def probabilities(self, image: np.ndarray, *tiling: Any, **options: Any) -> np.ndarray:
        pixels = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(image).data)
        path = self._scratch / f"{fingerprint(pixels, image.shape, self.flips, tiling, options)}.npy"
        if path.exists():
            return np.load(path)
        answer = super().probabilities(image, *tiling, **options)
        if answer.nbytes <= self._room:
            np.save(path, answer)
            self._room -= answer.nbytes
        return answer


def validated_predictor(
    runtime: Runtime, objective: SegmentationObjective, quality: Quality, scratch: Path, threshold: float | None = None
) -> SegmentationPredictor:
    """Choose on the validation images what is open: the `threshold`, and whether flips gain enough."""
    recipe, cards = objective.recipe, [objective.card]
    if recipe.flips is None and objective.card.networks[quality].flips:
        cards.append(objective.card.with_network(quality, flips=False))
    predictors = [RememberingPredictor(runtime, card, quality, scratch) for card in cards]
    if threshold and len(predictors) == 1:
        predictors[0].threshold = threshold
        return predictors[0]
    scores = [objective.scores(predictor) for predictor in predictors]
    gain = scores[0][recipe.training.goal] - scores[-1][recipe.training.goal]
    chosen = 0 if gain >= recipe.flips_gain else -1
    predictors[chosen].threshold = threshold or scores[chosen]["threshold"]
    return predictors[chosen]


def finish(
    network: Segmenter,
    progress: Progress,
    objective: SegmentationObjective,
    quality: Quality,
    folder: Path,
    threshold: float | None = None,
) -> SavedModel:
    """Validate and save a trained network, with the given `threshold` or else the one that validation chooses."""
    images = objective.val
    # A conversion is found by the weights' file, so the test scores and the first prediction reuse this one.
    unvalidated = SavedModel(folder, objective.card, str(folder))
    networks.save(network, unvalidated.weights(quality))
    runtime = for_scoring(unvalidated, quality, images.manifest).runtime
    with TemporaryDirectory(dir=images.manifest.cache) as scratch:
        predictor = validated_predictor(runtime, objective, quality, Path(scratch), threshold)
        scores = evaluate(images, predictor).scores
        holdout = holdout_table(images, partial(_weeds_of, images, predictor))
    validation = {key: scores[key] or 0 for key in ("weed_iou", "weeds_found", "miou")}
    card = predictor.card.with_network(
        quality, threshold=predictor.threshold, validation=validation, validation_weeds=scores["weed_plants"]
    )
    save_model(network, progress, holdout, card, folder, quality)
    return SavedModel.open(folder)


def _weeds_of(
    images: ModelImages, predictor: SegmentationPredictor, index: int, rng: np.random.Generator
) -> HeldOutImage:
    labels, probabilities = images.labels(index), predictor.for_photo(images.photo(index))
    pixels, numbers = weed_plants(labels, images.manifest.plants(index), predictor.weeds)
    weeds = []
    for members in pd.Series(numbers).groupby(numbers).indices.values():
        down, across = np.divmod(rng.permutation(pixels[members])[:POINTS_PER_WEED], labels.shape[1])
        weeds.append((int(labels[down[0], across[0]]), np.c_[across, down] + 0.5))
    return HeldOutImage(weeds, find_plants(predictor, probabilities, predictor.classes(probabilities)))
