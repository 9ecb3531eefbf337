from itertools import pairwise

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import tifffile

import painted
from support import UTM, UTM_GRID, write_raster
from weedsight.core.card import SavedModel
from weedsight.data import sample
from weedsight.engine.outlines import simplified
from weedsight.engine.patches import Patches
from weedsight.errors import FlightError, ModelError
from weedsight.mapping import batches, mapper, parts, seams
from weedsight.mapping.cogs import write_cog
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.spraying import zoning
from weedsight.tasks.loading import in_pytorch
from weedsight.tasks.segmentation import task

PIXELS, LABELS = sample.scene((700, 900), 0.4, np.random.default_rng(6))
NAMES = ["red", "green", "blue", "nir"]


@pytest.fixture
def mapped(model, cache, tmp_path, monkeypatch):
    """Maps pixels in small windows, so that there are many seams."""
    monkeypatch.setattr(parts, "CORE", 256)

    def mapped(pixels=PIXELS, names=NAMES, more="synthetic: true", raster=None, using=model, **options):
        source = write_raster(tmp_path / "field.tif", np.ascontiguousarray(pixels), **(raster or {}))
        (tmp_path / "field.yml").write_text(f"bands: {names}\n{more}")
        weed_map = WeedMap(tmp_path / f"map{len(list(tmp_path.glob('map*')))}")
        weed_map.folder.mkdir()
        mapper.Mapper(using, "fast", tmp_path / "work", cache, **options).map(source, weed_map)
        return weed_map

    return mapped


def layer(path):
    with rasterio.open(path) as file:
        return file.read(1)


def weed_iou(weed_map, labels=LABELS):
    called, truth = layer(weed_map.classes) == 1, labels == 1
    return (called & truth).sum() / (called | truth).sum()


def test_the_map_has_no_seams_and_its_plants_are_whole(mapped, model):
    weed_map, predictor = mapped(), in_pytorch(model, "fast").predictor
    classes, plants = layer(weed_map.classes), gpd.read_file(weed_map.plants, layer="plants")
    assert (classes == predictor.classes(predictor.probabilities(PIXELS)))[32:-32, 32:-32].mean() > 0.998
    assert weed_iou(weed_map) > 0.7
    for index, name in enumerate(("weed", "crop"), 1):
        areas = cv2.connectedComponentsWithStats((classes == index).view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
        found = plants[plants["class"] == name]
        assert np.sort(found["area_m2"]) / 0.005**2 == pytest.approx(np.sort(areas[areas >= 16]), rel=0.002)
        assert weed_map.record().stands[name].plants == len(found)
    inner = plants.representative_point()
    rows, columns = rasterio.transform.rowcol(UTM_GRID, inner.x, inner.y)
    assert (np.array(["", "weed", "crop"])[classes[rows, columns]] == plants["class"]).mean() > 0.98


def test_outputs_are_cogs_that_name_their_model_and_keep_unseen_apart(mapped):
    seen = np.full(LABELS.shape, 255, np.uint8)
    seen[:300, :520] = seen[400:450, 600:640] = 0
    weed_map = mapped(np.dstack([PIXELS, seen]), [*NAMES, "alpha"])
    for path in (weed_map.probability, weed_map.classes):
        np.testing.assert_array_equal(layer(path) == 255, seen == 0)
        with rasterio.open(path) as file:
            assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.tags()["model"]) == ("COG", "sample-swnet/1")
            assert (file.crs, file.transform, file.nodata) == (UTM, UTM_GRID, 255)
    with rasterio.open(weed_map.classes) as file:
        assert (file.tags()["class_1"], file.colormap(1)[1]) == ("weed", (230, 40, 40, 255))
    assert layer(weed_map.probability)[seen > 0].max() in (99, 100)
    assert gpd.read_file(weed_map.plants, layer="seen").area.sum() == pytest.approx((seen > 0).sum() * 0.005**2)


