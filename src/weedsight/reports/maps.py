"""This module reports on a weed map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from weedsight.core.card import PURE_PLOTS
from weedsight.data.imagery.flaws import COLLAR
from weedsight.mapping.weed_map import MapRecord, WeedMap
from weedsight.reports.close_ups import weed_close_ups
from weedsight.reports.overviews import weed_density
from weedsight.reports.page import TONES, Decision, Page, Section, area, counted, figure, overruled, sentence

NO_CRS = "The raster has no coordinate system: positions are in pixels, and no prescription can follow."


def map_page(weed_map: WeedMap, more: Sequence[Section] = (), flight: Path | None = None) -> Page:
    """Report on a map. Close-ups need its `flight`."""
    record = weed_map.record()
    size = f"{record.pixel_size * 1000:.3g} mm" if record.pixel_size else "unknown"
    if record.native_pixel_size and record.native_pixel_size != record.pixel_size:
        size += f", resampled from the flight's {record.native_pixel_size * 1000:.3g} mm"
    gains = [f"{band} ×{gain:.2f}" for band, gain in record.colour_gains.items() if abs(gain - 1) >= 0.005]
    facts = [
        ("Model", f"{record.model}, {record.quality} network, threshold {record.threshold:g}"),
        ("Pixel size", size),
        ("Colour", f"Brought to the model's by the soil: {', '.join(gains)}" if gains else "As flown"),
        ("Ground seen", area(record.seen_m2 / 10_000) if record.seen_m2 else "unknown"),
        ("Not seen", not_seen(record) or "No flaw in the imagery"),
        ("Mapped", f"{record.megapixels:,.1f} megapixels in {record.seconds:.0f} s, with {record.runtime}"),
    ]
    density = weed_density(weed_map)
    sections = [
        Section("Where the weeds are", pictures=[(density.overview.framed(), density.caption)], keys=[density.key]),
        *(weed_close_ups(weed_map, flight) if flight else ()),
        *more,
        stands(record),
        _gis_files(weed_map),
        Section("How it was mapped", rows=facts),
        lineage(record),
    ]
    warnings = [*overruled(record.overruled), *[NO_CRS] * (not record.crs), *[PURE_PLOTS] * record.pure_plots]
    warnings += record.caveats
    return Page(f"Weed map of {record.source}", [_decision(weed_map)], sections, record.synthetic, warnings)


def _decision(weed_map: WeedMap) -> Decision:
    record, grade = weed_map.record(), weed_map.verdict().grade
    weeds = [record.stands[name] for name in record.weeds]
    count = sum(stand.plants for stand in weeds)
    found = f"The map shows {counted(count, 'weed') if count else 'no weeds'}"
    if record.seen_m2:
        found += f" on {area(record.seen_m2 / 10_000)}" + f", or {figure(count / record.seen_m2)} per m²" * bool(count)
    trust = "Look at them before you spray." if count else "Walk the field before you rely on that."
    step = (
        "Look at the close-ups below. `weedsight review` shows the whole flight, and there you can correct the map, "
        "spot-check it and prescribe. Or run `--pipeline=prescribe` with your `rate`."
    )
    if grade == "unfit":
        trust, step = "Do not spray by it.", "Label more plants and train again, or map with `--pipeline=scout`."
    elif not record.crs:
        trust, step = "No sprayer can follow it.", "Export the orthomosaic with its coordinate system, and map again."
    elif grade == "fit" and count and not record.overruled:
        trust = "Its model is fit to spray by."
    rests_on = [
        f"The model is {record.model}.",
        about_the_model(weed_map),
        "The map itself is not checked on this field.",
    ]
    tone = "caution" if grade == "fit" and (record.overruled or not record.crs) else TONES[grade]
    return Decision(f"{found}. {trust}", rests_on, step, tone)


def _gis_files(weed_map: WeedMap) -> Section:
    text = (
        f"They are in `{weed_map.folder}`. Those of the newest map are also in the output's `fields`, in this field's "
        "folder `map`. Drag them into QGIS, over the flight."
    )
    rows = [
        (weed_map.plants.name, "Each plant's outline, class, area and confidence, and the ground that was seen"),
        (weed_map.classes.name, "Each pixel's class. 255 is not seen"),
        (weed_map.probability.name, "Each pixel's probability of being a weed, in percent"),
    ]
    return Section("GIS files", [text], rows=rows)


def about_the_model(weed_map: WeedMap) -> str:
    """Give the model's verdict and the crop that it knows, and say that neither was measured on this field."""
    crops, verdict = weed_map.record().crops, sentence(weed_map.verdict())
    if weed_map.record().taught_by:
        spared = "It knows no crop: every plant is a weed" if not crops else "It knows that flight's crop, and no other"
        return f"{verdict} {spared}."
    knows = f"It knows the crop {', '.join(crops)}, and no other" if crops else "Its labels name no crop"
    return f"{verdict} That is no figure of this flight. {knows}."


def not_seen(record: MapRecord, unit: str = "L/ha") -> str:
    """List the ground with each flaw."""
    size = record.pixel_size
    areas = []
    for cause, pixels in record.not_seen.items():
        ground = area(pixels * size**2 / 10_000, unit) if size else f"{pixels:,.0f} pixels"
        areas.append(f"{ground} {'of untagged collar, outside the field' if cause == COLLAR else cause}")
    return "; ".join(areas)


def hectares(size: float) -> str:
    """Write a number of hectares without their name."""
    return figure(size)


def stands(record: MapRecord) -> Section:
    pairs = zip(record.classes, record.stands.values(), strict=True)
    rows = [(plant.name, plant.role, stand.plants, f"{stand.cover:.2%}", stand.plants_per_m2) for plant, stand in pairs]
    text = "Cover is that of the plants' boxes." if record.boxes else "Plants of one class that touch count as one."
    text = f"These are the map's own counts, and the share of the ground seen that each class takes up. {text}"
    return Section("Cover and density", [text], ["Class", "Role", "Plants", "Cover", "Plants per m²"], rows)


def weeds_picture(weed_map: WeedMap) -> np.ndarray:
    return weed_density(weed_map).overview.pixels


def lineage(record: MapRecord) -> Section:
    rows = [
        ("Flight", record.source),
        ("Its fingerprint", record.source_fingerprint),
        ("The run that mapped it", record.run),
        ("Model", record.model),
        *[("Its labels came from", f"a flight's {' and '.join(record.taught_by)}")] * bool(record.taught_by),
        ("The run that trained it", record.model_run),
        ("Fingerprint of its weights", record.model_fingerprint),
        ("Fingerprint of its training data", record.model_data_fingerprint),
    ]
    return Section("Where it comes from", ["Each run is in MLflow, with its parameters."], rows=rows, folded=True)
