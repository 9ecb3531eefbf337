"""Reports on a field: its weed map, its prescription, and the operator's sheet."""

import datetime
from collections.abc import Mapping
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pyogrio
import pyproj
import rasterio
import shapely
from PIL import Image

from weedsight.field.cells import WGS84
from weedsight.field.exports import Export
from weedsight.field.inventory import PLANTS
from weedsight.field.prescription import Prescription
from weedsight.field.settings import UNITS
from weedsight.field.tradeoff import COVERED_SHARE
from weedsight.field.weed_map import MapRecord, WeedMap
from weedsight.labels.classes import palette, weed_indices
from weedsight.models.card import PURE_PLOTS
from weedsight.reports import pictures
from weedsight.reports.page import Section, overruled, render

SPRAYED, UNSEEN, BARRED = (30, 110, 255), (255, 170, 0), (60, 60, 60)


def map_report(weed_map: WeedMap) -> str:
    record = weed_map.record()
    size = f"{record.pixel_size * 1000:.3g} mm" if record.pixel_size else "unknown"
    if record.native_pixel_size and record.native_pixel_size != record.pixel_size:
        size += f", resampled from the flight's {record.native_pixel_size * 1000:.3g} mm"
    facts = [
        ("Model", f"{record.model}, {record.quality} network, threshold {record.threshold:g}"),
        ("Pixel size", size),
        ("Ground seen", f"{_hectares(record.seen_m2 / 10_000)} ha" if record.seen_m2 else "unknown"),
        ("Mapped", f"{record.megapixels:,.0f} megapixels in {record.seconds:.0f} s, with {record.runtime}"),
    ]
    picture = pictures.encoded(_weeds_picture(weed_map, record)), "Each dot is a weed. White ground was not seen."
    sections = [Section("Map", rows=facts, pictures=[picture]), _stands(record)]
    unplaced = (
        []
        if record.crs
        else ["The raster has no coordinate system: positions are in pixels, and no prescription can follow."]
    )
    return render(
        f"Weed map of {record.source}",
        sections,
        record.synthetic,
        [*overruled(record.overruled), *unplaced, *[PURE_PLOTS] * record.pure_plots],
    )


def prescription_pages(weed_map: WeedMap, prescription: Prescription, exports: Mapping[str, Export]) -> tuple[str, str]:
    """The one-page operator sheet, and the report."""
    record = prescription.record
    caption = (
        "Blue is sprayed for weeds, orange because it was not seen. Dark ground may not be sprayed. Dots are weeds."
    )
    zones = Section("Zones", pictures=[(pictures.encoded(_zones_picture(weed_map, prescription)), caption)])
    sheet = [_job(prescription, exports["geojson"]), _files(prescription, exports), zones]
    name, warnings = Path(record.source).name, [*overruled(record.overruled), *prescription.warnings]
    return (
        render(f"Operator sheet: {name}", sheet, record.synthetic, warnings),
        render(
            f"Prescription for {name}", [*sheet, _trade_off(prescription), _stands(record)], record.synthetic, warnings
        ),
    )


def _hectares(area: float) -> str:
    return f"{area:,.2f}" if area >= 1 else f"{area:.4f}"


def _job(prescription: Prescription, exact: Export) -> Section:
    record, settings, cells = prescription.record, prescription.settings, prescription.cells
    allowed, unseen = (_hectares(cells.hectares(mask.sum())) for mask in (prescription.allowed, prescription.unseen))
    steps = ["", *(f" from {step:.1%} weed cover" for step in settings.rate_steps or ())]
    rows = [
        ("Field", f"{Path(record.source).name}, {allowed} ha that may be sprayed"),
        ("Date", f"{datetime.date.today()} (mapped {record.date})"),
        ("Model", f"{record.model}, {record.quality} network"),
        ("Targets", f"{', '.join(prescription.targets)}: {prescription.weeds:,} found"),
        (
            "Rate",
            "; ".join(
                f"{rate:g} {settings.unit}{step}" for rate, step in zip(prescription.rates[1:], steps, strict=True)
            ),
        ),
        ("On the terminal", f"Choose the column RATE and the unit {settings.unit}. Turn section control on."),
        ("Treated", f"{_hectares(exact.hectares)} ha, of which the flight missed {unseen} ha"),
        (
            "Tank volume",
            f"{exact.amount:,.1f} {UNITS[settings.unit].amount}, before any reserve for priming and overlap",
        ),
        ("Saving", f"{exact.saving:.0%} against a blanket spray at {prescription.rates.max():g} {settings.unit}"),
        ("Zoning", f"{cells.side:g} m cells, {prescription.buffer:g} m buffer, threshold {prescription.threshold:g}"),
        (
            "Left unsprayed",
            f"{prescription.weeds_left:,} weeds, in part or whole: at the boundary, by a no-spray area, or too sparse",
        ),
    ]
    return Section("Job", rows=rows)


