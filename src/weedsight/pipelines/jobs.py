"""Training jobs are made from a node's inputs, and run as the arms of a comparison."""

import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict

from weedsight.app import tracking
from weedsight.core.card import SavedModel
from weedsight.core.files import atomic_write
from weedsight.core.workspace import Workspace
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.job import Job
from weedsight.reports.scores import gallery_section
from weedsight.tasks.evaluation import on_test_set

log = logging.getLogger(__name__)


class RunSettings(TypedDict):
    """Every node that trains takes these. With no `minutes`, the recipe's own limit holds."""

    minutes: float | None
    seed: int
    output: Workspace


def new_job(
    images: Manifest,
    recipe: Any,
    base: SavedModel | None,
    run: RunSettings,
    share: float = 1,
    prior: SavedModel | None = None,
) -> Job[Any]:
    """Make a job with a `share` of the time. Its checkpoints are kept until the whole run has succeeded."""
    minutes, output = (run["minutes"] or 0) * share or None, run["output"]
    job = Job(images, recipe, run["seed"], minutes, base, output.work / "checkpoints", prior)
    output.cleanups.append(job.forget)
    return job


def kept_model(job: Job[Any], train: Callable[..., SavedModel], name: str) -> SavedModel:
    """Train a model that only serves another. It is kept beside its job's checkpoints, for a run that goes on."""
    if not (kept := job.workspace / name).exists():
        with atomic_write(kept) as folder:
            folder.mkdir()
            train(job, folder, tracking.logger_of(name))
    return SavedModel.open(kept)


def arm_result(name: str, job: Job[Any], train: Callable[..., SavedModel]) -> dict[str, Any]:
    """Return an arm's `steps` and `minutes`, its scores under `test` and `val`, and a picture of its `worst` error.

    A result is kept beside its job's checkpoints, so equal arms train once, and a killed comparison goes on.
    That an arm finds no weeds is a result of the comparison, and no fault.
    """

    if not (kept := job.workspace / "arm.json").exists():
        log.info("Arm %s", name)
        with TemporaryDirectory() as scratch, atomic_write(kept) as path:
            model = train(job, Path(scratch), tracking.logger_of(name))
            test, history = on_test_set(model, job.manifest), model.progress("best")
            worst = gallery_section(test.galleries[0]._replace(examples=test.galleries[0].examples[:1])).pictures
            scores = {"test": test.scores, "val": model.card.networks["best"].validation, "worst": worst}
            path.write_text(json.dumps(scores | {"steps": history["step"], "minutes": history["seconds"] / 60}))
    result = json.loads(kept.read_bytes())
    tracking.log_scores({"test": {name: result["test"]}})
    return result


def arm_scores(arms: Mapping[str, dict[str, Any]], stage: str) -> dict[str, Any]:
    """Give each arm's scores on `test` or `val`, with its other figures beside them."""
    return {
        name: arm.get(stage, {}) | {key: value for key, value in arm.items() if key not in ("test", "val", "worst")}
        for name, arm in arms.items()
    }


def table_scores(tables: Mapping[str, Mapping[str, dict[str, Any]]]) -> dict[str, Any]:
    return {stage: {title: arm_scores(arms, stage) for title, arms in tables.items()} for stage in ("test", "val")}
