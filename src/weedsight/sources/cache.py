"""Decoded images, kept by content, so that an unchanged source is decoded once and a changed one never goes stale."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from weedsight.errors import DataError
from weedsight.files import fingerprint, whole
from weedsight.imagery.bands import in_order
from weedsight.imagery.light import measure
from weedsight.labels.annotation import Annotation, Place
from weedsight.labels.classes import IGNORE, Classes, class_indices, class_key
from weedsight.sampling.overlaps import landmarks

VERSION = 2
"""Raise it whenever the same files would be decoded differently."""

Row = dict[str, Any]


@dataclass(frozen=True)
class Decoded:
    bands: dict[str, np.ndarray]
    annotation: Annotation | None = None
    valid: np.ndarray | None = None
    place: Place | None = None
    pixel_size: float | None = None
    shift: float = np.nan
    """What remains between the bands: NaN for a single file, infinite where it cannot be measured."""


def cached(cache: Path, key: object, classes: Classes, decode: Callable[[], Decoded], to_split: bool = True) -> Row:
    """An image's manifest row. `key` covers all that its decoding depends on. A split needs the image's landmarks."""
    entry = cache / fingerprint(VERSION, key, classes)
    _once(entry, lambda folder: _store(decode(), classes, folder, to_split))
    return json.loads((entry / "row.json").read_bytes()) | {"entry": entry.name}


def derived(entry: Path, make: Callable[[], dict[str, np.ndarray]]) -> None:
    """Keep the arrays of an image that is made from another."""
    _once(entry, lambda folder: _save(make(), folder))


def _once(entry: Path, fill: Callable[[Path], None]) -> None:
    if not entry.exists():
        try:
            with whole(entry) as folder:
                folder.mkdir()
                fill(folder)
        except OSError:
            if not entry.exists():  # Else a twin image, or another run, was first.
                raise


def _save(arrays: dict[str, np.ndarray], folder: Path) -> None:
    for name, array in arrays.items():
        np.save(folder / name, array)


def _store(decoded: Decoded, classes: Classes, folder: Path, to_split: bool) -> None:
    names = in_order(decoded.bands)
    pixels, valid = np.dstack([decoded.bands[name] for name in names]), decoded.valid
    if pixels.dtype.kind == "f":
        valid = np.isfinite(pixels).all(2) & (True if valid is None else valid)
        pixels[~valid] = 0
    height, width = pixels.shape[:2]
    light = [measure(decoded.bands[name], valid).model_dump() for name in names]
    arrays = {"pixels": pixels} | ({} if valid is None or valid.all() else {"unseen": ~valid})
    row = {"width": width, "height": height, "bands": names, "digest": xxhash.xxh3_64_hexdigest(pixels.data)}
    row |= {key: [band[key] for band in light] for key in light[0]}
    row |= {"has_unseen": "unseen" in arrays, "shift": decoded.shift, "pixel_size": decoded.pixel_size}
    row |= {"crs": decoded.place and decoded.place.crs, "transform": decoded.place and decoded.place.transform}

    if annotation := decoded.annotation:
        if annotation.size != (width, height):
            raise DataError("the mask has {}×{} pixels, but the image {}×{}".format(*annotation.size, width, height))
        row |= _label_columns(annotation, classes, valid, arrays)
        if to_split:
            arrays["landmarks"] = landmarks(pixels)
    _save(arrays, folder)
    (folder / "row.json").write_text(json.dumps(row))


def _label_columns(
    annotation: Annotation, classes: Classes, valid: np.ndarray | None, arrays: dict[str, np.ndarray]
) -> Row:
    """Also adds the labels to `arrays`."""
    if annotation.kind == "tag":
        counts = np.zeros(len(classes) + 1, int)
        counts[class_indices(classes)[class_key(annotation.tags[0])]] = np.prod(annotation.size)
    else:
        labels, plants = annotation.paint(classes)
        arrays["labels"] = labels if valid is None else np.where(valid, labels, np.uint8(IGNORE))
        counts = np.array([np.count_nonzero(arrays["labels"] == index) for index in range(len(classes) + 1)])
        if plants is not None:
            arrays |= {"plants": plants, "boxes": annotation.boxes(classes)}
    ignores = annotation.mask is not None and bool((annotation.mask == IGNORE).any())
    columns = {"kind": annotation.kind, "counts": counts.tolist(), "has_plants": "plants" in arrays}
    return columns | {"skipped": annotation.skipped, "mask_ignores": ignores}
