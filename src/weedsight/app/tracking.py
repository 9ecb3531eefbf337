"""What a run records in MLflow."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import mlflow

from weedsight.app.parameters import Parameters


def flat(values: Mapping[str, Any]) -> dict[str, Any]:
    import pandas as pd

    record = pd.json_normalize(dict(values)).to_dict("records")
    return {re.sub(r"[^\w. -]|\.(?=\.)", "_", str(key)): value for key, value in (record[0] if record else {}).items()}


def log_run(parameters: Parameters, recipe: str) -> None:
    shared = {"source", "test", "base", "minutes", "seed", "split", "gan"}
    log_parameters(parameters.model_dump(include={*shared, recipe, *["restorer"] * bool(parameters.scales(recipe))}))


def log_parameters(values: Mapping[str, Any]) -> None:
    """Those that an earlier pipeline of the same run has logged stay as they are."""
    logged = mlflow.get_run(run_id()).data.params
    mlflow.log_params({key: value for key, value in flat(values).items() if key not in logged})


def run_id() -> str:
    return (mlflow.active_run() or mlflow.start_run()).info.run_id


def logger_of(part: str) -> Callable[[Mapping[str, Any], int], None]:
    return lambda scores, step: log_scores({part: scores}, step)


def log_scores(scores: Mapping[str, Any], step: int | None = None) -> None:
    mlflow.log_metrics({key: value for key, value in flat(scores).items() if isinstance(value, int | float)}, step)


def log_report(page: str, name: str, images: Mapping[str, str] | None = None) -> None:
    """`images` are data URIs by name."""
    from PIL import Image

    from weedsight.reports.pictures import decoded

    mlflow.log_text(page, f"{name}.html")
    for title, uri in (images or {}).items():
        mlflow.log_image(Image.open(io.BytesIO(decoded(uri))), f"{name}/{title}.jpg")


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
