"""These settings train a detector. docs/training.md explains them."""

from typing import Self

from pydantic import Field, model_validator

from weedsight.core.card import GRID
from weedsight.core.schema import Share
from weedsight.engine.settings import ModelRecipe, TrainingSettings


class DetectorRecipe(ModelRecipe):
    task = "detect"
    crop: int = Field(ge=2 * GRID, multiple_of=GRID)
    resize: int | None = Field(None, gt=0, multiple_of=32)
    second_stage: bool | None
    second_stage_gain: Share
    training: TrainingSettings

    @model_validator(mode="after")
    def _only_detr_resizes(self) -> Self:
        if (self.network.kind == "detr") != bool(self.resize):
            raise ValueError("DETR needs `resize`, and the pyramid takes none")
        return self
