"""A segmenter is scored by its pixels, and by the weed plants that it finds."""

import heapq

import cv2
import numpy as np

from weedsight.core.classes import IGNORE, PlantClass
from weedsight.data.model_images import ModelImages
from weedsight.metrics.paired import Score, mean_iou, ratio
from weedsight.metrics.ranking import RankingScores
from weedsight.metrics.saliency import SaliencyScores
from weedsight.metrics.segmentation import FOUND_SHARE, SegmentationScores, class_mask, joint_histogram
from weedsight.tasks.base import Evaluation, Truth
from weedsight.tasks.examples import ClassMask, Example, Gallery, Marks, WeedErrors, subsampled
from weedsight.tasks.segmentation.predictor import SegmentationPredictor

WORST_SHOWN = 12


def evaluate(images: ModelImages, predictor: SegmentationPredictor) -> Evaluation:
    """Score the images, and show those with the most wrong weed pixels."""
    scores, saliency = SegmentationScores(images.card.classes), SaliencyScores()
    ranking, worst = RankingScores(scores.names), list[tuple[int, int, Example]]()
    for index, name in enumerate(images.manifest.table["name"]):
        photo, labels = images.photo(index), images.labels(index)
        probabilities = predictor.for_photo(photo)
        classes, known = predictor.classes(probabilities), labels != IGNORE
        scores.add(classes, labels, images.manifest.plants(index))
        ranking.add(probabilities, classes, labels)
        saliency.add(predictor.weed_probability(probabilities) * known, class_mask(labels, predictor.weeds))
        false, missed = scores.images[-1]["false"], scores.images[-1]["missed"]
        caption = f"{name}: {false:,} false and {missed:,} missed weed pixels"
        example = Example(caption, photo.pixels, _marks(subsampled(labels), subsampled(classes), predictor.weeds))
        worst = heapq.nlargest(WORST_SHOWN, [*worst, (false + missed, index, example)])
    results = scores.results() | ranking.results() | saliency.results() | {"threshold": predictor.threshold}
    found = f"Of the {results['weed_plants']} labelled weeds, one is found when {FOUND_SHARE:.0%} of it is called weed."
    pooled = f"Pixels of {len(images)} images are pooled at full resolution; an interval is 95%, from resampling them."
    text = "White is a weed found, red a false weed, blue a missed one."
    text += " The labels and the prediction follow." * (len(predictor.weeds) > 1)
    errors = Gallery("Errors, worst first", text, images.card, [example for *_, example in worst])
    return Evaluation(results, f"{pooled} {found}", ranking.curves(), ("Recall", "Precision"), [errors])


def _marks(labels: np.ndarray, classes: np.ndarray, weeds: list[int]) -> list[Marks]:
    errors = WeedErrors(class_mask(classes, weeds) & (labels != IGNORE), class_mask(labels, weeds))
    return [None, errors, ClassMask(labels), ClassMask(classes)] if len(weeds) > 1 else [None, errors]


def paired_scores(images: ModelImages, predictor: SegmentationPredictor, truth: Truth) -> dict[str, Score]:
    weed_or_not, confusions = SegmentationScores([PlantClass(name="weed")]), []
    for index in range(len(images)):
        labels = truth.images.labels(index)
        classes = predictor.classes(predictor.for_photo(images.photo(index)))
        is_weed = np.where(labels == IGNORE, labels, class_mask(labels, truth.weeds))
        predicted_weed = class_mask(classes, predictor.weeds).view(np.uint8)
        weed_or_not.add(predicted_weed, is_weed, truth.images.manifest.plants(index))
        kinds = slice(len(truth.images.card.classes) + 1)
        confusions.append(joint_histogram(labels, cv2.LUT(classes, truth.indices))[kinds, kinds].copy())
    hit, false, missed, plants, found = np.array([list(image.values()) for image in weed_or_not.images]).T
    species = {"miou": mean_iou(np.array(confusions))} if len(truth.weeds) > 1 else {}
    return {"weed_iou": ratio(hit, hit + false + missed), **species, "weeds_found": ratio(found, plants)}
