import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from weedsight.field.settings import PrescriptionSettings
from weedsight.field.weed_map import WeedMap
from weedsight.parameters import Parameters
from weedsight.pipelines import places, tracking

log = logging.getLogger(__name__)


def prescribe(map_folder: Path, parameters: Parameters) -> tuple[Path, str, dict[str, Any]]:
    from weedsight.field import prescription as prescribing
    from weedsight.field.exports import export
    from weedsight.reports.field import prescription_pages

    weed_map = WeedMap(map_folder)
    prescription = prescribing.prescribe(weed_map, parameters)
    with places.staging(parameters) as folder:
        exports = export(prescription, folder)
        sheet, page = prescription_pages(weed_map, prescription, exports)
        (folder / "operator_sheet.html").write_text(sheet, encoding="utf-8")
    record, exact = prescription.record, exports["geojson"]
    metrics = {
        **parameters.model_dump(mode="json", include=set(PrescriptionSettings.model_fields)),
        **record.model_dump(include={"source", "model", "quality", "synthetic", "overruled"}),
        **{
            key: getattr(prescription, key)
            for key in ("targets", "threshold", "buffer", "weeds", "weeds_left", "warnings")
        },
        "rate": prescription.rates[1:].tolist(),
        "field_hectares": prescription.cells.hectares(prescription.allowed.sum()),
        "unseen_hectares": prescription.cells.hectares(prescription.unseen.sum()),
        "treated_hectares": exact.hectares,
        "tank": exact.amount,
        "saving": exact.saving,
        "files": {key: asdict(file) for key, file in exports.items()},
        "trade_off": prescription.trade_off.to_dict("records"),
    }
    tracking.log_scores({"prescription": metrics})
    tracking.log_report(page, "prescribe")
    log.info(
        "\n".join(
            [*prescription.warnings, f"Treating {exact.hectares:.4g} ha saves {exact.saving:.0%} of a blanket spray."]
        )
    )
    return folder, page, metrics
