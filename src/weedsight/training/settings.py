"""A segmenter's recipe. conf/base/parameters_swnet.yml explains each setting."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from weedsight.models.architectures import GRID, Architecture, SwnetSettings
from weedsight.sampling.settings import AugmentSettings
from weedsight.schema import Schema, Share


class TrainingSettings(Schema):
    pretrained: bool
    batch: PositiveInt
    epochs: PositiveFloat
    steps: PositiveInt | None
    least_steps: PositiveInt
    most_steps: PositiveInt | None
    most_minutes: PositiveFloat | None
    rate: PositiveFloat
    encoder_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: Share
    average: Share
    validations: PositiveInt
    tolerance: NonNegativeFloat
    patience: PositiveInt | None
    pooled_iou: bool
    boundary_gain: NonNegativeFloat


class LightSettings(Schema):
    """The light network, distilled from the full one."""

    network: dict[str, Any]
    share: float = Field(gt=0, lt=1)
    most_loss: Share


class Recipe(Schema):
    bands: list[str] | None
    classes: Literal["all", "weed"]
    statistics: Literal["data", "paper"]
    crop: int = Field(gt=0, multiple_of=GRID)
    resize: int | None = Field(gt=0, multiple_of=32)
    flips: bool
    network: Architecture
    training: TrainingSettings
    augment: AugmentSettings
    pure_plots: dict[str, float] | None
    light: LightSettings | None

    @property
    def pure_plot_augment(self) -> AugmentSettings:
        return AugmentSettings.model_validate(self.augment.model_dump() | (self.pure_plots or {}))

    @model_validator(mode="after")
    def _changes_are_valid(self) -> Self:
        _ = self.pure_plot_augment, self.light and SwnetSettings.model_validate(self.light.network)
        return self
