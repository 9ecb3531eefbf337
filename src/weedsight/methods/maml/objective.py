"""The task of meta-learning a segmenter from episodes."""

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
from weedsight.methods.maml.folding import Weights, folded
from weedsight.methods.maml.gradients import Chunk, Maml
from weedsight.methods.maml.settings import MamlSettings
from weedsight.models.base import Segmenter
from weedsight.models.losses import weighted_cross_entropy
from weedsight.tasks.segmentation.objective import SegmentationObjective
from weedsight.tasks.segmentation.recipe import SegmenterRecipe

CHUNK_PIXELS = {"cpu": 1 << 18, "other": 1 << 21}
"""The pixels that pass the network at once: on a CPU, few enough to stay in its cache."""


class MamlObjective(SegmentationObjective):
    """Batch statistics are renewed before each episode and fixed within it, so that chunks of it add up exactly."""

    def __init__(
        self,
        train: ModelImages,
        val: ModelImages,
        recipe: SegmenterRecipe,
        seed: int,
        settings: MamlSettings,
        patch: tuple[int, int],
    ) -> None:
        super().__init__(train, val, recipe, seed)
        table, self.settings = train.manifest.table, settings
        # A patch and its GAN copies are one patch, and so never on both sides of an episode.
        self.versions = list(table.groupby(table["name"].str.replace(r" ×\d$", "", regex=True)).indices.values())
        holds = train.counts()[[versions[0] for versions in self.versions], 1:] > 0
        self.episodes = Episodes(holds, [plant.name for plant in self.card.classes], settings.episode)
        sides = np.minimum(table[["width", "height"]].median().to_numpy(int), patch[::-1])
        width, height = (np.maximum(sides // GRID, 1) * GRID).tolist()
        self.patches, self.steps_per_epoch = (
            Crops(train, train.counts(), (width, height), recipe.augment),
            settings.per_epoch,
        )

    def _shots(self, shots: Shots, rng: np.random.Generator) -> Batch:
        crops = [self.patches.around(int(rng.choice(self.versions[patch])), way + 1, rng) for patch, way in shots]
        return tuple(map(torch.from_numpy, stacked(crops)))

    def load(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        return tuple(part for shots in self.episodes.draw(rng) for part in self._shots(shots, rng))

    def augment(self, batch: Batch, step: int) -> Batch:
        return *super().augment(batch[:2], 2 * step), *super().augment(batch[2:], 2 * step + 1)

    def maml(self, network: Segmenter) -> tuple[Maml, Weights]:
        device = network.mean.device.type
        forward = folded(network, torch.bfloat16 if torch.is_autocast_enabled(device) else network.mean.dtype)

        def loss(weights: Weights, images: Tensor, labels: Tensor, share: Tensor) -> Tensor:
            return weighted_cross_entropy(forward(weights, images).final, labels, self.class_weights) * share

        return Maml(loss, self.settings), {name: value.detach() for name, value in network.named_parameters()}

    def chunks(self, images: Tensor, labels: Tensor) -> list[Chunk]:
        """Each with its share of the set's weighted pixels."""
        size = max(CHUNK_PIXELS.get(images.device.type, CHUNK_PIXELS["other"]) // labels[0].numel(), 1)
        weight = torch.nn.functional.pad(self.class_weights, (0, 256)).to(images.device)[labels.long()].sum((1, 2))
        images = images.contiguous(memory_format=torch.channels_last)
        parts = zip(images.split(size), labels.split(size), weight.split(size), strict=True)
        return [(x, y, own.sum() / weight.sum()) for x, y, own in parts if own.any()]

    def loss(self, network: Segmenter, batch: Batch) -> Tensor:
        """Its value is the query's loss, and its gradient the meta-gradient."""
        support, query = self.chunks(*batch[:2]), self.chunks(*batch[2:])
        _renew_statistics(network, support)
        maml, weights = self.maml(network)
        gradient, loss = maml.meta_gradient(weights, support, query)
        carrier: Any = sum((value * gradient[name]).sum() for name, value in network.named_parameters())
        return loss + carrier - carrier.detach()

    def adapt(self, network: Segmenter) -> None:
        """To every class, in place, after which it needs no support to predict."""
        rng, device = np.random.default_rng(self.seed), network.mean.device
        shots = self._shots(self.episodes.of_every_class(rng), rng)
        support = self.chunks(*SegmentationObjective.augment(self, tuple(part.to(device) for part in shots), 0))
        with autocast(device):
            _renew_statistics(network, support)
            maml, weights = self.maml(network)
            network.load_state_dict(maml.adapt(weights, support), strict=False)

    def validate(self, network: Segmenter) -> dict[str, float]:
        self.adapt(adapted := copy.deepcopy(network))
        return super().validate(adapted)


def _renew_statistics(network: Segmenter, chunks: list[Chunk]) -> None:
    """Those of the whole set, as near as its chunks give them. It leaves the network in evaluation mode."""
    torch.optim.swa_utils.update_bn([chunk[0] for chunk in chunks], network)
    network.eval()
