"""The checks against wrong maps, on real data. usage: fit.py OUTPUT [train] [pairs] [light] [flaws] [sparse] [cost]

`train` comes first. It leaves a model of each data set in OUTPUT, and passes over those that are there.
"""

import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.features
import shapely

import weedsight
from weedsight.checks.photos import FolderCheck
from weedsight.core.classes import IGNORE, weed_indices
from weedsight.data.imagery.flaws import judge, usual_ground
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field
from weedsight.data.sources.ingest import ingest
from weedsight.mapping import flight, mapper
from weedsight.mapping.weed_map import WeedMap
from weedsight.tasks.evaluation import held_out
from weedsight.tasks.loading import ready_for
from yardsticks import kedro, main, newest_model, shared, side_by_side

MINUTES = {"potato": 7, "galore": 3, "soy": 3, "species": 3, "weedmap-000": 4, "cwfid": 3, "weednet": 3}
PHOTOS = {"potato": "potato-uav", "galore": "weedsgalore", "soy": "soy/early.coco.json", "species": "potato-species"}
PHOTOS |= {"soy-later": "soy/later.coco.json", "cwfid": "cwfid", "weednet": "weednet"}
TEST_COLUMNS = np.s_[:, 11 * 640 :]


def potato_field(output):
    if not (path := output / "fields/potato.tif").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, shared("tools/make_orthomosaic.py"), path], check=True)
    return path


def weedmap_field(output, number):
    """A field with its label raster as polygons beside it."""
    if not (path := output / f"fields/weedmap-{number}.tif").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(shared(f"data/weedmap/truth/field_{number}.tif")) as file:
            shapes = rasterio.features.shapes(truth := file.read(1), np.isin(truth, (1, 2)), 8, file.transform)
            rows = [("crop" if value == 1 else "weed", shapely.geometry.shape(shape)) for shape, value in shapes]
            plants = gpd.GeoDataFrame(rows, columns=["label", "geometry"], crs=file.crs)
        # Painting a polygon includes its outline, so it is drawn through the centres of its outer pixels.
        plants.geometry = plants.make_valid(method="structure").buffer(-0.004, join_style="mitre")
        plants[~plants.is_empty].to_file(path.with_suffix(".gpkg"))
        path.write_bytes(shared(f"data/weedmap/field_{number}.tif").read_bytes())
    return path


def source_of(name, output):
    return shared(f"data/{PHOTOS[name]}") if name in PHOTOS else weedmap_field(output, name[-3:])


def model_of(name, output):
    return newest_model(output / name, "model")


def learn(name, source, minutes, output):
    if not list((output / name).glob("08_reporting/swnet")):
        kedro("swnet", source=source, output=output / name, minutes=minutes, **{"swnet.flips": "false"})


def train(output):
    for name, minutes in MINUTES.items():
        learn(name, source_of(name, output), minutes, output)


