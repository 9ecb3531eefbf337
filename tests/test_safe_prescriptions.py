"""A prescription sprays all that it should and nothing else, or it stops."""

import json
import os

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely

from painted import DOCK, GRASS, GRIDS, PATCH, PIXEL, Field, bare_ground, from_geojson, from_isoxml
from support import UTM, parameters
from weedsight.data.labels.vectors import read_features, read_polygons
from weedsight.errors import DataError, PrescriptionError
from weedsight.mapping import parts
from weedsight.reports.page import render
from weedsight.reports.prescriptions import prescription_pages
from weedsight.spraying import tradeoff
from weedsight.spraying.exports import export
from weedsight.spraying.names import field_title, terminal_file_name
from weedsight.spraying.settings import TERMINALS

WEST, NORTH = 500_000, 5_500_000
HAIR = 1e-4
"""Square metres: what rounding coordinates may leave between two areas."""


@pytest.fixture(scope="module")
def field(tmp_path_factory, model):
    return Field(tmp_path_factory.mktemp("field"), model)


def saved(path, *shapes):
    """Shapes in metres east and south of the field's corner."""
    gpd.GeoSeries(shapes).affine_transform([1, 0, 0, -1, WEST, NORTH]).set_crs(UTM).to_file(path)
    return path


def sheet_of(field, folder, **settings):
    prescription = field.prescribe(**settings)
    return render(*prescription_pages(field.map, prescription, export(prescription, folder))[0])


