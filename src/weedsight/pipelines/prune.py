"""`prune` frees the disk of old versions, caches and unfinished work."""

import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from filelock import FileLock
from kedro.pipeline import Pipeline

from weedsight.app import places
from weedsight.core.workspace import Workspace
from weedsight.errors import ParameterError
from weedsight.pipelines.scout import SAMPLE
from weedsight.pipelines.wiring import REPORT, Graph, Reported, params
from weedsight.reports.page import Decision, Section, counted, render

_VERSION = re.compile(r"\d{4}-\d\d-\d\dT\d\d\.\d\d\.\d\d\.\d{3}Z")
log = logging.getLogger(__name__)


def prune(keep: int, output: Workspace) -> Reported:
    """Delete all but the newest versions. The registry has its own copy of each model, and is never touched."""
    with FileLock(output.root / places.STORE / places.LOCK):  # No run starts meanwhile.
        if output.count_runs() > 1:
            raise ParameterError(f"Another run is using {output.root}. Prune when it has ended.")
        kept, old = [], []
        for versions in _versions(output.root).values():
            complete = [version for version in versions if (version / version.parent.name).exists()][-keep:]
            kept += [version / version.parent.name for version in complete]
            old += [version for version in versions if version not in complete]
        manifests = [file for path in kept for file in (path, *path.glob(f"*/{SAMPLE}")) if file.suffix == ".parquet"]
        needed = {entry for file in manifests for entry in pd.read_parquet(file, columns=["entry"])["entry"]}
        freed = {
            "Old versions": _remove([*old, *output.misfits.glob("*.html")]),
            "Cache": _remove([path for path in output.cache.glob("*") if path.name not in needed]),
            "Unfinished work": _remove([path for path in output.work.glob("*") if path.name != "runs"]),
        }
    log.info("Freed %.0f MB.", sum(freed.values()))
    section = Section("Freed", header=["What", "MB"], rows=[(what, round(size)) for what, size in freed.items()])
    rests_on = [
        f"Each result keeps its newest {counted(keep, 'version')}. Registered models, labels and marks all stay."
    ]
    step = "Nothing is left to do. The next run may be slower, while it fills the cache again."
    decision = Decision(f"{sum(freed.values()):,.0f} MB of disk are free again.", rests_on, step, "good")
    return render(f"Pruning {output.root}", [decision], [section], False), {"megabytes": freed}


def _versions(output: Path) -> dict[Path, list[Path]]:
    """List each catalog entry's versions, the oldest first."""
    found = defaultdict(list)
    for path in sorted(_version_folders(output)):
        found[path.parent].append(path)
    return found


def _version_folders(output: Path) -> Iterator[Path]:
    """Find all versions but those of 03_primary, in which people keep their labels."""
    for layer in ("02_intermediate", "05_model_input", "06_models", "07_model_output", "08_reporting"):
        for pipeline in (path for path in (output / layer).glob("*") if path.name != "cache"):
            paths = [*pipeline.glob("*/*"), *pipeline.glob("*/*/*")]
            yield from (path for path in paths if _VERSION.fullmatch(path.name))


def _remove(paths: list[Path]) -> float:
    size = sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return size / 1e6


def create_pipeline() -> Pipeline:
    return Graph("prune").add(prune, REPORT, **params("keep", "output")).pipeline()
