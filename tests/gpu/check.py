"""Trains every recipe on the GPU, eager and compiled, then resumes, maps, compares with the CPU, and times.

usage: check.py [--rehearse] [CHECK ...]

`--rehearse` runs it on the CPU, smaller, and traces each loss without building kernels. A check that needs a package
or a yardstick that this machine lacks is left out by name. No weights are downloaded.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "src"), str(ROOT / "benchmarks")]
sys.path.append(str(ROOT / "packages"))  # In a bundle. The machine's own come first.
os.environ["HF_HUB_OFFLINE"] = "1"
if (ROOT / "shared").exists():
    os.environ["WEEDSIGHT_SHARED"] = str(ROOT / "shared")

LEFT_OUT, SECONDS, TIMING_SECONDS, STEPS = 77, 580, 240, 12
REHEARSING = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSING else None


def brief(small=None, **more):
    """A recipe's settings for a few steps. A rehearsal also makes them `small`."""
    training = {"pretrained": False, "steps": STEPS, "validations": 1, "encoder_rate": 3e-3}
    if REHEARSING:
        return {"training": training | {"batch": 2, "steps": 9} | more} | (small or {})
    return {"training": training | more}


SEGMENTER, CLASSIFIER = brief({"crop": 64, "flips": False}), brief({"resize": 32, "flips": False})
META = {"steps": 2, "episode": {"support": 2, "query": 1}, "training": {"steps": 3, "validations": 1}}
FEW_SHOT = {"segmenter": SEGMENTER, "meta": META, "collages": {"count": 12, "side": 64, "leaves": 3}, "patch": [64, 64]}
RECIPES = {
    "swnet": ("swnet", None, {"swnet": SEGMENTER}),
    "swnet-paper": ("swnet", "paper", {"swnet": brief({"resize": 64})}),
    "tiny": ("swnet", None, {"swnet": SEGMENTER | {"network": {"kind": "tiny"}, "light": None}}),
    "gan": (
        "swnet",
        None,
        {"swnet": SEGMENTER | {"light": None}, "gan": 1, "restorer": brief({"widths": [8, 8]}, steps=20)},
    ),
    "xpressweed": ("xpressweed", None, {"xpressweed": FEW_SHOT}),
    "xpressweed-paper": ("xpressweed", "paper", {"xpressweed": FEW_SHOT}),
    "ccnn": ("ccnn", None, {"ccnn": {"classifier": CLASSIFIER, "dense": SEGMENTER}}),
    "ccnn-paper": ("ccnn", "paper", {"ccnn": {"classifier": brief(), "dense": SEGMENTER}}),
    "uav": ("uav", None, {"uav": {"classifier": CLASSIFIER, "detector": brief({"crop": 128})}}),
    "uav-paper": (
        "uav",
        "paper",
        {"gan": [], "uav": {"classifier": brief(), "detector": brief({"resize": 64}, accumulate=2)}},
    ),
}


def photos(scratch):
    from weedsight.data import sample

    counts, side = {"train": 6, "val": 2, "test": 2}, 128
    sample.write_photos(scratch / "photos", 0, *((counts, side) if REHEARSING else ()))
    return scratch / "photos"


class Warnings(logging.Handler):
    """It fails where the product goes on more slowly, which for a user is only a line of log."""

    def emit(self, record):
        assert not any(words in record.getMessage() for words in ("does not compile", "is not used", "CPU is used")), (
            record.getMessage()
        )


def watch_the_log():
    for module in ("engine.trainer", "engine.runtimes", "core.hardware"):
        logging.getLogger(f"weedsight.{module}").addHandler(Warnings())


def run(pipeline, scratch, env=None, **parameters):
    import weedsight

    return weedsight.run(pipeline, env, output=scratch / "out", device=DEVICE, **parameters)


def train(name, compiled, scratch):
    from weedsight.engine import trainer
    from weedsight.pipelines import training

    (pipeline, env, parameters), fit, devices = RECIPES[name], trainer.Trainer.fit, []

    def noting_the_device(self, *arguments):
        devices.append(next(self.network.parameters()).device.type)
        return fit(self, *arguments)

    training.require_weeds = lambda _: None  # So few steps find none, which would end the run before its last network.
    trainer.pays_to_compile, trainer.Trainer.fit = lambda *_: compiled, noting_the_device
    run(pipeline, scratch, env, source=photos(scratch), **parameters)
    assert devices and ("cpu" in devices) == REHEARSING, devices
    return f"on {devices[0]}, networks: {len(devices)}"


