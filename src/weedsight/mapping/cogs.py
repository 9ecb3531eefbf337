"""This module writes a Cloud-Optimised GeoTIFF in one pass over its pixels.

GDAL lays out the file without any tiles, and they are filled in here. GDAL itself would read each pixel several times.
"""

import shutil
import struct
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import rasterio
import rasterio.shutil
import tifffile

TILE = 512


def write_cog(path: Path, template: str, strips: Iterable[np.ndarray]) -> None:
    """Write one 8-bit band, given in `strips` of whole rows from the top. `template` is its VRT, with no sources."""
    options = {"compress": "deflate", "blocksize": TILE, "resampling": "nearest", "bigtiff": "if_safer"}
    with rasterio.open(template) as empty, rasterio.MemoryFile(ext="tif") as layout:
        rasterio.shutil.copy(empty, layout.name, driver="COG", sparse_ok=True, **options)
        path.write_bytes(layout.read())  # GDAL would not report a full disk as it closes a file.
    with ExitStack() as held:
        file = held.enter_context(path.open("r+b"))
        pages = [page.aspage() for page in held.enter_context(tifffile.TiffFile(file)).pages]
        levels = [_Level(page.shape, held.enter_context(TemporaryFile(dir=path.parent))) for page in pages]
        for strip in strips:
            for level in levels:
                strip = level.add(strip)
        for page, level in zip(pages[::-1], levels[::-1], strict=True):  # The smallest overview comes first.
            start = file.seek(0, 2)
            level.tiles.seek(0)
            shutil.copyfileobj(level.tiles, file)
            page.tags["TileOffsets"].overwrite([start + offset for offset in level.offsets])
            page.tags["TileByteCounts"].overwrite(level.sizes)


class _Level:
    """This compresses the image or one of its overviews into the file `tiles`, a row of tiles at a time."""

    def __init__(self, shape: tuple[int, ...], tiles: IO[bytes]) -> None:
        (self.height, self.width), self.tiles, self.done = shape, tiles, 0
        self.offsets, self.sizes = list[int](), list[int]()
        self.rows = np.zeros((TILE, -(-self.width // TILE) * TILE), np.uint8)

    def add(self, strip: np.ndarray) -> np.ndarray:
        """Take the next rows, and return those that they give to the next overview."""
        strip = strip[: self.height - self.done, : self.width]
        halved = np.ascontiguousarray(strip[self.done % 2 :: 2, ::2])
        while len(strip):
            top = self.done % TILE
            fitting, strip = strip[: TILE - top], strip[TILE - top :]
            self.rows[top : top + len(fitting), : self.width] = fitting
            self.done += len(fitting)
            if self.done % TILE == 0 or self.done == self.height:
                for left in range(0, self.width, TILE):
                    self._write(self.rows[:, left : left + TILE].tobytes())
        return halved

    def _write(self, tile: bytes) -> None:
        """Append a tile between its size and a repeat of its last bytes, as GDAL's header promises."""
        deflate = zlib.compressobj(1, memLevel=6, strategy=zlib.Z_RLE)  # A map is long runs of one value.
        packed = deflate.compress(tile) + deflate.flush()
        self.offsets.append(self.tiles.tell() + 4)
        self.sizes.append(len(packed))
        self.tiles.write(struct.pack("<I", len(packed)) + packed + packed[-4:])
