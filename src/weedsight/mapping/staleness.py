"""A map holds only for its flight as that was when it was mapped."""

from pathlib import Path

from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import field_fingerprint, open_field, reading_fingerprint
from weedsight.errors import DataError, PrescriptionError
from weedsight.mapping.weed_map import MapRecord, WeedMap, stamps


def check_not_stale(record: MapRecord, source: Path) -> None:
    """Refuse the map of an earlier flight of the same name, or of one whose georeference, mask or bands changed."""
    if not source.exists():
        return
    with open_field(source, description := describe(source)) as field:
        # A map of format 1 has no `source_reading`. Its content fingerprint at least covers the georeference.
        untouched = record.source_reading and stamps(field.files) == record.source_stamps
        same_content = untouched or field_fingerprint(field) == record.source_fingerprint
        if not (same_content and record.source_reading in (None, reading_fingerprint(field, description))):
            raise PrescriptionError(
                f"{record.source} has changed since it was mapped, or a file that describes it has, such as its "
                ".yml, .aux.xml or .msk. The map is stale. Run `map` again."
            )


def ready_to_measure(weed_map: WeedMap, flight: Path, overrule: bool) -> list[str]:
    """Stop at a map that is stale or, unless overruled, of an unfit model. Return what its user must know."""
    record, verdict = weed_map.record(), weed_map.verdict()
    check_not_stale(record, flight)
    if verdict.grade == "unfit" and not overrule:
        advice = "Map it with a better model, or add overrule=true."
        raise DataError(f"The map of {record.source} is by {record.model}, which is {verdict}. {advice}")
    doubts = [f"its check was overruled: {doubt}" for doubt in record.overruled]
    doubts += [f"its model is {verdict}"] * (verdict.grade != "fit")
    return [f"The map of {Path(record.source).name} may be wrong: {'; '.join(doubts)}."] * bool(doubts)
