"""Every run parameter, checked before any work starts. conf/base/parameters*.yml holds and explains the defaults."""

from pathlib import Path
from typing import Any, Self

from omegaconf import OmegaConf
from pydantic import Field, NonNegativeInt, PositiveFloat, ValidationError, field_validator, model_validator

from weedsight.errors import ParameterError
from weedsight.field.settings import PrescriptionSettings
from weedsight.models.card import Quality
from weedsight.sampling.settings import SplitSettings
from weedsight.schema import Schema, explain
from weedsight.training.settings import Recipe


class Ablation(Schema):
    tables: dict[str, list[str]]
    arms: dict[str, dict[str, Any]]

    @model_validator(mode="after")
    def _arms_exist(self) -> Self:
        if unknown := {arm for arms in self.tables.values() for arm in arms} - set(self.arms):
            raise ValueError(f"a table names {', '.join(sorted(unknown))}, which `arms` lacks")
        return self


class Parameters(PrescriptionSettings):
    source: Path | None
    test: Path | None
    output: Path
    model: str | None
    base: str | None
    minutes: PositiveFloat | None
    quality: Quality | None
    seed: NonNegativeInt
    overrule: bool
    pixel_size: float | None = Field(gt=0, le=1)
    tile_size: int = Field(ge=64, le=8192)
    split: SplitSettings
    swnet: Recipe
    swnet_ablation: Ablation

    @field_validator("source", "test", "output", "boundary", "no_spray")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @model_validator(mode="after")
    def _sources_stay_untouched(self) -> Self:
        for source in filter(None, (self.source, self.test)):
            if self.output.is_relative_to(source):
                raise ValueError(f"output: {self.output} lies in {source}, which is never written to; choose another")
        return self

    @classmethod
    def checked(cls, content: dict[str, Any]) -> "Parameters":
        try:
            parameters = cls.model_validate(content)
            for arm in parameters.swnet_ablation.arms:
                parameters.arm(arm)
        except ValidationError as error:
            raise ParameterError(f"Check the parameters. {explain(error)}") from error
        return parameters

    def arm(self, name: str) -> Recipe:
        """The recipe with an ablation arm's changes. A network of another `kind` replaces the recipe's."""
        recipe, changes = self.swnet.model_dump() | {"light": None}, self.swnet_ablation.arms[name]
        if "kind" in changes.get("network", {}):
            del recipe["network"]
        return Recipe.model_validate(OmegaConf.to_container(OmegaConf.merge(recipe, changes)))

    @property
    def cache(self) -> Path:
        return self.output / "02_intermediate" / "cache"

    @property
    def work(self) -> Path:
        """Unfinished work: checkpoints, a map's parts, and folders on their way into the catalog."""
        return self.output / ".work"
