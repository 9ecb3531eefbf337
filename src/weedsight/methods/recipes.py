"""Each paper has a recipe, made of the tasks' recipes, and the arms of a comparison."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from weedsight.core.card import Architecture
from weedsight.core.schema import AsList, Schema, Share, merged
from weedsight.data.sampling.settings import CleaningSettings, CollageSettings, EpisodeSettings
from weedsight.engine.settings import TrainingSettings
from weedsight.tasks.classification.recipe import ClassifierRecipe
from weedsight.tasks.detection.recipe import DetectorRecipe
from weedsight.tasks.segmentation.recipe import SegmenterRecipe

Scales = Annotated[list[Literal[1, 2, 3]], AsList]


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


class MamlSettings(Schema):
    """This sets MAML's outer loop by `training`, and its inner loop by the rest. An epoch is `per_epoch` episodes."""

    order: Literal[1, 2]
    steps: PositiveInt
    rate: PositiveFloat
    clamp: PositiveFloat | None
    per_epoch: PositiveInt
    episode: EpisodeSettings
    training: TrainingSettings


class SelfTrainingSettings(Schema):
    """These settings say how a second segmenter learns from the first one's labels for unlabelled images."""

    most_pixels: PositiveFloat
    least_probability: Share
    labelled_share: float = Field(gt=0, lt=1)
    longer: PositiveFloat
    augment: dict[str, Any]


class UavRecipe(Schema):
    tile: int = Field(ge=64, le=8192)
    gan: Scales
    classifier_share: float = Field(gt=0, lt=1)
    classifier: ClassifierRecipe
    detector: DetectorRecipe
    small_share: float = Field(gt=0, lt=1)
    small_classifier: dict[str, Any] | None

    @property
    def for_small_classifier(self) -> ClassifierRecipe | None:
        """Return the recipe of the classifier that comes first in the second stage, if there is a use for one."""
        if not self.small_classifier or self.detector.second_stage is False:
            return None
        small = changed(self.classifier, self.small_classifier)
        return small if small.resize < self.classifier.resize else None

    @model_validator(mode="after")
    def _changes_are_valid(self) -> Self:
        _ = self.for_small_classifier
        return self


class XpressweedRecipe(Schema):
    patch: tuple[PositiveInt, PositiveInt]
    needs_prior: bool
    prior_share: float = Field(gt=0, lt=1)
    collages: CollageSettings
    fcn: bool
    maml: bool
    self_train: bool
    rehearse: bool
    meta: MamlSettings
    self_training: SelfTrainingSettings
    segmenter: SegmenterRecipe
    for_fcn: dict[str, Any]
    for_collages: dict[str, Any]
    for_adding: dict[str, Any]

    @property
    def for_field(self) -> SegmenterRecipe:
        return changed(self.segmenter, self.for_fcn) if self.fcn else self.segmenter

    @property
    def for_prior(self) -> SegmenterRecipe:
        return changed(self.for_field, self.for_collages)

    def for_student(self, steps: int) -> XpressweedRecipe:
        """Return the recipe that learns from the labels of a segmenter which took `steps`."""
        settings = self.self_training
        changes = {"augment": settings.augment, "training": {"steps": math.ceil(steps * settings.longer)}}
        return self.model_copy(update={"segmenter": changed(self.segmenter, changes)})

    @property
    def for_base(self) -> SegmenterRecipe:
        return changed(self.segmenter, self.for_adding)

    @model_validator(mode="after")
    def _changes_are_valid(self) -> Self:
        _ = self.for_prior, self.for_base, self.for_student(1)
        return self


class CcnnRecipe(Schema):
    cleaning: CleaningSettings | None
    dense_share: float = Field(ge=0, lt=1)
    published: bool
    classifier: ClassifierRecipe
    dense: SegmenterRecipe

    @property
    def for_plants(self) -> ClassifierRecipe:
        published = {"network": {"kind": "ccnn"}, "resize": 256}
        return changed(self.classifier, published) if self.published else self.classifier


class CcnnAblation(Schema):
    trained: Annotated[list[str], AsList]
    measured: Annotated[list[str], AsList]
    arms: dict[str, dict[str, Any]]

    def recipes(self, shared: ClassifierRecipe) -> dict[str, ClassifierRecipe]:
        """Give each arm its recipe. A name that `arms` lacks is that of a network in timm."""
        names = [*self.trained, *self.measured]
        timm = {name: shared.model_copy(update={"network": Architecture(kind="timm", encoder=name)}) for name in names}
        return timm | {name: changed(shared, self.arms[name]) for name in names if name in self.arms}


class ExportSettings(Schema):
    most_loss: Share


class Ablation[Arm](Schema):
    tables: dict[str, Annotated[list[str], AsList]]
    arms: dict[str, Arm]

    @model_validator(mode="after")
    def _arms_exist(self) -> Self:
        if unknown := set(self.named) - set(self.arms):
            raise ValueError(f"a table names {', '.join(sorted(unknown))}, which `arms` lacks")
        return self

    @property
    def named(self) -> list[str]:
        return list(dict.fromkeys(arm for table in self.tables.values() for arm in table))


class UavArm(Schema):
    gan: Scales
    bicubic: bool = False
    steps_of: str | None = None


class UavAblation(Ablation[UavArm]):
    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if set(self.tables) - {"classifier", "detector"}:
            raise ValueError("the tables are `classifier` and `detector`")
        for table in self.tables.values():
            for position, name in enumerate(table):
                if (other := self.arms[name].steps_of) and other not in table[:position]:
                    raise ValueError(f"{name} takes the steps of {other}, which must come before it")
        return self


class SwnetAblation(Ablation[dict[str, Any]]):
    def recipes(self, shared: SegmenterRecipe) -> dict[str, SegmenterRecipe]:
        return {name: changed(shared, {"light": None} | self.arms[name]) for name in self.named}


class XpressweedAblation(Ablation[dict[str, Any]]):
    patches: Annotated[list[PositiveInt], AsList]

    def recipes(self, shared: XpressweedRecipe) -> dict[str, XpressweedRecipe]:
        return {name: changed(shared, self.arms[name]) for name in self.named}


def changed[Settings: Schema](recipe: Settings, changes: dict[str, Any]) -> Settings:
    return recipe.model_validate(merged(recipe.model_dump(), changes))
