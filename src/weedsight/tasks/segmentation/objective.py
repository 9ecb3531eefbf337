"""This objective trains a segmenter on labels, and on a teacher's predictions if there is one."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from weedsight.core.card import GRID
from weedsight.core.classes import IGNORE, weed_indices
from weedsight.core.hardware import best_device
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.augment import as_images, augmented, mix
from weedsight.data.sampling.crops import Crops, WholeImages
from weedsight.engine.fitting import SampledObjective
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.engine.trainer import Batch
from weedsight.metrics.segmentation import SegmentationScores, best_threshold, joint_histogram
from weedsight.models.base import Segmenter, with_background
from weedsight.models.losses import swnet_loss, weighted_cross_entropy
from weedsight.tasks.segmentation.predictor import SegmentationPredictor
from weedsight.tasks.segmentation.recipe import SegmenterRecipe

MOST_VALIDATION_PIXELS, PARTIAL_THRESHOLD = 40e6, 0.3


def _plants_in(images: ModelImages) -> tuple[np.ndarray, np.ndarray]:
    """Tell which images hold weeds, and which hold other plants."""
    counts = images.counts()
    weeds = counts[:, weed_indices(images.card.classes)].sum(1)
    return weeds > 0, counts[:, 1:].sum(1) > weeds


def are_pure_plots(images: ModelImages) -> bool:
    """Tell whether crop and weeds were labelled in plots of their own, and seldom meet in one image."""
    weedy, cropped = _plants_in(images)
    return bool((weedy & cropped).sum() < 0.2 * min(weedy.sum(), cropped.sum()))


def by_rarity(pixels: np.ndarray, weights: list[float]) -> Tensor:
    """Weigh the classes: the commonest gets the first weight, the rarest the last, and the others those between."""
    rank = np.argsort(np.argsort(-pixels)) / (len(pixels) - 1)
    return torch.tensor(np.interp(rank, np.linspace(0, 1, len(weights)), weights)).float()


class SegmentationObjective(SampledObjective):
    def __init__(
        self, train: ModelImages, val: ModelImages, recipe: SegmenterRecipe, seed: int, teacher: Segmenter | None = None
    ) -> None:
        super().__init__(train.card, val, recipe, seed)
        self.teacher = teacher and teacher.to(best_device())
        self.class_weights = by_rarity(train.counts().sum(0), recipe.training.class_weights or [1])
        self.augmenting = augment = recipe.pure_plot_augment if self.card.pure_plots else recipe.augment
        if self.card.resize:
            self.sampler, self.steps_per_epoch = WholeImages(train, self.card.resize), len(train) / self.batch
        else:
            size = min(recipe.crop, max(self.card.image_side // GRID, 2) * GRID)
            self.batch = round(self.batch * recipe.crop / size)
            self.sampler = Crops(train, train.counts(), (size, size), augment)
            self.steps_per_epoch = train.epoch_pixels() / (self.batch * size**2)

    def augment(self, batch: Batch, step: int) -> Batch:
        images, rng = as_images(batch[0], self.card.bands), np.random.default_rng([self.seed, step, 1])
        return augmented(images, batch[1], self.card.band_names, self.augmenting, rng), batch[1]

    def loss(self, network: Segmenter, batch: Batch) -> Tensor:
        (images, labels), training, soft_targets = batch, self.recipe.training, None
        if training.loss == "cross_entropy":
            return weighted_cross_entropy(network(images).final, labels, self.class_weights)
        if self.teacher:
            with torch.no_grad():
                soft_targets = with_background(self.teacher(images).final).softmax(1)
        weights = self.class_weights if training.class_weights else None
        return swnet_loss(network(images), labels, training.pooled_iou, training.boundary_gain, soft_targets, weights)

    def validate(self, network: Segmenter) -> dict[str, float]:
        return self.scores(SegmentationPredictor(TorchRuntime(network, self.card), self.card, "best", flips=False))

    def scores(self, predictor: SegmentationPredictor) -> dict[str, float]:
        """Return the recipe's goal first, then the weed IoU at the best threshold, and that threshold."""
        counts, by_class = np.zeros((2, 256)), SegmentationScores(self.card.classes)
        wants_miou = self.recipe.training.goal == "miou"
        for image, labels in self._validation_images():
            probabilities = predictor.probabilities(image)
            joint = joint_histogram(labels, predictor.weed_probability(probabilities))
            weeds = joint[predictor.weeds].sum(0)
            counts += [joint[:IGNORE].sum(0) - weeds, weeds]
            if wants_miou:
                by_class.add(predictor.classes(probabilities), labels)
        # Partial labels hold all the soil but few of the weeds, which would raise the threshold.
        threshold = min(best_threshold(counts), PARTIAL_THRESHOLD if self.card.partly_labelled else 1)
        false, true = counts[:, math.ceil(threshold * 255) :].sum(1)
        goal = {"miou": by_class.results()["miou"]} if wants_miou else {}
        return goal | {"weed_iou": float(true / max(false + counts[1].sum(), 1)), "threshold": threshold}

    def _validation_images(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield validation images. Pure plots would hide a network that judges by the plot, so they are also mixed."""
        counts, weeds = self.val.counts(), weed_indices(self.card.classes)
        by_cover = np.argsort(counts[:, weeds].sum(1))[::-1]
        chosen = by_cover[:: math.ceil(counts.sum() / MOST_VALIDATION_PIXELS)]
        yield from (self.val[index] for index in chosen)
        if not are_pure_plots(self.val):
            return
        rng, (weedy, cropped) = np.random.default_rng(self.seed), _plants_in(self.val)
        for pair in zip(chosen[cropped[chosen]], chosen[weedy[chosen]], strict=False):
            height, width = np.min([self.val.labels(index).shape for index in pair], axis=0)
            pixels = np.stack([self.val.pixels(index)[:height, :width] for index in pair])
            images = torch.tensor(pixels).float().permute(0, 3, 1, 2)
            labels = torch.tensor(np.stack([self.val.labels(index)[:height, :width] for index in pair]))
            mix(images, labels, self.augmenting.model_copy(update={"splice": 0, "paste": 1, "mixes": 1}), rng)
            yield images[0].permute(1, 2, 0).numpy(), labels[0].numpy()
