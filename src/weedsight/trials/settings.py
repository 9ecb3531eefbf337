"""This module defines the settings of `plots` and `compare`. Importing it needs no geodata library."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from weedsight.core.schema import Schema


class TrialSettings(Schema):
    plots: Path | None
    plot_margin: float = Field(ge=0, le=50, description="metres")
    green_from: float | None = Field(ge=-1, le=2)
    treatment: str | None
    control: str | None
    prescription: Path | None
    offset: Annotated[list[Annotated[float, Field(ge=-100, le=100)]], Field(min_length=2, max_length=2)] | None

    @model_validator(mode="after")
    def _a_control_is_a_treatment(self) -> Self:
        if self.control and not self.treatment:
            raise ValueError("`control` names one of the treatments, so give the plots' column of those as `treatment`")
        return self
