"""`weedsight.load` gives this model, for notebooks and robots."""

import threading
from pathlib import Path
from typing import Any

from weedsight.app.inputs import Picture, read_pictures
from weedsight.checks.light import doubts_about_images
from weedsight.checks.misfit import stop_unless_overruled
from weedsight.checks.verdict import Verdict, verdict_on
from weedsight.core.bands import band_name
from weedsight.core.card import Quality, SavedModel
from weedsight.core.files import atomic_write, resolved
from weedsight.data import s3
from weedsight.data.model_input import Photo, band_positions, in_model_units, unit_gains
from weedsight.data.sources.description import Description, describe
from weedsight.errors import DataError
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports.misfits import showing_misfits
from weedsight.tasks.base import Task
from weedsight.tasks.loading import for_fields, in_fastest_runtime, ready_for_checks
from weedsight.tasks.prediction import Prediction


class Model:
    """A trained model predicts photos and maps fields. Threads may share it.

    `cache` keeps its networks once they are converted. Close-ups of an input that it does not fit go into `misfits`.
    """

    def __init__(self, saved: SavedModel, cache: Path, misfits: Path | None = None) -> None:
        self.saved, self._cache, self._misfits = ready_for_checks(saved, cache), cache, misfits
        self.name, self.card = saved.name, self.saved.card
        self._tasks, self._loading = dict[Quality, Task](), threading.Lock()

    def __repr__(self) -> str:
        return f"<{self.name}: to {self.card.task} {', '.join(plant.name for plant in self.card.classes)}>"

    @property
    def verdict(self) -> Verdict:
        """Say whether its validation shows it fit to spray by."""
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
        """Find the plants in one image.

        Args:
            image: A path, a file's bytes, or an (H, W, bands) array in the order of `card.band_names`.
            pixel_size: The metres of ground in a pixel, where they differ from the model's.
            scale: The value that stands for full brightness, where it differs from the model's.
            quality: `best` for the full network, or `fast` for the light one.
            overrule: Answer although the model does not fit the image, and do not raise `FlightError`.
            bands: Further bands by name, as in `nir=`. A path finds these, and its dataset.yml, by itself.
        """
        description = describe(Path(image)) if isinstance(image, str | Path) else Description(synthetic=True)
        given = {"image": image} | {band_name(name): band for name, band in bands.items()}
        photo = read_pictures(self.saved, given, description).tidy()
        positions = band_positions(self.saved, photo.bands, description.synthetic)
        pixels = in_model_units(photo.pixels, positions, unit_gains(self.card, scale or description.scale))
        valid, size = photo.valid, photo.pixel_size or pixel_size or description.pixel_size
        doubts = doubts_about_images(self.card, [pixels], size, [] if valid is None else [valid])
        stop_unless_overruled(doubts, overrule, "The image")
        with self._loading:
            if (quality := self.saved.quality(quality)) not in self._tasks:
                self._tasks[quality] = in_fastest_runtime(self.saved, quality, self._cache, pixels)
        prediction = self._tasks[quality].predict(ready := Photo(pixels, size, None if valid is None else ~valid))
        evidence = prediction.check(ready)
        prediction.doubts[:0] = doubts
        with showing_misfits(self._misfits):
            stop_unless_overruled(prediction.doubts, overrule, "The image", evidence)
        if self.card.synthetic and not isinstance(image, str | Path):  # Pixels alone do not say where they are from.
            prediction.doubts.append("the model learned from the synthetic sample, and is wrong on any real image")
        return prediction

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
    ) -> WeedMap:
        """Map one field.

        Args:
            source: An orthomosaic, a folder with a raster for each band, or an `s3://` address.
            folder: A new folder for the map's files.
            quality: `best` or `fast`. The default is `fast` where validation allows it.
            pixel_size: The metres in a pixel of the training images, if the model does not know them.
            overrule: Map although the model does not fit the flight, and do not raise `FlightError`.
            cluster: The address of a running Ray cluster, or `auto`.
            boundary: A file of polygons, outside which nothing is mapped.
        """
        from weedsight.mapping.mapper import Mapper

        if (folder := resolved(folder)).exists():
            raise DataError(f"{folder} exists, and is never overwritten. Name a new folder for the map.")
        s3.refresh(flight := s3.local_path(source, self._cache), as_flights=True)
        model = ready_for_checks(for_fields(self.saved), self._cache)
        options: dict[str, Any] = {"pixel_size": pixel_size, "overrule": overrule, "cluster": cluster}
        options["boundary"] = boundary and resolved(boundary)
        mapper = Mapper(model, model.quality(quality, True), self._cache / "maps", self._cache, **options)
        with showing_misfits(self._misfits), atomic_write(folder) as scratch:
            scratch.mkdir()
            mapper.map(flight, WeedMap(scratch))
        return WeedMap(folder)
