"""`map` and `prescribe` on the potato orthomosaic, with the model that accuracy.py trains on potato-uav.

usage: field.py MODEL_FOLDER [speed] [matrix] [shift] [spraying] [scale] [large] [layouts] [carpet]
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import rasterio.shutil
import torch
from PIL import Image

from weedsight.core.card import SavedModel
from weedsight.core.hardware import autocast, cores
from weedsight.data.labels.formats.labelme import read_labelme
from weedsight.mapping.mapper import Mapper
from weedsight.mapping.parts import CORE, window_sizes
from weedsight.mapping.weed_map import WeedMap
from weedsight.models import networks
from weedsight.models.cost import measure_cost
from weedsight.tasks.loading import in_fastest_runtime
from yardsticks import kedro, shared, side_by_side

MODEL, TILE, TEST_COLUMNS = SavedModel.open(Path(sys.argv[1]).resolve()), 640, (11, 13)


def orthomosaic(scratch, *options):
    path = scratch / f"field{'_'.join(map(str, options))}.tif"
    if not path.exists():
        subprocess.run([sys.executable, shared("tools/make_orthomosaic.py"), path, *map(str, options)], check=True)
    return path


def weed_iou_on_test_columns(classes_file):
    with rasterio.open(classes_file) as file:
        classes, both, either = file.read(1), 0, 0
    for path in shared("data/potato-uav/tiles").glob("*.json"):
        column, row = map(int, path.stem.split("_")[1:])
        if column >= TEST_COLUMNS[0]:
            truth = read_labelme(path).annotation((TILE, TILE)).paint(MODEL.card.classes)[0] == 1
            called = classes[row * TILE :, column * TILE :][:TILE, :TILE] == 1
            both, either = both + (truth & called).sum(), either + (truth | called).sum()
    return both / either


def plain_rate(scratch):
    """The yardstick's megapixels a second, without its start-up. The large field would take it half an hour."""
    command = [sys.executable, shared("yardsticks/plain_mapper.py"), orthomosaic(scratch), scratch / "plain.tif"]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[0])


