from pathlib import Path
from typing import Any

from weedsight.app import places
from weedsight.app.parameters import Parameters


def cut(parameters: Parameters) -> tuple[Path, str, dict[str, Any]]:
    from weedsight.data.imagery.photos import decode
    from weedsight.data.sources.description import describe
    from weedsight.labelling.tiles import cut_tiles
    from weedsight.reports import pictures
    from weedsight.reports.page import Section, render

    source = places.flight(parameters)
    with places.staging(parameters) as folder:
        tiles = cut_tiles(source, parameters.tile_size, folder)
    shown = [(pictures.encoded(decode(path.read_bytes())), path.name) for path in tiles[:: len(tiles) // 4 + 1]]
    steps = "Open `images` in LabelMe, label every plant in some tiles, and give the whole folder as `source`."
    page = render(
        f"Tiles of {source}", [Section(f"{len(tiles)} tiles", [steps], pictures=shown)], describe(source).synthetic
    )
    return folder, page, {"source": str(source), "tiles": len(tiles)}
