"""kedro-viz tells the kind of a preview by the name of its type."""

from collections.abc import Sequence
from typing import Any, NewType

from weedsight.reports.page import cell

ImagePreview = NewType("ImagePreview", str)
TablePreview = NewType("TablePreview", dict)
ROWS = 60


def table_preview(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> TablePreview:
    data = [[cell(value) for value in row] for row in rows[:ROWS]]
    return TablePreview({"index": list(range(len(data))), "columns": list(columns), "data": data})


def image_preview(uri: str) -> ImagePreview:
    return ImagePreview(uri.partition(",")[2])
