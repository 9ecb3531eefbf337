"""This module builds the report on a prescription, and the operator's sheet."""

import datetime
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely

from weedsight.checks.verdict import FIT_FOUND, UNFIT_FOUND, least_share
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports import pictures, sprayers
from weedsight.reports.maps import about_the_model, lineage, not_seen, stands
from weedsight.reports.overviews import UNSEEN, Overview, shown_in, weed_density
from weedsight.reports.page import Decision, Key, Page, Section, Tone, area, counted, overruled
from weedsight.spraying.exports import GIS, Export
from weedsight.spraying.names import field_title
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.tradeoff import COVERED_SHARE

RATE_COLOURS, BARRED = ((175, 205, 255), (30, 90, 255), (75, 0, 130)), (40, 40, 40)
"""Rates run through these colours, from the lowest to the highest."""
UNCHECKED = "How many of the weeds it covers is not checked on this field."
MEND = "mark missed weeds in `weedsight review` and let it learn, or widen the `buffer`. Then check again."


def prescription_pages(weed_map: WeedMap, prescription: Prescription, exports: dict[str, Export]) -> tuple[Page, Page]:
    """Return the one-page operator sheet, and the report."""
    record, decisions = prescription.record, [_decision(weed_map, prescription, exports)]
    sheet = [sprayers.files(prescription, exports), *sprayers.mix(prescription, exports)]
    sheet += [_zones(weed_map, prescription), _job(prescription, exports[GIS])]
    name = prescription.settings.field_name or field_title(record.source)
    warnings = [
        *overruled(record.overruled),
        *prescription.warnings,
        *filter(None, (one.warning for one in exports.values())),
    ]
    page = Page(f"Operator sheet: {name}", decisions, sheet, record.synthetic, warnings)
    sections = [
        *sheet,
        sprayers.other_sprayers(prescription),
        _trade_off(prescription),
        stands(record),
        lineage(record),
    ]
    return page, page._replace(title=f"Prescription for {name}", sections=sections)


def _decision(weed_map: WeedMap, prescription: Prescription, exports: dict[str, Export]) -> Decision:
    check, unit = prescription.check, prescription.settings.unit
    sticks = sprayers.sticks(exports)
    copy = "your terminal's folder, which is named below,"
    if len(sticks) == 1:
        copy = f"the folder `{sprayers.to_copy(sticks[0])[0]}`"
    load = f"{copy} to the top of a USB stick."
    tone: Tone = "caution"
    if not prescription.switched.any():
        opening, step = (
            "Nothing to spray",
            "Walk the field, or spot-check it in `weedsight review`, before you leave it.",
        )
    elif check and check.least >= FIT_FOUND:
        opening, step, tone = "Ready to spray", f"Copy {load}", "good"
    elif check and check.share < UNFIT_FOUND:
        opening, step, tone = "Do not spray by this", f"It misses most weeds: {MEND}", "bad"
    elif check:
        opening, step = "It may miss many weeds", f"If that is enough, copy {load} If not, {MEND}"
    elif prescription.verdict.grade == "unfit":
        opening, step, tone = (
            "Do not spray by this",
            "Map with a better model, or spot-check in `weedsight review`.",
            "bad",
        )
    else:
        opening, step = "Check before you spray", f"Make the spot check in `weedsight review`. Then copy {load}"
    # One terminal's file may treat more than the exact zones, and the tank is filled for that file.
    file = sticks[0] if len(sticks) == 1 else exports[GIS]
    tank = sprayers.tank(file.amount, unit)
    job = f"{area(file.hectares, unit)} of {area(prescription.field_hectares, unit)}, with {tank}"
    verdict = f"{opening}: it treats {job}, and saves {file.saving:.0%}." if file.hectares else f"{opening}."
    model = f"The model is {prescription.record.model}, {prescription.record.quality} network."
    return Decision(
        f"{verdict} {check or UNCHECKED}", [_weeds(prescription), model, about_the_model(weed_map)], step, tone
    )


def _weeds(prescription: Prescription) -> str:
    """Give the map's count of the targets, and say why the zones go by another, if they do."""
    mapped = sum(prescription.record.stands[name].plants for name in prescription.targets)
    text, least = f"The map shows {counted(mapped, 'weed')} to spray.", f"{prescription.threshold:.0%}"
    if (more := prescription.weeds - mapped) > 0:
        text += f" To be safe, the zones also take faint and tiny patches from {least} confidence up: {more:,} more."
    elif more:
        text += f" The zones take only those from {least} confidence up: {-more:,} fewer."
    text += f" That makes {prescription.weeds:,}." * bool(more)
    if marked := prescription.marked_weeds:
        text += f" They also take {counted(marked, 'weed')} that you marked."
    return text


