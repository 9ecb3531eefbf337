"""What each export holds, for a field whose weeds are painted at known places."""

from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xmlschema

from painted import BEET, BY_DOCK, COLLAR, DOCK, FAINT, GRASS, GRIDS, HOLE, PAST_DOCK, PATCH, SOIL, Field
from support import SHARED, UTM, needs_shared, write_raster
from weedsight.errors import PrescriptionError
from weedsight.reports.page import render
from weedsight.reports.prescriptions import prescription_pages
from weedsight.spraying import polygons, tradeoff
from weedsight.spraying.exports import export
from weedsight.spraying.settings import PrescriptionSettings
from weedsight.spraying.zoning import Zoning


@pytest.fixture(scope="module")
def field(tmp_path_factory, model):
    return Field(tmp_path_factory.mktemp("field"), model, GRIDS["metres"])


@pytest.mark.parametrize("grid", GRIDS)
def test_every_export_has_the_right_rate_at_known_points(tmp_path, model, grid):
    expected = {
        DOCK: 200,
        PATCH: 200,
        GRASS: 200,
        BY_DOCK: 200,
        HOLE: 200,
        PAST_DOCK: 0,
        BEET: 0,
        FAINT: 0,
        SOIL: 0,
        COLLAR: 0,
    }
    assert Field(tmp_path, model, GRIDS[grid]).rates(tmp_path / "out", expected, buffer=0.5) == list(expected.values())


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"targets": "Grass"}, [0, 0, 200, 0, 0]),
        ({"targets": ["dock", "beet"]}, [200, 200, 0, 200, 0]),
        ({"threshold": 0.05}, [200, 200, 200, 0, 200]),
        ({"cell": 1, "min_cover": 0.2}, [0, 200, 0, 0, 0]),
        ({"min_count": 2}, [0, 0, 0, 0, 0]),
        ({"cell": 1, "rate": [80.5, 150], "rate_steps": 0.2}, [80.5, 150, 80.5, 0, 0]),
    ],
)
def test_what_is_sprayed_and_how_much(field, tmp_path, settings, rates):
    assert field.rates(tmp_path, [DOCK, PATCH, GRASS, BEET, FAINT], **settings) == rates


def test_a_boundary_treats_unseen_ground_inside_it_and_nothing_outside(field, tmp_path):
    boundary = field.area("boundary.gpkg", -3, 0.5, 19, 13.5)
    places = [COLLAR, (-2, 8), HOLE, (18.5, 11), (19.01, 11), SOIL]
    assert field.rates(tmp_path, places, boundary=boundary) == [200, 200, 200, 200, 0, 0]
    assert field.prescribe(boundary=boundary).weeds_left == 1


def test_of_a_farms_fields_only_the_flown_one_is_treated(field, tmp_path):
    fields = [gpd.read_file(field.area(f"{left}.gpkg", left, 0, left + 20, 14)) for left in (0, 20, 100)]
    pd.concat(fields).to_file(tmp_path / "farm.gpkg")
    assert field.rates(tmp_path, [DOCK, (23, 7)], boundary=tmp_path / "farm.gpkg") == [200, 0]
    prescription = field.prescribe(boundary=tmp_path / "farm.gpkg")
    assert prescription.field_hectares * 10_000 == pytest.approx(20 * 14, rel=0.002)
    assert "2 of the 3 fields" in prescription.warnings[0]


def test_a_cell_that_touches_a_no_spray_area_is_off(field, tmp_path):
    pond = field.area("pond.shp", 18.9, 10.9, 19.1, 11.1)
    places = [(x, y) for x in (18.9, 19, 19.1) for y in (10.9, 11, 11.1)]
    assert field.rates(tmp_path, [*places, (18, 11)], no_spray=pond, buffer=2) == [0] * 9 + [200]
    task = ElementTree.parse(tmp_path / "isoxml/TASKDATA/TASKDATA.XML").find("TSK")
    assert task.find(f"TZN[@A='{task.get('I')}']/PDV").get("B") == "0"


@pytest.mark.parametrize(
    ("unit", "ddi", "value"), [("l/ha", "0001", 2_000_000), ("gal/ac", "0001", 18_707_912), ("kg/ha", "0006", 20_000)]
)
def test_isoxml_units(field, tmp_path, unit, ddi, value):
    export(field.prescribe(unit=unit, terminal="isoxml"), tmp_path)
    task = ElementTree.parse(tmp_path / "isoxml/TASKDATA/TASKDATA.XML")
    assert {element.get("A") for element in task.iter("PDV")} == {ddi}
    zone = np.fromfile(tmp_path / "isoxml/TASKDATA/GRD00001.bin", np.uint8).max()
    assert int(task.find(f"TSK/TZN[@A='{zone}']/PDV").get("B")) == value
    assert value * float(task.find("VPN").get("C")) == pytest.approx(200, rel=1e-4)


@needs_shared
def test_isoxml_is_valid_by_the_schema(field, tmp_path):
    export(field.prescribe(terminal="isoxml", rate=[80, 150], rate_steps=0.1, farm="Müller & <Söhne>"), tmp_path)
    schema = xmlschema.XMLSchema(SHARED / "data/isoxml-xsd/ISO11783_TaskFile_V3-3.xsd")
    assert list(schema.iter_errors(tmp_path / "isoxml/TASKDATA/TASKDATA.XML")) == []


