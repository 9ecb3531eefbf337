"""These settings train the GAN. conf/base/parameters_restorer.yml explains them."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from weedsight.core.schema import Schema
from weedsight.engine.settings import TrainingSettings


class RestorerLosses(Schema):
    pixel: NonNegativeFloat
    perceptual: NonNegativeFloat
    style: NonNegativeFloat
    adversarial: NonNegativeFloat
    r1: NonNegativeFloat


class RestorerRecipe(Schema):
    method: Literal["gan", "bicubic"]
    checkpoint: Path | None
    widths: tuple[PositiveInt, ...] = Field(min_length=2, max_length=5)
    perceptual_encoder: str
    share: float = Field(gt=0, lt=1)
    prior_share: float = Field(gt=0, lt=1)
    losses: RestorerLosses
    training: TrainingSettings

    @property
    def trains(self) -> bool:
        return self.method == "gan" and not self.checkpoint
