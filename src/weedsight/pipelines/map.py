"""`map` turns each orthomosaic of a source into a weed map."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.app.places import source_key
from weedsight.core.card import Quality
from weedsight.core.workspace import Workspace
from weedsight.data import s3
from weedsight.data.sources.source import Source
from weedsight.mapping.weed_map import WeedMap
from weedsight.pipelines.using import choose_model, use_model
from weedsight.pipelines.wiring import REPORT, Graph, Models, Reported, params
from weedsight.reports.misfits import showing_misfits
from weedsight.reports.page import Page, Section, joined, render
from weedsight.tasks.loading import for_fields, ready_for_checks

log = logging.getLogger(__name__)


def by_name(maps: Sequence[WeedMap], source: Source) -> dict[str, WeedMap]:
    """Name each map by its flight's path within the source. A source that is one field gives it no name."""
    root, flights = source.location, [s3.local_path(weed_map.record().source, source.cache) for weed_map in maps]
    names = ["/".join(flight.relative_to(root).parts) if flight.is_relative_to(root) else "" for flight in flights]
    if len(maps) > 1:  # A link may lead out of the source.
        names = [name or source_key(flight) for name, flight in zip(names, flights, strict=True)]
    return dict(zip(names, maps, strict=True))


def one_report(title: str, results: Mapping[str, tuple[Page, Any]], warnings: Sequence[str] = ()) -> tuple[str, Any]:
    """Join each field's page and metrics."""
    page, metrics = results.get("") or (
        joined(title, {name: page for name, (page, _) in results.items()}),
        {"fields": {name: metrics for name, (_, metrics) in results.items()}},
    )
    return render(*page._replace(warnings=[*warnings, *page.warnings])), metrics


def empty_maps(source: Source, folder: Path) -> dict[Path, WeedMap]:
    """Give each field of a source its map's folder, as the catalog saves them."""
    from weedsight.data.sources.flights import fields_in

    if (flights := fields_in(source.path)) == [source.path]:
        return {source.path: WeedMap(folder)}
    maps = {flight: WeedMap(folder / source_key(s3.display_name(flight))) for flight in flights}
    for weed_map in maps.values():
        weed_map.folder.mkdir(exist_ok=True)
    return maps


def map_field(source: Source, models: Models, quality: Quality | None, output: Workspace, **options: Any) -> Path:
    """Map one field, or each field of a folder. The `options` are those of `Mapper`."""
    from weedsight.mapping.mapper import Mapper

    model = ready_for_checks(for_fields(models["model"]), output.cache)
    tracking.log_parameters({"quality": (quality := model.quality(quality, prefer_fast=True))})
    mapper = Mapper(model, quality, output.work / "maps", output.cache, run=tracking.run_id(), **options)
    with output.staging() as folder, showing_misfits(output.misfits):
        for record in mapper.map_all(empty_maps(source, folder)):
            tracking.log_input(record.source, record.source_fingerprint, "mapping")
    return folder


def write_report(
    maps: list[WeedMap], source: Source, more: Callable[[WeedMap], list[Section]] | None = None
) -> Reported:
    """Report on each map, with `more` sections after its close-ups."""
    from weedsight.data.sources.flights import survey_folder
    from weedsight.reports.maps import map_page

    results, internal = {}, {"format", "source_stamps", "source_reading", "crs", "overview_transform"}
    for name, weed_map in by_name(maps, source).items():
        metrics = (record := weed_map.record()).model_dump(mode="json", exclude=internal)
        flight = s3.local_path(record.source, source.cache)
        results[name] = map_page(weed_map, more(weed_map) if more else [], flight), metrics
        tracking.log_scores({".".join(filter(None, ["map", name])): metrics["stands"]})
        found = ", ".join(f"{stand.plants:,} × {plant}" for plant, stand in record.stands.items())
        log.info("\n".join([f"Found {found}{f' in {name}' * bool(name)}.", *record.caveats]))
    for warning in (left_out := survey_folder(source.path)[1]):
        log.warning(warning)
    page, metrics = one_report("Weed maps", results, left_out)
    return page, metrics | {"left_out": left_out}


def create_pipeline(trained: str | None = None) -> Pipeline:
    """Map with the chosen model, or with the dataset of one that is `trained` earlier in the same run."""
    graph = Graph("map")
    if trained:
        graph.add(use_model, models := "model_version", "choose_model", models=trained)
    else:
        graph.add(choose_model, models := "model_in_use", choice="chosen_model", source="source_flight")
    options = params("quality", "output", "pixel_size", "overrule", "cluster", "boundary")
    graph.add(map_field, "weed_map", source="source_flight", models=models, **options)
    return graph.add(write_report, REPORT, maps="weed_map", source="source_flight").pipeline()