def test_the_sheet_agrees_with_the_files_and_keeps_names_as_text(field, tmp_path):
    prescription = field.prescribe()
    exports = export(prescription, tmp_path)
    treated = gpd.read_file(tmp_path / exports["john_deere"].path).query("RATE > 0").to_crs(UTM).area.sum() / 10_000
    assert (exports["john_deere"].hectares, exports["john_deere"].amount) == pytest.approx(
        (treated, treated * 200), rel=0.002
    )
    assert exports["john_deere"].saving == pytest.approx(1 - treated / 0.032, abs=0.005)
    for page in (render(*page) for page in prescription_pages(field.map, prescription, exports)):
        assert all(text in page for text in ("swnet/7", "200 L/ha", "was overruled", "Süd &lt;b&gt;.tif"))


def test_a_model_from_pure_plots_gives_up_no_faint_weed(model, tmp_path):
    field = Field(tmp_path, model, GRIDS["metres"], pure_plots=True)
    assert field.rates(tmp_path / "out", [FAINT, SOIL], threshold=None) == [200, 0]
    assert "only crop or only weeds" in field.prescribe().warnings[0]


def test_unsafe_requests_are_refused(field, model, tmp_path):
    with pytest.raises(PrescriptionError, match="no class 'thistle', only dock, grass, beet"):
        field.prescribe(targets="thistle")
    with pytest.raises(PrescriptionError, match="misses the flight"):
        field.prescribe(boundary=field.area("far.geojson", 100, 100, 120, 120))
    with pytest.raises(PrescriptionError, match="no coordinate system"):
        Field(tmp_path / "unplaced", model, (None, None)).prescribe()
    flown_again = Field(tmp_path / "again", model, GRIDS["metres"])
    write_raster(flown_again.source, np.ones((9, 9, 5), np.uint8))
    with pytest.raises(PrescriptionError, match="has changed since"):
        flown_again.prescribe()


@pytest.mark.parametrize("seed", range(5))
def test_zoning_equals_buffering_every_weed(seed):
    rng = np.random.default_rng(seed)
    weeds, buffer = (
        shapely.buffer(shapely.points(rng.uniform(0, (40, 30), (12, 2))), rng.exponential(2, 12)),
        rng.uniform(0, 2),
    )
    levels = Zoning(weeds, np.ones(12), (30, 40), 3, PrescriptionSettings()).levels(0.5, buffer)
    row, column = np.indices((30, 40))
    expected = shapely.dwithin(shapely.union_all(weeds), shapely.box(column, row, column + 1, row + 1), buffer)
    np.testing.assert_array_equal(levels, expected)


@pytest.mark.parametrize("share", [0.01, 0.3, 0.7])
def test_terminal_limits_drop_no_patch_and_spare_no_spray_areas(share):
    rng, allowed = np.random.default_rng(0), np.ones((150, 200), bool)
    allowed[40:60, 50:90] = False
    levels = ((rng.random(allowed.shape) < share) * rng.integers(1, 3, allowed.shape) * allowed).astype(np.uint8)
    grown = polygons.merge_zones(levels, allowed, 100)
    assert len(polygons.polygons(grown)[0]) <= 100 < len(polygons.polygons(levels)[0])
    assert (grown >= levels).all() and not grown[~allowed].any()
    shapes, values = polygons.without_holes(*polygons.polygons(levels))
    assert not shapely.get_num_interior_rings(shapes).any()
    np.testing.assert_array_equal(
        rasterio.features.rasterize(zip(shapes, values, strict=True), levels.shape, fill=9), levels
    )


def test_cover_gets_the_least_area_that_reaches_it():
    spots = [(x, y) for x in range(100, 1000, 200) for y in (200, 700)]
    rows = [("image", 0, 1, shapely.box(0, 0, 1000, 1000))] + [
        ("labelled", 1, 1, shapely.multipoints([spot])) for spot in spots
    ]
    confidences = [0.99] * 8 + [0.35]  # The tenth weed is never found.
    rows += [("found", 1, sure, shapely.Point(spot).buffer(2)) for spot, sure in zip(spots, confidences, strict=False)]
    rows += [("found", 1, 0.25, shapely.box(300, 400, 700, 500))]
    holdout = pd.DataFrame(rows, columns=["kind", "class_index", "confidence", "geometry"]).assign(image=0)
    table = tradeoff.trade_off(
        holdout.assign(geometry=shapely.to_wkb(holdout["geometry"])), 0.01, [1], 0.5, PrescriptionSettings()
    )
    assert table.query("threshold == 0.5 and buffer == 0")[["covered", "sprayed"]].iloc[0].tolist() == pytest.approx(
        [0.8, 8 / 1600]
    )
    assert tradeoff.choose(table, 0.5, PrescriptionSettings(cover="90%")) == (0.3, 0)
    assert tradeoff.choose(table, 0.5, PrescriptionSettings(cover=0.8, buffer=0.1)) == (0.4, 0.1)
    assert tradeoff.choose(table, 0.5, PrescriptionSettings()) == (0.3, 0.1)
    with pytest.raises(PrescriptionError, match=r"At most 90\.0%"):
        tradeoff.choose(table, 0.5, PrescriptionSettings(cover=98))
