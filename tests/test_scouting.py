"""`scout` as users run it, on painted fields."""

import re
import shutil

import geopandas as gpd
import mlflow
import numpy as np
import pytest
import rasterio
import shapely

from sown import COLOURS, CROP, GRID, sow, straight, within
from support import ROOT, UTM, command_line, run, write_raster
from weedsight.app import store
from weedsight.core.card import SavedModel
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.scouting import teaching

SHORT = "scout.training.steps=200,scout.tiles=16"
UNSOWN = shapely.box(780, 0, 1024, 1024)


def plain_run(output, given):
    return command_line(output, f"--conf-source={ROOT / 'conf'}", f"--params=output={output},{given}")


def called(folder, points):
    """The class that a map gives each point."""
    names, (x, y) = ["soil", *(plant.name for plant in WeedMap(folder).record().classes)], np.transpose(points)
    with rasterio.open(folder / "classes.tif") as file:
        return np.take(names, file.read(1)[y, x])


def sprayed(result, points):
    zones = gpd.read_file(next(result.path("Prescription").rglob("*.geojson"))).query("RATE > 0").to_crs(UTM)
    return shapely.contains_xy(zones.union_all(), *(GRID * (np.transpose(points) + 0.5)))


@pytest.fixture(scope="module")
def field():
    return sow(within(shapely.MultiLineString(straight(1024, degrees=5)), shapely.box(0, 0, 780, 1024)), weeds=260)


@pytest.fixture(scope="module")
def flight(field, tmp_path_factory):
    return field.write(tmp_path_factory.mktemp("flight") / "field.tif")


@pytest.fixture(scope="module")
def scouted(flight, tmp_path_factory):
    return plain_run(tmp_path_factory.mktemp("scouted"), f"source={flight},rate=200,{SHORT}")


def test_plain_kedro_run_takes_an_unlabelled_flight_to_the_sprayer(field, scouted):
    weeds, folder = np.array(field.plants["weed"]), scouted.path("Weed map")
    lines = WeedMap(folder).layer(Layer.ROWS).affine_transform((~GRID).to_shapely()).union_all()
    in_rows = weeds[shapely.dwithin(lines, shapely.points(weeds), 7)]
    assert len(in_rows) >= 5
    assert (called(folder, in_rows) == "weed").mean() >= 0.8
    assert (called(folder, field.plants["crop"]) == "crop").mean() > 0.97
    assert sprayed(scouted, weeds).all()
    assert sprayed(scouted, np.argwhere(field.truth == CROP)[::50, ::-1]).mean() < 0.5


def test_ground_without_rows_is_shown_and_named_on_the_sheet(scouted):
    without = WeedMap(scouted.path("Weed map")).layer(Layer.NO_ROWS).affine_transform((~GRID).to_shapely()).union_all()
    assert without.intersection(UNSOWN).area > 0.95 * without.area
    assert without.contains(shapely.box(930, 10, 1014, 1014))  # From three spacings past the last row.
    assert "of the field shows no rows" in (scouted.path("Prescription") / "operator_sheet.html").read_text("utf-8")
    assert "Close-ups" in scouted.report


def test_no_score_on_its_own_labels_is_shown_and_no_cover_promised(flight, scouted):
    with store.opened(scouted.output):
        version = mlflow.MlflowClient().get_model_version("scout", "1")
        logged = mlflow.get_run(version.run_id).data.metrics
    assert (version.tags["labels"], version.tags["verdict"]) == ("rows", "doubtful")
    assert [key for key in logged if re.search("iou|f1|found|accuracy", key)] == []
    assert "only a spot check can tell" in scouted.paths("Report")[1].read_text("utf-8")
    assert "without labels" in run("prescribe", scouted.output, source=flight, rate=200, cover=0.95).stderr


def test_its_model_maps_the_next_flight_and_is_scored_and_exported_like_any_other(scouted, tmp_path):
    later = sow(straight(1024, degrees=60), seed=1)
    path = later.write(tmp_path / "later.tif")
    model = scouted.output / "models/scout/model"
    folder = run("map", tmp_path / "out", source=path, model=model).path("Weed map")
    assert (called(folder, later.plants["weed"]) == "weed").mean() > 0.9
    plants = [
        (kind, shapely.Point(GRID * (x + 0.5, y + 0.5)).buffer(0.035))
        for kind in ("weed", "crop")
        for x, y in later.plants[kind]
    ]
    gpd.GeoDataFrame(plants, columns=["label", "geometry"], crs=UTM).to_file(path.with_suffix(".gpkg"))
    assert run("evaluate", tmp_path / "out", source=path, model=model).metrics["test"]["weeds_found"] > 0.9
    assert list(run("export", tmp_path / "out", source=path, model=model).path("ONNX").glob("*.onnx"))
    assert list(run("export", tmp_path / "out", model=model).path("ONNX").glob("*.onnx"))


