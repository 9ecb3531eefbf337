"""`prescribe` turns a weed map into the files that a sprayer loads."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro.pipeline import Pipeline

from weedsight.app import tracking
from weedsight.core.workspace import Workspace
from weedsight.data import s3
from weedsight.data.sources.source import Source
from weedsight.errors import DataError, ParameterError
from weedsight.mapping.weed_map import WeedMap
from weedsight.pipelines.map import by_name, one_report
from weedsight.pipelines.wiring import REPORT, Graph, Notes, params
from weedsight.reports.page import area, render
from weedsight.spraying.settings import ISOXML, PrescriptionSettings

if TYPE_CHECKING:
    from weedsight.spraying.exports import Export
    from weedsight.spraying.prescription import Prescription

log = logging.getLogger(__name__)


def zone_field(
    maps: list[WeedMap], source: Source, notes: Notes, overrule: bool, output: Workspace, **asked: Any
) -> tuple[Path, str, dict[str, Any]]:
    """Write a prescription by the settings that are `asked` for. Of several fields, each gets a folder of its own."""
    from weedsight.reports.prescriptions import prescription_pages
    from weedsight.spraying.exports import export
    from weedsight.spraying.prescription import prescribe

    _require_all_mapped(maps, source)
    settings, results = PrescriptionSettings(**asked), {}
    if settings.field_name and len(maps) > 1:
        raise ParameterError(f"`field_name` names one field, and the source has {len(maps)}. Prescribe each alone.")
    with output.staging() as folder:
        for name, weed_map in by_name(maps, source).items():
            record = weed_map.record()
            flight = s3.local_path(record.source, source.cache)
            prescription = prescribe(weed_map, settings, flight, overrule, notes(record.source))
            exports = export(prescription, folder / name)
            sheet, page = prescription_pages(weed_map, prescription, exports)
            (folder / name / "operator_sheet.html").write_text(render(*sheet), encoding="utf-8")
            results[name] = page, (metrics := _metrics(prescription, exports))
            tracking.log_input(record.source, record.source_fingerprint, "mapping")
            tracking.log_parameters({key: metrics[key] for key in ("model", "rate", "targets", "threshold", "buffer")})
            tracking.log_scores({".".join(filter(None, ["prescription", name])): metrics})
            treated = area(metrics["treated_hectares"], settings.unit)
            saving = f"Treating {treated} saves {metrics['saving']:.0%} of a blanket spray."
            log.info("\n".join([*filter(None, [name]), *metrics["warnings"], saving]))
    return folder, *one_report("Prescriptions", results)


def _require_all_mapped(maps: list[WeedMap], source: Source) -> None:
    """Stop where a folder has gained a field since it was mapped, which would get no prescription."""
    from weedsight.data.sources.flights import fields_in

    try:
        folder = source.path
    except DataError as error:
        log.warning("The flight is not at hand, so it is not checked against its map. %s", error)
        return
    fields = {s3.display_name(field) for field in fields_in(folder) if field != folder} if folder.is_dir() else set()
    if added := sorted(fields - {weed_map.record().source for weed_map in maps}):
        raise DataError(f"There is no map of {', '.join(added)}. Run `map` on {s3.display_name(folder)} again.")


def _metrics(prescription: Prescription, exports: dict[str, Export]) -> dict[str, Any]:
    from weedsight.spraying.choices import savings_by_width
    from weedsight.spraying.mix import loads

    record, exact = prescription.record, exports["geojson"]
    chosen = "targets", "threshold", "buffer", "weeds", "marked_weeds", "weeds_left"
    return {
        **prescription.settings.model_dump(mode="json"),
        **record.model_dump(include={"source", "model", "model_run", "quality", "synthetic", "overruled"}),
        **{key: getattr(prescription, key) for key in chosen},
        "verdict": prescription.verdict.model_dump(),
        "spot_check": prescription.check and prescription.check._asdict(),
        "warnings": [*prescription.warnings, *filter(None, (file.warning for file in exports.values()))],
        "weeds_left_by_grid": exports[ISOXML].weeds_left if ISOXML in exports else None,
        "heading_degrees": prescription.ground.boom and prescription.ground.boom.course.degrees,
        "loads": [some._asdict() for some in loads(prescription, exact.amount)],
        "saving_by_section_width": {f"{width:g}": saving for width, saving in savings_by_width(prescription).items()},
        "map_run": record.run,
        "rate": prescription.rates[1:].tolist(),
        "field_hectares": prescription.field_hectares,
        "unseen_hectares": prescription.ground.hectares(prescription.ground.unseen),
        "treated_hectares": exact.hectares,
        "tank": exact.amount,
        "saving": exact.saving,
        "files": {key: asdict(file) for key, file in exports.items()},
        "trade_off": prescription.trade_off.to_dict("records"),
    }


def create_pipeline() -> Pipeline:
    inputs = {"maps": "map.weed_map", "source": "source_flight", "notes": "field_notes"}
    inputs |= params("overrule", "output", *PrescriptionSettings.model_fields)
    return Graph("prescribe").add(zone_field, ["prescription", *REPORT], **inputs).pipeline()
