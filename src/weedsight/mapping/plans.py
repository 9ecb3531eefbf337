"""A plan is a field's map before it is made: its surveyed flight, and its parts."""

from dataclasses import dataclass
from pathlib import Path

from weedsight.mapping.flight import Flight
from weedsight.mapping.parts import Part
from weedsight.mapping.survey import Survey


@dataclass(frozen=True)
class MapPlan:
    """This is a map to make. `folder` keeps its finished parts, and `content` and `reading` are fingerprints."""

    source: Path
    survey: Survey
    synthetic: bool
    content: str
    reading: str
    stamps: dict[str, tuple[int, int]]
    folder: Path
    parts: list[Part]
    seconds: float  # The time that planning took.

    @property
    def flight(self) -> Flight:
        return self.survey.flight

    @property
    def pending(self) -> list[Part]:
        return [part for part in self.parts if not part.folder.exists()]
