"""Training and scoring the arms of a comparison."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from weedsight.app import tracking
from weedsight.core.card import SavedModel
from weedsight.core.files import atomic_write

if TYPE_CHECKING:
    from weedsight.engine.job import Job

log = logging.getLogger(__name__)


class Arms:
    """A result is kept beside its job's checkpoints, so equal arms train once, and a killed comparison goes on.

    That an arm finds no weeds is a result of the comparison, not a fault.
    """

    def __init__(self) -> None:
        self.jobs: list[Job[Any]] = []

    def result(self, name: str, job: "Job[Any]", train: Callable[..., SavedModel]) -> dict[str, Any]:
        """Its `steps` and `minutes`, its scores under `test` and `val`, and its `worst` error."""
        from weedsight.tasks.evaluation import on_test_set

        self.jobs.append(job)
        if not (kept := job.workspace / "result.json").exists():
            log.info("Arm %s", name)
            with TemporaryDirectory() as scratch, atomic_write(kept) as path:
                model = train(job, Path(scratch), tracking.logger_of(name))
                test = on_test_set(model, job.manifest)
                run = json.loads(model.history("best").read_bytes())
                result = {
                    "test": test["scores"],
                    "val": model.card.networks["best"].validation,
                    "worst": test["worst"][:1],
                }
                path.write_text(json.dumps(result | {"steps": run["step"], "minutes": run["seconds"] / 60}))
        result = json.loads(kept.read_bytes())
        tracking.log_scores({"test": {name: result["test"]}})
        return result

    @staticmethod
    def metrics(tables: dict[str, Any]) -> dict[str, Any]:
        """From results by table and arm to scores by set, table and arm. Their other figures go along."""

        def scores(arm: dict[str, Any], stage: str) -> dict[str, Any]:
            return arm.get(stage, {}) | {
                key: value for key, value in arm.items() if key not in ("test", "val", "worst")
            }

        return {
            stage: {title: {name: scores(arm, stage) for name, arm in arms.items()} for title, arms in tables.items()}
            for stage in ("test", "val")
        }
