import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weedsight.app import places, tracking
from weedsight.app.parameters import Parameters
from weedsight.data import s3
from weedsight.mapping.weed_map import WeedMap
from weedsight.pipelines import fields
from weedsight.spraying.settings import PrescriptionSettings

if TYPE_CHECKING:
    from weedsight.spraying.exports import Export
    from weedsight.spraying.prescription import Prescription

log = logging.getLogger(__name__)


def prescribe(maps: list[WeedMap], parameters: Parameters) -> tuple[Path, str, dict[str, Any]]:
    """Of several fields, each gets a folder of its own."""
    from weedsight.reports.page import render
    from weedsight.reports.prescriptions import prescription_pages
    from weedsight.spraying import prescription as prescribing
    from weedsight.spraying.exports import export

    fields.require_all_mapped(maps, parameters)
    results = {}
    with places.staging(parameters) as folder:
        for name, weed_map in fields.by_name(maps, parameters).items():
            flight = s3.located(weed_map.record().source, parameters.cache)
            prescription = prescribing.prescribe(weed_map, parameters, flight, parameters.overrule)
            exports = export(prescription, folder / name)
            sheet, page = prescription_pages(weed_map, prescription, exports)
            (folder / name / "operator_sheet.html").write_text(render(*sheet), encoding="utf-8")
            results[name] = page, (metrics := _metrics(prescription, exports, parameters))
            tracking.log_scores({".".join(filter(None, ["prescription", name])): metrics})
            saving = f"Treating {metrics['treated_hectares']:.4g} ha saves {metrics['saving']:.0%} of a blanket spray."
            log.info("\n".join([*filter(None, [name]), *prescription.warnings, saving]))
    return folder, *fields.reported("Prescriptions", "prescribe", results)


def _metrics(prescription: "Prescription", exports: dict[str, "Export"], parameters: Parameters) -> dict[str, Any]:
    record, exact = prescription.record, exports["geojson"]
    return {
        **parameters.model_dump(mode="json", include=set(PrescriptionSettings.model_fields)),
        **record.model_dump(include={"source", "model", "model_run", "quality", "synthetic", "overruled"}),
        **{
            key: getattr(prescription, key)
            for key in ("targets", "threshold", "buffer", "weeds", "weeds_left", "weeds_left_by_grid", "warnings")
        },
        "verdict": prescription.verdict.model_dump(),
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
