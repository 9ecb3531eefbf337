"""This module reports on a model's ONNX files."""

from collections.abc import Sequence

from weedsight.export.checking import Export
from weedsight.reports.page import Section


def export_section(files: Sequence[Export], source: str) -> Section:
    text = (
        f"Each file and the original were scored on the held-out images of {source}, in one pass each. "
        "What is lost is the larger fall, in the main score or in the share of weeds found."
    )
    rows = [(f.file, f.megabytes, f.score, f.original, f.exported, f.lost, "yes" if f.kept else "no") for f in files]
    return Section("Files", [text], ["File", "MB", "Main score", "Original", "Exported", "Lost", "Kept"], rows)
