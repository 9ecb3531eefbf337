"""The results of one field, or of a folder of fields."""

from collections.abc import Mapping, Sequence
from typing import Any

from weedsight.app import places, tracking
from weedsight.app.parameters import Parameters
from weedsight.data import s3
from weedsight.errors import DataError
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports.page import Page, joined, render


def by_name(maps: Sequence[WeedMap], parameters: Parameters) -> dict[str, WeedMap]:
    """Each by its path within the source. A source that is one field gives it no name."""
    source = places.flight(parameters)
    flights = [s3.located(weed_map.record().source, parameters.cache) for weed_map in maps]
    names = ["/".join(flight.relative_to(source).parts) if flight.is_relative_to(source) else "" for flight in flights]
    if len(maps) > 1:  # A link may lead out of the source.
        names = [name or places.source_key(flight) for name, flight in zip(names, flights, strict=True)]
    return dict(zip(names, maps, strict=True))


def require_all_mapped(maps: Sequence[WeedMap], parameters: Parameters) -> None:
    """Stop where a folder has gained a field since it was mapped, which would get no prescription."""
    from weedsight.data.sources.flights import fields_in

    if (source := places.flight(parameters)).is_dir():
        mapped = {weed_map.record().source for weed_map in maps}
        if added := [
            s3.named(field) for field in fields_in(source) if s3.named(field) not in mapped and field != source
        ]:
            raise DataError(f"There is no map of {', '.join(added)}. Run `map` on {s3.named(source)} again.")


def reported(
    title: str, pipeline: str, results: Mapping[str, tuple[Page, Any]], warnings: Sequence[str] = ()
) -> tuple[str, dict[str, Any]]:
    """One report and one set of metrics, from each field's."""
    page, metrics = results.get("") or (
        joined(title, {name: page for name, (page, _) in results.items()}),
        {"fields": {name: metrics for name, (_, metrics) in results.items()}},
    )
    tracking.log_report(html := render(*page._replace(warnings=[*warnings, *page.warnings])), pipeline)
    return html, metrics
