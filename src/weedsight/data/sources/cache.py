"""This module caches decoded images by content, so an unchanged source is decoded once and no entry goes stale."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash

from weedsight.core.bands import sort_by_wavelength
from weedsight.core.classes import IGNORE, Classes, PlantClass, class_indices, class_key
from weedsight.core.files import atomic_write, fingerprint
from weedsight.data.imagery.light import measure
from weedsight.data.labels.annotation import Annotation, Place
from weedsight.data.labels.drawing import size_error

VERSION = 4
"""Raise this cache version whenever the same files would be decoded differently."""

Row = dict[str, Any]
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Decoded:
    """A decoded image has (H, W, bands) `pixels`. `depths` are the bands' own dtypes, where those differ."""

    pixels: np.ndarray
    bands: list[str]
    annotation: Annotation | None = None
    valid: np.ndarray | None = None
    place: Place | None = None
    pixel_size: float | None = None
    shift: float = np.nan
    """This is the bands' residual misalignment in pixels: NaN for a single file, infinite if it cannot be measured."""
    depths: list[str] | None = None

    @classmethod
    def of(cls, layers: Arrays, **more: Any) -> Self:
        depths = [layer.dtype.name for layer in layers.values()]
        return cls(np.dstack(list(layers.values())), list(layers), depths=depths, **more)

    @property
    def digest(self) -> str:
        """Return a hash of the pixels alone. Saved models store these, so the method must never change."""
        return xxhash.xxh3_64_hexdigest(self.pixels.data)

    def tidy(self) -> Self:
        """Return a copy with its bands in standard order, and with non-finite pixels zeroed and marked invalid."""
        order, valid = [self.bands.index(name) for name in sort_by_wavelength(self.bands)], self.valid
        pixels = np.ascontiguousarray(self.pixels if order == sorted(order) else self.pixels[..., order])
        if pixels.dtype.kind == "f":
            valid = np.isfinite(pixels).all(2) & (True if valid is None else valid)
            pixels = np.where(valid[..., None], pixels, 0)
        depths = [self.depths[band] if self.depths else pixels.dtype.name for band in order]
        return replace(self, pixels=pixels, bands=sort_by_wavelength(self.bands), valid=valid, depths=depths)

    @property
    def layers(self) -> Arrays:
        depths = self.depths or [self.pixels.dtype.name] * len(self.bands)
        return {name: self.pixels[..., i].astype(depths[i], copy=False) for i, name in enumerate(self.bands)}


def cached(cache: Path, key: object, classes: Classes, decode: Callable[[], Decoded]) -> Row:
    """Return an image's manifest row, decoding it on a cache miss. `key` covers all that its decoding depends on."""
    entry = cache / fingerprint(VERSION, key, classes)
    _write_if_missing(entry, lambda folder: _store(decode().tidy(), classes, folder))
    return json.loads((entry / "row.json").read_bytes()) | {"entry": entry.name}


def cache_derived(entry: Path, make: Callable[[], Arrays]) -> None:
    """Cache the arrays of an image that is derived from another."""
    _write_if_missing(entry, lambda folder: _save_arrays(make(), folder))


def _write_if_missing(entry: Path, fill: Callable[[Path], None]) -> None:
    if not entry.exists():
        try:
            with atomic_write(entry) as folder:
                folder.mkdir()
                fill(folder)
        except OSError:
            if not entry.exists():  # Otherwise an identical image, or another run, wrote it first.
                raise


def _save_arrays(arrays: Arrays, folder: Path) -> None:
    for name, array in arrays.items():
        np.save(folder / name, array)


def _store(decoded: Decoded, classes: Classes, folder: Path) -> None:
    pixels, valid = decoded.pixels, decoded.valid
    height, width = pixels.shape[:2]
    arrays = {"pixels": pixels} | ({} if valid is None or valid.all() else {"unseen": ~valid})
    row = {"width": width, "height": height, "bands": decoded.bands, "depth": decoded.depths, "digest": decoded.digest}
    row |= {key: values.tolist() for key, values in measure(pixels, valid)._asdict().items()}
    row |= {"has_unseen": "unseen" in arrays, "shift": decoded.shift, "pixel_size": decoded.pixel_size}
    row |= {"crs": decoded.place and decoded.place.crs, "transform": decoded.place and decoded.place.transform}

    if annotation := decoded.annotation:
        if annotation.size != (width, height):
            raise size_error("the mask has", annotation.size, (width, height))
        row |= _label_columns(annotation, classes, valid, arrays)
    _save_arrays(arrays, folder)
    (folder / "row.json").write_text(json.dumps(row))


def _label_columns(annotation: Annotation, classes: Classes, valid: np.ndarray | None, arrays: Arrays) -> Row:
    """Return the manifest columns that describe an image's labels, and add the label arrays to `arrays`."""
    if annotation.kind == "tag":
        counts = np.zeros(len(classes) + 1, int)
        counts[class_indices(classes)[class_key(annotation.tags[0])]] = np.prod(annotation.size)
    else:
        labels, plants = annotation.paint(classes)
        arrays["labels"] = labels if valid is None else np.where(valid, labels, np.uint8(IGNORE))
        counts = np.array([np.count_nonzero(arrays["labels"] == index) for index in range(len(classes) + 1)])
        if plants is not None:
            arrays |= {"plants": plants, "boxes": annotation.boxes(classes).as_rows()}
    ignores = annotation.mask is not None and bool((annotation.mask == IGNORE).any())
    columns = {"kind": annotation.kind, "counts": counts.tolist(), "has_plants": "plants" in arrays}
    return columns | {"skipped": annotation.skipped, "mask_ignores": ignores}


@dataclass
class SourceContents:
    rows: list[Row] = field(default_factory=list)
    classes: list[PlantClass] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
