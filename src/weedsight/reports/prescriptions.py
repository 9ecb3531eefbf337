"""This module builds the report on a prescription, and the operator's sheet."""

import datetime
from pathlib import Path

import cv2
import numpy as np
import pyproj
import rasterio
import rasterio.features
import shapely
from PIL import Image

from weedsight.checks.verdict import least_share
from weedsight.data.labels.projections import WGS84
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports import pictures
from weedsight.reports.maps import UNSEEN, about_the_model, hectares, lineage, not_seen, stands, weeds_picture
from weedsight.reports.page import Page, Section, overruled
from weedsight.spraying.exports import Export
from weedsight.spraying.names import field_title
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.settings import ISOXML, UNITS
from weedsight.spraying.tradeoff import COVERED_SHARE

SPRAYED, BARRED = (30, 110, 255), (60, 60, 60)
CAPTION = "Blue is sprayed for weeds, orange because it was not seen. Dark ground may not be sprayed. Dots are weeds."


def prescription_pages(weed_map: WeedMap, prescription: Prescription, exports: dict[str, Export]) -> tuple[Page, Page]:
    """Return the one-page operator sheet, and the report."""
    record = prescription.record
    zones = Section("Zones", pictures=[(pictures.encoded(_zones_picture(weed_map, prescription)), CAPTION)])
    sheet = [_job(weed_map, prescription, exports["geojson"]), _files(prescription, exports), zones]
    name, warnings = field_title(record.source), [*overruled(record.overruled), *prescription.warnings]
    page = Page(f"Operator sheet: {name}", sheet, record.synthetic, warnings)
    sections = [*sheet, _trade_off(prescription), stands(record), lineage(record)]
    return page, Page(f"Prescription for {name}", sections, record.synthetic, warnings)


def _job(weed_map: WeedMap, prescription: Prescription, exact: Export) -> Section:
    record, settings, ground = prescription.record, prescription.settings, prescription.ground
    cells, unseen, flaws = ground.cells, hectares(ground.hectares(ground.unseen)), not_seen(record)
    boundary = settings.boundary or record.boundary
    limits = [f"inside {Path(boundary).name}" if boundary else "to the flight's edge"]
    limits += [f"not in {path.name}" for path in settings.no_spray or ()]
    steps = ["", *(f" from {step:.1%} weed cover" for step in settings.rate_steps or ())]
    rates = [f"{rate:g} {settings.unit}{step}" for rate, step in zip(prescription.rates[1:], steps, strict=True)]
    tank = f"{exact.amount:,.1f} {UNITS[settings.unit].amount}"
    left = f"{prescription.weeds_left:,} weeds"
    rows = [
        ("Field", f"{record.source}: {hectares(prescription.field_hectares)} ha may be sprayed, {', '.join(limits)}"),
        ("Date", f"{datetime.date.today()} (mapped {record.date})"),
        ("Model", f"{record.model}, {record.quality} network. {about_the_model(weed_map)}"),
        ("Targets", f"{', '.join(prescription.targets)}: {prescription.weeds:,} found"),
        ("Rate", "; ".join(rates)),
        ("On the terminal", f"Choose the column RATE and the unit {settings.unit}. Turn section control on."),
        ("Treated", f"{hectares(exact.hectares)} ha, {unseen} ha of it because it was not seen"),
        *[("Flaws in the imagery", flaws)] * bool(flaws),
        ("Tank volume", f"{tank}, before any reserve for priming and overlap"),
        ("Saving", f"{exact.saving:.0%} against a blanket spray at {prescription.rates.max():g} {settings.unit}"),
        ("Zoning", f"{cells.side:g} m cells, {prescription.buffer:g} m buffer, threshold {prescription.threshold:g}"),
        ("Left unsprayed", f"{left}, in part or whole: at the boundary, by a no-spray area, or too sparse"),
    ]
    return Section("Job", rows=rows)


def _files(prescription: Prescription, exports: dict[str, Export]) -> Section:
    text = (
        "Copy what is in your terminal's folder to the top of the stick, and fill the tank for its row. "
        "These files were not tried on a real terminal: check on the screen that rate 0 closes the sections, "
        "and that the map lies on the field."
    )
    header = ["For", "File", "Polygons", "Treated (ha)", f"Tank ({UNITS[prescription.settings.unit].amount})", "Saving"]
    files = exports.values()
    rows = [(f.title, f.path, f.polygons, hectares(f.hectares), f"{f.amount:,.1f}", f"{f.saving:.0%}") for f in files]
    return Section("Files", [text, *[_edge_of_grid(prescription)] * (ISOXML in exports)], header, rows)