@pytest.mark.parametrize("shape", [(1, 1), (512, 513), (2051, 1030), (3, 4100)])
def test_a_cog_holds_its_strips_and_their_overviews_in_the_order_of_the_standard(tmp_path, shape):
    pixels, path = np.random.default_rng(0).integers(0, 3, shape, np.uint8), tmp_path / "cog.tif"
    size = f'rasterYSize="{shape[0]}" rasterXSize="{shape[1]}"'
    write_cog(path, f'<VRTDataset {size}><VRTRasterBand dataType="Byte"/></VRTDataset>', np.split(pixels, [1, 4, 1101]))
    np.testing.assert_array_equal(layer(path), pixels)
    content = path.read_bytes()
    with tifffile.TiffFile(path) as file:
        for level, page in enumerate(file.pages):
            expected = pixels[:: 2**level, :: 2**level][: page.shape[0], : page.shape[1]]
            np.testing.assert_array_equal(page.asarray(), expected)
        assert max(page.shape) <= 512
        tiles = [
            tile for page in list(file.pages)[::-1] for tile in zip(page.dataoffsets, page.databytecounts, strict=True)
        ]
        assert max(tag.valueoffset for page in file.pages for tag in page.tags) < tiles[0][0]
    for (start, size), (following, _) in pairwise([*tiles, (len(content) + 4, 0)]):
        assert (int.from_bytes(content[start - 4 : start], "little"), following) == (size, start + size + 8)
        assert content[start + size :][:4] == content[: start + size][-4:]


@pytest.mark.parametrize("seed", range(20))
def test_patches_agree_with_those_of_opencv(seed):
    rng = np.random.default_rng(seed)
    mask, values = rng.random((30, 41)) < seed / 19, rng.integers(0, 256, (30, 41), np.uint8)
    patches, inner = Patches(mask), Patches(mask & (values > 128))
    shapes, (count, numbers) = patches.outlines(), cv2.connectedComponents(mask.view(np.uint8))
    assert len(shapes) == count - 1
    assert shapely.is_valid(shapes).all()
    down, across = np.indices(mask.shape) + 0.5
    for shape, peak in zip(shapes, patches.peaks(values), strict=True):
        inside = shapely.contains_xy(shape, across, down)
        np.testing.assert_array_equal(inside, numbers == numbers[inside][0])
        assert (peak, shape.area) == (values[inside].max(), mask[inside].sum())
    assert shapely.covers(shapes[patches.holding(inner)], inner.outlines()).all()


def test_simplifying_keeps_a_thin_shape():
    mask = np.eye(20, dtype=bool) | np.eye(20, k=1, dtype=bool), np.eye(20, dtype=bool)
    shapes = np.concatenate([Patches(one).outlines() for one in mask])
    assert (shapely.hausdorff_distance(simplified(shapes, 1), shapes) <= 1).all()


def test_an_intricate_patch_stays_cut_at_the_windows_and_still_counts_as_one(model, tmp_path, monkeypatch):
    pixels = painted.bare_ground()
    pixels[..., 0], pixels[100:600, 100:1100, 0] = 10, 200  # With 0, the soil would look like a gap in that band.
    pixels[110:590:7, 110:1090:9, 0], pixels[300:400, 300:400, 0] = 10, 10  # Pinholes, and a clearing of 2 m.
    pixels[150, 150, 0], pixels[650:660, 250:262, 0] = 250, 180  # Its peak, and a weed across a seam.
    monkeypatch.setattr(parts, "CORE", 256)
    monkeypatch.setattr(batches, "BYTES_AT_ONCE", 50_000)
    fields = []
    for most in (10**9, 2000):
        monkeypatch.setattr(seams, "MOST_CORNERS", most)
        (folder := tmp_path / str(most)).mkdir()
        fields.append(painted.Field(folder, model, pixels=pixels))
    whole, cut = (field.map.layer(Layer.PLANTS, ("confidence", "area_m2")) for field in fields)
    assert (len(whole), len(cut)) == (2, 1 + 3 * 5)
    assert cut.is_valid.all()
    assert cut.union_all().symmetric_difference(whole.union_all()).area < 1e-6
    assert set(cut["confidence"]) == set(whole["confidence"])
    assert (cut["confidence"] > 0.9).sum() == 15, "Each piece has the peak of the whole."
    assert cut["area_m2"].sum() == pytest.approx(whole["area_m2"].sum())
    assert fields[0].map.record().stands == fields[1].map.record().stands
    assert fields[1].map.record().stands["dock"].plants == 2

    levels = [field.prescribe(threshold=0.9).levels for field in fields]
    monkeypatch.setattr(zoning, "INTRICATE", 10**9)
    exact = fields[0].prescribe(threshold=0.9)
    np.testing.assert_array_equal(levels, [exact.levels] * 2)
    assert cv2.connectedComponents((exact.levels == 0).view(np.uint8))[0] == 3, "The clearing is not sprayed."