def _files(prescription: Prescription, exports: Mapping[str, Export]) -> Section:
    text = (
        "Copy what is in your terminal's folder to the top of the stick, and fill the tank for its row. "
        "These files were not tried on a real terminal: check on the screen that rate 0 closes the sections, "
        "and that the map lies on the field."
    )
    header = ["For", "File", "Polygons", "Treated (ha)", f"Tank ({UNITS[prescription.settings.unit].amount})", "Saving"]
    rows = [
        (e.title, e.path, e.polygons, _hectares(e.hectares), f"{e.amount:,.1f}", f"{e.saving:.0%}")
        for e in exports.values()
    ]
    return Section("Files", [text], header, rows)


def _trade_off(prescription: Prescription) -> Section:
    table, title = prescription.trade_off, "Weeds covered against area sprayed"
    if table.empty:
        return Section(title, ["The model's validation images hold none of the targets."])
    chosen = table[(table["threshold"] == prescription.threshold) & (table["buffer"] == prescription.buffer)]
    lines = {f"{buffer:g} m buffer": rows for buffer, rows in table.groupby("buffer")} | {"chosen": chosen}
    chart = pictures.chart(
        {k: (rows["sprayed"] * 100, rows["covered"] * 100) for k, rows in lines.items()},
        "Area sprayed (%)",
        "Weeds covered (%)",
    )
    text = (
        f"On the model's validation images, with {prescription.held_out_weeds} labelled weeds, this choice covers "
        f"{chosen['covered'].iloc[0]:.1%} of them and sprays {chosen['sprayed'].iloc[0]:.1%} of the ground. "
        f"A weed is covered when {COVERED_SHARE:.0%} of it is sprayed. "
        "That is an estimate for a field like those images, and a rough one where weeds are few."
    )
    cells = table.assign(cell=[f"{a:.1%} / {b:.0%}" for a, b in zip(table["covered"], table["sprayed"], strict=True)])
    grid = cells.pivot(index="threshold", columns="buffer", values="cell")
    header = ["Threshold", *(f"{buffer:g} m" for buffer in grid.columns)]
    rows = [(f"{threshold:g}", *row) for threshold, *row in grid.itertuples()]
    return Section(
        title,
        [text, "Covered / sprayed, by threshold and buffer:"],
        header,
        rows,
        [(chart, "Each point is a threshold.")],
    )


def _stands(record: MapRecord) -> Section:
    rows = [
        (p.name, p.role, s.plants, f"{s.cover:.2%}", s.plants_per_m2)
        for p, s in zip(record.classes, record.stands.values(), strict=True)
    ]
    text = "Cover is that of the plants' boxes." if record.boxes else "Plants of one class that touch count as one."
    return Section("Cover and density", [text], ["Class", "Role", "Plants", "Cover", "Plants per m²"], rows)


def _weeds_picture(weed_map: WeedMap, record: MapRecord, picture: np.ndarray | None = None) -> np.ndarray:
    picture = np.array(Image.open(weed_map.overview)) if picture is None else picture
    names = gpd.read_file(weed_map.plants, layer=PLANTS, columns=["class"], ignore_geometry=True)["class"]
    bounds = pyogrio.read_bounds(weed_map.plants, layer=PLANTS)[1]
    spots = (
        np.transpose(~rasterio.Affine(*record.overview_transform) * tuple((bounds[:2] + bounds[2:]) / 2))
        .round()
        .astype(int)
    )
    colours = palette(record.classes)
    for index in weed_indices(record.classes):
        for spot in spots[names == record.classes[index - 1].name].tolist():
            cv2.circle(picture, spot, 3 if len(spots) < 5000 else 0, colours[index], -1)
    return picture


def _zones_picture(weed_map: WeedMap, prescription: Prescription) -> np.ndarray:
    record, cells, picture = prescription.record, prescription.cells, np.array(Image.open(weed_map.overview))
    height, width = picture.shape[:2]
    # Over one field, the way from pixels to cells is as good as affine.
    corners = np.array([(0, 0), (width, 0), (0, height)], np.float32)
    on_map = [rasterio.Affine(*record.overview_transform) * corner for corner in corners.tolist()]
    degrees = np.array(list(pyproj.Transformer.from_crs(record.crs, WGS84, always_xy=True).itransform(on_map)))
    in_cells = shapely.get_coordinates(cells.from_degrees(shapely.points(degrees))) - 0.5
    kinds = np.select([prescription.unseen, prescription.levels > 0, ~prescription.allowed], [2, 1, 3]).astype(np.uint8)
    to_cells = cv2.getAffineTransform(corners, in_cells.astype(np.float32))
    shown = cv2.warpAffine(kinds, to_cells, (width, height), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    tinted = cv2.addWeighted(
        picture, 0.5, np.array([(0, 0, 0), SPRAYED, UNSEEN, BARRED], np.uint8)[shown.astype(int)], 0.5, 0
    )
    return _weeds_picture(weed_map, record, np.where(shown[..., None] > 0, tinted, picture))
