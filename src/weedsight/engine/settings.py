"""The recipe of every task has these settings. docs/training.md explains them."""

import math
from collections.abc import Callable
from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from weedsight.core.card import Architecture
from weedsight.core.schema import Schema, Share
from weedsight.data.sampling.settings import AugmentSettings


class TrainingSettings(Schema):
    pretrained: bool = True
    batch: PositiveInt
    accumulate: PositiveInt = 1
    epochs: PositiveFloat
    steps: PositiveInt | None = None
    least_steps: PositiveInt = 1
    most_steps: PositiveInt | None = None
    most_minutes: PositiveFloat | None = None
    rate: PositiveFloat
    encoder_rate: NonNegativeFloat | None = None
    schedule: Literal["cosine", "constant", "step"] = "cosine"
    warmup: Share = 0
    betas: tuple[Share, Share] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0
    decoupled: bool = True
    clip: PositiveFloat | None = None
    frozen_norms: bool = False
    average: Share = 0
    validations: PositiveInt
    tolerance: NonNegativeFloat = 0
    patience: PositiveInt | None = None

    def steps_for(self, steps_per_epoch: float) -> int:
        grown = max(math.ceil(self.epochs * steps_per_epoch), self.least_steps)
        return self.steps or min(grown, self.most_steps or grown)

    def share_of_rate(self, done: float) -> float:
        """Return the learning rate's factor: a linear warm-up, then a cosine, a constant, or 0.2 for the last 40%."""
        decay = {"cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1, "step": 1 if done < 0.6 else 0.2}
        return min(0.02 + done / self.warmup if self.warmup else 1, 1) * decay[self.schedule]


class ModelRecipe(Schema):
    task: ClassVar[str]
    network: Architecture
    bands: list[str] | None = None
    statistics: Literal["data", "paper"] = "data"
    resize: int | None = Field(None, gt=0)
    augment: AugmentSettings

    @property
    def architectures(self) -> list[Architecture]:
        """List the networks that it trains."""
        return [self.network]


Logger = Callable[[dict[str, float], int], None]
