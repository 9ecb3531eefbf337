"""This module turns orthomosaics of any size into weed maps, window by window, on this machine or on a cluster."""

import datetime
import logging
import shutil
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from filelock import FileLock
from tqdm.auto import tqdm

from weedsight.checks.evidence import doubts_from
from weedsight.checks.misfit import stop_unless_overruled
from weedsight.checks.verdict import verdict_on
from weedsight.core.card import Quality, SavedModel
from weedsight.core.environment import __version__
from weedsight.core.files import fingerprint
from weedsight.core.hardware import cores
from weedsight.data import s3
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import field_fingerprint, open_field, reading_fingerprint
from weedsight.errors import DataError
from weedsight.mapping.assembly import assemble
from weedsight.mapping.flight import Flight, flight_for
from weedsight.mapping.parts import PART_FORMAT, map_part, overview_shrink, parts_of
from weedsight.mapping.survey import MapPlan, survey
from weedsight.mapping.weed_map import FORMAT, MapRecord, WeedMap, stamps
from weedsight.tasks.base import Prior, Task
from weedsight.tasks.loading import in_fastest_runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mapper:
    """This maps flights with a model. `work` keeps the parts of an unfinished map, `cache` the converted network.

    `shift` moves the window grid, `cluster` is a Ray cluster's address, and `run` the tracked run that wants the map.
    `prior` says what else is known of a flight. Given a run's `cleanups`, the parts are kept until those are called.
    """

    model: SavedModel
    quality: Quality
    work: Path
    cache: Path
    pixel_size: float | None = None
    overrule: bool = False
    shift: int = 0
    cluster: str | None = None
    run: str | None = None
    boundary: Path | None = None
    prior: Callable[[Flight], Prior] | None = None
    cleanups: list[Callable[[], None]] | None = None

    def map(self, source: Path, weed_map: WeedMap) -> MapRecord:
        return self.map_all({source: weed_map})[0]

    def map_all(self, maps: Mapping[Path, WeedMap]) -> list[MapRecord]:
        """Map each flight. All are checked before any is mapped, and finished parts are kept until all are mapped."""
        with ExitStack() as held:
            plans = [self._plan(source, held) for source in maps]
            self.work.mkdir(parents=True, exist_ok=True)
            for folder in sorted(plan.folder for plan in plans):
                held.enter_context(FileLock(folder.with_suffix(".lock")))
            pixels = sum(plan.flight.grid.width * plan.flight.grid.height for plan in plans)
            task = in_fastest_runtime(self.model, self.quality, self.cache, plans[0].survey.sample(), pixels, cores())
            plans = [self._checked(plan, task) for plan in plans]

            total = sum(len(plan.parts) for plan in plans)
            if done := total - sum(len(plan.pending) for plan in plans):
                log.info("Going on from window %d of an interrupted map.", done)
            if self.cluster:
                from weedsight.mapping import cluster

                held.enter_context(cluster.connected(self.cluster))
                finish = partial(cluster.finish, plans, self.model, self.quality, self.cache)
            else:
                finish = partial(_finish_here, plans, task)
            bar = held.enter_context(tqdm(None, "Mapping", total, initial=done, unit="window", mininterval=1))
            records, started = {}, time.perf_counter()  # Loading the network was start-up.
            for plan, runtime in held.enter_context(closing(finish(bar.update))):
                records[plan.source] = self._write(plan, maps[plan.source], task, runtime, started)
                started = time.perf_counter()
            for plan in plans:
                forget = partial(shutil.rmtree, plan.folder, ignore_errors=True)
                forget() if self.cleanups is None else self.cleanups.append(forget)
        return [records[source] for source in maps]

    def _plan(self, source: Path, held: ExitStack) -> MapPlan:
        started, description = time.perf_counter(), describe(source)
        field = held.enter_context(open_field(source, description))
        flight = flight_for(self.model, field, description, self.pixel_size, self.boundary)
        surveyed = survey(replace(flight, prior=self.prior(flight)) if self.prior else flight)
        flight = surveyed.flight
        stop_unless_overruled(surveyed.doubts, self.overrule, s3.display_name(source))
        if flight.grid != field.grid:
            log.info("Resampling from %.3g to the model's %.3g m a pixel.", flight.native_pixel_size, flight.pixel_size)
        content, reading = field_fingerprint(field), reading_fingerprint(field, description)
        made_from = source, content, reading, self.model.fingerprint(self.quality), flight.card, flight.grid
        known = flight.boundary, flight.prior and flight.prior.key
        folder = self.work / fingerprint(made_from, known, self.shift, __version__, FORMAT, PART_FORMAT)
        parts, file_stamps = parts_of(flight, folder, self.shift), stamps(field.files)
        seconds = time.perf_counter() - started
        return MapPlan(source, surveyed, description.synthetic, content, reading, file_stamps, folder, parts, seconds)

    def _checked(self, plan: MapPlan, task: Task) -> MapPlan:
        """Stop at a flight in which the model's findings do not hold up. If overruled, add the doubts to the plan."""
        started, evidence = time.perf_counter(), plan.survey.evidence(task)
        doubts = doubts_from(evidence)
        stop_unless_overruled(doubts, self.overrule, s3.display_name(plan.source), evidence)
        surveyed = replace(plan.survey, doubts=plan.survey.doubts + doubts)
        return replace(plan, survey=surveyed, seconds=plan.seconds + time.perf_counter() - started)

    def _write(self, plan: MapPlan, weed_map: WeedMap, task: Task, runtime: str, started: float) -> MapRecord:
        flight, doubts = plan.flight, plan.survey.doubts
        if plan.pending:  # They would pass for ground that the flight did not see.
            raise DataError(f"Finished windows in {self.work} were deleted during the map. Run it again.")
        tags = {"model": self.model.name, "quality": self.quality, "threshold": str(task.threshold)}
        tags |= {"source_fingerprint": plan.content, "overruled": "; ".join(doubts) or "no"}
        tags |= {"run": self.run or "none", "model_data_fingerprint": flight.card.data_fingerprint}
        seen = [part for part in plan.parts if part.classes.exists()]
        stands, seen_m2, not_seen = assemble(seen, flight, weed_map, tags, task)
        shutil.copyfile(self.model.holdout(self.quality), weed_map.holdout)
        gains = np.ones(len(flight.gains)) if flight.colour_gains is None else flight.colour_gains
        record = MapRecord(
            source=s3.display_name(plan.source),
            source_fingerprint=plan.content,
            source_stamps=plan.stamps,
            synthetic=plan.synthetic,
            date=datetime.date.today(),
            run=self.run,
            model=self.model.name,
            model_run=self.model.run,
            model_fingerprint=self.model.fingerprint(self.quality),
            model_data_fingerprint=flight.card.data_fingerprint,
            pure_plots=flight.card.pure_plots,
            quality=self.quality,
            threshold=task.threshold,
            classes=flight.card.classes,
            crs=flight.grid.crs if flight.grid.pixel_metres() else None,
            pixel_size=flight.pixel_size,
            native_pixel_size=flight.native_pixel_size,
            model_pixel_size=flight.card.pixel_size,
            overview_transform=tuple(flight.grid.transform * rasterio.Affine.scale(overview_shrink(flight)))[:6],
            overruled=doubts,
            boxes=any(part.boxes.exists() for part in seen),
            runtime=runtime,
            megapixels=flight.grid.width * flight.grid.height / 1e6,
            seconds=plan.seconds + time.perf_counter() - started,
            seen_m2=seen_m2,
            stands=stands,
            not_seen=not_seen,
            source_reading=plan.reading,
            colour_gains=dict(zip(flight.card.band_names, np.round(gains.astype(float), 3), strict=True)),
            boundary=self.boundary and str(self.boundary),
            verdict=verdict_on(self.model, self.quality),
            taught_by=flight.card.taught_by,
        )
        weed_map.record_file.write_text(record.model_dump_json(indent=1), encoding="utf-8")
        return record


def _finish_here(plans: Sequence[MapPlan], task: Task, count: Callable[[], Any]) -> Generator[tuple[MapPlan, str]]:
    """Map the pending parts on this machine. Yield each plan once it is complete, with the name of the runtime."""
    for plan in plans:
        # A thread reads, predicts and writes its own window, so the three overlap.
        with ThreadPoolExecutor(cores() + 1) as pool:
            for _ in pool.map(partial(map_part, flight=plan.flight, task=task), plan.pending):
                count()
        yield plan, task.runtime.name
