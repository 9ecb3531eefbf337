"""Score `scout` on real fields, as they are and changed, with the shared `score_map.py`.

usage: scout.py SCRATCH CASE...     A case is FIELD[+CHANGE][+MARKS][+base=MODEL]; finished ones are kept.

FIELD is 000, 002, 004, potato, or potato_a for the potato field's columns 0 to 10.
CHANGE is turned, bent, blocks, bluer, noise, closed or coarse. MARKS is marks0 or alone0, with the draw's number.
MODEL is a model's folder, or a case whose model it is. A case that starts with `map:` maps with the base alone.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely

from yardsticks import BIN, SHARED, shared

sys.path.append(str(shared("tools")))
import score_map

SCRATCH, UNSEEN = Path(sys.argv[1]).resolve(), 255


def original(name):
    if not name.startswith("potato"):
        return SHARED / f"data/weedmap/field_{name}.tif", SHARED / f"data/weedmap/truth/field_{name}.tif"
    field, truth = SCRATCH / f"{name}.tif", SCRATCH / f"truth/{name}.geojson"
    if not truth.exists():
        columns = ["--columns", "0", "10"] * (name == "potato_a")
        subprocess.run([sys.executable, SHARED / "tools/make_orthomosaic.py", field, *columns], check=True)
        field.with_suffix(".geojson").rename(truth)  # Beside the field, it would be learned from.
    return field, truth


def moved(change, shape, metres):
    """For each pixel of the changed field, the column and row that it is taken from."""
    height, width = shape
    if change == "turned":
        side, angle = int(np.hypot(height, width)), np.radians(27)
        y, x = np.indices((side, side), np.float32) - side / 2
        return x * np.cos(angle) - y * np.sin(angle) + width / 2, x * np.sin(angle) + y * np.cos(angle) + height / 2
    y, x = np.indices(shape, np.float32)
    if change == "bent":  # Curves with a radius of down to 20 m, whichever way the rows run.
        wave = 2 * np.pi * metres / 28
        return x + np.sin(y * wave) / metres, y + np.sin(x * wave) / metres / 2
    if change == "blocks":  # A square in the middle is turned by a right angle.
        down, across = y - height // 2, x - width // 2
        inside = np.maximum(np.abs(down), np.abs(across)) < min(shape) // 4
        return np.where(inside, width // 2 + down, x), np.where(inside, height // 2 - across, y)
    rng, side = np.random.default_rng(0), round(0.3 / metres)  # Noise: squares of 30 cm from anywhere near.
    jumps = (
        rng.integers(-3 * side, 3 * side, (2, height // side + 1, width // side + 1)).repeat(side, 1).repeat(side, 2)
    )
    return x + jumps[0, :height, :width], y + jumps[1, :height, :width]


def changed(name, change):
    field, truth = original(name)
    paths = SCRATCH / f"{name}_{change}.tif", SCRATCH / f"truth/{name}_{change}.tif"
    if not change or paths[1].exists():
        return paths if change else (field, truth)
    with rasterio.open(field) as file:
        labels, pixels = score_map.read_truth(file, truth).astype(np.uint8), np.dstack(file.read((1, 2, 3)))
        crs, transform, names, metres = file.crs, file.transform, file.descriptions[:3], file.res[0]
    if change == "bluer":
        pixels = (pixels * np.float32([0.88, 1, 1.15])).clip(0, 255).astype(np.uint8)
    elif change == "closed":
        leaves = pixels[labels == score_map.CROP]
        pixels = leaves[np.arange(labels.size) % len(leaves)].reshape(pixels.shape)
    elif change == "coarse":
        shrink = round(0.1 / metres)
        labels, transform = labels[::shrink, ::shrink], transform * rasterio.Affine.scale(shrink)
        pixels = cv2.resize(pixels, labels.shape[::-1], interpolation=cv2.INTER_AREA)
    else:
        x, y = (axis.astype(np.float32) for axis in moved(change, labels.shape, metres))
        pixels = cv2.remap(pixels, x, y, cv2.INTER_CUBIC)
        labels = cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderValue=UNSEEN)
    grid = {"crs": crs, "transform": transform, "width": labels.shape[1], "height": len(labels), "dtype": "uint8"}
    with rasterio.open(paths[0], "w", count=3, tiled=True, compress="deflate", **grid) as file:
        file.write(pixels.transpose(2, 0, 1))
        file.write_mask(labels != UNSEEN)
        file.descriptions = names
    with rasterio.open(paths[1], "w", count=1, compress="deflate", **grid) as file:
        file.write(labels, 1)
    return paths


def drawn_marks(field, truth, draw):
    """A point on each of 20 crop patches and 20 weed patches of 16 pixels or more, all equally likely."""
    rng, rows, path = np.random.default_rng(draw), [], SCRATCH / f"truth/{field.stem}_marks{draw}.gpkg"
    with rasterio.open(field) as file:
        labels = score_map.read_truth(file, truth)
        for name, index in (("crop", score_map.CROP), ("weed", score_map.WEED)):
            down, across = np.nonzero(labels == index)
            patch = cv2.connectedComponents(np.uint8(labels == index))[1][down, across]
            chance = (np.bincount(patch)[patch] >= 16) / np.bincount(patch)[patch]
            chosen = rng.choice(len(down), 20, replace=False, p=chance / chance.sum())
            rows += [(name, shapely.Point(file.xy(down[one], across[one]))) for one in chosen]
        gpd.GeoDataFrame(rows, columns=["label", "geometry"], crs=file.crs).to_file(path)
    return path


def folder_of(case):
    return SCRATCH / "runs" / "".join(letter if letter.isalnum() else "_" for letter in case)[:100]


def run(case):
    own, _, base = case.removeprefix("map:").partition("+base=")
    name, *parts = own.split("+")
    marks = next((part for part in parts if part[-1].isdigit()), None)
    field, truth = changed(name, next((part for part in parts if part != marks), None))
    given, options = f"source={field},output={folder_of(case)},rate=200", []
    if marks:
        given += f",marks={drawn_marks(field, truth, int(marks[-1]))}" + ",crop=marks" * marks.startswith("alone")
    if base:
        model = base if Path(base, "card.json").exists() else folder_of(base) / "models/scout/model"
        given += f",model={model},overrule=true" if case.startswith("map:") else f",base={model}"
        options = ["--pipelines=map,prescribe"] * case.startswith("map:")
    started = time.perf_counter()
    command = [BIN / "weedsight", *options, f"--params={given}"]
    process = subprocess.run(command, capture_output=True, text=True, check=False, cwd=SCRATCH)
    seconds = round(time.perf_counter() - started)
    if process.returncode:
        return {"stopped": process.stderr.strip().splitlines()[-1]}
    (results,) = folder_of(case).glob("fields/*")
    scores = score_map.score(field, truth, results / "map", next(results.glob("prescription/**/*.geojson")))
    return scores | {"seconds": seconds, "caveats": json.loads((results / "map/map.json").read_bytes())["caveats"]}


if __name__ == "__main__":
    (SCRATCH / "truth").mkdir(parents=True, exist_ok=True)
    for case in sys.argv[2:]:
        if not (kept := folder_of(case).with_suffix(".json")).exists():
            result = run(case)
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(json.dumps(result))
        print(case, kept.read_text(), flush=True)