def pairs(output):
    """Each model's light network on each data set that has its bands, as `predict` runs it, less what it learned."""
    names = [*PHOTOS, *(f"weedmap-{number}" for number in ("000", "002", "004"))]
    sets = {name: ingest(source_of(name, output), output / "cache") for name in names}
    dates = sets["galore"].table["name"].str[:10]
    sets |= {f"galore {date}": sets["galore"].where(dates == date) for date in dates.unique()}
    for model_name, (name, images) in product(filter(lambda name: (output / name).exists(), MINUTES), sets.items()):
        model = model_of(model_name, output)
        if not set(model.card.band_names) <= set(images.about.bands) or name.startswith(f"{model_name} "):
            continue
        images = held_out(images, model.card)
        images = images.where(np.arange(len(images)) % -(-len(images) // 90) == 0)
        unlabelled = replace(images, about=images.about.model_copy(update={"classes": []}))
        task, view, doubts = ready_for(model, "fast", unlabelled, overrule=True)
        check, counts = FolderCheck(len(images)), np.zeros(2)
        for index, (prediction, evidence) in enumerate(task.predict_all(view)):
            check.add(str(index), prediction.doubts, evidence)
            labels = images.labels(index)
            called = np.isin(prediction.classes, task.weeds) & (labels != IGNORE)
            truth = np.isin(labels, weed_indices(images.about.classes))
            counts += (called & truth).sum(), (called | truth).sum()
        causes = " and ".join(kind for kind, own in (("light", doubts), ("findings", check.doubts())) if own)
        verdict = f"stops by {causes}" if causes else "passes"
        print(
            f"{model_name} on {name}: weed IoU {counts[0] / counts[1]:.2f}; {verdict}; "
            f"{len(check.misfits)} of {len(images)} photos fail alone. {[doubt[:45] for doubt in check.doubts()]}"
        )


def potato_truth(output):
    """The field's pixels, and its labelled weeds with a mask of them."""
    with rasterio.open(path := potato_field(output)) as file:
        weeds = gpd.read_file(path.with_suffix(".geojson")).query("label == 'weed'").to_crs(file.crs).make_valid()
        return file.read(), weeds, rasterio.features.rasterize(weeds, file.shape, transform=file.transform) > 0


def altered_field(output, pixels):
    with rasterio.open(potato_field(output)) as file:
        layout = file.profile | {"compress": None, "count": len(pixels)}
    with rasterio.open(path := output / "fields/altered.tif", "w", **layout) as file:
        file.write(pixels)
    return path


def scaled(pixels, gains):
    return np.stack([cv2.convertScaleAbs(band, alpha=gain) for band, gain in zip(pixels, gains, strict=False)])


def light(output):
    """Weed IoU on the potato field's test columns, through `map`."""
    (pixels, _, truth), model = potato_truth(output), weedsight.load(model_of("potato", output).folder, output)
    corners = [gains for gains in product((0.85, 1.15), repeat=3) if len(set(gains)) > 1]
    for gains in [(1, 1, 1), (0.6,) * 3, (1.4,) * 3, (0.88, 1, 1.15), *corners]:
        with TemporaryDirectory() as scratch:
            weed_map = model.map(altered_field(output, scaled(pixels, gains)), Path(scratch, "map"))
            with rasterio.open(weed_map.classes) as file:
                called, weeds = file.read(1)[TEST_COLUMNS] == 1, truth[TEST_COLUMNS]
            record = weed_map.record()
        print(
            f"{gains}: weed IoU {(called & weeds).sum() / (called | weeds).sum():.3f}, "
            f"{record.stands['weed'].plants} weeds, not seen {record.not_seen}, gains {record.colour_gains}"
        )


FLAWS = {
    "unspoilt": lambda part: part,
    "white": lambda part: np.full_like(part, 255),
    "black": np.zeros_like,
    **{f"shadow ×{gain}": lambda part, gain=gain: scaled(part, [gain] * 3) for gain in (0.6, 0.45, 0.35, 0.15)},
    "blue shadow": lambda part: scaled(part, (0.5, 0.58, 0.7)),
    "deep blue shadow": lambda part: scaled(part, (0.3, 0.36, 0.5)),
    **{f"exposure ×{gain}": lambda part, gain=gain: scaled(part, [gain] * 3) for gain in (1.6, 1.8, 2.2, 4)},
    **{
        f"blur of {sigma} px": lambda part, sigma=sigma: np.stack([cv2.GaussianBlur(b, (0, 0), sigma) for b in part])
        for sigma in (3, 12)
    },
}


def flaws(output):
    """The eastern third of the potato field spoilt, through `map` and `prescribe`; and real fields as they are."""
    (pixels, weeds, _), model = potato_truth(output), model_of("potato", output)
    third = np.s_[:3, :, pixels.shape[2] * 2 // 3 :]
    weeds = weeds[weeds.centroid.x > 700_000 + third[2].start * 0.0025]
    for name, spoil in FLAWS.items():
        spoilt = pixels[:3].copy()
        spoilt[third] = spoil(pixels[third])
        given = {"source": altered_field(output, spoilt), "output": output / "runs"}
        kedro("map", model=model.folder, **given)
        run = kedro("prescribe", rate=200, cover="95%", **given)
        zones = gpd.read_file(next(run["Prescription"].glob("*.geojson"))).query("RATE > 0").to_crs(weeds.crs)
        covered = np.mean(weeds.intersection(zones.union_all()).area >= 0.9 * weeds.area)
        unseen = run["metrics"]["unseen_hectares"] / run["metrics"]["field_hectares"]
        print(f"{name}: {covered:.1%} of its {len(weeds)} weeds sprayed; {unseen:.1%} of the field not seen")
    for number in ("000", "002", "004"):
        given = {"source": weedmap_field(output, number), "model": model_of("weedmap-000", output).folder}
        record = WeedMap(kedro("map", output=output / "runs", **given)["Weed map"]).record()
        print(f"weedmap {number}: {sum(record.not_seen.values()) * record.pixel_size**2 / record.seen_m2:.2%} not seen")
    for path in sorted(shared("data/trial").glob("*.tif")):  # No model has their pixel size.
        with rasterio.open(path) as file:
            ground, bands = (np.dstack(file.read()[:3]), file.dataset_mask() > 0), model.card.bands
        found = judge(*ground, bands, usual_ground([ground], bands)).flaws
        print(f"trial {path.stem}: {0 if found is None else (found > 0).sum() / ground[1].sum():.2%} not seen")


def sparse(output):
    """25 weeds and 15 potatoes, drawn at random from the columns that are not for testing."""
    plants = gpd.read_file(potato_field(output).with_suffix(".geojson"))
    plants = plants[plants.to_crs(32632).bounds["maxx"] < 700_000 + TEST_COLUMNS[1].start * 0.0025]
    for seed in range(3):
        if not (source := output / f"fields/sparse-{seed}.tif").exists():
            counts = {"weed": 25, "potato": 15}.items()
            drawn = pd.concat(
                plants[plants["label"] == name].sample(count, random_state=seed) for name, count in counts
            )
            drawn.to_file(source.with_suffix(".geojson"))
            source.hardlink_to(potato_field(output))
        learn(source.stem, source, "null", output)
        for quality in ("best", "fast"):
            given = {"model": model_of(source.stem, output).folder, "quality": quality, "output": output / "runs"}
            scores = kedro("evaluate", source=shared("data/potato-uav"), **given)["metrics"]["test"]
            print(f"Draw {seed}, {quality}: finds {scores['weeds_found']:.1%}, weed IoU {scores['weed_iou']:.3f}")


def cost(output):
    """`map` in a running process, beside the same with no survey of its findings, no flaws and no colour."""
    model, field = weedsight.load(model_of("potato", output).folder, output), potato_field(output)

    def checked():
        with TemporaryDirectory() as scratch:
            model.map(field, Path(scratch, "map"))

    def unchecked():
        with (
            patch.object(mapper.Mapper, "_checked", lambda _, plan, __: plan),
            patch.object(flight, "judge", lambda *_: flight.Judgement()),
            patch.object(mapper, "survey", lambda one: replace(surveyed, flight=one)),
        ):
            checked()

    with open_field(field, about := describe(field)) as opened:
        surveyed = mapper.survey(flight.flight_for(model.saved, opened, about, None))
    times = side_by_side(7, unchecked=unchecked, checked=checked)
    print(f"{times}: the checks take {1 - times['unchecked'] / times['checked']:.1%} of the map")


if __name__ == "__main__":
    main(train, pairs, light, flaws, sparse, cost)
