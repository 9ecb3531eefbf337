"""When a pipeline has ended, its results are copied into the plain folder of their field or their model."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from kedro.io import DataCatalog

from weedsight.app import newest
from weedsight.data import s3
from weedsight.datasets.atomic import AtomicDataset
from weedsight.pipelines.map import by_name

OF_MODELS = {"evaluate": "evaluation", "predict": "predictions", "export": "onnx"}
FILES = ("data_report", "report", "metrics", "predictions", "onnx_files", "prescription", "tables", "change")
OF_TRIALS = {"plots": "plots", "compare": "change"}


def copy_newest(name: str, outputs: set[str], catalog: DataCatalog, output: Path) -> Iterator[Path]:
    """Copy the results of one pipeline, and yield each folder that got some."""
    paths = [cast(AtomicDataset, catalog[entry]).path for part in FILES if (entry := f"{name}.{part}") in outputs]
    files, folder = list(filter(Path.is_file, paths)), next(filter(Path.is_dir, paths), None)
    if name == "map" and "scout.model_version" in outputs:
        yield from copy_newest("scout", outputs, catalog, output)
    if name in ("map", "prescribe"):
        for part, weed_map in by_name(catalog.load("map.weed_map"), catalog.load("source_flight")).items():
            field = newest.field_folder(output, weed_map.record().source)
            newest.withdraw(field / "prescription")  # One from an older map must not lie beside a newer.
            title, original = ("prescription", folder / part) if folder else ("map", weed_map.folder)
            newest.replace_with_copy(field / title, original, files)
            yield field
    elif name in OF_TRIALS:
        field = newest.field_folder(output, s3.display_name(catalog.load("source_flight").location))
        newest.replace_with_copy(field / OF_TRIALS[name], folder, files)
        yield field
    elif name in OF_MODELS or f"{name}.model_version" in outputs:
        for model in catalog.load(f"{name}.{'model_in_use' if name in OF_MODELS else 'model_version'}").values():
            if model.is_registered:
                target = output / "models" / re.sub(r"[^\w-]", "_", model.name.partition("/")[0])
                title, contents = (OF_MODELS[name], folder) if name in OF_MODELS else ("model", model.folder)
                newest.replace_with_copy(target / title, contents, files)
                yield target