def test_marks_name_a_species_and_overrule_the_rows(tmp_path):
    field = sow(straight(1024), thistles=60)
    path, marks = field.write(tmp_path / "field.tif"), field.marks(tmp_path / "marks.geojson", thistle=" Thistle")
    (x, y), table = field.plants["crop"][0], gpd.read_file(marks).to_crs(UTM)
    table.loc[len(table)] = {"label": "weed", "geometry": shapely.Point(GRID * (x, y)).buffer(0.05)}
    table.set_crs(UTM, allow_override=True).to_file(marks)
    result = plain_run(
        tmp_path / "out", f"source={path},rate=200,marks={marks},scout.tiles=16,scout.training.steps=300"
    )
    folder = result.path("Weed map")
    assert (called(folder, field.plants["thistle"][12:]) == "thistle").mean() > 0.85
    assert (called(folder, field.plants["weed"]) == "weed").mean() > 0.85
    assert (called(folder, [(x, y)]).item(), sprayed(result, [(x, y)]).item()) == ("weed", True)
    assert WeedMap(folder).record().taught_by == ["rows", "marks"]


def test_marks_alone_teach_a_crop_without_rows(tmp_path):
    field = sow([], scattered_crop=500)
    path = field.write(tmp_path / "field.tif")
    given = {"source": path, "crop": "marks", "extra": SHORT}
    assert "0 marks on the crop and 0 on weeds" in run("scout", tmp_path / "out", **given).stderr
    marks = field.marks(tmp_path / "marks.gpkg", crop="Leek", weed="weed")
    assert "Is 'leek' in" in run("scout", tmp_path / "out", marks=marks, **given).stderr
    path.with_suffix(".yml").write_text("classes: {leek: {role: crop}}")
    folder = run("scout", tmp_path / "out", marks=marks, **given).path("Weed map")
    for kind in ("crop", "weed"):
        assert (called(folder, field.plants[kind][12:]) == kind).mean() > 0.9


def test_marks_that_cannot_be_meant_are_refused(field, flight, tmp_path):
    def refusal(*rows):
        gpd.GeoDataFrame(rows, columns=["label", "geometry"], crs=UTM).to_file(tmp_path / "marks.gpkg")
        return run("scout", tmp_path / "out", source=flight, marks=tmp_path / "marks.gpkg").stderr

    on_crop = [shapely.Point(GRID * spot) for spot in field.plants["crop"][:5]]
    assert "No mark of" in refusal(("weed", shapely.Point(400_000, 5_400_000)))
    assert "holds a LineString" in refusal(("weed", shapely.LineString(on_crop)))
    assert "Is 'beet' in" in refusal(*(("beet", point) for point in on_crop))
    assert "nothing in their `label`" in refusal((" ", on_crop[0]))


def test_fallow_needs_no_training_and_spares_what_is_too_small(tmp_path):
    field = sow([], weeds=20, thistles=20)
    path = field.write(tmp_path / "fallow.tif")
    assert "crop=none" in plain_run(tmp_path / "out", f"source={path},rate=200").stderr
    every = plain_run(tmp_path / "out", f"source={path},rate=200,crop=none")
    assert sprayed(every, field.plants["weed"] + field.plants["thistle"]).all()
    assert not (tmp_path / "out/06_models").exists()
    large = run("scout", tmp_path / "out", source=path, crop="None", least_weed=0.085).path("Weed map")
    assert (set(called(large, field.plants["weed"])), set(called(large, field.plants["thistle"]))) == (
        {"soil"},
        {"weed"},
    )


def test_a_base_is_adapted_to_another_light_and_left_out_where_it_is_wrong(scouted, tmp_path, monkeypatch):
    base, field = scouted.output / "models/scout/model", sow(straight(1024, degrees=40), seed=2)
    field.pixels[:] = field.pixels * [0.88, 1, 1.15]
    base = shutil.copytree(base, tmp_path / "base")
    SavedModel.open(base).card.model_copy(update={"taught_by": []}).write(base)  # As if labels had taught it.
    given = {"base": base, "extra": "scout.tiles=16,scout.training.steps=3"}  # Far too few to learn from nothing.
    result = run("scout", tmp_path / "out", source=field.write(tmp_path / "bluer.tif"), **given)
    assert (called(result.path("Weed map"), field.plants["weed"]) == "weed").mean() > 0.9
    assert (called(result.path("Weed map"), field.plants["crop"]) == "crop").mean() > 0.97
    assert "It went on from" in result.report

    monkeypatch.setitem(COLOURS, "crop", COLOURS["weed"])
    other = sow(straight(1024), seed=3, weeds=0, thistles=150)
    result = run("scout", tmp_path / "out", source=other.write(tmp_path / "other.tif"), **given | {"extra": SHORT})
    assert "does not fit this flight, and was not used" in result.report
    assert (called(result.path("Weed map"), other.plants["crop"]) == "crop").mean() > 0.9


