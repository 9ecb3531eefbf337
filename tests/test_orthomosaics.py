import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio.windows import Window

from support import SHARED, UTM, UTM_GRID, needs_shared, parameters, soil, square, write_labelme, write_raster
from weedsight.core.classes import IGNORE
from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.sampling.splits import split
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field, pixel_size
from weedsight.data.sources.ingest import ingest, with_test_set
from weedsight.errors import DataError
from weedsight.labelling.tiles import cut_tiles

BANDS = dict(
    zip(
        ("red", "green", "blue", "nir", "rededge"),
        np.random.default_rng(0).integers(1, 255, (5, 80, 120), np.uint8),
        strict=True,
    )
)
SEEN = np.tri(80, 120, 60, bool)
ALPHA = SEEN * np.uint8(255)


def read(source):
    with open_field(source, describe(source)) as field:
        return field.read(Window(0, 0, field.grid.width, field.grid.height))


def assert_read(source, names):
    bands, seen = read(source)
    assert sorted(bands) == sorted(names)
    np.testing.assert_array_equal(seen, SEEN)
    for name in names:
        np.testing.assert_array_equal(bands[name][SEEN], BANDS[name][SEEN])


@pytest.mark.parametrize("order", ["blue green red nir rededge", "blue green red rededge nir", "red green blue nir"])
@pytest.mark.parametrize("named_by", ["file", "user"])
def test_bands_go_by_name_and_alpha_is_found(tmp_path, order, named_by):
    names = order.split()
    described = [*(name.replace("rededge", "Red edge").title() for name in names), None]
    path = write_raster(
        tmp_path / "field.tif",
        np.dstack([*map(BANDS.get, names), ALPHA]),
        descriptions=named_by == "file" and described,
    )
    if named_by == "user":
        with pytest.raises(DataError, match=r"Name them in order in field\.yml"):
            read(path)
        (tmp_path / "field.yml").write_text(f"bands: {[*names, 'alpha']}")
    assert_read(path, names)


def test_a_fourth_band_tagged_alpha_is_never_guessed(tmp_path):
    names = ["red", "green", "blue", "nir"]
    path = write_raster(tmp_path / "field.tif", np.dstack([BANDS[name] * SEEN for name in names]), nodata=0)
    with pytest.raises(DataError, match="does not say what its 4 bands are"):
        read(path)
    (tmp_path / "field.yml").write_text(f"bands: {names}")
    assert_read(path, names)


@pytest.mark.parametrize(
    ("depth", "blank", "nodata"),
    [("float32", -10000, -10000), ("float32", np.nan, None), ("uint8", 0, 0), ("uint8", 255, 255)],
)
def test_nodata_is_not_seen(tmp_path, depth, blank, nodata):
    pixels = np.dstack([np.where(SEEN, BANDS[name].astype(float), blank) for name in ("red", "green", "blue")])
    assert_read(write_raster(tmp_path / "field.tif", pixels.astype(depth), nodata=nodata), ["red", "green", "blue"])


def test_a_vrt_of_an_rgba_file(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.dstack([BANDS["red"], BANDS["green"], BANDS["blue"], ALPHA]))
    rasterio.shutil.copy(path, tmp_path / "field.vrt", driver="VRT")
    assert_read(tmp_path / "field.vrt", ["red", "green", "blue"])


def test_a_file_per_band_on_differing_grids(tmp_path):
    ramp = np.tile(np.arange(120, dtype=np.float32), (80, 1))
    write_raster(tmp_path / "flight_red.tif", ramp)
    write_raster(tmp_path / "flight_red edge.tif", ramp + 1000)
    write_raster(
        tmp_path / "result_NIR.tif", ramp[::2, 20::2] + 0.5, transform=UTM_GRID * rasterio.Affine(2, 0, 20, 0, 2, 0)
    )
    write_raster(tmp_path / "dsm.tif", ramp)
    bands, seen = read(tmp_path)
    assert (sorted(bands), seen[40, 19], seen[40, 20], bands["rededge"][0, 30]) == (
        ["nir", "red", "rededge"],
        False,
        True,
        1030,
    )
    np.testing.assert_allclose(bands["nir"][:, 24:-4], bands["red"][:, 24:-4], atol=0.01)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM, UTM_GRID * rasterio.Affine.rotation(30)),
        ("EPSG:2263", rasterio.Affine(0.005 / 0.3048, 0, 1_000_000, 0, -0.005 / 0.3048, 200_000)),
        ("EPSG:4326", rasterio.Affine(0.005 / 55_800, 0, 9, 0, -0.005 / 111_412, 60)),
        ("EPSG:3857", rasterio.Affine(0.01, 0, 0, 0, -0.01, 8_399_738)),
    ],
)
def test_pixel_size_is_in_metres_on_the_ground(tmp_path, crs, transform):
    path = write_raster(tmp_path / "field.tif", soil(80, 120), crs, transform)
    with open_field(path, describe(path)) as field:
        assert pixel_size(field) == pytest.approx(0.005, rel=0.005)


@needs_shared
@pytest.mark.parametrize("name", ["rgba.tif", "rgb_uint16_no_crs.tif"])
def test_real_rasters(name):
    bands, seen = read(SHARED / "data/geotiffs" / name)
    assert (list(bands), seen.any()) == (["red", "green", "blue"], True)


