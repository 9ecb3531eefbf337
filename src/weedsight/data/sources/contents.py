"""This module holds the result of reading a source: its rows, its classes and what was left out."""

from collections import Counter
from dataclasses import dataclass, field

from weedsight.core.classes import PlantClass
from weedsight.data.sources.cache import Row


@dataclass
class SourceContents:
    rows: list[Row] = field(default_factory=list)
    classes: list[PlantClass] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
