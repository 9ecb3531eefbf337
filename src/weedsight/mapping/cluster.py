"""This module maps on a Ray cluster. Each worker holds the model, reads its own windows and returns finished parts."""

import logging
import os
import pickle
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from weedsight.core.card import Quality, SavedModel
from weedsight.core.environment import __version__
from weedsight.core.files import atomic_write
from weedsight.core.hardware import chosen_device, cores
from weedsight.engine.runtimes import conversion_path
from weedsight.errors import ClusterError, WeedsightError
from weedsight.mapping.parts import Part, map_part
from weedsight.mapping.survey import MapPlan, checked_against_signature, signature
from weedsight.tasks.loading import in_fastest_runtime

try:
    import ray
    import ray.data
except ImportError as error:
    raise ClusterError("`cluster` needs the extra `ray`: see docs/scaling.md.") from error

WINDOWS_AT_ONCE = 2
"""A worker takes this many windows for each of its cores, so no more are lost if it dies."""
Files = dict[str, bytes]
log = logging.getLogger(__name__)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to a running cluster. Never start one, since a new cluster would report its usage."""
    if not re.fullmatch(r"auto|[^/]+:\d+", address):
        advice = "To use this machine alone, leave it out."
        raise ClusterError(f"cluster must be `auto` or host:port, not {address}. {advice}")
    if ray.is_initialized():
        yield
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise ClusterError(f"No Ray cluster answers at {address} ({error}). See docs/scaling.md.") from error
    try:
        yield
    finally:
        ray.shutdown()


def finish(
    plans: Sequence[MapPlan], model: SavedModel, quality: Quality, cache: Path, count: Callable[[], Any]
) -> Generator[tuple[MapPlan, str]]:
    """Map the pending parts on the cluster. Yield each plan once it is complete, with the name of the runtime."""
    parts = [(number, part) for number, plan in enumerate(plans) for part in plan.pending]
    left = Counter(number for number, _ in parts)
    yield from ((plan, "Ray") for number, plan in enumerate(plans) if not left[number])
    if not parts:
        return
    resources = ray.cluster_resources()
    processors, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0)) * (chosen_device() != "cpu")
    if not processors:
        raise ClusterError("The Ray cluster has no node with processors to map on. Start a worker.")
    share = max(min(processors // gpus, 4), 1) if gpus else 1
    batches = -(-len(parts) // (share * WINDOWS_AT_ONCE))
    workers = min(gpus or processors, batches)
    log.info("Mapping on %d workers of the cluster.", workers)

    stages = [model, *model.second_stage]
    converted = (conversion_path(stage, quality, cache).parent for stage in stages)
    shipment = {
        "files": _packed(model.folder, "model") | {k: v for f in converted for k, v in _packed(f, f.name).items()},
        "flights": [pickle.dumps((plan.flight, signature(plan.flight))) for plan in plans],
        "sample": plans[0].survey.sample(),
        "pixels": sum(part.window.width * part.window.height for _, part in parts) / workers,
    }
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    rows = [{"part": row, "field": number, "window": part.window.flatten()} for row, (number, part) in enumerate(parts)]
    mapped = ray.data.from_items(rows, override_num_blocks=batches).map_batches(
        Worker,
        fn_constructor_args=(__version__, [ray.put(shipment)], quality, share),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=share * WINDOWS_AT_ONCE,
        num_cpus=share,
        num_gpus=int(bool(gpus)),
    )
    for row in mapped.iter_batches(batch_size=None, prefetch_batches=0):
        for index, answer in zip(row["part"], row["answer"], strict=True):
            if isinstance(outcome := pickle.loads(answer), WeedsightError):
                raise ClusterError(f"A worker failed: {outcome}\nEvery node must reach the source by the same name.")
            (number, part), (runtime, files) = parts[index], outcome
            with atomic_write(part.folder) as folder:
                _unpack(files, folder)
            count()
            left[number] -= 1
            if not left[number]:
                yield plans[number], f"{runtime}, in {workers} workers of a Ray cluster"


class Worker:
    def __init__(self, version: str, shipped: list[Any], quality: Quality, share: int) -> None:
        if version != __version__:
            raise ClusterError(f"A node has weedsight {__version__}, but the run {version}. Install one version.")
        os.environ["OMP_NUM_THREADS"] = str(share)
        shipment, self.scratch = ray.get(shipped[0]), tempfile.TemporaryDirectory(prefix="weedsight-")
        _unpack(shipment["files"], root := Path(self.scratch.name, "shipped"))
        model = SavedModel.open(root / "model")
        self.task = in_fastest_runtime(model, quality, root, shipment["sample"], shipment["pixels"], share)
        self.flight = lru_cache(4)(lambda number: checked_against_signature(*pickle.loads(shipment["flights"][number])))
        self.pool = ThreadPoolExecutor(cores())

    def __call__(self, rows: dict[str, np.ndarray]) -> dict[str, Any]:
        return {"part": rows["part"], "answer": list(self.pool.map(self._answer, rows["field"], rows["window"]))}

    def _answer(self, field: int, window: np.ndarray) -> bytes:
        """Map a window. Return its files pickled, or else an error in the data, which no retry would mend."""
        try:
            with tempfile.TemporaryDirectory(dir=self.scratch.name) as folder:
                map_part(part := Part(Window(*map(int, window)), Path(folder)), self.flight(int(field)), self.task)
                return pickle.dumps((self.task.runtime.name, _packed(part.folder)))
        except WeedsightError as error:
            return pickle.dumps(WeedsightError(str(error)))


def _packed(folder: Path, under: str = "") -> Files:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {Path(under, path.relative_to(folder)).as_posix(): path.read_bytes() for path in files}


def _unpack(files: Files, folder: Path) -> None:
    folder.mkdir()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
