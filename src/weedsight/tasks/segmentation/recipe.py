"""These settings train a segmenter. docs/training.md explains them."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from weedsight.core.card import GRID, Architecture
from weedsight.core.schema import Schema, Share
from weedsight.data.sampling.settings import AugmentSettings
from weedsight.engine.settings import ModelRecipe, TrainingSettings


class SegmenterTraining(TrainingSettings):
    goal: Literal["weed_iou", "miou"] = "weed_iou"
    loss: Literal["structure", "cross_entropy"] = "structure"
    class_weights: list[PositiveFloat] | None = Field(None, min_length=1)
    pooled_iou: bool
    boundary_gain: NonNegativeFloat


class TinySettings(Schema):
    """The tiny network gets a `share` of the time, for up to `steps` times the recipe's steps."""

    share: float = Field(gt=0, lt=1)
    steps: PositiveFloat
    rate: PositiveFloat


class LightSettings(Schema):
    """These settings describe the light network: the `tiny` one if that does as well, and else a distilled one."""

    network: dict[str, Any]
    share: float = Field(gt=0, lt=1)
    most_loss: Share
    tiny: TinySettings | None = None

    @model_validator(mode="after")
    def _leaves_time(self) -> Self:
        if self.tiny and self.share + self.tiny.share >= 1:
            raise ValueError("`share` and `tiny.share` leave no time for the full network")
        return self


class SegmenterRecipe(ModelRecipe):
    task = "segment"
    classes: Literal["all", "weed"]
    crop: int = Field(gt=0, multiple_of=GRID)
    resize: int | None = Field(gt=0, multiple_of=32)
    flips: bool | None
    flips_gain: Share = 0.005
    training: SegmenterTraining
    pure_plots: dict[str, float] | None
    light: LightSettings | None

    @property
    def pure_plot_augment(self) -> AugmentSettings:
        return AugmentSettings.model_validate(self.augment.model_dump() | (self.pure_plots or {}))

    @property
    def architectures(self) -> list[Architecture]:
        return [self.network, *([Architecture(kind="swnet", **self.light.network)] if self.light else [])]

    @model_validator(mode="after")
    def _changes_are_valid(self) -> Self:
        _ = self.pure_plot_augment
        return self