def test_small_holes_are_filled_and_their_islands_go_with_them():
    mask = np.ones((100, 100), bool)
    mask[2:50:3, 2:98:3], mask[60:90, 10:40], mask[60:64, 60:64], mask[63, 63] = False, False, False, True
    mask[62, 62] = mask[89, 39] = mask[88, 38] = True  # An island in a small hole, and one in a large.
    (filled,) = zoning.without_small_holes(Patches(mask).outlines(), 100)
    assert (filled.is_valid, len(filled.geoms), filled.area) == (True, 2, 100 * 100 - 30 * 30 + 2)


def test_no_network_runs_on_nodata_or_on_finished_windows(mapped, monkeypatch):
    calls, find_plants = [], task.find_plants

    def counted(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 5:
            raise KeyboardInterrupt
        return find_plants(*arguments)

    monkeypatch.setattr(task, "find_plants", counted)
    pixels = PIXELS * (np.arange(700) >= 256)[:, None, None]
    with pytest.raises(KeyboardInterrupt):
        mapped(pixels, raster={"nodata": 0})
    resumed = mapped(pixels, raster={"nodata": 0})
    assert (len(calls), len(set(calls))) == (8 + 1, 8)
    np.testing.assert_array_equal(layer(resumed.classes), layer(mapped(pixels, raster={"nodata": 0}).classes))


def test_shifting_the_windows_keeps_weed_area_and_count(mapped):
    first, second = (mapped(shift=shift).record().stands["weed"] for shift in (0, 128))
    assert (second.cover, second.plants) == pytest.approx((first.cover, first.plants), rel=0.02)


def test_a_finer_flight_in_another_band_order_is_resampled(mapped):
    finer = PIXELS.repeat(2, 0).repeat(2, 1)[..., ::-1]
    weed_map = mapped(finer, NAMES[::-1], raster={"transform": UTM_GRID * rasterio.Affine.scale(0.5)})
    assert weed_map.record().native_pixel_size == pytest.approx(weed_map.record().pixel_size / 2, rel=0.01)
    assert layer(weed_map.classes).shape == pytest.approx(LABELS.shape, abs=1)
    assert weed_map.record().stands["weed"].cover == pytest.approx((LABELS == 1).mean(), rel=0.2)


def test_a_raster_without_a_crs_gets_pixel_outputs(mapped):
    weed_map = mapped(raster={"crs": None})
    assert (weed_map.record().crs, gpd.read_file(weed_map.plants, layer="plants").crs) == (None, None)
    assert weed_iou(weed_map) > 0.7


@pytest.mark.parametrize("gains", [0.7, 1.25, (0.9, 0.8, 0.75, 0.85)])
def test_an_ordinary_change_of_light_passes(mapped, gains):
    assert weed_iou(mapped((PIXELS * np.array(gains)).clip(0, 255).astype(np.uint8))) > 0.6


@pytest.mark.parametrize(
    ("flight", "cause"),
    [
        ({"pixels": PIXELS // 6}, "brightness of its red band"),
        ({"pixels": PIXELS.astype(np.uint16) * 257}, "uint16, not uint8"),
        ({"pixels": PIXELS.astype(np.float32) / 255}, "float32, not uint8"),
        ({"pixels": PIXELS[..., [2, 1, 0, 3]]}, "are bands swapped"),
        ({"pixels": PIXELS // 16 + np.uint8(sample.SOIL)}, "contrast"),
        (
            {"pixels": PIXELS[::4, ::4], "raster": {"transform": UTM_GRID * rasterio.Affine.scale(4)}},
            "pixels are 20 mm wide",
        ),
    ],
)
def test_an_unfamiliar_flight_stops_unless_overruled(mapped, flight, cause):
    with pytest.raises(FlightError, match=cause):
        mapped(**flight)
    assert cause in " ".join(mapped(**flight, overrule=True).record().overruled)


def test_a_stated_scale_converts_another_depth(mapped):
    assert weed_iou(mapped(PIXELS.astype(np.uint16) * 257, more="synthetic: true\nscale: 65535")) > 0.7


def test_what_cannot_be_overruled(mapped, model):
    with pytest.raises(ModelError, match="needs the band nir"):
        mapped(PIXELS[..., :3], NAMES[:3], overrule=True)
    with pytest.raises(ModelError, match="synthetic sample"):
        mapped(more="", overrule=True)
    sizeless = SavedModel(model.folder, model.card.model_copy(update={"pixel_size": None}), "old")
    with pytest.raises(ModelError, match="pixel_size="):
        mapped(using=sizeless, overrule=True)
    assert weed_iou(mapped(using=sizeless, pixel_size=0.005)) > 0.7
