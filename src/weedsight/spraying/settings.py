"""This module defines the settings of a prescription. Importing it needs no geodata library."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from weedsight.core.schema import AsList, Schema, Share
from weedsight.errors import ParameterError


@dataclass(frozen=True)
class Unit:
    """This is a unit of rate. `ddi` is its ISO 11783 quantity, and `iso_steps` of that quantity make one unit."""

    amount: str
    per_hectare: float
    ddi: str
    iso_steps: float


@dataclass(frozen=True)
class Terminal:
    title: str
    folder: str
    most_polygons: int | None = None
    takes_holes: bool = True


_ACRES = 10_000 / 4046.8564224
UNITS = {
    "L/ha": Unit("L", 1, "0001", 10_000),
    "gal/ac": Unit("US gal", _ACRES, "0001", 10_000 * 3.785411784 * _ACRES),
    "kg/ha": Unit("kg", 1, "0006", 100),
    "lb/ac": Unit("lb", _ACRES, "0006", 100 * 0.45359237 * _ACRES),
}
TERMINALS = {
    "john_deere": Terminal("John Deere 2630, Gen 4, G5", "Rx"),
    "case_ih": Terminal("Case IH Pro 700, IntelliView IV", "Shapefile", most_polygons=1000),
    "trimble": Terminal("Trimble GFX", "AgData/Prescriptions", takes_holes=False),
    "mueller": Terminal("Müller", "SHP"),
}
ISOXML = "isoxml"
SAMPLE_RATE = 200.0
Rate = Annotated[float, Field(ge=0.01, le=20_000)]


class PrescriptionSettings(Schema):
    rate: Annotated[list[Rate], Field(min_length=1, max_length=20), AsList] | None = None
    rate_steps: Annotated[list[Share], AsList] | None = None
    unit: str = "L/ha"
    targets: Annotated[list[str], Field(min_length=1), AsList] | None = None
    cell: float = Field(0.25, ge=0.05, le=100)
    buffer: float | None = Field(None, ge=0, le=20)
    cover: float | None = None
    threshold: Share | None = None
    min_cover: Share = 0
    min_count: NonNegativeInt = 0
    boundary: Path | None = None
    no_spray: Annotated[list[Path], AsList] | None = None
    terminal: str | None = None

    @field_validator("unit")
    @classmethod
    def _known_unit(cls, unit: str) -> str:
        return _one_of(unit, list(UNITS))

    @field_validator("terminal")
    @classmethod
    def _known_terminal(cls, terminal: str | None) -> str | None:
        return terminal and _one_of(terminal.replace("ü", "ue"), [*TERMINALS, ISOXML])

    @field_validator("cover", mode="before")
    @classmethod
    def _share_of_weeds(cls, cover: Any) -> float | None:
        if cover is None:
            return None
        share = float(str(cover).removesuffix("%"))
        share /= 100 if share > 1 or str(cover).endswith("%") else 1
        if not 0.5 <= share <= 1:
            raise ValueError("is the share of weeds to spray, from 0.5 to 1; a cell's least weed cover is `min_cover`")
        return share

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        steps = self.rate_steps or []
        if len(steps) != len(self.rate or [0]) - 1 or any(a >= b for a, b in pairwise(steps)):
            needed = "a rising weed cover between each two (decimals take a point)"
            raise ValueError(f"several rates need `rate_steps`: {needed}")
        if any(a >= b for a, b in pairwise(self.rate or ())):
            raise ValueError("several rates must rise with the weed cover")
        if self.cover and self.threshold is not None:
            raise ValueError("`cover` chooses the threshold, so give only one of `cover` and `threshold`")
        return self

    def rates(self, synthetic: bool) -> list[float]:
        if not (self.rate or synthetic):
            raise ParameterError(f"There is no default dose. Give the rate in {self.unit}, as in rate=200.")
        return self.rate or [SAMPLE_RATE]


def _one_of(text: str, choices: list[str]) -> str:
    def normalised(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    for choice in choices:
        if normalised(choice) == normalised(text):
            return choice
    raise ValueError(f"'{text}' is none of {', '.join(choices)}")
