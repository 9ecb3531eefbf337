"""What the tasks of classifying and detecting share: batches from a sampler, changed only in their colours."""

from typing import Any

import numpy as np
import torch

from weedsight.core.card import Card
from weedsight.data.sampling.augment import as_images, recoloured
from weedsight.engine.trainer import Batch


class SampledObjective:
    card: Card
    sampler: Any
    recipe: Any
    seed: int

    def load(self, step: int) -> Batch:
        return tuple(map(torch.from_numpy, self.sampler.batch(step, self.recipe.training.batch, self.seed)))

    def augment(self, batch: Batch, step: int) -> Batch:
        images, rng = as_images(batch[0], self.card.bands), np.random.default_rng([self.seed, step, 1])
        return recoloured(images, self.card.band_names, self.recipe.augment, rng), *batch[1:]
