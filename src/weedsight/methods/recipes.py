"""The recipe of each paper's pipeline, made of the tasks' recipes, and the arms of its comparison."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import Field, PositiveInt, model_validator

from weedsight.core.schema import Listed, Schema, Share, merged
from weedsight.data.sampling.settings import CleaningSettings, CollageSettings
from weedsight.methods.maml.settings import MamlSettings
from weedsight.tasks.classification.recipe import ClassifierRecipe
from weedsight.tasks.detection.recipe import DetectorRecipe
from weedsight.tasks.segmentation.recipe import SegmenterRecipe

Scales = Annotated[list[Literal[1, 2, 3]], Listed]
Arm = TypeVar("Arm")
Settings = TypeVar("Settings", bound=Schema)


class UavRecipe(Schema):
    tile: int = Field(ge=64, le=8192)
    gan: Scales
    classifier_share: float = Field(gt=0, lt=1)
    classifier: ClassifierRecipe
    detector: DetectorRecipe


class XpressweedRecipe(Schema):
    patch: tuple[PositiveInt, PositiveInt]
    needs_prior: bool
    prior_share: float = Field(gt=0, lt=1)
    collages: CollageSettings
    fcn: bool
    maml: bool
    meta: MamlSettings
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

    @property
    def for_base(self) -> SegmenterRecipe:
        return changed(self.segmenter, self.for_adding)

    @model_validator(mode="after")
    def _changes_are_valid(self) -> Self:
        _ = self.for_prior, self.for_base
        return self


class CcnnRecipe(Schema):
    cleaning: CleaningSettings | None
    dense_share: float = Field(ge=0, lt=1)
    published: bool
    classifier: ClassifierRecipe
    dense: SegmenterRecipe

    @property
    def for_plants(self) -> ClassifierRecipe:
        return (
            changed(self.classifier, {"network": {"kind": "ccnn"}, "resize": 256})
            if self.published
            else self.classifier
        )


class CcnnAblation(Schema):
    trained: Annotated[list[str], Listed]
    measured: Annotated[list[str], Listed]
    arms: dict[str, dict[str, Any]]

    def recipe(self, name: str, shared: ClassifierRecipe) -> ClassifierRecipe:
        if name in self.arms:
            return changed(shared, self.arms[name])
        return shared.model_validate(shared.model_dump() | {"network": {"kind": "timm", "encoder": name}})


class ExportSettings(Schema):
    most_loss: Share


class Ablation(Schema, Generic[Arm]):
    tables: dict[str, Annotated[list[str], Listed]]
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


class XpressweedAblation(Ablation[dict[str, Any]]):
    patches: Annotated[list[PositiveInt], Listed]


def changed(recipe: Settings, changes: dict[str, Any]) -> Settings:
    return recipe.model_validate(merged(recipe.model_dump(), changes))
