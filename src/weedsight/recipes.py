"""The recipe of each paper's pipeline, made of the tasks' recipes, and the arms of its comparison."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from omegaconf import OmegaConf
from pydantic import Field, model_validator

from weedsight.schema import Listed, Schema
from weedsight.training.settings import ClassifierRecipe, DetectorRecipe

Scales = Annotated[list[Literal[1, 2, 3]], Listed]
Arm = TypeVar("Arm")
Settings = TypeVar("Settings", bound=Schema)


class UavRecipe(Schema):
    tile: int = Field(ge=64, le=8192)
    gan: Scales
    classifier_share: float = Field(gt=0, lt=1)
    classifier: ClassifierRecipe
    detector: DetectorRecipe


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


def changed(recipe: Settings, changes: dict[str, Any]) -> Settings:
    """A network that names its `kind` replaces the recipe's; all else is merged."""
    content = recipe.model_dump()
    if "kind" in changes.get("network", {}):
        del content["network"]
    return recipe.model_validate(OmegaConf.to_container(OmegaConf.merge(content, changes)))
