"""This module reports on a weed map."""

from collections.abc import Sequence

import cv2
import geopandas as gpd
import numpy as np
import pyogrio
import rasterio
import rasterio.features
from PIL import Image

from weedsight.core.card import PURE_PLOTS
from weedsight.core.classes import palette, weed_indices
from weedsight.data.imagery.flaws import COLLAR
from weedsight.mapping.weed_map import Layer, MapRecord, WeedMap
from weedsight.reports import pictures
from weedsight.reports.page import Page, Section, overruled

UNSEEN = (255, 170, 0)
CAPTION = "Each dot is a weed. Orange ground is too flawed to judge, and white ground was not flown or not mapped."
NO_CRS = "The raster has no coordinate system: positions are in pixels, and no prescription can follow."


def map_page(weed_map: WeedMap, more: Sequence[Section] = ()) -> Page:
    record = weed_map.record()
    size = f"{record.pixel_size * 1000:.3g} mm" if record.pixel_size else "unknown"
    if record.native_pixel_size and record.native_pixel_size != record.pixel_size:
        size += f", resampled from the flight's {record.native_pixel_size * 1000:.3g} mm"
    gains = [f"{band} ×{gain:.2f}" for band, gain in record.colour_gains.items() if abs(gain - 1) >= 0.005]
    facts = [
        ("Model", f"{record.model}, {record.quality} network, threshold {record.threshold:g}"),
        ("Its verdict", about_the_model(weed_map)),
        ("Pixel size", size),
        ("Colour", f"Brought to the model's by the soil: {', '.join(gains)}" if gains else "As flown"),
        ("Ground seen", f"{hectares(record.seen_m2 / 10_000)} ha" if record.seen_m2 else "unknown"),
        ("Not seen", not_seen(record) or "No flaw in the imagery"),
        ("Mapped", f"{record.megapixels:,.1f} megapixels in {record.seconds:.0f} s, with {record.runtime}"),
    ]
    picture = pictures.encoded(weeds_picture(weed_map, _with_flaws(weed_map))), CAPTION
    sections = [Section("Map", rows=facts, pictures=[picture]), *more, stands(record), lineage(record)]
    warnings = [*overruled(record.overruled), *[NO_CRS] * (not record.crs), *[PURE_PLOTS] * record.pure_plots]
    warnings += record.caveats
    return Page(f"Weed map of {record.source}", sections, record.synthetic, warnings)


def about_the_model(weed_map: WeedMap) -> str:
    """Give the model's verdict and the crop that it knows, and say that neither was measured on this field."""
    crops, verdict = weed_map.record().crops, str(weed_map.verdict())
    if weed_map.record().taught_by:
        spared = "It knows no crop: every plant is a weed" if not crops else "It knows that flight's crop, and no other"
        return f"{verdict[0].upper()}{verdict[1:]}. {spared}."
    knows = f"It knows the crop {', '.join(crops)}, and no other" if crops else "Its labels name no crop"
    return f"{verdict[0].upper()}{verdict[1:]}. That is no figure of this flight. {knows}."


def not_seen(record: MapRecord) -> str:
    """List the ground with each flaw."""
    size = record.pixel_size
    areas = []
    for cause, pixels in record.not_seen.items():
        area = f"{hectares(pixels * size**2 / 10_000)} ha" if size else f"{pixels:,.0f} pixels"
        areas.append(f"{area} {'of untagged collar, outside the field' if cause == COLLAR else cause}")
    return "; ".join(areas)


def _with_flaws(weed_map: WeedMap) -> np.ndarray:
    picture, flaws = np.array(Image.open(weed_map.overview)), weed_map.layer(Layer.NOT_SEEN, ("cause",))
    if len(shapes := flaws.geometry[flaws["cause"] != COLLAR]):
        grid = rasterio.Affine(*weed_map.record().overview_transform)
        flawed = rasterio.features.geometry_mask(shapes, picture.shape[:2], grid, invert=True)
        picture[flawed] = picture[flawed] // 2 + np.array(UNSEEN, np.uint8) // 2
    return picture


def hectares(area: float) -> str:
    return f"{area:,.2f}" if area >= 1 else f"{area:.4f}"


def stands(record: MapRecord) -> Section:
    pairs = zip(record.classes, record.stands.values(), strict=True)
    rows = [(plant.name, plant.role, stand.plants, f"{stand.cover:.2%}", stand.plants_per_m2) for plant, stand in pairs]
    text = "Cover is that of the plants' boxes." if record.boxes else "Plants of one class that touch count as one."
    return Section("Cover and density", [text], ["Class", "Role", "Plants", "Cover", "Plants per m²"], rows)


def weeds_picture(weed_map: WeedMap, picture: np.ndarray | None = None) -> np.ndarray:
    record = weed_map.record()
    picture = np.array(Image.open(weed_map.overview)) if picture is None else picture
    names = gpd.read_file(weed_map.plants, layer=Layer.PLANTS, columns=["class"], ignore_geometry=True)["class"]
    bounds = pyogrio.read_bounds(weed_map.plants, layer=Layer.PLANTS)[1]
    centres = ~rasterio.Affine(*record.overview_transform) * tuple((bounds[:2] + bounds[2:]) / 2)
    spots = np.transpose(centres).round().astype(int)
    colours = palette(record.classes)
    for index in weed_indices(record.classes):
        for spot in spots[names == record.classes[index - 1].name].tolist():
            cv2.circle(picture, spot, 3 if len(spots) < 5000 else 0, colours[index], -1)
    return picture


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
    return Section("Where it comes from", ["Each run is in MLflow, with its parameters."], rows=rows)
