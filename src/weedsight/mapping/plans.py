"""A field's map before it is made: its flight, surveyed, and the windows that are still to do."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weedsight.mapping.flight import Flight
from weedsight.mapping.parts import Part, window_sizes
from weedsight.mapping.survey import Survey
from weedsight.mapping.weed_map import WeedMap


@dataclass(frozen=True)
class MapPlan:
    """`folder` keeps the finished parts, and planning took `seconds`. `content` and `reading` are fingerprints."""

    source: Path
    weed_map: WeedMap
    survey: Survey
    synthetic: bool
    doubts: list[str]
    content: str
    reading: str
    stamps: dict[str, tuple[int, int]]
    folder: Path
    shift: int
    seconds: float

    @property
    def flight(self) -> Flight:
        return self.survey.flight

    @property
    def side(self) -> int:
        """The side of what the network sees at once."""
        core, margin = window_sizes(self.flight.card, self.flight.grid)
        return core + 2 * margin

    @property
    def sample(self) -> np.ndarray:
        return self.survey.sample(self.side)

    @property
    def parts(self) -> list[Part]:
        core, _ = window_sizes(self.flight.card, self.flight.grid)
        windows = self.flight.grid.windows(core, self.shift % core)
        return [Part(window, self.folder) for window in windows if self.flight.reaches(window)]

    @property
    def pending(self) -> list[Part]:
        return [part for part in self.parts if not part.folder.exists()]