def _edge_of_grid(prescription: Prescription) -> str:
    side = f"{prescription.ground.cells.side:g} m"
    if not prescription.ground.is_bounded:
        return f"The ISOBUS grid has whole cells, so at the flight's edge it may spray up to {side} further out."
    return (
        f"The ISOBUS grid has whole cells, and those that the boundary cuts are off. It leaves a strip of up to {side} "
        f"along the edge, and {prescription.weeds_left_by_grid:,} weeds in all. Spray that strip in a pass of its own."
    )


def _trade_off(prescription: Prescription) -> Section:
    table, title = prescription.trade_off, "Weeds covered against area sprayed, on the validation images"
    if prescription.record.taught_by:
        return Section("Weeds covered", ["The map was made without labels, so no share of weeds covered is known."])
    if table.empty:
        return Section(title, ["The model's validation images hold none of the targets."])
    chosen = table[(table["threshold"] == prescription.threshold) & (table["buffer"] == prescription.buffer)]
    lines = {f"{buffer:g} m buffer": rows for buffer, rows in table.groupby("buffer")} | {"chosen": chosen}
    percentages = {name: (rows["sprayed"] * 100, rows["covered"] * 100) for name, rows in lines.items()}
    chart = pictures.chart(percentages, "Area sprayed (%)", "Weeds covered (%)"), "Each point is a threshold."
    (covered, sprayed), count = chosen[["covered", "sprayed"]].iloc[0], prescription.held_out_weeds
    text = (
        f"Nothing here was measured on this flight. Of the {count:,} labelled weeds in the model's own validation "
        f"images, this choice would cover {covered:.0%} (at least {least_share(covered, count):.0%}, 95% sure), and "
        f"spray {sprayed:.0%} of their ground. A weed is covered when {COVERED_SHARE:.0%} of it is sprayed. "
        "Another field, date or camera may give less."
    )
    cells = table.assign(cell=[f"{a:.1%} / {b:.0%}" for a, b in zip(table["covered"], table["sprayed"], strict=True)])
    grid = cells.pivot(index="threshold", columns="buffer", values="cell")
    header = ["Threshold", *(f"{buffer:g} m" for buffer in grid.columns)]
    rows = [(f"{threshold:g}", *row) for threshold, *row in grid.itertuples()]
    return Section(title, [text, "Covered / sprayed, by threshold and buffer:"], header, rows, [chart])


def _zones_picture(weed_map: WeedMap, prescription: Prescription) -> np.ndarray:
    record, ground, picture = prescription.record, prescription.ground, np.array(Image.open(weed_map.overview))
    height, width = picture.shape[:2]
    # Over one field, the way from pixels to cells is as good as affine.
    corners = np.array([(0, 0), (width, 0), (0, height)], np.float32)
    on_map = [rasterio.Affine(*record.overview_transform) * corner for corner in corners.tolist()]
    degrees = np.array(list(pyproj.Transformer.from_crs(record.crs, WGS84, always_xy=True).itransform(on_map)))
    in_cells = shapely.get_coordinates(ground.cells.from_degrees(shapely.points(degrees))) - 0.5
    kinds = np.select([ground.unseen, prescription.levels > 0, ~ground.allowed], [2, 1, 3]).astype(np.uint8)
    to_cells = cv2.getAffineTransform(corners, in_cells.astype(np.float32))
    shown = cv2.warpAffine(kinds, to_cells, (width, height), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    to_pixels = cv2.invertAffineTransform(to_cells.astype(float))
    field = shapely.transform(ground.field, lambda xy: np.c_[xy - 0.5, np.ones(len(xy))] @ to_pixels.T)
    shown[rasterio.features.geometry_mask([field], shown.shape, rasterio.Affine.identity())] = 3
    colours = np.array([(0, 0, 0), SPRAYED, UNSEEN, BARRED], np.uint8)
    tinted = cv2.addWeighted(picture, 0.5, colours[shown.astype(int)], 0.5, 0)
    return weeds_picture(weed_map, np.where(shown[..., None] > 0, tinted, picture))
