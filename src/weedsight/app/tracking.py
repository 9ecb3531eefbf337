"""A run records its parameters, inputs, scores and reports in MLflow."""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import mlflow
import pandas as pd
from PIL import Image

from weedsight.reports.pictures import decoded

EXPERIMENT_KIND = "mlflow.experimentKind"


def flat(values: Mapping[str, Any]) -> dict[str, Any]:
    record = pd.json_normalize(dict(values)).to_dict("records")
    return {re.sub(r"[^\w. -]|\.(?=\.)", "_", str(key)): value for key, value in (record[0] if record else {}).items()}


def name_run(default: str, name: str) -> None:
    """Rename a run that has the `default` name, and have its experiment open on runs rather than on LLM traces."""
    run = mlflow.get_run(run_id()).info
    if run.run_name == default:
        mlflow.set_tag("mlflow.runName", name)
    if EXPERIMENT_KIND not in mlflow.get_experiment(run.experiment_id).tags:
        mlflow.MlflowClient().set_experiment_tag(run.experiment_id, EXPERIMENT_KIND, "custom_model_development")


def log_parameters(values: Mapping[str, Any]) -> None:
    """Log settings one by one, as they would be typed. Leave out those that are unset, or that are logged already."""
    logged = mlflow.get_run(run_id()).data.params
    mlflow.log_params({key: _typed(v) for key, v in flat(values).items() if v is not None and key not in logged})


def _typed(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_typed, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def log_input(source: str, fingerprint: str, context: str) -> None:
    """Record a source as a data set of the run. `context` says what it was used for, such as `training`."""
    from mlflow.data.http_dataset_source import HTTPDatasetSource
    from mlflow.data.meta_dataset import MetaDataset

    address = HTTPDatasetSource(source if "://" in source else Path(source).as_uri())
    mlflow.log_input(MetaDataset(address, PurePath(source).name, fingerprint), context)  # type: ignore[abstract]


def run_id() -> str:
    return (mlflow.active_run() or mlflow.start_run()).info.run_id


def logger_of(part: str) -> Callable[[Mapping[str, Any], int], None]:
    return lambda scores, step: log_scores({part: scores}, step)


def log_scores(scores: Mapping[str, Any], step: int | None = None) -> None:
    mlflow.log_metrics({key: value for key, value in flat(scores).items() if isinstance(value, int | float)}, step)


def log_pictures(prefix: str, pictures: Sequence[tuple[str, str]]) -> None:
    for number, (uri, _) in enumerate(pictures, 1):
        mlflow.log_image(Image.open(io.BytesIO(decoded(uri))), f"{prefix}_{number}.jpg")


@contextmanager
def watching_the_machine(stage: str) -> Iterator[None]:
    """Record the load on processor, memory and GPU."""
    from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

    monitor = SystemMetricsMonitor(run_id(), sampling_interval=10, node_id=stage)
    monitor.start()
    try:
        yield
    finally:
        monitor.finish()
