"""A flight's date comes from what describes it, from its name or from its tags. No clock or file time counts."""

import datetime
import re
from contextlib import suppress
from pathlib import Path

from weedsight.data import s3
from weedsight.data.sources.description import describe

TAGS = ("ACQUISITIONDATETIME", "EXIF_DateTimeOriginal", "TIFFTAG_DATETIME")
"""The last may be the day on which the orthomosaic was made, so a date in its name comes first."""
FOLDERS_UP = 4
_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.:]?)(\d\d)\2(\d\d)(?:\d{4}|\d{6})?(?!\d)")


def flight_date(flight: Path, within: Path | None = None) -> datetime.date | None:
    """Find a flight's date. A folder's name counts only below the one that all flights lie `within`."""
    if date := describe(flight).date:
        return date
    folders = [folder for folder in flight.parents[:FOLDERS_UP] if not (within and within.is_relative_to(folder))]
    if date := next(filter(None, (_date_in(path.name) for path in (flight, *folders))), None):
        return date
    if flight.is_dir():
        return None
    with s3.open_raster(flight) as file:
        tags = file.tags() | file.tags(ns="IMAGERY") | file.tags(ns="EXIF")
    return next(filter(None, (_date_in(tags.get(name, "")) for name in TAGS)), None)


def _date_in(text: str) -> datetime.date | None:
    for year, _, month, day in _YEAR_FIRST.findall(text):
        with suppress(ValueError):
            return datetime.date(int(year), int(month), int(day))
    return None
