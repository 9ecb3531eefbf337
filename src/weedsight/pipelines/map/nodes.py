import logging
from pathlib import Path
from typing import Any

from weedsight.field.weed_map import WeedMap
from weedsight.parameters import Parameters
from weedsight.pipelines import places, registry, tracking

log = logging.getLogger(__name__)


def map_field(parameters: Parameters, trained: dict[str, str] | None = None) -> Path:
    """`trained` names the model that this same run registered."""
    from weedsight.field.mapping import Mapper
    from weedsight.sources.description import describe

    source = places.flight(parameters)
    if trained:
        parameters = parameters.model_copy(update=trained)
    model = registry.chosen_model(parameters, describe(source).synthetic)
    model = model.dense_form or model
    quality = model.quality(parameters.quality, prefer_fast=True)
    mapper = Mapper(
        model, quality, parameters.work / "maps", parameters.cache, parameters.pixel_size, parameters.overrule
    )
    with places.staging(parameters) as folder:
        mapper.map(source, WeedMap(folder))
    return folder


def report(folder: Path) -> tuple[str, dict[str, Any]]:
    from weedsight.reports.field import map_report

    record, page = WeedMap(folder).record(), map_report(WeedMap(folder))
    metrics = record.model_dump(mode="json", exclude={"format", "source_stamps", "crs", "overview_transform"})
    tracking.log_scores({"map": metrics["stands"]})
    tracking.log_report(page, "map")
    log.info("Found %s.", ", ".join(f"{stand.plants:,} × {name}" for name, stand in record.stands.items()))
    return page, metrics