def laid_out(path, pixels, like, width, height, **layout):
    """Write (bands, rows, columns) `pixels` over and over, into a raster of another size and layout."""
    with rasterio.open(like) as file:
        profile = {"crs": file.crs, "transform": file.transform, "width": width, "height": height, "dtype": "uint8"}
    options = {"count": len(pixels), "photometric": "rgb", "bigtiff": "if_safer", "num_threads": "all_cpus"}
    with rasterio.open(path, "w", **profile, **options, **layout) as file:
        for top in range(0, height, 512):
            rows = pixels.take(range(top, min(top + 512, height)), 1, mode="wrap")
            rows = np.tile(rows, -(-width // rows.shape[2]))[..., :width]
            file.write(rows, window=((top, top + rows.shape[1]), (0, width)))
    return path


def weed_carpet(side=2048):
    """A square that labelled weeds cover many times over, and that joins its own copies without a seam."""
    weeds, rng = [], np.random.default_rng(0)
    for path in sorted(shared("data/potato-uav/tiles").glob("*.json"))[:40]:
        pixels = np.array(Image.open(path.with_suffix(".jpg")).convert("RGBA"))
        labels = read_labelme(path).annotation((TILE, TILE)).paint(MODEL.card.classes)[0]
        count, numbers = cv2.connectedComponents((labels == 1).view(np.uint8))
        weeds += [(np.nonzero(numbers == number), pixels[numbers == number]) for number in range(1, count)]
    square = np.tile(pixels, (4, 4, 1))[:side, :side]
    for chosen, down, across in rng.integers((len(weeds), side, side), size=(60_000, 3)):
        (rows, columns), colours = weeds[chosen]
        square[(rows + down) % side, (columns + across) % side] = colours
    return square.transpose(2, 0, 1)


def mapped(scratch, field, **parameters):
    return kedro("map", source=field, model=MODEL.folder, output=scratch, **parameters)


def speed(scratch):
    field, plain = orthomosaic(scratch), plain_rate(scratch)
    print(f"plain_mapper.py: {plain:.2f} Mpx/s. By default `map` takes the {MODEL.quality(None, True)} network.")
    # The first run converts the network, which is start-up.
    first, *runs = (mapped(scratch, field) for _ in range(4))
    run = sorted(runs, key=lambda run: run["metrics"]["seconds"])[1]
    rate = run["metrics"]["megapixels"] / run["metrics"]["seconds"]
    print(
        f"map: {rate:.1f} Mpx/s, {rate / plain:.1f}×; whole process {run['seconds']:.1f} s, first "
        f"{first['seconds']:.1f} s; weed IoU {weed_iou_on_test_columns(WeedMap(run['Weed map']).classes):.3f}"
    )


def matrix(scratch):
    """The share of the machine's matrix rate that `map` reaches, and where the rest goes."""
    field, quality = orthomosaic(scratch), MODEL.quality(None, True)
    fastest = min(
        (mapped(scratch, field)["metrics"] for _ in range(3)),
        key=lambda metrics: metrics["seconds"],
    )
    with rasterio.open(field) as file:
        core, margin = window_sizes(MODEL.card, file)
        side, windows = core + 2 * margin, -(-file.width // core) * -(-file.height // core)
        window = file.read((1, 2, 3), window=((0, side), (0, side))).transpose(1, 2, 0)[None].copy()
    flop = measure_cost(networks.load(MODEL, quality), 3, 256)["gflop"] * 1e9 / 256**2
    runtime = in_fastest_runtime(MODEL, quality, scratch / "cache", window[0], 0, cores()).runtime
    square = torch.rand(2048, 2048).to(torch.bfloat16 if autocast(torch.device("cpu"))._enabled else torch.float32)
    with ThreadPoolExecutor(cores()) as pool:
        times = side_by_side(
            3,
            matrix=lambda: [square @ square for _ in range(20)],
            network=lambda: list(pool.map(runtime, [window] * windows)),
        )
    peak, useful, computed = 40 * 2048**3 / times["matrix"], fastest["megapixels"] * 1e6, windows * side**2
    print(
        f"Matrix rate {peak / 1e9:.0f} GFLOP/s; the network needs {flop / 1e3:.1f} kFLOP a pixel, so `map` reaches "
        f"{useful * flop / fastest['seconds'] / peak:.0%}. The network has {times['network'] / fastest['seconds']:.0%} "
        f"of its time and runs at {computed * flop / times['network'] / peak:.0%} of the rate; "
        f"{useful / computed:.0%} of its pixels are no margin."
    )


def shift(scratch):
    stands = []
    for pixels in (0, CORE // 2):
        (folder := scratch / f"shift{pixels}").mkdir()
        mapper = Mapper(MODEL, MODEL.quality(None, True), scratch / "work", scratch / "cache", shift=pixels)
        stands.append(mapper.map(orthomosaic(scratch), WeedMap(folder)).stands["weed"])
    print(
        f"Shifted: weed area {stands[1].cover / stands[0].cover - 1:+.2%}, "
        f"{stands[0].plants} → {stands[1].plants} weeds"
    )


def spraying(scratch):
    field = orthomosaic(scratch, "--columns", *TEST_COLUMNS)
    mapped(scratch, field)
    labelled = gpd.read_file(field.with_suffix(".geojson")).query("label == 'weed'").to_crs(32632).make_valid()
    with rasterio.open(field) as file:
        ground = gpd.GeoSeries.from_xy(file.bounds[::2], file.bounds[1::2]).union_all().envelope
    for asked in ({}, {"cover": 0.98}):
        run = kedro("prescribe", source=field, output=scratch, rate=200, cell=0.25, buffer=0.1, **asked)
        zones = gpd.read_file(next(run["Prescription"].glob("john_deere/Rx/*.shp")))
        sprayed = zones.query("RATE > 0").to_crs(32632).union_all()
        covered = np.mean(labelled.intersection(sprayed).area >= 0.9 * labelled.area)
        print(
            f"prescribe {json.dumps(asked)}: threshold {run['metrics']['threshold']}, {covered:.1%} of "
            f"{len(labelled)} weeds covered, {sprayed.intersection(ground).area / ground.area:.1%} of the area sprayed"
        )


def scale(scratch):
    mapped(scratch, orthomosaic(scratch))
    for repeat, field in ((1, orthomosaic(scratch)), (4, orthomosaic(scratch, "--repeat", 4))):
        run = mapped(scratch, field)
        prescribed, pixels = kedro("prescribe", source=field, output=scratch, rate=200), run["metrics"]["megapixels"]
        print(
            f"--repeat {repeat}: map {run['metrics']['seconds'] / pixels * 1000:.0f} ms/Mpx without start-up, "
            f"{run['seconds']:.0f} s and {run['gigabytes']:.2f} GB; "
            f"prescribe {prescribed['seconds']:.1f} s and {prescribed['gigabytes']:.2f} GB"
        )


def large(scratch):
    """The whole process on 0.9 gigapixels, against the yardstick."""
    field, plain = orthomosaic(scratch, "--repeat", 4), plain_rate(scratch)
    mapped(scratch, orthomosaic(scratch))  # It converts the network.
    run = sorted((mapped(scratch, field) for _ in range(3)), key=lambda run: run["seconds"])[1]
    rate, weeds = run["metrics"]["megapixels"] / run["seconds"], run["metrics"]["stands"]["weed"]["plants"]
    print(
        f"map, whole process: {run['seconds']:.1f} s, of which {run['stages']['start-up']:.1f} are start-up; "
        f"{rate:.1f} Mpx/s, {rate / plain:.1f}× plain_mapper.py's {plain:.2f}; {run['gigabytes']:.2f} GB; {weeds} weeds"
    )


def layouts(scratch):
    """As many pixels as the large field has, in wide strips and in one JPEG block."""
    with rasterio.open(field := orthomosaic(scratch)) as file:
        pixels, (height, width) = file.read(), np.multiply(file.shape, 4).tolist()
    strips = {"compress": "lzw", "predictor": 2, "blockysize": 1, "alpha": "yes"}
    fields = {
        "tiled": orthomosaic(scratch, "--repeat", 4),
        "LZW strips": laid_out(scratch / "strips.tif", pixels, field, 80_000, width * height // 80_000, **strips),
        "one JPEG block": scratch / "block.jpg",
    }
    rasterio.shutil.copy(f"vrt://{fields['tiled']}?bands=1,2,3", fields["one JPEG block"], "JPEG", quality=95)
    mapped(scratch, field)
    runs = {name: mapped(scratch, path) for name, path in fields.items()}
    for name, run in runs.items():
        times = run["seconds"] / runs["tiled"]["seconds"]
        print(f"{name}: {run['seconds']:.1f} s, {times:.2f}× the tiled file's, in {run['gigabytes']:.2f} GB")


def carpet(scratch):
    """A carpet of weeds against the potato field, at 38 megapixels and at ten times that."""
    with rasterio.open(field := orthomosaic(scratch)) as file:
        grounds = {"field": file.read(), "carpet": weed_carpet()}
    tiles = {"tiled": True, "compress": "deflate", "zlevel": 1, "predictor": 2, "alpha": "yes"}
    mapped(scratch, field)
    for side in (6144, 19_456):
        seconds = {}
        for name, pixels in grounds.items():
            source = laid_out(scratch / f"{name}-{side}.tif", pixels, field, side, side, **tiles)
            first = mapped(scratch, source, overrule=True)  # No model knows a field without soil.
            second = kedro("prescribe", source=source, output=scratch, rate=200, overrule=True)
            seconds[name] = first["seconds"] + second["seconds"]
            print(
                f"{name}, {side**2 / 1e6:.0f} Mpx, {first['metrics']['stands']['weed']['cover']:.0%} weeds: "
                f"map {first['seconds']:.1f} s and {first['gigabytes']:.2f} GB, "
                f"prescribe {second['seconds']:.1f} s and {second['gigabytes']:.2f} GB; "
                f"together {seconds[name] / seconds['field']:.2f}× the field's time"
            )


ALL = speed, matrix, shift, spraying, scale, large, layouts, carpet
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in ALL}
with tempfile.TemporaryDirectory() as folder:
    for name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[name](Path(folder))
