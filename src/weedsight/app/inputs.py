"""A caller may give an image as a path, as a file's bytes or as an array."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from weedsight.core.bands import KNOWN, RGB, band_name
from weedsight.core.card import Card, SavedModel
from weedsight.data import s3
from weedsight.data.imagery.photos import is_raster
from weedsight.data.sources.cache import Decoded
from weedsight.data.sources.captures import align_and_stack, read_capture
from weedsight.data.sources.description import Description
from weedsight.data.sources.layout import find_captures
from weedsight.errors import BadFilesError, DataError, Problems

Picture = str | Path | bytes | np.ndarray


def input_bands(card: Card) -> dict[str, list[str]]:
    """Name the files that a model takes: `image` is the colour photo or first band, and the others a band each."""
    first = list(RGB) if set(RGB) <= set(card.band_names) else card.band_names[:1]
    return {"image": first} | {name: [name] for name in card.band_names if name not in first}


def read_pictures(model: SavedModel, given: Mapping[str, Picture], description: Description) -> Decoded:
    """Decode the `image`, and any further bands that are given by name, onto one grid."""
    image = given["image"]
    if len(given) == 1 and isinstance(image, str | Path):
        return _read_files(_files_of(Path(image), description))
    wanted = input_bands(model.card) if len(given) > 1 else {"image": model.card.band_names}
    if given.keys() != wanted.keys():
        raise DataError(f"{model.name} takes {', '.join(input_bands(model.card))}, but got {', '.join(given)}.")
    return align_and_stack([_read_picture(given[key], key, names) for key, names in wanted.items()])


def _files_of(photo: Path, description: Description) -> dict[Path, list[str] | None]:
    captures = find_captures(photo, description) if photo.is_file() else []
    if not (files := next((capture.images for capture in captures if capture.images), None)):
        raise DataError(f"{photo} does not exist, or is no photo.")
    return files


def _read_files(files: Mapping[Path, list[str] | None]) -> Decoded:
    problems = Problems()
    with problems.noting(next(iter(files))):
        return read_capture(files, problems)
    raise BadFilesError(problems.lines)


def _names_its_bands(path: Path) -> bool:
    with suppress(DataError, OSError):  # Reading it names the fault.
        if is_raster(path):
            with s3.open_raster(path) as file:
                return any(band_name(name or "") in KNOWN for name in file.descriptions)
    return False


def _read_picture(picture: Picture, title: str, names: list[str]) -> Decoded:
    if isinstance(picture, str | Path):
        return _read_files({Path(picture): None if _names_its_bands(Path(picture)) else names})
    if isinstance(picture, bytes):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, title + (".tif" if picture[:2] in (b"II", b"MM") else ".png"))).write_bytes(picture)
            return _read_picture(path, title, names)
    pixels = np.asarray(picture)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise DataError(f"An image must be (height, width, bands), not {pixels.shape}.")
    pixels = np.atleast_3d(pixels if pixels.dtype.name in ("uint8", "uint16") else pixels.astype(np.float32))
    if pixels.shape[2] != len(names):
        raise DataError(
            f"The array has the shape {pixels.shape}, but must be (height, width, {len(names)}): {', '.join(names)}."
        )
    return Decoded(pixels, names)
