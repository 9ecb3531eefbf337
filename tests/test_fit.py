"""A model is held against the ground that it is given: its light, its flaws and its plants."""

import io
import json
import re
import shutil
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from PIL import Image

import weedsight
from support import UTM, UTM_GRID, run, write_image, write_raster
from weedsight import pyfunc
from weedsight.checks.colour import Spot, in_known_light
from weedsight.checks.evidence import PredictedMasks, doubts_from, evidence_of
from weedsight.core.card import SavedModel
from weedsight.data import sample
from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.imagery.vegetation import around, vegetation
from weedsight.errors import FlightError
from weedsight.mapping.weed_map import Layer
from weedsight.spraying.prescription import prescribe
from weedsight.spraying.settings import PrescriptionSettings

PIXELS, LABELS = sample.scene((768, 1152), 0.4, np.random.default_rng(11))
NAMES = ["red", "green", "blue", "nir"]
THIRD = np.s_[:, 768:]


def lit(pixels, gains):
    return (pixels * np.float32(gains)).round().clip(0, 255).astype(np.uint8)


def other_crop(shape=(768, 1152)):
    """The sample's soil, with rows of dark grass."""
    pixels, rng = sample.scene(shape, 0, np.random.default_rng(3))[0], np.random.default_rng(4)
    soil = np.tile(pixels[:, 30:60], (1, shape[1] // 30 + 1, 1))[:, : shape[1]]
    soil[soil[..., 3] > 125] = sample.SOIL
    soil = np.ascontiguousarray(soil)
    for start in rng.integers(0, shape[::-1], (shape[0] * shape[1] // 1500, 2)):
        cv2.line(soil, start.tolist(), (start + rng.integers(-40, 40, 2)).tolist(), (25, 70, 70, 200), 4)
    return soil


@pytest.fixture(scope="module")
def loaded(model, tmp_path_factory):
    return weedsight.load(model.folder, tmp_path_factory.mktemp("output"))


def flight(folder, pixels, **options):
    source = write_raster(folder / "field.tif", np.ascontiguousarray(pixels), **options)
    source.with_suffix(".yml").write_text(f"bands: {NAMES}\nsynthetic: true")
    return source


def layer(path):
    with rasterio.open(path) as file:
        return file.read(1)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def sprayed(weed_map):
    """Each pixel's, by the polygons."""
    prescription = prescribe(weed_map, PrescriptionSettings(rate=200))
    shapes, levels = prescription.zones
    zones = gpd.GeoSeries(prescription.ground.cells.to_degrees(shapes[levels > 0]), crs=4326).to_crs(UTM)
    return rasterio.features.rasterize(zones, LABELS.shape, transform=UTM_GRID) > 0


@pytest.mark.parametrize("bands", [["red", "green", "blue"], NAMES, ["red", "nir"]])
def test_plants_are_told_by_colour_in_any_light(bands):
    pixels = PIXELS[..., [NAMES.index(name) for name in bands]]
    plants, gains = vegetation(pixels, bands), np.linspace(0.5, 1.3, len(bands), dtype=np.float32)
    assert iou(plants.leaves, LABELS > 0) > 0.9
    assert plants.soil == pytest.approx(np.median(pixels[LABELS == 0], 0), rel=0.02)
    assert iou(vegetation(pixels * gains, bands).green, plants.green) > 0.999


@pytest.mark.parametrize("gains", [0.6, (1.15, 1, 1, 0.85), (0.88, 1, 1.15, 1), (0.85, 1.15, 0.85, 1.15)])
def test_a_colour_cast_gives_the_same_map_and_prediction(loaded, tmp_path, gains):
    plain, cast = (
        layer(loaded.map(flight(tmp_path, pixels), tmp_path / name).classes)
        for name, pixels in (("plain", PIXELS), ("cast", lit(PIXELS, gains)))
    )
    assert iou(plain == 1, cast == 1) > 0.93
    assert iou(loaded.predict(lit(PIXELS, gains), quality="fast").classes == 1, plain == 1) > 0.9


def test_known_light_and_a_closed_canopy_are_left_as_they_are(model):
    known = np.mean(model.card.familiar.soil.brightness, 1) * 255
    assert known == pytest.approx(sample.SOIL, rel=0.08)
    pixels = lit(PIXELS, np.mean(model.card.familiar.brightness, 1) * 255 / np.median(PIXELS, (0, 1)))
    np.testing.assert_array_equal(in_known_light(model.card, pixels), pixels)
    grain = np.random.default_rng(0).normal(1, 0.05, (400, 400, 1))
    canopy = lit(grain * known, (0.85, 1, 1, 1.15))
    np.testing.assert_array_equal(in_known_light(model.card, canopy), canopy)


SOIL_AS_WEED = np.where((LABELS == 0) & (np.indices(LABELS.shape)[0] % 100 < 20), 1, LABELS)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("classes", "doubt"),
    [
        (LABELS, None),
        (SOIL_AS_WEED, "takes soil for weeds"),
        (np.where(LABELS == 0, 2, LABELS), "takes soil for plants"),
        (LABELS * (LABELS == 1), "takes plants for soil"),
    ],
)
def test_findings_are_held_against_what_is_green(model, is_old, classes, doubt):
    card = model.card
    if is_old:
        card = card.model_copy(update={"familiar": card.familiar.model_copy(update={"soil": None, "plants": None})})
    calls = PredictedMasks.of_pixels(classes.astype(np.uint8), (classes == 1) * 255, [1])
    doubts = doubts_from(evidence_of(card, [Spot.of(PIXELS, None, card)], [calls]))
    assert [doubt in one for one in doubts] == [True] * bool(doubt)


def test_bare_soil_and_a_clean_crop_raise_no_doubt(loaded):
    clean = sample.scene((600, 600), 0, np.random.default_rng(2))
    assert loaded.predict(clean[0], quality="fast").cover["weed"] < 0.002
    bare = clean[0].copy()
    bare[around(clean[1] > 0)] = sample.SOIL
    assert not [doubt for doubt in loaded.predict(bare, overrule=True).doubts[:-1] if "contrast" not in doubt]


def test_another_crop_stops_map_with_close_ups_unless_overruled(model, tmp_path):
    given = {"source": flight(tmp_path, other_crop()), "model": model.folder}
    stopped = run("map", tmp_path / "out", **given)
    assert "another crop or growth stage" in stopped.stderr and "label_format=labelme" in stopped.stderr
    assert Path(re.search("Close-ups: (.*)", stopped.stderr)[1]).read_text().count("<img") == 6
    assert not list(tmp_path.glob("out/**/classes.tif"))
    assert run("map", tmp_path / "out", overrule="true", **given).metrics["overruled"]
    sheet = run("prescribe", tmp_path / "out", source=given["source"]).path("Prescription") / "operator_sheet.html"
    assert "another crop" in sheet.read_text("utf-8")


def test_another_crop_gets_no_answer_from_predict_the_api_or_the_served_model(model, loaded, tmp_path):
    def photo(name, pixels):
        layers = {".png": pixels[:320, :320, :3], "_nir.png": pixels[:320, :320, 3]}
        return [write_image(tmp_path / f"photos/{name}{end}", layer).read_bytes() for end, layer in layers.items()]

    odd = photo("odd", other_crop())
    (tmp_path / "photos/dataset.yml").write_text("synthetic: true")
    given = {"source": tmp_path / "photos", "model": model.folder, "quality": "fast"}
    assert "another crop" in run("predict", tmp_path / "out", **given).stderr
    usual = [photo(f"usual{number}", PIXELS[:, number * 130 :]) for number in range(6)]
    mixed = run("predict", tmp_path / "out", **given)
    assert (list(mixed.metrics["misfits"]), len(mixed.metrics["cover"])) == (["odd"], 6)
    assert not (mixed.path("Predictions") / "classes/odd.png").exists()

    with pytest.raises(FlightError, match="Close-ups"):
        loaded.predict(odd[0], nir=odd[1], quality="fast")
    served, request = pyfunc.Served(model), pd.DataFrame([odd, usual[0]], columns=["image", "nir"])
    withheld, answered = served.predict(request, {"quality": "fast"}).to_dict("records")
    assert (withheld["classes"], withheld["weed_cover"], "another crop" in withheld["doubts"]) == (None, None, True)
    assert Image.open(io.BytesIO(answered["classes"])).size == (320, 320)
    assert served.predict(request, {"quality": "fast", "overrule": True})["classes"].notna().all()


def test_an_older_model_learns_its_plants_from_its_training_images(model, tmp_path):
    card = json.loads((folder := shutil.copytree(model.folder, tmp_path / "old")).joinpath("card.json").read_bytes())
    del card["familiar"]["plants"], card["familiar"]["soil"]
    (folder / "card.json").write_text(json.dumps(card | {"format": 2}))
    assert SavedModel.open(folder).card.familiar.plants is None
    old = weedsight.load(folder, tmp_path)
    assert iou(old.predict(lit(PIXELS, (1.15, 1, 1, 0.85)), quality="fast").classes == 1, LABELS == 1) > 0.7
    with pytest.raises(FlightError, match="another crop"):
        old.predict(other_crop(), quality="fast")


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("blank", lambda part: 255),
        ("blank", lambda part: 0),
        ("dark", lambda part: lit(part, 0.25)),
        ("dark", lambda part: lit(part, (0.3, 0.36, 0.5, 0.3))),
        ("dark", lambda part: lit(part, (1, 1, 1, 0))),
        ("burnt out", lambda part: lit(part, 2.4)),
        ("smeared", lambda part: cv2.GaussianBlur(part, (0, 0), 6)),
    ],
)
def test_flawed_ground_is_not_seen_and_is_treated(loaded, tmp_path, cause, spoil):
    pixels = PIXELS.copy()
    pixels[THIRD] = spoil(PIXELS[THIRD])
    weed_map = loaded.map(flight(tmp_path, pixels), tmp_path / "map")
    classes, record = layer(weed_map.classes), weed_map.record()
    assert (classes[THIRD] == 255).mean() > 0.98
    assert iou(classes[:, :700] == 1, LABELS[:, :700] == 1) > 0.7
    assert max(record.not_seen, key=record.not_seen.get) == cause
    assert weed_map.layer(Layer.NOT_SEEN).area.sum() / 0.005**2 == pytest.approx((classes == 255).sum())
    assert sprayed(weed_map)[THIRD].mean() > 0.99


def test_an_overexposure_that_leaves_only_plants_is_no_collar(loaded, tmp_path):
    pixels, corner = PIXELS.copy(), np.tri(*LABELS.shape, dtype=bool)
    pixels[corner] = lit(PIXELS, 4.2)[corner]
    assert sprayed(loaded.map(flight(tmp_path, pixels), tmp_path / "map"))[corner].mean() > 0.98


def test_an_overexposure_is_seen_through_a_stated_scale(loaded, tmp_path):
    pixels = PIXELS.copy()
    pixels[THIRD] = lit(PIXELS[THIRD], (2.4, 2.4, 2.4, 1))
    source = flight(tmp_path, pixels.astype(np.uint16) * 257)
    source.with_suffix(".yml").write_text(f"bands: {NAMES}\nsynthetic: true\nscale: 65535")
    assert (layer(loaded.map(source, tmp_path / "map").classes)[THIRD] == 255).mean() > 0.98


@pytest.mark.parametrize("has_collar", [False, True])
def test_a_blank_side_of_any_shape_is_no_collar(loaded, tmp_path, has_collar):
    down, across = np.indices(LABELS.shape)
    lost, flown = (across + down < 700) if has_collar else (across < 330 + down / 8), across - down < 1000
    pixels = np.dstack([np.where(lost[..., None], np.uint8(255), PIXELS), (flown | (not has_collar)) * np.uint8(255)])
    source = flight(tmp_path, pixels)
    source.with_suffix(".yml").write_text(f"bands: {[*NAMES, 'alpha']}\nsynthetic: true")
    assert sprayed(loaded.map(source, tmp_path / "map"))[lost].mean() > 0.99


@pytest.mark.parametrize("gains", [0.6, (0.52, 0.6, 0.7, 0.6)])
def test_a_light_shadow_stays_seen(loaded, tmp_path, gains):
    pixels = PIXELS.copy()
    pixels[THIRD] = lit(PIXELS[THIRD], gains)
    weed_map = loaded.map(flight(tmp_path, pixels), tmp_path / "map")
    assert weed_map.record().not_seen == {}
    assert iou(layer(weed_map.classes)[THIRD] == 1, LABELS[THIRD] == 1) > 0.65


@pytest.mark.parametrize("value", [0, 255])
def test_an_untagged_collar_is_a_collar(loaded, tmp_path, value):
    outline = shapely.Polygon([(300, 0), (1152, 250), (900, 768), (0, 500)])
    collar = rasterio.features.geometry_mask([outline], LABELS.shape, rasterio.Affine.identity())
    weed_map = loaded.map(flight(tmp_path, np.where(collar[..., None], np.uint8(value), PIXELS)), tmp_path / "map")
    assert iou(layer(weed_map.classes) == 255, collar) > 0.93
    assert weed_map.record().not_seen["collar"] == pytest.approx(collar.sum(), rel=0.07)
    assert sprayed(weed_map)[collar].mean() < 0.07


@pytest.mark.parametrize("form", ["colour", "jpeg"])
def test_nodata_as_a_colour_or_in_a_jpeg_is_not_seen(tmp_path, form):
    collar = np.tri(*LABELS.shape, -100, dtype=bool)
    pixels = np.where(collar[..., None], np.uint8([255, 0, 255] if form == "colour" else 0), PIXELS[..., :3])
    options = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True, "nodata": 0} if form == "jpeg" else {}
    with rasterio.open(path := write_raster(tmp_path / "field.tif", pixels, **options), "r+") as file:
        file.update_tags(**{"NODATA_VALUES": "255 0 255"} if form == "colour" else {})
    with Orthomosaic({path: None}) as field:
        seen = field.read(rasterio.windows.Window(0, 0, *LABELS.shape[::-1]))[1]
    assert (seen[collar].sum(), seen[~collar].mean()) == (0, pytest.approx(1, abs=0.002))
