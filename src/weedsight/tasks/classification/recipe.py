"""These settings train a classifier. docs/training.md explains them."""

from typing import Self

from pydantic import Field, model_validator

from weedsight.core.schema import Share
from weedsight.engine.settings import ModelRecipe, TrainingSettings


class ClassifierRecipe(ModelRecipe):
    task = "classify"
    resize: int = Field(ge=32)
    keep_shape: bool
    flips: bool
    balance: Share
    smoothing: Share
    training: TrainingSettings

    @model_validator(mode="after")
    def _ccnn_has_one_size(self) -> Self:
        if self.network.kind == "ccnn" and self.resize != 256:
            raise ValueError("the CCNN's dense layer takes images of 256 pixels: set `resize` to that")
        return self
