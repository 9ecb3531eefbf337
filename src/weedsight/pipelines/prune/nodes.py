import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from weedsight.app import places, running
from weedsight.app.parameters import Parameters
from weedsight.errors import ParameterError

_VERSION = re.compile(r"\d{4}-\d\d-\d\dT\d\d\.\d\d\.\d\d\.\d{3}Z")
log = logging.getLogger(__name__)


def prune(parameters: Parameters) -> tuple[str, dict[str, Any]]:
    """The registry has its own copy of each model, and is never touched."""
    import pandas as pd

    from weedsight.reports.page import Section, render

    with FileLock(parameters.output / places.STORE / places.LOCK):  # No run starts meanwhile.
        if running.count(parameters) > 1:
            raise ParameterError(f"Another run is using {parameters.output}. Prune when it has ended.")
        kept, old = [], []
        for versions in _versions(parameters.output).values():
            whole = [version for version in versions if (version / version.parent.name).exists()][-parameters.keep :]
            kept += [version / version.parent.name for version in whole]
            old += [version for version in versions if version not in whole]
        manifests = (pd.read_parquet(path, columns=["entry"]) for path in kept if path.suffix == ".parquet")
        needed = {entry for table in manifests for entry in table["entry"]}
        freed = {
            "Old versions": _remove([*old, *parameters.misfits.glob("*.html")]),
            "Cache": _remove([path for path in parameters.cache.glob("*") if path.name not in needed]),
            "Unfinished work": _remove([path for path in parameters.work.glob("*") if path.name != "runs"]),
        }
    log.info("Freed %.0f MB.", sum(freed.values()))
    section = Section("Freed", header=["What", "MB"], rows=[(what, round(size)) for what, size in freed.items()])
    return render(f"Pruning {parameters.output}", [section], False), {"megabytes": freed}


def _versions(output: Path) -> dict[Path, list[Path]]:
    """Each catalog entry's versions, the oldest first."""
    found = defaultdict(list)
    for path in sorted(_version_folders(output)):
        found[path.parent].append(path)
    return found


def _version_folders(output: Path) -> Iterator[Path]:
    """Not those of 03_primary, in which people keep their labels."""
    for layer in ("02_intermediate", "05_model_input", "06_models", "07_model_output", "08_reporting"):
        for pipeline in (path for path in (output / layer).glob("*") if path.name != "cache"):
            yield from (
                path for depth in ("*/*", "*/*/*") for path in pipeline.glob(depth) if _VERSION.fullmatch(path.name)
            )


def _remove(paths: list[Path]) -> float:
    size = sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return size / 1e6
