"""Everything that users call, on a small and a large input, beside a plain script that does its core.

usage: bench.py OUTPUT [training] [photos] [serving] [fields] [spraying] [trials] [cluster] [upkeep] [ingest]
       [growth]

The inputs are generated, and no recipe was chosen on them. Most parts need the models of `training`.
"""

import weedsight

# isort: split
import base64
import os
import shutil
import sys
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
import psutil
import requests

import plain
from ingest import emptied, growth, ingest
from inputs import labelled_photos, large_map, orthomosaic, photo, plot_grid
from servers import Guard, free_port, ray_cluster, running
from weedsight.app.places import source_key, tracking_uri
from weedsight.mapping.weed_map import WeedMap
from yardsticks import BIN, ROOT, SHARED, kedro, main, measured, side_by_side

MODEL = "sample-swnet/1"
PHOTO_SIZES = (1296, 966), (4000, 3000)


def show(what, ours, peer=None):
    ratio = f"{peer['seconds'] / ours['seconds']:5.2f}× plain's {peer['seconds']:.2f} s" if peer else ""
    memory = f", {peer['gigabytes']:.1f} GB" if peer and "gigabytes" in peer else ""
    print(f"{what:48} {ours['seconds']:7.2f} s {ours['gigabytes']:4.1f} GB  {ratio}{memory}", flush=True)
    if longest := sorted(ours.get("stages", {}).items(), key=lambda stage: -stage[1])[:5]:
        print("    " + ", ".join(f"{name} {seconds:.1f}" for name, seconds in longest), flush=True)


def script(*arguments):
    return measured(sys.executable, plain.__file__, *arguments)


def run(pipeline, output, **parameters):
    """The models here are barely trained, so the checks are made and then overruled."""
    overrule = {"overrule": "true"} if pipeline in ("predict", "map", "prescribe", "scout", "plots", "compare") else {}
    return kedro(pipeline, output=output / "runs", **overrule, **parameters)


def training(output):
    """Both sides make the same few steps, so what comes before and after them weighs far more than it does in use."""
    shutil.rmtree(output / "runs", ignore_errors=True)
    methods = {
        "swnet": (["swnet"], (25, 100), (250, 100), "train_segmenter", 6),
        "xpressweed": (["xpressweed.segmenter"], (25, 30), (250, 30), "train_segmenter", 4),
        "ccnn": (["ccnn.classifier"], (25, 30), (250, 30), "train_classifier", 32, "resnet18"),
        "uav": (["uav.classifier", "uav.detector"], (25, 30), (75, 30), "train_both"),
    }
    for method, (recipes, small, large, peer, *options) in methods.items():
        for count, steps in (small, large):
            short = {f"{recipe}.training": f"{{steps: {steps}, validations: 1}}" for recipe in recipes}
            source = labelled_photos(output, count)
            ours = run(method, output, source=source, **short, **{"ccnn.dense_share": 0} if method == "ccnn" else {})
            show(f"{method}, {count} photos, {steps} steps", ours, script(peer, source, steps, *options))


def photos(output):
    scratch = emptied(output / "plain")
    for number, size in enumerate(PHOTO_SIZES):
        source = photo(output, *size)
        peer = script("predict", source, scratch)
        for quality in ("best", "fast"):
            given = {"source": source, "model": MODEL, "quality": quality}
            if not number:
                show(f"predict, the first with a model, {quality}", run("predict", output, **given))
            show("predict, a photo of {}×{}, ".format(*size) + quality, run("predict", output, **given), peer)
    for count in (50, 300):
        given = {"source": (source := labelled_photos(output, count)), "model": MODEL}
        show(f"predict, {count} photos", run("predict", output, **given), script("predict", source, scratch))
        show(f"evaluate, {count} photos", run("evaluate", output, **given), script("evaluate", source))
        promoted = run("promote", output, source=source, model="sample-swnet/2")
        show(f"promote, {count} photos", promoted, script("evaluate", source, 4))
        if promoted["metrics"]["promoted"]:
            show("rollback", run("rollback", output, model="sample-swnet"))


