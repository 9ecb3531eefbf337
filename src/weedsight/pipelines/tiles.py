"""`tiles` cuts an orthomosaic into tiles to label."""

from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.core.workspace import Workspace
from weedsight.data.imagery.photos import decode
from weedsight.data.sources.source import Source
from weedsight.pipelines.wiring import REPORT, Graph, params
from weedsight.reports import pictures
from weedsight.reports.page import Decision, Section, counted, render


def cut_tiles(source: Source, tile_size: int, output: Workspace) -> tuple[Path, str, dict[str, Any]]:
    from weedsight.labelling import tiles

    with output.staging() as folder:
        paths = tiles.cut_tiles(source.path, tile_size, folder)
    shown = [(pictures.encoded(decode(path.read_bytes())), path.name) for path in paths[:: len(paths) // 4 + 1]]
    steps = "Open `images` in LabelMe, label every plant in some tiles, and give the whole folder as `source`."
    rests_on = [f"They are cut from the flight, up to {tile_size} pixels across."]
    decision = Decision(f"There is a folder of {counted(len(paths), 'tile')} to label.", rests_on, steps)
    page = render(f"Tiles of {source.path}", [decision], [Section("Some tiles", pictures=shown)], source.is_synthetic)
    return folder, page, {"source": str(source.path), "tiles": len(paths)}


def create_pipeline() -> Pipeline:
    inputs = {"source": "source_flight", **params("tile_size", "output")}
    return Graph("tiles").add(cut_tiles, ["tiles", *REPORT], **inputs).pipeline()