def resume_and_map(scratch):
    """One model is interrupted and goes on. It then maps as it does on the CPU, and MLflow has its record."""
    import mlflow
    import numpy as np

    from weedsight.app import places
    from weedsight.core.card import SavedModel
    from weedsight.core.hardware import choose_device
    from weedsight.data import sample
    from weedsight.engine.trainer import Trainer
    from weedsight.tasks.loading import in_fastest_runtime, in_pytorch

    recipe = {"network": {"kind": "tiny"}, "light": None, "crop": 64, "flips": False}
    given = {"source": photos(scratch), "swnet": recipe | {"training": {"steps": 400, "validations": 4, "batch": 8}}}
    step, steps = Trainer.step, []

    def interrupted_once(self, batch):
        steps.append(self.progress.step)
        if len(steps) == 250:
            raise KeyboardInterrupt
        return step(self, batch)

    with patch.object(Trainer, "step", interrupted_once):
        try:
            run("swnet", scratch, **given)
        except KeyboardInterrupt:
            result = run("swnet", scratch, **given)
    assert (steps[250], steps[-1]) == (200, 399), "it did not go on from its checkpoint"

    client = mlflow.MlflowClient(places.tracking_uri(scratch / "out"))
    record = client.get_run(client.get_model_version("sample-swnet", "1").run_id).data.metrics
    assert record["test.weed_iou"] == result.metrics["test"]["weed_iou"] > 0.3, record
    assert REHEARSING or not shutil.which("nvidia-smi") or any("gpu" in key for key in record), "MLflow has no GPU load"

    model, pixels = SavedModel.open(result.path("Model")), sample.scene((512, 512), 0.3, np.random.default_rng(1))[0]
    arguments = pixels, np.ones((384, 384), bool), (0, 0), 64
    tasks = [in_pytorch(model)] + [
        in_fastest_runtime(model, "best", scratch, pixels, size) for size in [0, np.inf] * (not REHEARSING)
    ]
    maps = [task.map_window(*arguments).classes for task in tasks]
    choose_device("cpu")
    reference = in_pytorch(model).map_window(*arguments).classes
    same = min(float((one == reference)[(one > 0) | (reference > 0)].mean()) for one in maps)
    assert same > 0.95, f"only {same:.1%} of the plants' pixels are as on the CPU"
    return f"{', '.join(task.runtime.name for task in tasks)}: {same:.1%} of the plants' pixels as on the CPU"


def sample_field(scratch):
    """Plain `kedro run`, which needs GDAL."""
    import geopandas  # noqa: F401
    import rasterio  # noqa: F401

    tiny = {
        "network": {"kind": "tiny"},
        "light": None,
        "crop": 64,
        "flips": False,
        "training": {"steps": 600, "batch": 8},
    }
    result = run("__default__", scratch, swnet=tiny)
    assert result.metrics["weeds"] > 0
    return f"{result.metrics['weeds']} weeds to spray"


def timing(name, scratch):
    import speed

    return getattr(speed, name)(scratch)


CHECKS = {f"{name}{'-compiled' * way}": partial(train, name, way) for way in (True, False) for name in RECIPES}
CHECKS |= {"resume-and-map": resume_and_map, "sample-field": sample_field}
TIMINGS = {
    "time-swnet": partial(timing, "step"),
    "time-swin": partial(timing, "swin"),
    "time-epoch": partial(timing, "sample_epoch"),
}


def one(name):
    """Run a check in this process. Its last line is its result."""
    try:
        import torch

        from weedsight.core.hardware import best_device, choose_device

        choose_device(DEVICE)
        watch_the_log()
        assert REHEARSING or best_device().type != "cpu", "PyTorch finds no GPU. --rehearse runs the checks on the CPU"
        if REHEARSING:
            torch.compiler.set_stance(force_backend="eager")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            os.chdir(scratch)
            if result := (CHECKS | TIMINGS)[name](Path(scratch)):
                print(result)
    except Exception as error:
        while error.__cause__ and not isinstance(error, ModuleNotFoundError):
            error = error.__cause__
        if not isinstance(error, ModuleNotFoundError) or error.name.startswith("weedsight"):
            raise
        print(f"it needs {error.name}")
        sys.exit(LEFT_OUT)


def in_process(name, deadline, threads):
    started, command = time.monotonic(), [sys.executable, __file__, "--one", name, *["--rehearse"] * REHEARSING]
    try:
        options = {
            "env": os.environ | {"OMP_NUM_THREADS": str(threads)},
            "timeout": deadline and max(deadline - started, 1),
        }
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        said = "".join(done.stdout.strip().splitlines()[-1:])
        status = (
            "left out"
            if done.returncode == LEFT_OUT or said.startswith("Skipped")
            else "FAILED"
            if done.returncode
            else "ok"
        )
        said = "\n".join(done.stderr.splitlines()[-25:]) if status == "FAILED" else said
    except subprocess.TimeoutExpired:
        status, said = "FAILED", "it ran out of time. Run it alone, by its name"
    print(f"{status:8} {name:26} {time.monotonic() - started:4.0f} s  {said}", flush=True)
    return status


def main(names):
    """The checks run side by side, since compiling is work for the processor. Timings then have the machine alone."""
    if unknown := set(names) - {*CHECKS, *TIMINGS}:
        sys.exit(f"There is no check {min(unknown)}, only {', '.join([*CHECKS, *TIMINGS])}.")
    end = None if names or REHEARSING else time.monotonic() + SECONDS
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    checks, timings = ([name for name in kind if name in names or not names] for kind in (CHECKS, TIMINGS))
    with ThreadPoolExecutor(min(cores, 12)) as pool:
        statuses = list(pool.map(partial(in_process, deadline=end and end - TIMING_SECONDS, threads=1), checks))
    statuses += [in_process(name, end, cores) for name in timings]
    print(", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)))
    sys.exit("FAILED" in statuses or "ok" not in statuses)


if __name__ == "__main__":
    NAMES = [argument for argument in sys.argv[1:] if not argument.startswith("--")]
    one(*NAMES) if "--one" in sys.argv else main(NAMES)