def serving(output):
    """Against the plain U-Net once it is loaded, and with no server around it."""
    model, network, port = weedsight.load(MODEL, output / "runs"), plain.unet(), free_port()
    command = [BIN / "mlflow", "models", "serve", "-m", f"models:/{MODEL}", "--env-manager=local", f"--port={port}"]
    env = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(output / "runs"), "PATH": f"{BIN}:{os.environ['PATH']}"}
    with (output / "server.log").open("w") as log, running(command, env, port, stdout=log, stderr=log) as server:
        doors = {"API": psutil.Process(), "served": psutil.Process(server.pid)}
        for size in PHOTO_SIZES:
            content = photo(output, *size).read_bytes()
            body = {"dataframe_records": [{"image": base64.b64encode(content).decode()}]}
            jobs = {
                "plain": partial(
                    lambda one: plain.segmented(network, cv2.imdecode(one, 1)), np.frombuffer(content, np.uint8)
                )
            }
            for quality in ("best", "fast"):
                jobs[f"API, {quality}"] = partial(model.predict, content, quality=quality, overrule=True)
                jobs[f"served, {quality}"] = partial(
                    _ask, port, body | {"params": {"quality": quality, "overrule": True}}
                )
            times = side_by_side(3 if size == PHOTO_SIZES[0] else 1, **jobs)
            peer = {"seconds": times.pop("plain")}
            for name, seconds in times.items():
                process = doors[name.partition(",")[0]]
                memory = max(one.memory_info().rss for one in [process, *process.children(True) * (name[0] == "s")])
                show("{}, {}×{}".format(name, *size), {"seconds": seconds, "gigabytes": memory / 1e9}, peer)


def _ask(port, body):
    requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=300).raise_for_status()


def fields(output):
    scratch, mapper = emptied(output / "plain"), SHARED / "yardsticks/plain_mapper.py"
    for repeat in (1, 4):
        field, size = orthomosaic(output, repeat), f"{3.84 * repeat**2:.0f} Mpx"
        given = {"source": field, "model": MODEL, "quality": "fast"}
        if repeat == 1:
            run("map", output, **given)  # It converts the network.
        peer = measured(sys.executable, mapper, field, scratch / "plain.tif") if mapper.exists() else None
        show(f"map, {size}", mapped := run("map", output, **given), peer)
        show(f"tiles, {size}", run("tiles", output, source=field), script("tiles", field, scratch))
        show(f"predict, picking 5 tiles of {size}", run("predict", output, pick=5, **given))
        weed_map = WeedMap(mapped["Weed map"])
        show(
            f"prescribe, {size}", run("prescribe", output, source=field), script("prescribe", weed_map.plants, scratch)
        )


def _wide_field(output, name):
    """A flight of 50 ha that is only a name, and its map of 200,000 plants."""
    small = WeedMap(run("map", output, source=orthomosaic(output, 1), model=MODEL, quality="fast")["Weed map"])
    (field := output / name).with_suffix(".yml").write_text("synthetic: true")
    folder = emptied(small.folder.parents[3] / source_key(field)) / small.folder.relative_to(small.folder.parents[2])
    return field, large_map(folder, small, 50, 200_000)


def spraying(output):
    field, wide = _wide_field(output, "wide.tif")
    peer = script("prescribe", wide.plants, emptied(output / "plain"))
    show("prescribe, 50 ha with 200,000 plants", run("prescribe", output, source=field, rate=200), peer)
    boom = {"section_width": 0.5, "heading": 37, "least_length": 1}
    show("a boom's zones, 4 Mpx", run("prescribe", output, source=orthomosaic(output, 1), **boom))
    show("a boom's zones, 50 ha", run("prescribe", output, source=field, rate=200, **boom))


def trials(output):
    for repeat, count in ((1, 20), (4, 2000)):
        field, size = orthomosaic(output, repeat), f"{3.84 * repeat**2:.0f} Mpx"
        show(f"scout, {size}", run("scout", output, source=field))
        viewed = measured(sys.executable, ROOT / "benchmarks/viewing.py", field, output / "runs")["lines"]
        print(f"review, {size}", *viewed, sep="\n    ", flush=True)
        show(f"plots, {count} on {size}", run("plots", output, source=field, plots=plot_grid(field, count, output)))
        show(f"compare, {size}", run("compare", output, source=field, before=field))


def cluster(output):
    """Two Ray nodes of one core each, against both cores of this machine without Ray."""
    guard = Guard(emptied(output / "home"), loopback=True)
    with ray_cluster(guard) as (address, _):
        for repeat in (1, 8):
            given = {"source": orthomosaic(output, repeat), "model": MODEL, "quality": "fast"}
            here = run("map", output, **given)
            with patch.dict(os.environ, guard.env):
                show(
                    f"map on Ray, {3.84 * repeat**2:.0f} Mpx (plain: no Ray)",
                    run("map", output, cluster=address, **given),
                    here,
                )


def upkeep(output):
    show("kedro registry list", measured(BIN / "kedro", "registry", "list"))
    peer = script("export", emptied(output / "plain"))
    for model in ("sample-ccnn/1", "sample-swnet/2"):
        show(f"export of {model}, with int8 and checks", run("export", output, model=model), peer)
    show("prune", run("prune", output))


if __name__ == "__main__":
    main(training, photos, serving, fields, spraying, trials, cluster, upkeep, ingest, growth)