def _job(prescription: Prescription, exact: Export) -> Section:
    record, settings, ground = prescription.record, prescription.settings, prescription.ground
    unit, boundary = settings.unit, settings.boundary or record.boundary
    unseen, flaws = (
        f", {area(ground.hectares(ground.unseen), unit)} of it because it was not seen",
        not_seen(record, unit),
    )
    buffer = (
        "{:g} m buffer across and {:g} m along".format(*settings.buffers)
        if settings.buffers
        else f"{prescription.buffer:g} m buffer"
    )
    owner = ", ".join(filter(None, [settings.customer, settings.farm]))
    limits = [f"inside {Path(boundary).name}" if boundary else "to the flight's edge"]
    limits += [f"not in {path.name}" for path in settings.no_spray or ()]
    left = f"{prescription.weeds_left:,} of the {prescription.weeds:,} weeds"
    rows = [
        *[("For", owner)] * bool(owner),
        ("Field", f"{record.source}: {area(prescription.field_hectares, unit)} may be sprayed, {', '.join(limits)}"),
        ("Date", f"{datetime.date.today()} (mapped {record.date})"),
        ("Targets", ", ".join(prescription.targets)),
        ("Rate", "; ".join(_rates(prescription))),
        ("On the terminal", f"Choose the column RATE and the unit {unit}. Turn section control on."),
        *sprayers.boom_rows(prescription),
        ("Treated", area(exact.hectares, unit) + unseen * bool(ground.unseen.any())),
        *[("Flaws in the imagery", flaws)] * bool(flaws),
        ("Tank volume", f"{sprayers.tank(exact.amount, unit)}, before any reserve for priming and overlap"),
        ("Saving", f"{exact.saving:.0%} against a blanket spray at {prescription.rates.max():g} {unit}"),
        ("Zoning", f"{ground.cells.side:g} m cells, {buffer}, threshold {prescription.threshold:g}"),
        ("Left unsprayed", f"{left}, in part or whole: at the boundary, by a no-spray area, or too sparse"),
    ]
    return Section("Job", rows=rows)


def _rates(prescription: Prescription) -> list[str]:
    steps = ["", *(f" from {step:.1%} weed cover" for step in prescription.settings.rate_steps or ())]
    pairs = zip(prescription.rates[1:], steps, strict=True)
    return [f"{rate:g} {prescription.settings.unit}{step}" for rate, step in pairs]


def _trade_off(prescription: Prescription) -> Section:
    table, title = prescription.trade_off, "Weeds covered against area sprayed, on the validation images"
    if prescription.record.taught_by:
        return Section("Weeds covered", ["The map was made without labels, so only a spot check can tell."])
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
    text += " That is with square cells. A boom covers those and more." * bool(prescription.ground.boom)
    cells = table.assign(cell=[f"{a:.1%} / {b:.0%}" for a, b in zip(table["covered"], table["sprayed"], strict=True)])
    grid = cells.pivot(index="threshold", columns="buffer", values="cell")
    header = ["Threshold", *(f"{buffer:g} m" for buffer in grid.columns)]
    rows = [(f"{threshold:g}", *row) for threshold, *row in grid.itertuples()]
    return Section(title, [text, "Covered / sprayed, by threshold and buffer:"], header, rows, [chart])


def _zones(weed_map: WeedMap, prescription: Prescription) -> Section:
    (zones, key), unit = zones_picture(weed_map, prescription), prescription.settings.unit
    weeds = weed_density(weed_map, prescription.targets)
    shown = [(zones.framed(unit), "Plain ground has rate 0."), (weeds.overview.framed(unit), weeds.caption)]
    return Section("Zones and weeds", pictures=shown, keys=[key, weeds.key])


def zones_picture(weed_map: WeedMap, prescription: Prescription) -> tuple[Overview, Key]:
    """Draw each rate in a colour of its own."""
    overview, ground, rates = Overview.of(weed_map), prescription.ground, _rates(prescription)
    along = np.linspace(0, 2, len(rates)) if len(rates) > 1 else [1]
    shades = np.transpose([np.interp(along, range(3), band) for band in np.transpose(RATE_COLOURS)]).astype(int)
    key = [(tuple(shade), rate) for shade, rate in zip(shades.tolist(), rates, strict=True)]
    key += [
        (UNSEEN, f"Not seen, so {prescription.rates.max():g} {prescription.settings.unit}"),
        (BARRED, "May not be sprayed"),
    ]
    height, width = overview.pixels.shape[:2]
    # Over one field, the way from pixels to cells is as good as affine.
    corners = np.array([(0, 0), (width, 0), (0, height)], np.float32)
    in_cells = shapely.get_coordinates(ground.cells.from_degrees(shapely.points(overview.degrees(corners)))) - 0.5
    kinds = np.select(
        [~ground.allowed, ground.unseen], [np.uint8(len(key)), np.uint8(len(key) - 1)], prescription.switched
    )
    to_cells = cv2.getAffineTransform(corners, in_cells.astype(np.float32))
    shown = cv2.warpAffine(
        kinds.astype(np.uint8), to_cells, (width, height), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    to_pixels = cv2.invertAffineTransform(to_cells.astype(float))
    field = shapely.transform(ground.field, lambda xy: np.c_[xy - 0.5, np.ones(len(xy))] @ to_pixels.T)
    shown[~overview._replace(grid=rasterio.Affine.identity()).mask([field])] = len(key)
    in_use = [entry for entry in key if entry[1] in rates or entry in shown_in(shown, key)]
    return overview.tinted(shown, [colour for colour, _ in key], 0.75), in_use
