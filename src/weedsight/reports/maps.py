"""The report on a weed map."""

import cv2
import geopandas as gpd
import numpy as np
import pyogrio
import rasterio
from PIL import Image

from weedsight.field.inventory import PLANTS
from weedsight.field.weed_map import MapRecord, WeedMap
from weedsight.labels.classes import palette, weed_indices
from weedsight.models.card import PURE_PLOTS
from weedsight.reports import pictures
from weedsight.reports.page import Page, Section, overruled


def map_page(weed_map: WeedMap) -> Page:
    record = weed_map.record()
    size = f"{record.pixel_size * 1000:.3g} mm" if record.pixel_size else "unknown"
    if record.native_pixel_size and record.native_pixel_size != record.pixel_size:
        size += f", resampled from the flight's {record.native_pixel_size * 1000:.3g} mm"
    facts = [
        ("Model", f"{record.model}, {record.quality} network, threshold {record.threshold:g}"),
        ("Pixel size", size),
        ("Ground seen", f"{hectares(record.seen_m2 / 10_000)} ha" if record.seen_m2 else "unknown"),
        ("Mapped", f"{record.megapixels:,.1f} megapixels in {record.seconds:.0f} s, with {record.runtime}"),
    ]
    picture = pictures.encoded(weeds_picture(weed_map)), "Each dot is a weed. White ground was not seen."
    sections = [Section("Map", rows=facts, pictures=[picture]), stands(record), lineage(record)]
    unplaced = (
        []
        if record.crs
        else ["The raster has no coordinate system: positions are in pixels, and no prescription can follow."]
    )
    return Page(
        f"Weed map of {record.source}",
        sections,
        record.synthetic,
        [*overruled(record.overruled), *unplaced, *[PURE_PLOTS] * record.pure_plots],
    )


def hectares(area: float) -> str:
    return f"{area:,.2f}" if area >= 1 else f"{area:.4f}"


def stands(record: MapRecord) -> Section:
    rows = [
        (p.name, p.role, s.plants, f"{s.cover:.2%}", s.plants_per_m2)
        for p, s in zip(record.classes, record.stands.values(), strict=True)
    ]
    text = "Cover is that of the plants' boxes." if record.boxes else "Plants of one class that touch count as one."
    return Section("Cover and density", [text], ["Class", "Role", "Plants", "Cover", "Plants per m²"], rows)


def weeds_picture(weed_map: WeedMap, picture: np.ndarray | None = None) -> np.ndarray:
    record = weed_map.record()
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


def lineage(record: MapRecord) -> Section:
    rows = [
        ("Flight", record.source),
        ("Its fingerprint", record.source_fingerprint),
        ("The run that mapped it", record.run),
        ("Model", record.model),
        ("The run that trained it", record.model_run),
        ("Fingerprint of its weights", record.model_fingerprint),
        ("Fingerprint of its training data", record.model_data_fingerprint),
    ]
    return Section("Where it comes from", ["Each run is in MLflow, with its parameters."], rows=rows)
