import logging
from pathlib import Path
from typing import Any

from weedsight.app import places, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.data import s3
from weedsight.mapping.weed_map import WeedMap
from weedsight.pipelines import fields

log = logging.getLogger(__name__)


def choose_model(parameters: Parameters, trained: dict[str, str] | None = None) -> dict[str, str]:
    """`trained` names the model that this same run registered."""
    from weedsight.data.sources.description import describe

    synthetic = describe(places.flight(parameters)).synthetic
    return {"model": registry.chosen_model(parameters.model_copy(update=trained), synthetic).name}


def map_fields(chosen: dict[str, str], parameters: Parameters) -> Path:
    from weedsight.checks.familiarity import with_known_plants
    from weedsight.data.sources.flights import fields_in
    from weedsight.mapping.mapper import Mapper

    source, model = places.flight(parameters), registry.fetch(chosen["model"], parameters.output)
    model, options = (
        with_known_plants(model.for_fields, parameters.cache),
        parameters.model_dump(include={"pixel_size", "overrule", "cluster", "boundary"}),
    )
    quality, flights = model.quality(parameters.quality, prefer_fast=True), fields_in(source)
    tracking.log_parameters(parameters.model_dump(include={"source"}) | options | {"quality": quality})
    mapper = Mapper(
        model,
        quality,
        parameters.work / "maps",
        parameters.cache,
        run=tracking.run_id(),
        pages=parameters.misfits,
        **options,
    )
    with places.staging(parameters) as folder:
        maps = {flight: WeedMap(folder / places.source_key(s3.named(flight))) for flight in flights}
        maps = {source: WeedMap(folder)} if flights == [source] else maps
        for weed_map in maps.values():
            weed_map.folder.mkdir(exist_ok=True)
        mapper.map_all(maps)
    return folder


def report(maps: list[WeedMap], parameters: Parameters) -> tuple[str, dict[str, Any]]:
    from weedsight.data.sources.flights import survey_folder
    from weedsight.reports.maps import map_page

    results = {}
    for name, weed_map in fields.by_name(maps, parameters).items():
        record = weed_map.record()
        metrics = record.model_dump(
            mode="json", exclude={"format", "source_stamps", "source_reading", "crs", "overview_transform"}
        )
        results[name] = map_page(weed_map), metrics
        tracking.log_scores({".".join(filter(None, ["map", name])): metrics["stands"]})
        found = ", ".join(f"{stand.plants:,} × {plant}" for plant, stand in record.stands.items())
        log.info("Found %s%s.", found, f" in {name}" * bool(name))
    left_out = survey_folder(places.flight(parameters))[1]
    for warning in left_out:
        log.warning(warning)
    page, metrics = fields.reported("Weed maps", "map", results, left_out)
    return page, metrics | {"left_out": left_out}
