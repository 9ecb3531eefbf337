"""Self-training: a segmenter labels the images that have no labels, and a new one learns from those too."""

import numpy as np

from weedsight.core.card import SavedModel
from weedsight.core.classes import IGNORE
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.relabelling import relabelled
from weedsight.methods.recipes import SelfTrainingSettings
from weedsight.tasks.loading import in_pytorch
from weedsight.tasks.segmentation.predictor import SegmentationPredictor


def with_model_labels(
    images: Manifest, unlabelled: Manifest, teacher: SavedModel, settings: SelfTrainingSettings
) -> Manifest:
    """Add the teacher's labels to the training images, and repeat the true ones until they have their share."""
    labelled, share = images.part("train"), settings.labelled_share
    repeats = round(unlabelled.pixel_count / labelled.pixel_count * share / (1 - share))
    return images.joined(*[labelled] * (repeats - 1), model_labelled(unlabelled, teacher, settings.least_probability))


def model_labelled(images: Manifest, teacher: SavedModel, least_probability: float) -> Manifest:
    """Label images by the mean of a teacher's flips. A pixel with no class as likely as that is ignored."""
    predictor = SegmentationPredictor(in_pytorch(teacher).runtime, teacher.card, "best", flips=True)
    photos = ModelImages(images, teacher.card)

    def labels_of(row: int) -> np.ndarray:
        probabilities = predictor.for_photo(photo := photos.photo(row))
        labels = predictor.classes(probabilities)
        labels[probabilities.max(0) < least_probability * 255] = IGNORE
        return labels if photo.unseen is None else np.where(photo.unseen, np.uint8(IGNORE), labels)

    return relabelled(images, teacher.card.classes, (teacher.fingerprint("best"), least_probability), labels_of)
