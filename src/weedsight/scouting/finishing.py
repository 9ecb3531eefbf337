"""A scouted map gains its rows as layers, and says what its user must know of how it was made."""

import warnings
from collections.abc import Sequence

from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.scouting.rows import Rows

COARSE, SMALLEST_WEED = 0.015, 4
"""From this pixel size in metres, the sheet says that a weed must be this many pixels across to show."""


def finish(weed_map: WeedMap, rows: Rows | None, caveats: Sequence[str]) -> None:
    record, caveats = weed_map.record(), list(caveats)
    if (size := record.native_pixel_size or 0) > COARSE:
        least = f"{SMALLEST_WEED * size * 100:.0f} cm"
        caveats.append(f"The flight's pixels are {size * 100:.2g} cm wide, so weeds under about {least} do not show.")
    if rows:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A raster may have no CRS.
            rows.lines.to_file(weed_map.plants, layer=Layer.ROWS.value, mode="a", geometry_type="LineString")
            rows.without.to_file(weed_map.plants, layer=Layer.NO_ROWS.value, mode="a", geometry_type="Polygon")
        if (share := rows.without["area_m2"].sum() / (record.seen_m2 or 1)) >= 0.01:
            caveats.append(f"{share:.0%} of the field shows no rows. Every plant there counts as a weed, any crop too.")
    changed = record.model_copy(update={"caveats": caveats})
    weed_map.record_file.write_text(changed.model_dump_json(indent=1), encoding="utf-8")
