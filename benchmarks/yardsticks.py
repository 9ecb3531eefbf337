"""What the benchmarks share: the fixed baselines and data beside the project, and ways to run and time."""

import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil

from weedsight.models.card import SavedModel

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("WEEDSIGHT_SHARED", ROOT.parent / "shared"))


def shared(path):
    if not (SHARED / path).exists():
        print(f"Skipped: {SHARED / path} is absent. Set WEEDSIGHT_SHARED to the folder of data and yardsticks.")
        sys.exit(0)
    return SHARED / path


def recipe(env="local"):
    from weedsight.configuration import LayeredLoader
    from weedsight.parameters import Parameters
    from weedsight.settings import CONFIG_LOADER_ARGS

    return Parameters.checked(LayeredLoader(ROOT / "conf", env, **CONFIG_LOADER_ARGS)["parameters"])


def kedro(pipeline, env="local", last_node=None, **parameters):
    """Run a pipeline as a user does. Returns the paths that it prints, its metrics, seconds and peak memory."""
    given = ",".join(f"{key}={value}" for key, value in parameters.items())
    command = [Path(sys.executable).with_name("kedro"), "run", f"--pipeline={pipeline}", f"--params={given}"]
    command += [f"--env={env}", *[f"--to-nodes={last_node}"] * bool(last_node)]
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
    if last_node:
        return result
    return result | measured | {"metrics": json.loads(result["Metrics"].read_bytes())}


def timed(job, *arguments):
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started


def side_by_side(rounds, **jobs):
    """Each job's median seconds. They take turns, after one round to warm up."""
    times = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            times[name].append(timed(job))
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def apart():
    """The yardstick's own process, which the trainer's settings for the allocator do not reach."""
    return ProcessPoolExecutor(1, get_context("spawn"))


def report(what, times):
    theirs, ours = times.values()
    print(f"{what}: {', '.join(f'{name} {seconds:.3f} s' for name, seconds in times.items())}; {theirs / ours:.2f}×")


def newest(output, name, place="*/*"):
    """The latest version of a catalog entry."""
    return max(output.glob(f"0*/{place}/{name}/*/{name}"), key=lambda path: path.parent.name)


def newest_model(output, name):
    return SavedModel.open(newest(output, name))


def main(*benchmarks):
    """Run those that the command line names after the output folder, or all."""
    output, *names = sys.argv[1:]
    for name in names or [benchmark.__name__ for benchmark in benchmarks]:
        {benchmark.__name__: benchmark for benchmark in benchmarks}[name](Path(output).resolve())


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
