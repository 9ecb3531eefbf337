"""Cutting an orthomosaic into tiles to label in LabelMe or LabelImg. Each keeps its bands and its place on the map."""

from pathlib import Path

import numpy as np
import rasterio
import yaml
from PIL import Image
from rasterio.windows import Window
from tqdm.auto import tqdm

from weedsight.reports import pictures
from weedsight.sources.description import describe
from weedsight.sources.fields import open_field

LEAST_SEEN = 0.05


def cut_tiles(source: Path, size: int, folder: Path) -> list[Path]:
    """Write `images/` to draw on, `geotiff/` to learn from, and a dataset.yml. Returns the pictures."""
    description, written = describe(source), []
    for name in ("images", "geotiff"):
        (folder / name).mkdir()
    with open_field(source, description) as field:
        thumbnail = field.grid.scaled(*[min(512 / field.grid.width, 1)] * 2)
        white = np.quantile(
            list(field.read(Window(0, 0, thumbnail.width, thumbnail.height), thumbnail)[0].values()), 0.999
        )
        for window in tqdm(list(field.grid.windows(size)), "Cutting", unit="tile", mininterval=1):
            bands, seen = field.read(window)
            if seen.sum() < LEAST_SEEN * min(size, field.grid.width) * min(size, field.grid.height):
                continue
            name, pixels = (
                f"{source.stem}_{window.col_off // size}_{window.row_off // size}",
                np.stack([bands[b] for b in field.bands]),
            )
            layout = {"count": len(pixels), "dtype": pixels.dtype, "compress": "deflate", "photometric": "minisblack"}
            with rasterio.open(
                folder / "geotiff" / f"{name}.tif", "w", **layout, **field.grid.part(window).profile
            ) as tile:
                tile.write(pixels)
                tile.write_mask(seen)
                tile.descriptions = field.bands
            written.append(folder / "images" / f"{name}.png")
            Image.fromarray(pictures.photo(pixels.transpose(1, 2, 0), field.bands, size, white)).save(
                written[-1], compress_level=1
            )
    kept = description.model_dump(
        mode="json", include={"classes", "pixel_size", "scale", "synthetic"}, exclude_none=True
    )
    (folder / "dataset.yml").write_bytes(yaml.safe_dump(kept, sort_keys=False, allow_unicode=True, encoding="utf-8"))
    return written
