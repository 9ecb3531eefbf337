"""This module defines the training objective that meta-learns a segmenter from episodes."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from weedsight.core.card import GRID
from weedsight.core.hardware import autocast
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.crops import Crops, stacked
from weedsight.data.sampling.episodes import Episodes, Shots
from weedsight.engine.trainer import Batch
from weedsight.methods.maml.folding import Weights, fold_batch_norms
from weedsight.methods.maml.gradients import Chunk, Maml
from weedsight.methods.recipes import MamlSettings
from weedsight.models.base import Segmenter
from weedsight.models.losses import weighted_cross_entropy
from weedsight.tasks.segmentation.objective import SegmentationObjective
from weedsight.tasks.segmentation.recipe import SegmenterRecipe

CHUNK_PIXELS = {"cpu": 1 << 18, "other": 1 << 21}
"""This many pixels go through the network at once: on a CPU, few enough to stay in its cache."""
Shape = tuple[int, int]


class MamlObjective(SegmentationObjective):
    """This trains by MAML. BatchNorm statistics are set anew per episode and then fixed, so chunks add up exactly."""

    takes_gradients = True

    def __init__(
        self, train: ModelImages, val: ModelImages, recipe: SegmenterRecipe, seed: int, meta: MamlSettings, patch: Shape
    ) -> None:
        super().__init__(train, val, recipe, seed)
        table, self.settings = train.manifest.table, meta
        # A patch and its GAN copies count as one, so they are never split between the support and query sets.
        self.versions = list(table.groupby(table["name"].str.replace(r" ×\d$", "", regex=True)).indices.values())
        has_class = train.counts()[[versions[0] for versions in self.versions], 1:] > 0
        self.episodes = Episodes(has_class, [plant.name for plant in self.card.classes], meta.episode)
        sides = np.minimum(table[["width", "height"]].median().to_numpy(int), patch[::-1])
        width, height = (np.maximum(sides // GRID, 1) * GRID).tolist()
        self.patches = Crops(train, train.counts(), (width, height), recipe.augment)
        self.steps_per_epoch = meta.per_epoch

    def _load_shots(self, shots: Shots, rng: np.random.Generator) -> Batch:
        crops = [self.patches.around(int(rng.choice(self.versions[patch])), way + 1, rng) for patch, way in shots]
        return tuple(map(torch.from_numpy, stacked(crops)))

    def load(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        return tuple(part for shots in self.episodes.draw(rng) for part in self._load_shots(shots, rng))

    def augment(self, batch: Batch, step: int) -> Batch:
        return *super().augment(batch[:2], 2 * step), *super().augment(batch[2:], 2 * step + 1)

    def maml(self, network: Segmenter, support: list[Chunk]) -> tuple[Maml, Weights]:
        """Fix the BatchNorm statistics at the support set's, as its chunks estimate them, and set MAML up on that."""
        torch.optim.swa_utils.update_bn([chunk[0] for chunk in support], network)
        network.eval()
        device = network.mean.device.type
        forward = fold_batch_norms(network, torch.bfloat16 if torch.is_autocast_enabled(device) else network.mean.dtype)

        def loss(weights: Weights, images: Tensor, labels: Tensor, share: Tensor) -> Tensor:
            return weighted_cross_entropy(forward(weights, images).final, labels, self.class_weights) * share

        return Maml(loss, self.settings), {name: value.detach() for name, value in network.named_parameters()}

    def chunks(self, images: Tensor, labels: Tensor) -> list[Chunk]:
        """Split a set into chunks of (images, labels, share of the set's class-weighted pixels)."""
        size = max(CHUNK_PIXELS.get(images.device.type, CHUNK_PIXELS["other"]) // labels[0].numel(), 1)
        weight = torch.nn.functional.pad(self.class_weights, (0, 256)).to(images.device)[labels.long()].sum((1, 2))
        images = images.contiguous(memory_format=torch.channels_last)
        parts = zip(images.split(size), labels.split(size), weight.split(size), strict=True)
        return [(x, y, chunk_weight.sum() / weight.sum()) for x, y, chunk_weight in parts if chunk_weight.any()]

    def loss(self, network: Segmenter, batch: Batch) -> Tensor:
        """Return a tensor whose value is the query loss, and whose gradient is the meta-gradient."""
        support, query = self.chunks(*batch[:2]), self.chunks(*batch[2:])
        maml, weights = self.maml(network, support)
        gradient, loss = maml.meta_gradient(weights, support, query)
        surrogate: Any = sum((value * gradient[name]).sum() for name, value in network.named_parameters())
        return loss + surrogate - surrogate.detach()

    def adapt(self, network: Segmenter) -> None:
        """Adapt the network in place to every class, after which it needs no support set to predict."""
        rng, device = np.random.default_rng(self.seed), network.mean.device
        shots = self._load_shots(self.episodes.of_every_class(rng), rng)
        support = self.chunks(*SegmentationObjective.augment(self, tuple(part.to(device) for part in shots), 0))
        with autocast(device, self.takes_gradients):
            maml, weights = self.maml(network, support)
            network.load_state_dict(maml.adapt(weights, support), strict=False)

    def validate(self, network: Segmenter) -> dict[str, float]:
        self.adapt(adapted := copy.deepcopy(network))
        return super().validate(adapted)
