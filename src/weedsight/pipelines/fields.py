"""The results of one field, or of a folder of fields."""

from collections.abc import Mapping, Sequence
from typing import Any

from weedsight import s3
from weedsight.field.weed_map import WeedMap
from weedsight.parameters import Parameters
from weedsight.pipelines import places, tracking
from weedsight.reports.page import Page, joined, render


def by_name(maps: Sequence[WeedMap], parameters: Parameters) -> dict[str, WeedMap]:
    """Each by its path within the source. A source that is one field gives it no name."""
    source = places.flight(parameters)
    flights = [s3.located(weed_map.record().source, parameters.cache) for weed_map in maps]
    names = ["/".join(flight.relative_to(source).parts) if flight.is_relative_to(source) else "" for flight in flights]
    if len(maps) > 1:  # A link may lead out of the source.
        names = [name or places.source_key(flight) for name, flight in zip(names, flights, strict=True)]
    return dict(zip(names, maps, strict=True))


def reported(title: str, pipeline: str, results: Mapping[str, tuple[Page, Any]]) -> tuple[str, dict[str, Any]]:
    """One report and one set of metrics, from each field's."""
    page, metrics = results.get("") or (
        joined(title, {name: page for name, (page, _) in results.items()}),
        {"fields": {name: metrics for name, (_, metrics) in results.items()}},
    )
    tracking.log_report(html := render(*page), pipeline)
    return html, metrics
