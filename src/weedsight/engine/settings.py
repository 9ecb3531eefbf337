"""The recipes of each task. conf/base/parameters_*.yml and docs/training.md explain their settings."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from weedsight.core.schema import Schema, Share
from weedsight.data.sampling.settings import AugmentSettings, EpisodeSettings
from weedsight.models.architectures import GRID, AnyClassifier, AnyDetector, AnySegmenter, SwnetSettings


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
        """After a linear warm-up: a cosine, no change, or a fifth for the last two fifths."""
        fallen = {"cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1, "step": 1 if done < 0.6 else 0.2}
        return min(0.02 + done / self.warmup if self.warmup else 1, 1) * fallen[self.schedule]


class ModelRecipe(Schema):
    bands: list[str] | None = None
    statistics: Literal["data", "paper"] = "data"
    resize: int | None = Field(None, gt=0)
    augment: AugmentSettings


class SegmenterTraining(TrainingSettings):
    goal: Literal["weed_iou", "miou"] = "weed_iou"
    loss: Literal["structure", "cross_entropy"] = "structure"
    class_weights: list[PositiveFloat] | None = Field(None, min_length=1)
    pooled_iou: bool
    boundary_gain: NonNegativeFloat


class LightSettings(Schema):
    """The light network, distilled from the full one."""

    network: dict[str, Any]
    share: float = Field(gt=0, lt=1)
    most_loss: Share


class SegmenterRecipe(ModelRecipe):
    """A segmenter's."""

    classes: Literal["all", "weed"]
    crop: int = Field(gt=0, multiple_of=GRID)
    resize: int | None = Field(gt=0, multiple_of=32)
    flips: bool
    network: AnySegmenter
    training: SegmenterTraining
    pure_plots: dict[str, float] | None
    light: LightSettings | None

    @property
    def pure_plot_augment(self) -> AugmentSettings:
        return AugmentSettings.model_validate(self.augment.model_dump() | (self.pure_plots or {}))

    @model_validator(mode="after")
    def _changes_are_valid(self) -> Self:
        _ = self.pure_plot_augment, self.light and SwnetSettings.model_validate(self.light.network)
        return self


class MamlSettings(Schema):
    """`training` is the outer loop's, and the rest the inner loop's. An epoch is `per_epoch` episodes."""

    order: Literal[1, 2]
    steps: PositiveInt
    rate: PositiveFloat
    clamp: PositiveFloat | None
    per_epoch: PositiveInt
    episode: EpisodeSettings
    training: TrainingSettings


class ClassifierRecipe(ModelRecipe):
    resize: int = Field(ge=32)
    keep_shape: bool
    flips: bool
    balance: Share
    smoothing: Share
    network: AnyClassifier
    training: TrainingSettings

    @model_validator(mode="after")
    def _ccnn_has_one_size(self) -> Self:
        if self.network.kind == "ccnn" and self.resize != 256:
            raise ValueError("the CCNN's dense layer takes images of 256 pixels: set `resize` to that")
        return self


class DetectorRecipe(ModelRecipe):
    crop: int = Field(ge=2 * GRID, multiple_of=GRID)
    resize: int | None = Field(None, gt=0, multiple_of=32)
    second_stage: bool | None
    second_stage_gain: Share
    network: AnyDetector
    training: TrainingSettings

    @model_validator(mode="after")
    def _only_detr_resizes(self) -> Self:
        if (self.network.kind == "detr") != bool(self.resize):
            raise ValueError("DETR needs `resize`, and the pyramid takes none")
        return self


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
