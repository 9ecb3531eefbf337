"""`compare` maps what became of a field's weeds between two flights."""

import logging
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.core.workspace import Workspace
from weedsight.data import s3
from weedsight.data.sources.source import Source
from weedsight.errors import DataError, ParameterError
from weedsight.mapping.weed_map import WeedMap
from weedsight.pipelines.wiring import REPORT, Graph, NewestMap, params
from weedsight.reports.page import render

log = logging.getLogger(__name__)


def compare_flights(
    before: Source | None,
    after: Source,
    map_of: NewestMap,
    offset: list[float] | None,
    prescription: Path | None,
    overrule: bool,
    output: Workspace,
) -> tuple[Path, str, dict[str, Any]]:
    from weedsight.mapping.staleness import ready_to_measure
    from weedsight.reports.changes import change_page
    from weedsight.trials.change import compare_maps, count_fates
    from weedsight.trials.survivors import surviving_patches, write_change

    if not before:
        raise ParameterError("Give the earlier flight, as in before=may.tif. `source` is the later.")
    maps = _maps_of(flights := (before.path, after.path), map_of)
    warnings = [doubt for pair in zip(maps, flights, strict=True) for doubt in ready_to_measure(*pair, overrule)]
    patches = surviving_patches(change := compare_maps(maps, flights, offset, prescription))
    with output.staging() as folder:
        write_change(change, patches, str(maps[1].record().crs), folder)
    metrics: dict[str, Any] = {
        "weeds": change.counts,
        "shared_m2": change.ground.area,
        "offset": change.offset.at_middle,
    }
    if patches is not None:
        metrics |= {
            name: count_fates(change.weeds[change.weeds["sprayed"] == (name == "sprayed")])
            for name in ("sprayed", "unsprayed")
        }
        metrics["surviving_patches"] = len(patches)
    for key, record, cover in zip(("before", "after"), (one.record() for one in maps), change.covers, strict=True):
        tracking.log_input(record.source, record.source_fingerprint, key)
        metrics[key] = {"source": record.source, "model": record.model, "map_run": record.run, "weed_cover": cover}
    tracking.log_scores({"compare": metrics})
    page = change_page(change, patches, maps, warnings)
    log.info("\n".join([*warnings, page.decisions[0].verdict]))
    return folder, render(*page), metrics | {"warnings": warnings}


def _maps_of(flights: tuple[Path, Path], map_of: NewestMap) -> tuple[WeedMap, WeedMap]:
    from weedsight.data.sources.flights import fields_in
    from weedsight.trials.dates import flight_date

    for flight in flights:
        if not flight.exists():
            raise DataError(f"{s3.display_name(flight)} does not exist.")
        if fields_in(flight) != [flight]:
            raise DataError(f"{s3.display_name(flight)} is a folder of flights. Give one flight's file.")
    earlier, later = map(flight_date, flights)
    if earlier and later and earlier > later:
        raise ParameterError(f"`before` was flown on {earlier}, after `source` on {later}. Swap the two.")
    first, second = maps = [map_of(flight) for flight in flights]
    if not (first and second):
        missing = " and ".join(s3.display_name(flight) for flight, one in zip(flights, maps, strict=True) if not one)
        raise DataError(f"There is no weed map of {missing}. Run --pipeline=scout or --pipeline=map on each first.")
    return first, second


def create_pipeline() -> Pipeline:
    inputs = {"before": "earlier_flight", "after": "source_flight", "map_of": "newest_maps"}
    inputs |= params("offset", "prescription", "overrule", "output")
    return Graph("compare").add(compare_flights, ["change", *REPORT], **inputs).pipeline()
