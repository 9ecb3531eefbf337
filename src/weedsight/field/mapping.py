"""From an orthomosaic of any size to a weed map, window by window."""

import datetime
import logging
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from filelock import FileLock
from PIL import Image
from tqdm.auto import tqdm

from weedsight import __version__
from weedsight.field import rasters
from weedsight.field.inventory import write_plants
from weedsight.field.parts import SEEN, Part, map_part, overview_shrink, window_sizes
from weedsight.field.survey import Flight, flight_for, survey
from weedsight.field.weed_map import MapRecord, Stand, WeedMap, stamps
from weedsight.files import file_fingerprint, fingerprint
from weedsight.hardware import cores
from weedsight.inference.finding import Finder
from weedsight.inference.fitness import stop_unless_overruled
from weedsight.inference.predictor import Predictor, padded
from weedsight.inference.runtimes import fastest_predictor
from weedsight.models.card import Quality, SavedModel
from weedsight.sources.description import describe
from weedsight.sources.fields import field_fingerprint, open_field

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mapper:
    """`work` keeps the parts of an unfinished map, `cache` the converted network. `shift` moves the window grid."""

    model: SavedModel
    quality: Quality
    work: Path
    cache: Path
    pixel_size: float | None = None
    overrule: bool = False
    shift: int = 0

    def map(self, source: Path, weed_map: WeedMap) -> MapRecord:
        started, description = time.perf_counter(), describe(source)
        with open_field(source, description) as field:
            flight = flight_for(self.model, field, description, self.pixel_size)
            doubts, sample = survey(flight)
            stop_unless_overruled(doubts, self.overrule)
            grid, content, stamped = flight.grid, field_fingerprint(field), stamps(field.files)
            if grid != field.grid:
                log.info(
                    "Resampling from %.3g to the model's %.3g m a pixel.", flight.native_pixel_size, flight.pixel_size
                )
            core, margin = window_sizes(flight.card, grid)
            sample = padded(sample[: core + 2 * margin, : core + 2 * margin], core + 2 * margin)
            loading = time.perf_counter()
            predictor = fastest_predictor(
                self.model, self.quality, self.cache, sample, grid.width * grid.height, cores()
            )
            started += time.perf_counter() - loading  # Loading the network is start-up.
            weights = file_fingerprint(self.model.weights(self.quality))
            folder = self.work / fingerprint(content, weights, flight.card, grid, flight.gains, self.shift, __version__)
            tags = {"model": self.model.name, "quality": self.quality, "threshold": str(predictor.threshold)}
            tags |= {"source_fingerprint": content, "overruled": "; ".join(doubts) or "no"}
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                parts = self._map_parts(flight, predictor, folder)
                stands, seen_m2 = _assemble(
                    parts, flight, weed_map, tags, predictor if isinstance(predictor, Finder) else None
                )
                shutil.rmtree(folder)
        shutil.copyfile(self.model.holdout(self.quality), weed_map.holdout)
        record = MapRecord(
            source=str(source),
            source_fingerprint=content,
            source_stamps=stamped,
            synthetic=description.synthetic,
            date=datetime.date.today(),
            model=self.model.name,
            model_data_fingerprint=flight.card.data_fingerprint,
            pure_plots=flight.card.pure_plots,
            quality=self.quality,
            threshold=predictor.threshold,
            classes=flight.card.classes,
            crs=grid.crs if grid.pixel_metres() else None,
            pixel_size=flight.pixel_size,
            native_pixel_size=flight.native_pixel_size,
            model_pixel_size=flight.card.pixel_size,
            overview_transform=tuple(grid.transform * rasterio.Affine.scale(overview_shrink(flight)))[:6],
            overruled=doubts,
            boxes=isinstance(predictor, Finder),
            runtime=predictor.runtime.name,
            megapixels=grid.width * grid.height / 1e6,
            seconds=time.perf_counter() - started,
            seen_m2=seen_m2,
            stands=stands,
        )
        weed_map.record_file.write_text(record.model_dump_json(indent=1), encoding="utf-8")
        return record

    def _map_parts(self, flight: Flight, predictor: Predictor | Finder, folder: Path) -> list[Part]:
        """Each thread reads, predicts and writes its own window, so the three overlap. Returns the parts seen."""
        core, _ = window_sizes(flight.card, flight.grid)
        parts = [Part(window, folder) for window in flight.grid.windows(core, self.shift % core)]
        pending = [part for part in parts if not part.path.exists()]
        if done := len(parts) - len(pending):
            log.info("Going on from window %d of an interrupted map.", done)
        with ThreadPoolExecutor(cores() + 1) as pool:
            mapped = pool.map(lambda part: map_part(part, flight, predictor), pending)
            for _ in tqdm(mapped, "Mapping", len(parts), initial=done, unit="window", mininterval=1):
                pass
        return [part for part in parts if part.raster.exists()]


def _assemble(
    parts: list[Part], flight: Flight, weed_map: WeedMap, tags: dict[str, str], finder: Finder | None
) -> tuple[dict[str, Stand], float | None]:
    """Write the map's files. Returns each class's stand, and the area seen."""
    with ThreadPoolExecutor() as pool:
        writing = [
            pool.submit(rasters.write_classes, weed_map.classes, parts, flight.grid, flight.card.classes, tags),
            pool.submit(rasters.write_probability, weed_map.probability, parts, flight.grid, tags),
            pool.submit(_write_overview, weed_map.overview, parts, flight),
        ]
        totals = write_plants(weed_map.plants, parts, flight, tags, finder)
        for job in writing:
            job.result()
    seen = totals["pixels"][SEEN]
    seen_m2 = flight.pixel_size and seen * flight.pixel_size**2
    stands = {
        plant.name: Stand(plants=count, cover=pixels / seen, plants_per_m2=seen_m2 and count / seen_m2)
        for plant, (pixels, count) in zip(flight.card.classes, totals.to_numpy()[1:], strict=True)
    }
    return stands, seen_m2


def _write_overview(path: Path, parts: list[Part], flight: Flight) -> None:
    shrink = overview_shrink(flight)
    picture = np.full((-(-flight.grid.height // shrink), -(-flight.grid.width // shrink), 3), 255, np.uint8)
    for part in parts:
        thumbnail, top, left = (
            np.load(part.thumbnail),
            -(-part.window.row_off // shrink),
            -(-part.window.col_off // shrink),
        )
        picture[top : top + thumbnail.shape[0], left : left + thumbnail.shape[1]] = thumbnail
    Image.fromarray(picture).save(path, quality=88)
