"""A field's work lies in a folder: its colour model and its rows, and then its labelled sample."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from weedsight.core.card import SavedModel
from weedsight.core.classes import Classes
from weedsight.core.files import in_folder
from weedsight.data import s3
from weedsight.data.sources.description import describe
from weedsight.mapping.flight import Flight
from weedsight.scouting.marks import Marks
from weedsight.scouting.prior import FieldPrior
from weedsight.scouting.rows import Rows, RowsOnGrid


@dataclass(frozen=True)
class Field:
    """This is a flight at `source`, with the `folder` of what its survey found."""

    source: Path
    folder: Path
    boundary: Path | None = None
    marks_file: Path | None = None
    rows_file = in_folder("rows.parquet")

    @property
    def name(self) -> str:
        return s3.display_name(self.source)

    @cached_property
    def colour_model(self) -> SavedModel:
        return SavedModel.open(self.folder, "the vegetation index")

    @cached_property
    def rows(self) -> Rows | None:
        return Rows.read(self.rows_file) if self.rows_file.exists() else None

    def rows_on(self, flight: Flight) -> RowsOnGrid | None:
        return self.rows.on(flight.grid, flight.pixel_size or 1) if self.rows else None

    def marks_on(self, flight: Flight, classes: Classes) -> Marks:
        return Marks.read(self.marks_file, flight, describe(self.source), classes)

    def prior(self, flight: Flight) -> FieldPrior:
        classes = flight.card.classes
        return FieldPrior(self.rows_on(flight), self.marks_on(flight, classes).within(len(classes)))
