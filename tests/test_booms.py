"""A boom is driven over the exported files, by geodesy and readers that share nothing with the product."""

from xml.etree import ElementTree

import cv2
import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapefile
import shapely
import tifffile
from pydantic import ValidationError

from painted import BEET, DOCK, GRASS, GRIDS, PATCH, PIXEL, SOIL, Field, bare_ground, from_isoxml
from support import UTM, parameters
from weedsight.errors import ParameterError, WeedsightError
from weedsight.mapping.weed_map import Layer
from weedsight.reports.page import render
from weedsight.reports.prescriptions import prescription_pages
from weedsight.spraying import exports as exporting
from weedsight.spraying.boom import lengthened
from weedsight.spraying.choices import savings_by_width
from weedsight.spraying.exports import export
from weedsight.spraying.mix import loads
from weedsight.spraying.settings import PrescriptionSettings

EARTH, STEP = pyproj.Geod(ellps="WGS84"), 0.02
WEEDS = np.random.default_rng(0).uniform((0.3, 0.3), (23.7, 13.7), (40, 2))


def scattered(folder, model, grid="metres"):
    pixels = bare_ground()
    for place in WEEDS:
        pixels[cv2.circle(np.zeros((700, 1200), np.uint8), (place / PIXEL).astype(int).tolist(), 3, 1, -1) > 0, 0] = 240
    return Field(folder, model, GRIDS[grid], pixels)


@pytest.fixture(scope="module")
def weedy(tmp_path_factory, model):
    return scattered(tmp_path_factory.mktemp("weedy"), model)


@pytest.fixture(scope="module")
def field(tmp_path_factory, model):
    return Field(tmp_path_factory.mktemp("field"), model)


def from_zones(path, points):
    with shapefile.Reader(path) as file:
        zones = [(shapely.geometry.shape(one.shape), one.record["RATE"]) for one in file if one.record["RATE"]]
    rates = np.zeros(len(points))
    point, zone = shapely.STRtree([shape for shape, _ in zones]).query(shapely.points(points), "within")
    rates[point] = np.array([rate for _, rate in zones])[zone]
    return rates


class Drive:
    """Sections of some width pass side by side from a start, and each takes the rate under its middle."""

    def __init__(self, path, start, heading, width, offset=0):
        self.start, self.heading, self.width, self.offset = start, heading, width, offset
        self.reach = int(22 / width)
        across, along = np.meshgrid(
            (np.arange(-self.reach, self.reach) + 0.5) * width + offset, np.arange(-22, 22, STEP) + STEP / 2
        )
        bearings = heading + np.degrees(np.arctan2(across, along)).ravel()
        points = np.transpose(
            EARTH.fwd(*np.tile(start, (across.size, 1)).T, bearings, np.hypot(across, along).ravel())[:2]
        )
        self.rates = np.reshape((from_zones if path.suffix == ".shp" else from_isoxml)(path, points), across.shape)
        self.litres = self.rates.sum() * STEP * width / 10_000

    def sprays(self, points):
        bearings, _, metres = EARTH.inv(*np.tile(self.start, (len(points), 1)).T, *np.transpose(points))
        across, along = (metres * way(np.radians(bearings - self.heading)) for way in (np.sin, np.cos))
        return (
            self.rates[
                ((along + 22) / STEP).astype(int),
                np.floor((across - self.offset) / self.width).astype(int) + self.reach,
            ]
            > 0
        )

    @property
    def shortest(self):
        changes = np.flatnonzero(np.diff(np.pad(self.rates.T > 0, 1).ravel()))
        return (changes[1::2] - changes[::2]).min() * STEP


def ab_line(field, heading):
    (start,) = field.degrees([(11.3, 6.1)])
    line = shapely.LineString([start, EARTH.fwd(*start, heading, 80)[:2]])
    gpd.GeoSeries([line], crs=4326).to_crs(field.crs).to_file(path := field.folder / "ab.gpkg")
    return path, start


