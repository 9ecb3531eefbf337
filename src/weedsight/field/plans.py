"""A field's map before it is made: its flight, checked, and the windows that are still to do."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weedsight.field.parts import Part, window_sizes
from weedsight.field.survey import Flight
from weedsight.field.weed_map import WeedMap


@dataclass(frozen=True)
class Plan:
    """`sample` is a window's worth of the flight, `folder` keeps the finished parts, and planning took `seconds`."""

    source: Path
    weed_map: WeedMap
    flight: Flight
    synthetic: bool
    doubts: list[str]
    sample: np.ndarray
    content: str
    stamps: dict[str, tuple[int, int]]
    folder: Path
    shift: int
    seconds: float

    @property
    def parts(self) -> list[Part]:
        core, _ = window_sizes(self.flight.card, self.flight.grid)
        return [Part(window, self.folder) for window in self.flight.grid.windows(core, self.shift % core)]

    @property
    def pending(self) -> list[Part]:
        return [part for part in self.parts if not part.path.exists()]
