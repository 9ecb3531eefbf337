"""This module combines a capture's files into one image."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from weedsight.core.bands import visible_first
from weedsight.data.imagery import photos
from weedsight.data.sources.cache import Decoded
from weedsight.errors import Problems, SkippedError


def read_capture(images: Mapping[Path, list[str] | None], problems: Problems, size: object = None) -> Decoded:
    """Read a capture's files, each mapped to its band names if known, and align them."""
    parts = {}
    for path, names in images.items():
        with problems.noting(path):
            parts[path] = _read_image(path, names)
    if len(parts) < len(images):
        raise SkippedError
    # Beside a GeoTIFF, a picture with the same name is only there to be drawn on.
    stems = {path.stem for path in parts if path.parent.name == "geotiff" or parts[path].place}
    kept = [path for path in parts if path.suffix.lower() in photos.TIFF or path.stem not in stems or images[path]]
    owners: dict[str, Path] = {}
    for path in sorted(kept, key=lambda path: visible_first(parts[path].bands)):
        if shared := owners.keys() & parts[path].bands:
            cause = f"'{owners[min(shared)]}' has its name and its {min(shared)} band too"
            problems.lines.append(f"{path}: {cause}; rename one, or name their bands")
            raise SkippedError
        owners |= dict.fromkeys(parts[path].bands, path)
    return align_and_stack([parts[path] for path in kept], size)


def align_and_stack(parts: list[Decoded], size: object = None) -> Decoded:
    """Stack the parts into one image, aligned to the one that has the labels' `size`, or else to visible light."""
    first, *others = sorted(parts, key=lambda part: (part.pixels.shape[1::-1] != size, visible_first(part.bands)))
    if not others:
        return first
    bands, shifts = first.layers, []
    for name, band in (layer for part in others for layer in part.layers.items()):
        bands[name], shift = photos.aligned(band, bands[first.bands[0]])
        shifts.append(np.inf if np.isnan(shift) else shift)
    return Decoded.of(bands, valid=first.valid, place=first.place, pixel_size=first.pixel_size, shift=max(shifts))


def _read_image(path: Path, names: list[str] | None) -> Decoded:
    if not photos.is_raster(path):
        return Decoded(*photos.name_bands(photos.decode(path.read_bytes()), names), valid=photos.alpha_mask(path))
    from weedsight.data.sources.field_tiles import read_whole

    return read_whole(path, names)
