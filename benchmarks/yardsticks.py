"""What the benchmarks share: the fixed baselines and data beside the project, and ways to run and time."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

import weedsight  # noqa: F401 - switches usage reports off

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("WEEDSIGHT_SHARED", ROOT.parent / "shared"))


def shared(path):
    if not (SHARED / path).exists():
        print(f"Skipped: {SHARED / path} is absent. Set WEEDSIGHT_SHARED to the folder of data and yardsticks.")
        sys.exit(0)
    return SHARED / path


def recipe(env="local"):
    from kedro.config import OmegaConfigLoader

    from weedsight.parameters import Parameters
    from weedsight.settings import CONFIG_LOADER_ARGS

    return Parameters.checked(OmegaConfigLoader(ROOT / "conf", env, **CONFIG_LOADER_ARGS)["parameters"])


def kedro(pipeline, **parameters):
    """Run a pipeline as a user does. Returns the paths that it prints, its metrics, seconds and peak memory."""
    given = ",".join(f"{key}={value}" for key, value in parameters.items())
    command = [Path(sys.executable).with_name("kedro"), "run", f"--pipeline={pipeline}", f"--params={given}"]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        peak, watched = 0, psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.02)
        lines = process.stdout.read().splitlines()
    if process.returncode:
        sys.exit(f"{pipeline} failed")
    result = {title: Path(path) for title, _, path in (line.partition(": ") for line in lines)}
    measured = {"seconds": time.perf_counter() - started, "gigabytes": peak / 1e9}
    return result | measured | {"metrics": json.loads(result["Metrics"].read_bytes())}


def side_by_side(rounds, **jobs):
    """Each job's median seconds. They take turns, after one round to warm up."""
    times = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def copy_weights(ours, plain):
    """Give the yardstick's SWNet the weights of ours."""
    pairs = [(getattr(ours, name), getattr(plain, name)) for name in ("encoder", "decoders", "last", "heads", "edge")]
    for fusion, visible, infrared, theirs in zip(
        ours.fusions, plain.visible, plain.infrared, plain.fusions, strict=True
    ):
        pairs += [(fusion.blocks[0], visible), (fusion.blocks[1], infrared), (fusion.gates, theirs.gates)]
        pairs += [(fusion.merge, theirs.merge[0]), (fusion.cbam, theirs.merge[1])]
    for source, target in pairs:
        for value, slot in zip(source.state_dict().values(), target.state_dict().values(), strict=True):
            slot.copy_(value.reshape(slot.shape))
