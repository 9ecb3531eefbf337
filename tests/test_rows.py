"""Plants from soil, and rows from plants, on painted fields."""

import numpy as np
import pytest
import shapely

from sown import GRID, PIXEL, sow, straight, within
from weedsight.core.bands import RGB
from weedsight.data.imagery.greenness import Greenness
from weedsight.errors import ScoutingError
from weedsight.scouting.colour_model import colour_model
from weedsight.scouting.row_search import find_rows
from weedsight.scouting.rows import Rows

SIDE = 2048
SQUARE = shapely.box(0, 0, SIDE, SIDE)


def plants_in(pixels, bands=RGB):
    seen = np.ones(pixels.shape[:2], bool)
    return Greenness.of([(pixels, seen)], bands, PIXEL).plants(pixels, seen)


def iou(ours, theirs):
    return (ours & theirs).sum() / (ours | theirs).sum()


def test_plants_are_found_in_shade_and_on_another_soil():
    field = sow(straight(1024))
    pixels = field.pixels.astype(np.float32)
    pixels[:300] *= [0.42, 0.47, 0.58]
    pixels[700:] *= np.where(field.truth[700:, :, None] == 0, [0.9, 1.0, 0.95], 1)
    plants = plants_in(pixels.astype(np.uint8)) > 0.5
    for part in (np.s_[:300], np.s_[300:700], np.s_[700:]):
        assert iou(plants[part], field.truth[part] > 0) > 0.65


def test_nir_in_any_units_shows_the_same_plants():
    field = sow(straight(1024))
    nir = np.where(field.truth > 0, 3.5, 1.3) * field.pixels[..., 0]
    reflectance = np.dstack([field.pixels[..., 0], nir]).astype(np.float32) / 1000
    plants = plants_in(reflectance, ["red", "nir"]) > 0.5
    assert iou(plants, field.truth > 0) > 0.75
    assert iou(plants, plants_in((reflectance * 50_000).astype(np.uint16), ["red", "nir"]) > 0.5) > 0.99


def test_a_faint_plant_gets_a_low_probability_and_bare_soil_none():
    field = sow([], weeds=300)
    pixels, (x, y) = field.pixels.copy(), field.plants["weed"][0]
    at = np.s_[y - 4 : y + 5, x - 4 : x + 5]
    pixels[at] = 0.27 * pixels[at] + 0.73 * np.array([135, 112, 90])
    assert 0.05 < plants_in(pixels)[y, x] < 0.5
    assert not plants_in(sow([], weeds=0).pixels).any()


def found_rows(field, folder, spacing=None):
    path = field.write(folder / "field.tif")
    find_rows(path, colour_model(path, None, 0, folder).card, None, spacing, folder).write(folder / "rows.parquet")
    return Rows.read(folder / "rows.parquet")


def in_pixels(table):
    return shapely.union_all(table.affine_transform((~GRID).to_shapely()).to_numpy())


def share_near(lines, others, pixels):
    points = shapely.points(shapely.get_coordinates(shapely.segmentize(lines, 10)))
    return (
        shapely.STRtree(shapely.get_parts(others)).query_nearest(points, return_distance=True, all_matches=False)[1]
        < pixels
    ).mean()


def curved():
    rings = [shapely.Point(-1200, 1000).buffer(radius, 256).exterior for radius in range(1225, 3500, 50)]
    return within(shapely.MultiLineString(rings), SQUARE)


def with_headland():
    main, headland = (shapely.MultiLineString(straight(SIDE, degrees=degrees)) for degrees in (0, 90))
    return within(main, shapely.box(0, 700, SIDE, SIDE)) + within(headland, shapely.box(0, 0, SIDE, 690))


def with_joins_and_tramlines():
    """Each pass of the drill has eight rows, and lies 12 cm too far from the last. One middle row is left out."""
    return [
        shapely.LineString([(x, 0), (x, SIDE)]) for n in range(39) if n != 19 and (x := 25 + 50 * n + 12 * (n // 8))
    ]


LAYOUTS = {
    "turned": lambda: straight(SIDE, degrees=33),
    "along the pixels": lambda: straight(SIDE, degrees=90),
    "wide": lambda: straight(SIDE, 90, degrees=-10),
    "narrow": lambda: straight(SIDE, 28, degrees=70),
    "curved": curved,
    "headland": with_headland,
    "joins and tramlines": with_joins_and_tramlines,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_lie_where_they_were_sown_and_nowhere_else(layout, tmp_path):
    sown = LAYOUTS[layout]()
    ours, theirs = in_pixels(found_rows(sow(sown, SIDE, weeds=1500), tmp_path).lines), shapely.MultiLineString(sown)
    assert min(share_near(theirs, ours, 4), share_near(ours, theirs, 4)) > 0.93
    if layout == "joins and tramlines":
        assert ours.distance(shapely.LineString([(999, 0), (999, SIDE)])) > 40
        assert shapely.get_num_geometries(ours) == len(sown)


def test_an_unsown_strip_has_no_rows_but_a_gap_in_a_row_has(tmp_path):
    strip, gap = shapely.box(800, 0, 1200, SIDE), shapely.box(300, 900, 350, 1100)
    sown = within(shapely.MultiLineString(straight(SIDE)), SQUARE - strip - gap)
    rows = found_rows(sow(sown, SIDE, weeds=1500), tmp_path)
    assert rows.spacing == pytest.approx(0.5, rel=0.05)
    assert in_pixels(rows.lines).distance(gap.centroid) < 6
    assert in_pixels(rows.without).symmetric_difference(strip).area < 0.25 * strip.area


def test_twin_rows_count_as_one_wide_row(tmp_path):
    twins = [shapely.LineString([(x + side, 0), (x + side, SIDE)]) for x in range(50, SIDE, 90) for side in (-9, 9)]
    rows = found_rows(sow(twins, SIDE, weeds=800), tmp_path)
    assert rows.spacing == pytest.approx(0.9, rel=0.05)
    assert rows.reach * 90 > 12


@pytest.mark.parametrize("spacing", [None, 0.5])
@pytest.mark.parametrize("plants", [0, 300, 6000])
def test_scattered_plants_make_no_rows(plants, spacing, tmp_path):
    with pytest.raises(ScoutingError, match=r"no clear crop rows.*crop=none.*crop=marks"):
        found_rows(sow([], SIDE, weeds=plants, scattered_crop=plants), tmp_path, spacing)
