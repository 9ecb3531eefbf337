"""This module defines the settings of a prescription. Importing it needs no geodata library."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from weedsight.core.classes import class_key
from weedsight.core.files import resolved
from weedsight.core.schema import AsList, Schema, Share
from weedsight.errors import ParameterError


@dataclass(frozen=True)
class Unit:
    """This is a unit of rate. `ddi` is its ISO 11783 quantity, and `iso_steps` of that quantity make one unit."""

    amount: str
    per_hectare: float
    ddi: str
    iso_steps: float

    @property
    def metric(self) -> float:
        """Return one unit in litres or kilograms per hectare."""
        return self.iso_steps / (10_000 if self.ddi == "0001" else 100)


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
ISOXML, DJI, ROWS = "isoxml", "dji", "rows"
TITLES = {key: terminal.title for key, terminal in TERMINALS.items()} | {ISOXML: "ISOBUS", DJI: "DJI Agras"}
SAMPLE_RATE, DEFAULT_BUFFER = 200.0, 0.1
PRODUCT_MEASURES = {"L": 1, "mL": 1e-3, "kg": 1, "g": 1e-3, "lb": 0.45359237, "oz": 0.028349523}
PRODUCT_MEASURES |= {"gal": 3.785411784, "qt": 0.946352946, "pt": 0.473176473, "fl oz": 0.029573530}
"""A product is dosed in one of these. Each holds so many litres or kilograms."""
Rate = Annotated[float, Field(ge=0.01, le=20_000)]
Metres = Annotated[float, Field(ge=0, le=20)]
Name = Annotated[str, Field(min_length=1, max_length=32)]
Heading = Annotated[float, Field(ge=0, le=360)] | Literal["rows"] | Path


class Dose(NamedTuple):
    """This `amount` of a product, in its `measure`, goes on each hectare or acre: `per` says which."""

    amount: float
    measure: str
    per: str

    @property
    def per_hectare(self) -> float:
        return self.amount * (_ACRES if self.per == "ac" else 1)

    def __str__(self) -> str:
        return f"{self.amount:g} {self.measure}/{self.per}"

    @classmethod
    def read(cls, text: str, unit: str) -> Self:
        """Read a number and its unit, such as `750 mL/ha`. A bare number is in the rate's `unit`."""
        if not (typed := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([^/]+)/([^/]+))?", text.strip())) or not float(
            typed[1]
        ):
            raise ValueError(f"dose: '{text}' is no amount above 0, such as 1.5L/ha or 30g/ha. Decimals take a point")
        measure, per = typed.groups()[1:] if typed[2] else unit.split("/")
        return cls(float(typed[1]), _one_of(measure, list(PRODUCT_MEASURES)), _one_of(per, ["ha", "ac"]))


class PrescriptionSettings(Schema):
    rate: Annotated[list[Rate], Field(min_length=1, max_length=20), AsList] | None = None
    rate_steps: Annotated[list[Share], AsList] | None = None
    unit: str = "L/ha"
    targets: Annotated[list[str], Field(min_length=1), AsList] | None = None
    cell: float = Field(0.25, ge=0.05, le=100)
    buffer: Metres | None = None
    buffer_along: Metres | None = None
    buffer_across: Metres | None = None
    section_width: float | None = Field(None, ge=0.1, le=60)
    sections: PositiveInt | None = None
    heading: Heading | None = None
    least_length: float = Field(0, ge=0, le=100)
    drone_pixel: float = Field(1, ge=0.25, le=20)
    cover: float | None = None
    threshold: Share | None = None
    min_cover: Share = 0
    min_count: NonNegativeInt = 0
    boundary: Path | None = None
    no_spray: Annotated[list[Path], AsList] | None = None
    no_spray_width: float | None = Field(None, gt=0, le=200)
    terminal: str | None = None
    customer: Name | None = None
    farm: Name | None = None
    field_name: Name | None = None
    product: Name | None = None
    dose: str | None = None
    tank_size: float | None = Field(None, ge=1, le=100_000)

    @field_validator("unit")
    @classmethod
    def _known_unit(cls, unit: str) -> str:
        return _one_of(unit, list(UNITS))

    @field_validator("terminal")
    @classmethod
    def _known_terminal(cls, terminal: str | None) -> str | None:
        return terminal and _one_of(class_key(terminal).replace("ü", "ue").removesuffix("agras"), list(TITLES))

    @field_validator("customer", "farm", "field_name", "product")
    @classmethod
    def _printable(cls, name: str | None) -> str | None:
        if name and not name.isprintable():
            raise ValueError("holds a character that a terminal cannot show")
        return name

    @field_validator("heading", mode="before")
    @classmethod
    def _degrees_rows_or_file(cls, heading: Any) -> Any:
        if heading is None or (text := str(heading).strip()).casefold() == ROWS:
            return heading and ROWS
        if (number := re.fullmatch(r"(\d+\.?\d*)\s*°?", text)) and float(number[1]) <= 360:
            return float(number[1])
        if re.search(r"\.[a-z]{3,}$", text, re.IGNORECASE):
            return resolved(text)
        raise ValueError(f"'{text}' is neither degrees from north (0 to 360), nor `rows`, nor a file with an AB line")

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

    @model_validator(mode="after")
    def _a_whole_boom(self) -> Self:
        of_boom = {name: getattr(self, name) is not None for name in ("section_width", "heading", "sections")}
        of_boom |= {name: getattr(self, name) is not None for name in ("buffer_along", "buffer_across")}
        given = [name for name, is_given in (of_boom | {"least_length": self.least_length}).items() if is_given]
        if given and (missing := [name for name in ("section_width", "heading") if name not in given]):
            raise ValueError(f"`{given[0]}` is for a boom, which also needs `{'` and `'.join(missing)}`")
        if given and self.terminal == DJI:
            raise ValueError(f"a drone has no boom, so leave `{given[0]}` out. `drone_pixel` sets its pixels")
        return self

    @model_validator(mode="after")
    def _a_dose_that_fits_in_the_spray(self) -> Self:
        if (dose := self.product_dose) and self.rate:
            spray = Dose.read(str(self.rate[-1]), self.unit)
            if dose.per_hectare * PRODUCT_MEASURES[dose.measure] > spray.per_hectare * PRODUCT_MEASURES[spray.measure]:
                raise ValueError(f"dose: {dose} is more than the whole spray, {spray}. Name its unit, as in 750mL/ha")
        return self

    @property
    def product_dose(self) -> Dose | None:
        return Dose.read(self.dose, self.unit) if self.dose else None

    @property
    def weighs_cover(self) -> bool:
        """Tell whether the weeds' area in a cell bears on its rate."""
        return bool(self.min_cover or self.rate_steps)

    @property
    def cell_side(self) -> float:
        """Return `cell`, or for a boom the largest side up to that of which a section spans an even number."""
        width = self.section_width
        return width / 2 / math.ceil(round(width / 2 / self.cell, 6)) if width else self.cell

    @property
    def buffers(self) -> tuple[float, float] | None:
        """Return the buffers across and along, if either is given."""
        usual, given = DEFAULT_BUFFER if self.buffer is None else self.buffer, (self.buffer_across, self.buffer_along)
        across, along = (usual if one is None else one for one in given)
        return None if given == (None, None) else (across, along)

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
