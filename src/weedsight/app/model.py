"""A model for notebooks and robots: `weedsight.load` gives one."""

import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from weedsight.checks.evidence import doubts_from
from weedsight.checks.familiarity import with_known_plants
from weedsight.checks.light import doubts_about_images
from weedsight.checks.misfit import stop_unless_overruled
from weedsight.checks.verdict import Verdict, verdict_on
from weedsight.core.bands import KNOWN, RGB, band_name
from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.files import atomic_write
from weedsight.data import s3
from weedsight.data.imagery.photos import is_raster
from weedsight.data.model_input import band_positions, in_model_units, unit_gains
from weedsight.data.sources.cache import Decoded
from weedsight.data.sources.captures import on_one_grid, read_capture
from weedsight.data.sources.description import Description, describe
from weedsight.data.sources.layout import find_captures
from weedsight.engine.runtimes import fastest_predictor
from weedsight.errors import BadFilesError, DataError, Problems
from weedsight.tasks.prediction import Prediction, evidence_for, predicted

if TYPE_CHECKING:
    from weedsight.mapping.weed_map import WeedMap

Picture = str | Path | bytes | np.ndarray


def input_bands(card: Card) -> dict[str, list[str]]:
    """The files that a model takes: `image` is the colour photo or first band, and the others a band each."""
    first = list(RGB) if set(RGB) <= set(card.band_names) else card.band_names[:1]
    return {"image": first} | {name: [name] for name in card.band_names if name not in first}


class Model:
    """`cache` keeps its networks once they are converted for this machine. Threads may share it.

    Where it stops at an input that it does not fit, it leaves close-ups in the folder `pages`.
    """

    def __init__(self, saved: SavedModel, cache: Path, pages: Path | None = None) -> None:
        saved, self._pages = with_known_plants(saved, cache), pages
        self.saved, self.name, self.card, self._cache = saved, saved.name, saved.card, cache
        self._predictors: dict[Quality, Any] = {}
        self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"<{self.name}: to {self.card.task} {', '.join(plant.name for plant in self.card.classes)}>"

    @property
    def verdict(self) -> Verdict:
        """Whether its validation shows it fit to spray by."""
        return verdict_on(self.saved)

    def predict(
        self,
        image: Picture,
        *,
        pixel_size: float | None = None,
        scale: float | None = None,
        quality: Quality | None = None,
        overrule: bool = False,
        **bands: Picture,
    ) -> Prediction:
        """`image` is a path, a file's bytes, or an (H, W, bands) array with the model's bands in its order.

        A path finds its other bands and its dataset.yml as `predict` does. Else give each, as in `nir=`.
        """
        description = describe(Path(image)) if isinstance(image, str | Path) else Description(synthetic=True)
        photo = self._read(
            {"image": image} | {band_name(name): band for name, band in bands.items()}, description
        ).tidy()
        positions = band_positions(self.saved, photo.bands, description.synthetic)
        pixels = in_model_units(photo.pixels, positions, unit_gains(self.card, scale or description.scale))
        valid, size = photo.valid, photo.pixel_size or pixel_size or description.pixel_size
        doubts = doubts_about_images(self.card, [pixels], size, [] if valid is None else [valid])
        stop_unless_overruled(doubts, overrule, "The image")
        with self._loading:
            if (quality := self.saved.quality(quality)) not in self._predictors:
                self._predictors[quality] = fastest_predictor(self.saved, quality, self._cache, pixels, 0)
        unseen = None if valid is None else ~valid
        prediction = predicted(self._predictors[quality], pixels, size, unseen)
        evidence = evidence_for(prediction, pixels, size, unseen)
        doubts += doubts_from(evidence, one_photo=True)
        stop_unless_overruled(doubts, overrule, "The image", evidence, self._pages)
        if self.card.synthetic and not isinstance(image, str | Path):  # Pixels alone do not say where they are from.
            doubts.append("the model learned from the synthetic sample, and is wrong on any real image")
        return replace(prediction, doubts=doubts)

    def map(
        self,
        source: str | Path,
        folder: str | Path,
        *,
        quality: Quality | None = None,
        pixel_size: float | None = None,
        overrule: bool = False,
        cluster: str | None = None,
        boundary: str | Path | None = None,
    ) -> "WeedMap":
        """Map one field into a new `folder`. The options are those of the pipeline `map`."""
        from weedsight.mapping.mapper import Mapper
        from weedsight.mapping.weed_map import WeedMap

        if (folder := Path(folder).expanduser().resolve()).exists():
            raise DataError(f"{folder} exists, and is never overwritten. Name a new folder for the map.")
        s3.refresh(flight := s3.located(source, self._cache), as_flights=True)
        model = with_known_plants(self.saved.for_fields, self._cache)
        options: dict[str, Any] = {
            "pixel_size": pixel_size,
            "overrule": overrule,
            "cluster": cluster,
            "pages": self._pages,
        }
        options["boundary"] = boundary and Path(boundary).expanduser().resolve()
        mapper = Mapper(model, model.quality(quality, True), self._cache / "maps", self._cache, **options)
        with atomic_write(folder) as scratch:
            scratch.mkdir()
            mapper.map(flight, WeedMap(scratch))
        return WeedMap(folder)

    def _read(self, given: Mapping[str, Picture], description: Description) -> Decoded:
        image = given["image"]
        if len(given) == 1 and isinstance(image, str | Path):
            return _read_files(_files_of(Path(image), description))
        wanted = input_bands(self.card) if len(given) > 1 else {"image": self.card.band_names}
        if given.keys() != wanted.keys():
            raise DataError(f"{self.name} takes {', '.join(input_bands(self.card))}, but got {', '.join(given)}.")
        return on_one_grid([_read_picture(given[key], key, names) for key, names in wanted.items()])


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