def test_a_clean_field_still_has_its_few_weeds_between_the_rows_sprayed(tmp_path):
    field = sow(straight(1024), weeds=8, seed=5)
    result = plain_run(
        tmp_path / "out",
        f"source={field.write(tmp_path / 'clean.tif')},rate=200,scout.tiles=3,scout.training.steps=200",
    )
    assert sprayed(result, [(x, y) for x, y in field.plants["weed"] if 10 < x % 50 < 40]).all()
    assert "weeds to learn from" in (result.path("Prescription") / "operator_sheet.html").read_text("utf-8")


def test_it_stops_where_it_cannot_and_writes_no_prescription(field, tmp_path):
    leaves = field.pixels[field.truth > 0]
    canopy = leaves[np.random.default_rng(0).integers(len(leaves), size=(512, 512))]
    flights = {
        "canopy of .* has closed": write_raster(tmp_path / "closed.tif", canopy, transform=GRID),
        "10 cm wide, too coarse": field.write(tmp_path / "coarse.tif", GRID * rasterio.Affine.scale(10)),
        "do not tell plants from soil": write_raster(tmp_path / "grey.tif", field.pixels[..., 0], transform=GRID),
        "Give its `pixel_size`": field.write(tmp_path / "nowhere.tif", crs=None),
    }
    for cause, path in flights.items():
        for crop in ("rows", "none"):
            assert re.search(cause, plain_run(tmp_path / "out", f"source={path},rate=200,crop={crop}").stderr)
    assert not list(tmp_path.rglob("prescription"))


def test_settings_that_would_be_passed_over_are_refused(flight, tmp_path):
    assert "crop=none does not use `base`" in run("scout", tmp_path, source=flight, crop="none", base="x").stderr
    assert "crop=rows does not use `least_weed`" in run("scout", tmp_path, source=flight, least_weed=0.1).stderr
    assert "row_spacing" in run("scout", tmp_path, source=flight, row_spacing=50).stderr
    assert "--pipeline=scout" in run("map", tmp_path, source=flight).stderr


def test_a_folder_gets_a_model_for_each_field_and_a_killed_run_goes_on(flight, scouted, tmp_path, monkeypatch):
    (farm := tmp_path / "farm").mkdir()
    shutil.copy(flight, farm / "a.tif")
    sow(straight(1100, 70), 1100, seed=5).write(farm / "b.tif")
    given, save, saved = f"source={farm},rate=200,{SHORT}", teaching.save_model, []

    def killed_at_the_second(*arguments):
        if saved:
            raise KeyboardInterrupt
        saved.append(save(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(teaching, "save_model", killed_at_the_second)
        assert plain_run(tmp_path / "out", given).exit_code
    assert mlflow.active_run() is None
    with monkeypatch.context() as patch:
        patch.setattr("weedsight.engine.trainer.Trainer.step", None)
        patch.setattr("weedsight.scouting.row_search._rows_at", None)
        maps = [WeedMap(folder) for folder in plain_run(tmp_path / "out", given).paths("Weed map")]
    assert [weed_map.record().model for weed_map in maps] == ["scout/1", "scout/2"]
    assert [one.layer(Layer.ROWS, ("spacing_m",))["spacing_m"].median() for one in maps] == pytest.approx(
        [0.5, 0.7], 0.05
    )
    assert maps[0].record().stands == WeedMap(scouted.path("Weed map")).record().stands


def test_plants_between_the_rows_are_sprayed_although_they_look_like_the_crop(tmp_path):
    field = sow(straight(1024))
    volunteers = [(26 + 100 * n, 900) for n in range(8)]
    crop = next(
        np.s_[y - 8 : y + 9, x - 8 : x + 9] for x, y in field.plants["crop"] if 20 < min(x, y) <= max(x, y) < 1000
    )
    for x, y in volunteers:
        field.pixels[y - 8 : y + 9, x - 8 : x + 9] = field.pixels[crop]
    given = f"source={field.write(tmp_path / 'field.tif')},rate=200,scout.tiles=3,scout.training.steps=150"
    assert set(called(plain_run(tmp_path / "out", given).path("Weed map"), volunteers)) == {"weed"}


def test_all_of_an_outline_marked_as_weed_is_sprayed_green_or_not(tmp_path):
    field, outline = sow([], weeds=150), shapely.box(200, 200, 400, 400)
    marks = gpd.GeoDataFrame(
        {"label": ["weed"]}, geometry=[shapely.affinity.affine_transform(outline, GRID.to_shapely())], crs=UTM
    )
    marks.to_file(tmp_path / "marks.gpkg")
    result = plain_run(
        tmp_path / "out", f"source={field.write(tmp_path / 'field.tif')},rate=200,crop=none,marks={tmp_path}/marks.gpkg"
    )
    assert field.truth[200:400, 200:400].any()
    assert sprayed(result, np.argwhere(np.ones((20, 20))) * 10 + 205).all()


def test_prune_keeps_the_sample_that_a_run_may_go_on_from(flight, scouted):
    run("prune", scouted.output).path("Report")
    untrained = "scout.training.steps=2,overrule=true"
    again = run("scout", scouted.output, "--from-nodes=scout.train", source=flight, extra=untrained)
    assert again.path("Weed map").exists()
