"""`plots` and `compare`, against pixels and plants that are counted without the product."""

import csv
import datetime

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from sown import COLOURS, GRID, sow, straight
from support import SHARED, UTM, needs_shared, run, write_raster
from weedsight.trials.dates import flight_date
from weedsight.trials.efficacy import efficacy

NAMES = ["007", "=1+1", "12:30", "<b>Süd", "1e3", "x"]
TREATMENTS = ["Untreated", "untreated ", "UNTREATED", "-N", "-N", "-N"]


def boxes(*corners):
    """Boxes in pixels of the painted fields."""
    return gpd.GeoSeries([shapely.box(*one) for one in corners], crs=UTM).affine_transform(GRID.to_shapely())


def table_of(result, name="plots.csv"):
    return pd.read_csv(result.path("Plots") / name, dtype={"plot": str})


def counted_by_hand(path, plots, kind):
    """The share of each plot's pixels with data for which `kind` holds, by their middles."""
    with rasterio.open(path) as file:
        x, y = file.transform * (np.indices(file.shape)[::-1] + 0.5)
        chosen, seen = kind(*file.read().astype(float)), file.dataset_mask() > 0
        return [chosen[seen & shapely.contains_xy(plot, x, y)].mean() for plot in plots.to_crs(file.crs).geometry]


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Six plots on two dates. Each has a stripe of plants, which shrinks in the treated three."""
    folder, widths = tmp_path_factory.mktemp("trial"), {"b 2026-05-01": [50] * 6, "a": [60, 70, 80, 5, 7, 9]}
    for name, stripes in widths.items():
        pixels = np.dstack([sow([], 700, weeds=0).pixels, np.full((700, 700), 255, np.uint8)])
        for number, width in enumerate(stripes):
            pixels[50:650, 50 + 100 * number :][:, :width, :3] = COLOURS["weed"]
        pixels[:200, 550:, 3] = 0
        write_raster(folder / f"flights/{name}.tif", pixels, transform=GRID, photometric="RGB", alpha="YES")
    (folder / "flights/a.yml").write_text("Date: 2026-6-2")
    columns = {"plot": NAMES, "fid": range(6), "Herbicide": TREATMENTS, "Date": "sown in April"}
    shapes = boxes(*((50 + 100 * n, 50, 150 + 100 * n, 650) for n in range(6)))
    gpd.GeoDataFrame(columns, geometry=shapes).to_crs(4326).to_file(folder / "plots.geojson")
    return {"source": folder / "flights", "plots": folder / "plots.geojson"}


def test_a_trial_has_a_row_for_each_plot_and_flight_and_each_treatments_efficacy(trial, tmp_path):
    result = run("plots", tmp_path, treatment="herbicide", control="untreated", **trial)
    table = table_of(result)
    assert table["date"].tolist() == ["2026-05-01"] * 6 + ["2026-06-02"] * 6
    assert table["vegetation_cover"].tolist() == pytest.approx([0.5] * 6 + [0.6, 0.7, 0.8, 0.05, 0.07, 0.09], abs=0.002)
    assert table["seen"].tolist() == pytest.approx([1, 1, 1, 1, 1, 0.75] * 2)
    assert ("weed_cover" in table, set(table["plot_Date"])) == (False, {"sown in April"})
    later = table_of(result, "efficacy.csv").iloc[-1]
    assert (later["treatment"], later["replicates"], later["efficacy"]) == ("'-N", 3, pytest.approx(0.9, abs=0.002))
    assert 0.8 < later["efficacy_low"] < 0.88 < 0.92 < later["efficacy_high"] < 1

    with (result.path("Plots") / "plots.csv").open(encoding="utf-8-sig") as file:
        _, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert [row[0] for row in rows[:6]] == ["007", "'=1+1", *NAMES[2:]]
    features = gpd.read_file(result.path("Plots") / "plots.gpkg")
    assert (features["plot"].tolist(), features["fid"].tolist()) == (NAMES * 2, [*range(6)] * 2)
    assert features.to_crs(UTM).area.tolist() == pytest.approx([6] * 12, rel=1e-4)
    assert "<b>Süd" not in result.report and "Over time" in result.report
    assert (result.paths("Newest results")[0] / "plots/plots.csv").exists()


def test_plots_shrink_from_their_edges(trial, tmp_path):
    cover = table_of(run("plots", tmp_path, plot_margin=0.2, **trial))["vegetation_cover"]
    assert cover[6:].tolist() == pytest.approx([40 / 60, 50 / 60, 1, 0, 0, 0], abs=0.004)
    assert "leaves nothing of plots 007, =1+1" in run("plots", tmp_path, plot_margin=0.6, **trial).stderr


def test_a_closed_canopy_is_not_taken_for_soil(trial, tmp_path):
    noise = np.random.default_rng(0).normal(0, 6, (700, 700, 3))
    flight = write_raster(tmp_path / "green.tif", (noise + COLOURS["crop"]).astype(np.uint8), transform=GRID)
    result = run("plots", tmp_path / "out", source=flight, plots=trial["plots"])
    assert (set(table_of(result)["vegetation_cover"]), table_of(result)["date"].isna().all()) == ({1}, True)
    assert "green.tif does not say when it was flown" in result.report


def test_an_unseen_plot_has_empty_figures_and_bad_plots_are_named(trial, tmp_path):
    def given(*corners, **more):
        boxes(*corners).to_file(tmp_path / "plots.gpkg")
        return run("plots", tmp_path / "out", source=trial["source"], plots=tmp_path / "plots.gpkg", **more)

    result = given((0, 0, 100, 100), (600, 10, 690, 100), (900, 0, 999, 99), (-50, 200, 50, 300))
    table = table_of(result)[:4]
    assert (table["seen"].tolist(), table["vegetation_cover"].isna().tolist()) == (
        [1, 0, 0, 0.5],
        [False, True, True, False],
    )
    assert "does not show plots 2, 3" in result.report
    assert "Plots 1 and 2 share 25%" in given((0, 0, 100, 100), (50, 50, 150, 150)).stderr
    assert "No plot of" in given((9000, 0, 9100, 100)).stderr
    assert "has no column 'dose'" in given((0, 0, 100, 100), treatment="dose").stderr
    assert (
        "only Untreated, -N" in run("plots", tmp_path / "out", treatment="Herbicide", control="check", **trial).stderr
    )
    assert "Give the plots" in run("plots", tmp_path / "out", source=trial["source"]).stderr


def test_the_date_is_the_flights_own(tmp_path):
    pixels = np.zeros((4, 4, 3), np.uint8)
    for name in ("DJI_202605311042_001.tif", "2026_05_31/odm_orthophoto/odm_orthophoto.tif", "plot 1234567890/x.tif"):
        with rasterio.open(write_raster(tmp_path / name, pixels), "r+") as file:
            file.update_tags(TIFFTAG_DATETIME="2026:05:31 08:00:00" if name[0] == "p" else "2026:07:01 08:00:00")
        assert flight_date(tmp_path / name) == datetime.date(2026, 5, 31)
    assert flight_date(write_raster(tmp_path / "20260301/01-02-2026.tif", pixels), tmp_path / "20260301") is None


def test_the_interval_of_efficacy_holds_the_truth_as_often_as_it_says():
    rng = np.random.default_rng(0)
    found = np.array([efficacy(rng.normal(0.08, 0.02, 4), rng.normal(0.4, 0.06, 4)) for _ in range(1500)])
    assert ((found[:, 1] <= 0.8) & (found[:, 2] >= 0.8)).mean() == pytest.approx(0.955, abs=0.02)
    assert efficacy(np.zeros(3), np.array([0.3, 0.4, 0.5])) == (1, 1, 1)
    assert np.isnan(efficacy(np.array([0.1]), np.array([0.3, 0.5]))).tolist() == [False, True, True]
    assert np.isnan(efficacy(np.array([0.1, 0.2]), np.zeros(2))).all()


@needs_shared
def test_the_real_trial_equals_a_count_of_pixels_and_its_crop_ripens(tmp_path):
    result = run("plots", tmp_path, source=SHARED / "data/trial", plots=SHARED / "data/trial/plots.geojson")
    table, plots = table_of(result), gpd.read_file(SHARED / "data/trial/plots.geojson")
    for name, own in table.groupby("flight"):
        least = result.metrics["flights"][name]["green_from"]
        by_hand = counted_by_hand(
            SHARED / "data/trial" / name, plots, lambda r, g, b, _, least=least: 2 * g - r - b > least * (r + g + b)
        )
        assert own["vegetation_cover"].tolist() == pytest.approx(by_hand, abs=0.002)
    first, *_, last = means = table.groupby("date")["vegetation_cover"].mean()
    assert (means.is_monotonic_decreasing, first > 0.6, last < 0.05) == (True, True, True)


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    """Fallow that was sprayed in its west. There a patch survives. The later flight lies elsewhere, in other light."""
    folder, bare, rng = tmp_path_factory.mktemp("flights"), sow([], 1200, weeds=0), np.random.default_rng(1)
    spots = rng.permutation(np.argwhere(np.ones((18, 18))) * 60 + 90)[:160]
    old, new = spots[:140], spots[140:]
    patch = (old[:, 0] < 300) & (old[:, 1] < 300)
    groups = {"survived": old[patch | (old[:, 0] > 600)], "gone": old[~patch & (old[:, 0] < 600)], "new": new}
    for name, weeds, light, grid in (
        ("may", old, 1, GRID),
        (
            "june",
            [*groups["survived"], *new],
            (0.7, 0.8, 0.9),
            GRID * rasterio.Affine.translation(130, 45) * rasterio.Affine.rotation(1),
        ),
    ):
        pixels = bare.pixels.copy()
        for place in weeds:
            cv2.circle(pixels, place.tolist(), 5, COLOURS["weed"], -1)
        path = write_raster(folder / f"{name}.tif", (pixels * light).astype(np.uint8), transform=grid)
        run("scout", folder / "out", source=path, crop="none").path("Weed map")
    gpd.GeoDataFrame({"RATE": [200, 0]}, geometry=boxes((0, 0, 600, 1200), (600, 0, 1200, 1200))).to_file(
        folder / "rx.shp"
    )
    return folder, groups, patch.sum(), grid


def test_compare_takes_the_offset_out_and_lists_the_patch_that_survived(flights):
    folder, groups, survivors, grid = flights
    result = run(
        "compare", folder / "out", source=folder / "june.tif", before=folder / "may.tif", prescription=folder / "rx.shp"
    )
    weeds = gpd.read_file(result.path("Change") / "change.gpkg", layer="weeds")
    for fate, places in groups.items():
        found, truth = weeds[weeds["change"] == fate], shapely.multipoints(np.transpose(grid * (places.T + 0.5)))
        assert (len(found), found.centroid.distance(truth).max() < 0.02) == (len(places), True)
    assert result.metrics["offset"] == pytest.approx([1.3 - 0.105, -0.45 - 0.105], abs=0.04)
    assert (result.metrics["sprayed"]["survived"], result.metrics["unsprayed"]["gone"]) == (survivors, 0)
    patches = pd.read_csv(result.path("Change") / "surviving_patches.csv")
    first = gpd.points_from_xy(patches["longitude"], patches["latitude"], crs=4326).to_crs(UTM)[0]
    assert (patches["survivors"].sum(), max(~grid * (first.x, first.y)) < 300) == (survivors, True)
    assert "test for resistance" in result.report


def test_plots_on_a_map_equal_a_count_of_its_pixels_and_plants(flights):
    folder, groups, *_ = flights
    (plots := boxes((0, 0, 600, 600), (600, 0, 1200, 1200)).rotate(0.01)).to_file(folder / "plots.gpkg")
    table = table_of(
        run("plots", folder / "out", source=folder / "may.tif", plots=folder / "plots.gpkg", plot_margin=0.01)
    )
    (classes,) = folder.glob("out/fields/*may/map/classes.tif")
    by_hand = counted_by_hand(classes, plots.buffer(-0.01), lambda index: index == 1)
    assert table["weed_cover"].tolist() == pytest.approx(by_hand, rel=0.002)
    x, y = np.r_[groups["gone"], groups["survived"]].T
    assert table["weeds_per_m2"].tolist() == pytest.approx(
        [((x < 600) & (y < 600)).sum() / 36, (x > 600).sum() / 72], rel=0.01
    )


def test_compare_says_what_it_lacks(flights, tmp_path):
    folder, *_ = flights

    def given(later, **more):
        return run("compare", folder / "out", source=later, before=folder / "may.tif", **more)

    other = sow(straight(1200), 1200, seed=9)
    elsewhere = other.write(tmp_path / "far.tif", GRID * rasterio.Affine.translation(5000, 0))
    assert "no weed map of" in given(elsewhere).stderr
    for path in (elsewhere, unlike := other.write(tmp_path / "unlike.tif")):
        run("scout", folder / "out", source=path, crop="none").path("Weed map")
    assert "do not overlap: they lie 38 m apart" in given(elsewhere).stderr
    assert "offset=0,0" in given(unlike).stderr
    assert given(unlike, offset="0,0").metrics["weeds"]["new"] > 500
    boxes((0, 0, 99, 99)).to_file(tmp_path / "plain.shp")
    assert "no column of numbers named RATE" in given(folder / "june.tif", prescription=tmp_path / "plain.shp").stderr
