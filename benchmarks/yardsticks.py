"""What the benchmarks share: the fixed baselines and data beside the project, and ways to run and time."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from threading import Thread

import psutil

from weedsight.core.card import SavedModel

ROOT, BIN = Path(__file__).resolve().parents[1], Path(sys.executable).parent
sys.path.append(str(ROOT / "tests"))  # For its servers.
SHARED = Path(os.environ.get("WEEDSIGHT_SHARED", ROOT.parent / "shared"))


def shared(path):
    if not (SHARED / path).exists():
        print(f"Skipped: {SHARED / path} is absent. Set WEEDSIGHT_SHARED to the folder of data and yardsticks.")
        sys.exit(0)
    return SHARED / path


def recipe(env="local"):
    from weedsight.app.configuration import LayeredLoader
    from weedsight.app.parameters import Parameters
    from weedsight.settings import CONFIG_LOADER_ARGS

    return Parameters.checked(LayeredLoader(ROOT / "conf", env, **CONFIG_LOADER_ARGS)["parameters"])


def measured(*command):
    """A whole process's printed lines, seconds and peak memory, and the seconds of each node that it names."""
    started, lines, peaks = time.perf_counter(), [], [0]
    marks, piped = {"start-up": started}, {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen(list(map(str, command)), cwd=ROOT, **piped) as process:

        def watch():
            with suppress(psutil.NoSuchProcess):
                while True:
                    peaks.append(process.memory_info().rss)
                    time.sleep(0.05)

        Thread(target=watch, daemon=True).start()
        for line in process.stdout:
            lines.append(line.rstrip())
            if node := re.fullmatch(r"\w+\.(\w+)", lines[-1]):
                marks[node[1]] = time.perf_counter()
    if process.returncode:
        sys.exit("\n".join([*lines[-30:], f"{command} failed"]))
    ends = [*marks.values(), time.perf_counter()]
    stages = {name: end - start for (name, start), end in zip(marks.items(), ends[1:], strict=True)}
    return {"lines": lines, "seconds": ends[-1] - started, "gigabytes": max(peaks) / 1e9, "stages": stages}


def kedro(pipeline, env="local", last_node=None, **parameters):
    """Run a pipeline as a user does. Returns the paths that it prints, its metrics, and what is `measured`."""
    given = ",".join(f"{key}={value}" for key, value in parameters.items())
    command = [BIN / "kedro", "run", f"--pipeline={pipeline}", f"--params={given}", f"--env={env}"]
    run = measured(*command, *[f"--to-nodes={last_node}"] * bool(last_node))
    run |= {title: Path(path) for title, _, path in (line.partition(": ") for line in run["lines"]) if path}
    return run | ({"metrics": json.loads(run["Metrics"].read_bytes())} if "Metrics" in run else {})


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