def rims(field, metres=0.05):
    """Points around each weed."""
    return field.degrees(
        [place + metres * np.array(way) for place in WEEDS for way in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    )


@pytest.mark.parametrize(
    ("grid", "heading", "width", "sections"),
    [("metres", 0, 0.5, None), ("feet", 37, 3, 7), ("degrees", 118.5, 0.762, 24), ("rotated", 301, 0.25, None)],
)
def test_on_an_ab_line_it_covers_every_weed_and_uses_the_sheets_tank(tmp_path, model, grid, heading, width, sections):
    field = scattered(tmp_path, model, grid)
    line, start = ab_line(field, heading)
    prescription = field.prescribe(section_width=width, heading=line, sections=sections, least_length=1)
    files = export(prescription, tmp_path / "out")
    assert (prescription.weeds_left, "dji" in files) == (0, False)
    for key in ("john_deere", "trimble", "isoxml"):
        drive = Drive(tmp_path / "out" / files[key].path, start, heading, width, width / 2 * (sections == 7))
        assert drive.sprays(rims(field, 0.14)).all()
        assert drive.litres == pytest.approx(files[key].amount, rel=0.02)
        assert drive.shortest >= 1 - STEP or key == "isoxml"  # A grid's corners may reach the next lane.
    assert files["john_deere"].saving > 0.4


@pytest.mark.parametrize(("grid", "heading", "width"), [("feet", 90, 0.5), ("degrees", 203, 3)])
def test_with_no_ab_line_it_covers_them_wherever_it_passes(tmp_path, model, grid, heading, width):
    field = scattered(tmp_path, model, grid)
    prescription = field.prescribe(section_width=width, heading=heading, terminal="mueller")
    file, (start,) = export(prescription, tmp_path / "out")["mueller"], field.degrees([(12, 7)])
    drives = [Drive(tmp_path / "out" / file.path, start, heading, width, width * (n + 0.3) / 6) for n in range(6)]
    assert all(drive.sprays(rims(field, 0.14)).all() for drive in drives)
    assert np.mean([drive.litres for drive in drives]) == pytest.approx(file.amount, rel=0.02)


@pytest.mark.parametrize("guided", [True, False])
def test_no_section_sprays_a_pond_and_the_sheet_counts_the_weeds_that_this_leaves(weedy, tmp_path, guided):
    line, start = ab_line(weedy, 70)
    limits = {"no_spray": weedy.area("pond.gpkg", 10, 5, 13, 8), "boundary": weedy.area("edge.gpkg", 2, 1, 22, 13)}
    prescription = weedy.prescribe(section_width=1.5, heading=line if guided else 70, least_length=2, **limits)
    files, pond = export(prescription, tmp_path), weedy.degrees(np.argwhere(np.ones((31, 31))) / 10 + (10, 5))
    for key in ("john_deere", "isoxml"):
        drives = [Drive(tmp_path / files[key].path, start, 70, 1.5, n / 4) for n in range(1 if guided else 6)]
        for drive in drives:
            assert not drive.sprays(pond).any()
            assert 0 < (~drive.sprays(rims(weedy)).reshape(-1, 4).all(1)).sum() <= files[key].weeds_left < 28
        assert np.mean([drive.litres for drive in drives]) == pytest.approx(files[key].amount, rel=0.02)


def test_the_buffer_differs_along_and_across(field):
    sprayed = field.sprayed(section_width=0.1, heading=90, buffer_along=1, buffer_across=0, targets="grass")
    west, south, east, north = min(shapely.get_parts(sprayed), key=lambda part: part.centroid.y * -1).bounds
    assert (east - west, north - south) == pytest.approx((2.18 + 0.05, 0.18 + 0.15), abs=0.06)


def test_a_short_stretch_grows_away_from_a_limit_and_one_with_no_room_is_dropped():
    levels, free = np.array([[0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0]], np.uint8).T, np.ones((15, 1), bool)
    free[[5, 8]] = False
    assert lengthened(levels, free, 3).T.tolist() == [[0, 0, 2, 2, 2, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0]]


def test_the_heading_of_the_rows_is_not_pulled_aside_by_a_headland(model, tmp_path):
    field = Field(tmp_path, model)
    with pytest.raises(WeedsightError, match="needs a map with rows"):
        field.prescribe(section_width=0.5, heading="rows")
    starts = field.degrees([(x, 12) for x in range(10)])
    rows = [
        shapely.LineString([at, EARTH.fwd(*at, 25 + 180 * (n % 2) if n < 8 else 100, 10)[:2]])
        for n, at in enumerate(starts)
    ]
    gpd.GeoSeries(rows, crs=4326).to_crs(UTM).to_file(field.map.plants, layer=Layer.ROWS.value)
    prescription = field.prescribe(section_width=0.5, heading="Rows")
    assert prescription.ground.boom.course.degrees == pytest.approx(25, abs=0.01)
    assert "20% of the rows run another way" in prescription.warnings[0]


def test_the_saving_of_other_sprayers_is_what_they_get(weedy, tmp_path):
    promised = savings_by_width(weedy.prescribe(section_width=0.5, heading=0))
    for width in (0.5, 3):
        other = weedy.prescribe(
            section_width=width, heading=0, terminal="mueller", boundary=weedy.area("all.gpkg", 0, 0, 24, 14)
        )
        assert export(other, tmp_path / str(width))["mueller"].saving == pytest.approx(promised[width], abs=0.01)
    assert promised[0.25] > promised[0.5] > promised[3]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("section_width=3", "also needs `heading`"),
        ("least_length=1", "`section_width` and `heading`"),
        ("section_width=3,heading=north-east", "neither degrees from north"),
        ("section_width=3,heading=45,5", "neither degrees from north"),
        ("section_width=3,heading=400", "neither degrees from north"),
        ("section_width=3,heading=0,terminal=DJI Agras", "a drone has no boom"),
        ("dose=1,5", "Decimals take a point"),
        ("dose=2 spoons/ha", "'spoons' is none of"),
        ("rate=200,dose=750", "more than the whole spray"),
        ("farm=" + "long" * 9, "at most 32 characters"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(given, cause):
    with pytest.raises(ParameterError, match=cause):
        parameters(given)


def test_an_ab_line_that_gives_no_course_is_refused(field, tmp_path):
    a, b, c, far = field.degrees([(0, 0), (20, 0), (10, 1), (0, 90_000)])
    lines = {
        "2 × LineString": [[a, b], [a, c]],
        "bends by 1.00 m": [[a, c, b]],
        "under 1 m apart": [[a, a]],
        "km from the field": [[far, (far[0] + 0.001, far[1])]],
    }
    for cause, drawn in lines.items():
        gpd.GeoSeries(map(shapely.LineString, drawn), crs=4326).to_file(tmp_path / "ab.geojson")
        with pytest.raises(WeedsightError, match=cause):
            field.prescribe(section_width=1, heading=tmp_path / "ab.geojson")
    gpd.GeoSeries(shapely.points([a, b]), crs=4326).to_file(tmp_path / "ab.geojson")
    assert field.prescribe(
        section_width=1, heading=tmp_path / "ab.geojson"
    ).ground.boom.course.degrees == pytest.approx(90, abs=0.001)
    assert parameters("section_width=3,heading=045°").heading == 45
    with pytest.raises(ValidationError, match="cannot show"):
        PrescriptionSettings(farm="a\x07")


def from_dji(path, points):
    """By the world file and a plain TIFF reader."""
    across, _, _, down, west, north = map(float, path.with_suffix(".tfw").read_text().split())
    rates = tifffile.imread(path)
    assert (rates.dtype, rates.ndim, down < 0) == (np.float32, 2, True)
    return [float(rates[round((lat - north) / down), round((lon - west) / across)]) for lon, lat in points]


@pytest.mark.parametrize("grid", GRIDS)
def test_a_drones_pixels_have_the_rate_per_hectare_at_known_points(tmp_path, model, grid):
    field = Field(tmp_path, model, GRIDS[grid])
    path = tmp_path / export(field.prescribe(terminal="dji", rate=2, unit="gal/ac"), tmp_path)["dji"].path
    assert from_dji(path, field.degrees([DOCK, PATCH, GRASS, BEET, SOIL])) == pytest.approx(
        [18.708] * 3 + [0, 0], abs=0.001
    )
    with rasterio.open(path) as file:
        assert (file.crs, file.nodata, path.parts[-3:-1]) == ("EPSG:4326", None, ("DJI", "Rx"))
        assert [one[0] for one in file.sample(field.degrees([DOCK, SOIL]))] == pytest.approx([18.708, 0], abs=0.001)
    with shapefile.Reader(path.parents[1] / "Shapefile" / path.with_suffix(".shp").name) as file:
        (boundary,) = map(shapely.geometry.shape, file.shapes())
    assert shapely.contains_xy(boundary, *np.transpose(field.degrees([DOCK, PATCH, (1, 1)]))).tolist() == [
        True,
        True,
        False,
    ]


def test_a_drones_pixels_lose_no_weed_and_enter_no_pond(weedy, tmp_path):
    file = export(weedy.prescribe(terminal="dji", drone_pixel=2), tmp_path / "a")["dji"]
    assert (set(from_dji(tmp_path / "a" / file.path, rims(weedy, 0.15))), file.weeds_left) == ({200}, 0)
    assert file.hectares * 10_000 == pytest.approx(np.count_nonzero(tifffile.imread(tmp_path / "a" / file.path)) * 4)
    pond, hole = weedy.area("pond.gpkg", 10, 5, 13, 8), weedy.area("hole.gpkg", 3, 3, 6, 9)
    gpd.read_file(weedy.area("all.gpkg", 0, 0, 24, 14)).overlay(gpd.read_file(hole), "difference").to_file(
        tmp_path / "b.gpkg"
    )
    file = export(
        weedy.prescribe(terminal="dji", drone_pixel=2, no_spray=pond, boundary=tmp_path / "b.gpkg"), tmp_path
    )["dji"]
    barred = [np.argwhere(np.ones((29, 29))) / 10 + corner for corner in ((10.1, 5.1), (3.1, 3.1))]
    assert set(from_dji(tmp_path / file.path, weedy.degrees(np.concatenate(barred)))) == {0}
    missed = (np.reshape(from_dji(tmp_path / file.path, rims(weedy)), (-1, 4)) == 0).any(1).sum()
    assert 0 < missed <= file.weeds_left <= missed + 2


def test_isoxml_has_the_users_names_a_product_and_the_boundary(field, tmp_path):
    names = {"customer": "Ærø & Co", "farm": "007", "field_name": "<North>", "product": "Mix 1"}
    export(field.prescribe(terminal="isoxml", boundary=field.area("edge.gpkg", 5, 1, 20, 13), **names), tmp_path)
    root = ElementTree.parse(tmp_path / "isoxml/TASKDATA/TASKDATA.XML")
    assert [root.find(tag).get("C" if tag == "PFD" else "B") for tag in ("CTR", "FRM", "PFD", "PDT")] == [
        *names.values()
    ]
    assert ({one.get("C") for one in root.iter("PDV")}, root.find("TSK/GRD").get("I")) == ({"PDT1"}, "1")
    ring = shapely.Polygon(
        [(float(one.get("D")), float(one.get("C"))) for one in root.iterfind("PFD/PLN[@A='1']/LSG/PNT")]
    )
    assert ring.hausdorff_distance(shapely.Polygon(field.degrees([(5, 1), (20, 1), (20, 13), (5, 13)]))) < 1e-7


def test_a_grid_that_is_too_large_says_so_with_a_mend_that_works(field, tmp_path, monkeypatch):
    monkeypatch.setitem(exporting.LIMITS, "isoxml", (40_000, "a terminal", "cell"))
    files = export(prescription := field.prescribe(terminal="isoxml", cell=0.05), tmp_path / "a")
    assert files["isoxml"].bytes == sum(path.stat().st_size for path in (tmp_path / "a/isoxml/TASKDATA").iterdir())
    assert files["isoxml"].warning.endswith("Give cell=0.25.")
    assert all(
        text in render(*prescription_pages(field.map, prescription, files)[0]) for text in ("Give cell=0.25", " kB")
    )
    assert export(field.prescribe(terminal="isoxml", cell=0.25), tmp_path / "b")["isoxml"].warning is None


def test_the_mix(field, tmp_path):
    # 2,340 L at 200 L/ha are 11.7 ha, which take 8,775 mL.
    prescription = field.prescribe(dose="750 ml/ha", tank_size=1000, terminal="mueller", product="<b>")
    assert np.array(loads(prescription, 2340)) == pytest.approx(np.array([(2, 1000, 3750), (1, 340, 1275)]))
    # 300 gallons at 15 an acre are 20 acres, or 8.094 ha.
    assert loads(field.prescribe(rate=[5, 15], rate_steps=0.1, unit="gal/ac", dose="22floz/ac"), 300)[
        0
    ].product == pytest.approx(440)
    assert loads(field.prescribe(rate=15, unit="gal/ac", dose="30g/ha"), 300)[0].product == pytest.approx(
        242.8, abs=0.05
    )
    assert (loads(field.prescribe(dose="1.5"), 400), loads(field.prescribe(tank_size=200), 400)) == (
        [(1, 400, 3)],
        [(2, 200, None)],
    )
    sheet = render(*prescription_pages(field.map, prescription, export(prescription, tmp_path))[0])
    assert "&lt;b&gt; at 750 mL/ha, in 200 L/ha of spray" in sheet