def labelled_field(folder, suffix=".geojson", crs="EPSG:4326", columns=4):
    """4 × 3 tiles, with a weed of 20 × 20 pixels near the corners of each in the first `columns`."""
    corners = [(512 * x + at, 512 * y + at) for x in range(columns) for y in range(3) for at in (10, 480)]
    weeds = gpd.GeoSeries([shapely.Polygon(square(*corner, 19)) for corner in corners]).affine_transform(
        UTM_GRID.to_shapely()
    )
    gpd.GeoDataFrame({"Species": "weed"}, range(len(weeds)), geometry=weeds, crs=UTM).to_crs(crs).to_file(
        folder / f"field{suffix}"
    )
    return write_raster(folder / "field.tif", soil(1536, 2048))


@pytest.mark.parametrize(("suffix", "crs"), [(".geojson", "EPSG:4326"), (".gpkg", UTM), (".shp", "EPSG:3857")])
def test_a_labelled_orthomosaic_splits_into_tiles_that_share_no_pixel(tmp_path, cache, suffix, crs):
    tiles = split(ingest(labelled_field(tmp_path, suffix, crs), cache), parameters().split, 0)
    assert (len(tiles), set(tiles.table["split"])) == (12, {"train", "val", "test"})
    assert tiles.about.pixel_size == pytest.approx(0.005, rel=0.001)
    ground, used = soil(1536, 2048), np.zeros((1536, 2048), int)
    for (pixels, labels), transform in zip(tiles, tiles.table["transform"], strict=True):
        left, top = map(round, ~UTM_GRID * (transform[2], transform[5]))
        np.testing.assert_array_equal(pixels, ground[top : top + 512, left : left + 512])
        assert (labels[10:30, 10:30] == 1).sum() * 2 == (labels == 1).sum() == 800
        used[top : top + 512, left : left + 512] += 1
    assert used.max() == 1


def test_the_same_field_on_another_date_stays_the_test_set(tmp_path, cache):
    for date in ("may", "june"):
        (tmp_path / date).mkdir()
        labelled_field(tmp_path / date)
    write_raster(tmp_path / "june/field.tif", soil(1536, 2048, seed=1))
    flights = with_test_set(*(ingest(tmp_path / date / "field.tif", cache) for date in ("may", "june")))
    table = split(flights, parameters().split, 0).table
    assert len(table) == 24
    assert ((table["split"] == "test") == table["name"].str.startswith("test: ")).all()


def test_a_colour_mosaic_beside_a_band_is_read_too(tmp_path):
    write_raster(tmp_path / "field.tif", np.dstack([BANDS["red"], BANDS["green"], BANDS["blue"], ALPHA]))
    write_raster(tmp_path / "field_nir.tif", BANDS["nir"])
    assert_read(tmp_path, ["red", "green", "blue", "nir"])


def test_ground_that_nobody_labelled_is_not_taught(tmp_path, cache):
    path = labelled_field(tmp_path, columns=2)
    tiles = ingest(path, cache)
    assert set(tiles.table["name"]) == {f"field_{x}_{y}" for x in range(2) for y in range(3)}
    assert tiles[1][1][5, 500] == IGNORE
    gpd.GeoSeries([shapely.box(499_000, 5_499_000, 501_000, 5_501_000)], crs=UTM).to_file(tmp_path / "done.gpkg")
    (tmp_path / "field.yml").write_text("labelled_area: done.gpkg")
    assert ingest(path, cache).stack("counts").sum() == 1536 * 2048


def test_cut_tiles_keep_their_bands_and_place_through_labelme(tmp_path, cache):
    names = ["red", "green", "blue", "nir"]
    pixels = np.dstack([BANDS[name].astype(np.uint16) * 200 * SEEN for name in names])
    path = write_raster(tmp_path / "field.tif", pixels, descriptions=names, nodata=0)
    (tmp_path / "tiles").mkdir()
    cut_tiles(path, 64, tmp_path / "tiles")
    write_labelme(tmp_path / "tiles/images/field_1_0.json", ("weed", square(0, 30, 9)), imageWidth=56, imageHeight=64)
    tiles = ingest(tmp_path / "tiles", cache)
    np.testing.assert_array_equal(tiles[0][0], pixels[:64, 64:])
    np.testing.assert_array_equal(tiles[0][1] != IGNORE, SEEN[:64, 64:])
    assert (len(tiles), tiles.about.bands, tiles.stack("counts")[0, 1]) == (1, names, 100)
    assert tiles.table["transform"][0] == pytest.approx((UTM_GRID * rasterio.Affine.translation(64, 0))[:6], abs=1e-6)


@pytest.mark.parametrize(
    "layout",
    [
        {"blockysize": 1},
        {"blockysize": 96},
        {"bigtiff": "yes", "tiled": True},
        {"compress": "jpeg", "photometric": "ycbcr"},
    ],
)
def test_every_layout_of_a_tiff_gives_the_same_window(tmp_path, layout):
    pixels = soil(12, 16).repeat(8, 0).repeat(8, 1)
    with Orthomosaic({write_raster(tmp_path / "a.tif", pixels, **layout): None}) as field:
        bands, seen = field.read(Window(30, 20, 50, 40))
    assert seen.all()
    assert np.abs(np.dstack(list(bands.values())).astype(int) - pixels[20:60, 30:80]).mean() <= 3 * (
        "compress" in layout
    )