def blobs(rng, shape, share):
    """Smooth patches of every probability, and specks."""
    noise = cv2.resize(rng.random((shape[0] // 12, shape[1] // 12)), shape[::-1], interpolation=cv2.INTER_CUBIC)
    low = np.quantile(noise, 1 - share)
    patches = ((noise - low) / (noise.max() - low) * 400).clip(3, 240)
    return np.maximum(patches, rng.integers(0, 240, shape) * (rng.random(shape) < 3e-4)).astype(np.uint8)


def test_one_sure_pixel_does_not_unspray_a_faint_patch(model, tmp_path):
    pixels = bare_ground()
    pixels[200:350, 300:450, 0] = 102
    faint = Field(tmp_path / "faint", model, pixels=pixels)
    pixels[270, 370, 0] = 153
    sure = Field(tmp_path / "sure", model, pixels=pixels)
    for settings in ({}, {"min_cover": 0.5}):
        before, after = (one.sprayed(threshold=0.05, **settings) for one in (faint, sure))
        assert before.area > 9
        assert before.symmetric_difference(after).area < HAIR
    assert (sure.prescribe(threshold=0.05).weeds, sure.sprayed(threshold=0.5).area < 0.5) == (1, True)


def test_a_faint_patch_stays_sprayed_beside_another_species_and_keeps_its_count(model, tmp_path):
    pixels = bare_ground()
    pixels[200:350, 300:450, 0] = pixels[200:350, 450:800, 1] = 102
    assert Field(tmp_path / "two", model, pixels=pixels).sprayed(targets="dock", threshold=0.05, buffer=0).area > 8.9
    pixels = bare_ground()
    pixels[200:202, 300:800, 0] = pixels[206:208, 300:800, 0] = 102
    faint = Field(tmp_path / "faint", model, pixels=pixels).sprayed(min_count=2, threshold=0.05, cell=0.5)
    pixels[200, 300, 0] = 153
    sure = Field(tmp_path / "sure", model, pixels=pixels).sprayed(min_count=2, threshold=0.05, cell=0.5)
    assert faint.area > 2 and faint.difference(sure).area < HAIR


@pytest.mark.parametrize("seed", range(6))
def test_more_probability_a_lower_threshold_or_a_wider_buffer_never_unsprays(model, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parts, "CORE", 128)
    monkeypatch.setattr(tradeoff, "trade_off", lambda *_: pd.DataFrame())  # It is slow, and chooses nothing here.
    rng, pixels = np.random.default_rng(seed), bare_ground((300, 420))
    pixels[..., 0] = blobs(rng, (300, 420), 0.03)
    before = Field(tmp_path / "before", model, pixels=pixels)
    pixels[..., 0] = cv2.add(pixels[..., 0], blobs(rng, (300, 420), 0.05) // 2).clip(max=240)
    after = Field(tmp_path / "after", model, pixels=pixels)
    for threshold in (0.05, *rng.uniform(0.05, 0.95, 3)):
        given = {"threshold": threshold, "buffer": rng.choice([0, 0.03, 0.1]), "cell": rng.choice([0.05, 0.1, 0.25])}
        sprayed = before.sprayed(**given)
        assert 0 < sprayed.area < 45
        for more in (
            after.sprayed(**given),
            before.sprayed(**given | {"threshold": threshold * rng.uniform()}),
            before.sprayed(**given | {"buffer": given["buffer"] + rng.uniform(0, 0.2)}),
        ):
            assert sprayed.difference(more).area < HAIR


@pytest.mark.parametrize("seed", range(6))
def test_no_polygon_leaves_the_boundary_or_enters_a_no_spray_area(model, tmp_path, seed):
    rng, pixels = np.random.default_rng(seed), bare_ground()
    pixels[..., 0] = blobs(rng, (700, 1200), 0.01)
    field, cell = Field(tmp_path, model, pixels=pixels), rng.choice([0.1, 0.5, 1.3])
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    outline = shapely.Polygon(np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(5, 9, (14, 1)) * (1.5, 1) + (12, 7))
    ponds = shapely.buffer(shapely.points(rng.uniform((4, 3), (20, 11), (2, 2))), rng.uniform(0.2, 1.5, 2))
    files = [saved(tmp_path / f"pond{number}.shp", pond) for number, pond in enumerate(ponds)]
    boundary = saved(tmp_path / "boundary.gpkg", outline.difference(shapely.Point(12, 7).buffer(1)))
    given = {"boundary": boundary, "cell": cell, "buffer": 0.05}
    inside, barred = gpd.read_file(boundary).union_all(), pd.concat(map(gpd.read_file, files)).union_all()
    exports = export(field.prescribe(no_spray=files, **given), tmp_path / "out")
    for key in ("geojson", *TERMINALS):
        zones = gpd.read_file(tmp_path / "out" / exports[key].path)
        assert zones.is_valid.all() and set(zones.geom_type) == {"Polygon"}
        assert len(zones) <= (1000 if key == "case_ih" else np.inf)
        assert key != "trimble" or not zones.count_interior_rings().any()
        zones = zones.to_crs(UTM)
        assert zones.area.sum() == pytest.approx(zones.union_all().minimum_rotated_rectangle.area, rel=1e-3)
        sprayed = zones.query("RATE > 0").union_all()
        assert inside.contains(sprayed) and not sprayed.intersects(barred)
        assert exports[key].hectares * 10_000 == pytest.approx(sprayed.area, rel=0.002)

    down, across = np.nonzero(pixels[..., 0] >= 128)
    weeds = gpd.GeoSeries.from_xy(*field.transform * (across + 0.5, down + 0.5))
    assert weeds[weeds.within(inside.buffer(-0.005))].within(field.sprayed(**given)).all()
    places = rng.uniform(0, (24, 14), (3000, 2))
    on = np.array(from_isoxml(tmp_path / "out" / exports["isoxml"].path, field.degrees(places))) > 0
    assert on.any() and shapely.contains_xy(inside.difference(barred), *(places[on] * (1, -1) + (WEST, NORTH)).T).all()


def test_the_sheet_says_what_a_grid_does_at_the_edge(field, tmp_path):
    boundary = saved(tmp_path / "edge.gpkg", shapely.box(5, 0.5, DOCK[0] + 0.12, 13))
    assert "those that the boundary cuts are off" in sheet_of(field, tmp_path / "a", boundary=boundary, cell=1)
    assert "may spray up to 3 m further out" in sheet_of(field, tmp_path / "b", cell=3)


def test_polygons_and_the_saving_end_where_the_flight_ends(field, tmp_path):
    flown = shapely.box(WEST, NORTH - 14, WEST + 24, NORTH) - shapely.box(WEST, NORTH - 4, WEST + 4, NORTH)
    assert field.sprayed(cell=3, buffer=20).symmetric_difference(flown).area < 0.2
    assert field.prescribe(cell=3).field_hectares * 10_000 == pytest.approx(flown.area, rel=0.002)
    saving = export(field.prescribe(cell=3), tmp_path)["geojson"].saving
    assert saving == pytest.approx(1 - field.sprayed(cell=3).area / flown.area, abs=0.002)


def test_a_map_keeps_to_its_boundary_and_hands_it_on(model, tmp_path):
    outline = shapely.box(5, 1, 16, 13) - shapely.box(6, 8, 8, 10)
    field = Field(tmp_path, model, boundary=saved(tmp_path / "field.gpkg", outline))
    record = field.map.record()
    assert (record.stands["dock"].plants, record.stands["beet"].plants) == (1, 0)
    assert record.seen_m2 == pytest.approx(outline.area - 1.2**2, rel=0.01)
    assert field.rates(tmp_path / "out", [DOCK, GRASS, (16.1, 11), (7, 9)]) == [200, 200, 0, 0]
    (tmp_path / "field.gpkg").unlink()
    assert field.rates(tmp_path / "gone", [DOCK, (7, 9)]) == [200, 0]
    saved(tmp_path / "field.gpkg", outline - shapely.Point(DOCK).buffer(0.5))
    assert field.rates(tmp_path / "edited", [DOCK, GRASS]) == [0, 200]


@pytest.mark.parametrize("typed", ["no_spray={},no_spray={}", "no_spray={}, {}", "no_spray=['{}','{}']"])
def test_every_no_spray_file_counts(field, tmp_path, typed):
    files = [saved(tmp_path / f"a, {at[0]}.shp", shapely.Point(at).buffer(0.5)) for at in (DOCK, GRASS)]
    given = parameters(typed.format(*files)).no_spray
    assert field.rates(tmp_path / "out", [DOCK, GRASS, PATCH], no_spray=given) == [0, 0, 200]


RING = [[9, 49], [9.001, 49], [9.001, 49.001], [9, 49]]


@pytest.mark.parametrize(
    "geometry",
    [
        None,
        {"type": "Polygon", "coordinates": RING},
        {"type": "Polygon", "coordinates": [RING[:1]]},
        {"type": "Polgon", "coordinates": [RING]},
        {"type": "Polygon", "coordinates": [RING, [["9,1", 49]] * 4]},
        {"type": "MultiPolygon", "coordinates": [[RING], [[[None, 49]] * 4]]},
    ],
)
def test_a_feature_that_cannot_be_read_is_an_error(tmp_path, geometry):
    features = [{"type": "Feature", "geometry": one} for one in ({"type": "Polygon", "coordinates": [RING]}, geometry)]
    (path := tmp_path / "areas.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(DataError, match=r"1 of the 2 features .* number 2"):
        read_features(path, UTM)


def test_a_polygon_with_no_area_is_an_error(tmp_path):
    with pytest.raises(DataError, match="no area"):
        read_polygons(saved(tmp_path / "a.gpkg", shapely.box(0, 0, 1, 1), shapely.box(2, 0, 2, 5)), UTM)


@pytest.mark.parametrize("join", [tuple, lambda parts: [shapely.MultiPolygon(parts)]])
def test_a_pond_within_the_boundary_is_asked_about(field, tmp_path, join):
    shapes = join([shapely.box(0, 0, 24, 14), shapely.Point(PATCH).buffer(1)])
    with pytest.raises(DataError, match="such as a pond"):
        field.prescribe(boundary=saved(tmp_path / "both.gpkg", *shapes))
    neighbours = saved(tmp_path / "two.gpkg", shapely.box(0, 0, 12.1, 14), shapely.box(12, 0, 24, 14))
    assert field.prescribe(boundary=neighbours).field_hectares == pytest.approx(0.0336, rel=0.002)


def test_a_long_edge_keeps_its_place(field, tmp_path):
    strip = saved(tmp_path / "strip.gpkg", shapely.box(-2500, -50, 2500, PATCH[1]))
    assert field.sprayed(no_spray=strip, cell=0.05).bounds[3] == pytest.approx(NORTH - PATCH[1] - 0.025, abs=0.03)


def grid_at(crs, lon, lat):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    return crs, rasterio.Affine(PIXEL, 0, x, 0, -PIXEL, y)


@pytest.mark.parametrize(
    ("grid", "mend", "buffer"),
    [
        (grid_at("EPSG:27700", -1, 52), "uk_os_OSTN15", 2),
        (grid_at("EPSG:31468", 11.6, 48.1), "buffer=3", 3),
        (grid_at("EPSG:26715", -93, 41), "buffer=7", 7),
        (grid_at("+proj=utm +zone=32 +ellps=intl", 9, 49), "right EPSG code", None),
    ],
)
def test_a_datum_shift_less_exact_than_the_buffer_stops(model, tmp_path, grid, mend, buffer):
    field = Field(tmp_path, model, grid)
    with pytest.raises(PrescriptionError, match=mend):
        field.prescribe(buffer=0.1 if buffer else 3)
    assert not buffer or field.prescribe(buffer=buffer).weeds == 3


@pytest.mark.parametrize(
    "grid", [grid_at("EPSG:25832", 9, 49), grid_at("EPSG:26915", -93, 41), grid_at("EPSG:4547", 114, 30)]
)
def test_a_null_shift_passes(model, tmp_path, grid):
    field = Field(tmp_path, model, grid)
    path = tmp_path / export(field.prescribe(), tmp_path)["geojson"].path
    assert from_geojson(path, field.degrees([DOCK])) == [200]


def test_a_no_spray_file_in_an_old_datum_stops_too(field, tmp_path):
    gpd.read_file(field.area("pond.gpkg", 1, 5, 2, 6)).to_crs(31467).to_file(tmp_path / "old.gpkg")
    with pytest.raises(PrescriptionError, match=r"old\.gpkg, DHDN"):
        field.prescribe(no_spray=tmp_path / "old.gpkg")


def _moved(field):
    terms = ", ".join(map(str, (GRIDS["metres"][1] * rasterio.Affine.translation(150, 0)).to_gdal()))
    text = f"<PAMDataset><GeoTransform>{terms}</GeoTransform></PAMDataset>"
    field.source.with_suffix(".tif.aux.xml").write_text(text)


def _masked(field):
    stamp = field.source.stat()
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(field.source, "r+") as file:
        file.write_mask(np.tri(700, 1200, dtype=bool))
    os.utime(field.source, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        _moved,
        _masked,
        lambda field: field.source.with_suffix(".yml").write_text("bands: [blue, green, red, nir, alpha]"),
        lambda field: field.source.with_suffix(".yml").write_text("bands: [red, green, blue, nir, alpha]\nscale: 99"),
    ],
)
def test_a_map_is_stale_once_a_side_file_changes_what_is_read(model, tmp_path, change):
    field = Field(tmp_path, model)
    with rasterio.open(field.source) as file:
        file.stats()  # As QGIS does on opening it.
    assert field.source.with_suffix(".tif.aux.xml").exists() and field.prescribe().weeds == 3
    change(field)
    with pytest.raises(PrescriptionError, match="stale"):
        field.prescribe()


def test_fields_are_told_apart_on_the_stick_and_the_sheet():
    sources = [f"/farm/{folder}/odm_orthophoto/odm_orthophoto.tif" for folder in ("north", "south")]
    sources += ["/farm/Север.tif", "/farm/Юг.tif", "/2026/north/result.tif", "/2027/north/result.tif"]
    names = [terminal_file_name(source, False) for source in sources]
    assert [name[:-5] for name in names[:3]] == ["north_odm_orthophoto", "south_odm_orthophoto", "farm_Sever"]
    assert terminal_file_name("/farm/north/map/result.tif", False)[:-5] == "north_result"
    assert field_title("/farm/north/3_dsm_ortho/2_mosaic/m.tif").startswith("north/")
    assert len(set(names)) == len(names)
    assert len(terminal_file_name(f"/{'a' * 99}/{'b' * 99}.tif", True)) == 30
    assert [field_title(source) for source in sources[1:3]] == [sources[1][6:], "farm/Север.tif"]
