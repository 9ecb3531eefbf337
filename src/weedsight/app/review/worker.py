"""The page has its pipelines run in a process of their own, which can load its libraries before it is needed."""

import asyncio
import logging
import multiprocessing
import multiprocessing.connection
import os
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from typing import Any

from weedsight.app import api
from weedsight.errors import WeedsightError

STAGES = {
    "": "Starting",
    "scout.survey_field": "Finding plants and rows",
    "scout.label_sample": "Choosing plants to learn from",
    "scout.train": "Learning",
    "map.map_field": "Mapping",
    "map.write_report": "Writing the report",
}


class Worker:
    """This runs one pipeline at a time."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._stage, self._turn = self._context.Value("i", 0), asyncio.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def start(self) -> ProcessPoolExecutor:
        if not self._pool:
            self._pool = ProcessPoolExecutor(1, self._context, _set_up, (self._stage,))
            self._pool.submit(_load_libraries)
        return self._pool

    @property
    def progress(self) -> tuple[str, float]:
        """Return what it is doing, and the share of the stages that are done."""
        return list(STAGES.values())[self._stage.value], self._stage.value / len(STAGES)

    async def run(self, pipeline: str, **parameters: Any) -> api.Run:
        async with self._turn:
            self._stage.value = 0
            try:
                return await asyncio.wrap_future(self.start().submit(_run, pipeline, parameters))
            except BrokenProcessPool as error:
                self._pool = None
                raise WeedsightError(
                    "The run was killed, perhaps for want of memory. Start it again to go on."
                ) from error


def _set_up(stage: Any) -> None:
    def end_with_the_page() -> None:
        multiprocessing.connection.wait([multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
        os._exit(1)

    def note_stage(record: logging.LogRecord) -> bool:
        if record.getMessage() in STAGES:
            stage.value = list(STAGES).index(record.getMessage())
        return True

    threading.Thread(target=end_with_the_page, daemon=True).start()
    logging.getLogger("weedsight.pipelines.hooks").addFilter(note_stage)


def _load_libraries() -> None:
    for name in (
        "mlflow",
        "openvino",
        "sklearn.ensemble",
        "torch._dynamo",
        "weedsight.mapping.mapper",
        "weedsight.pipeline_registry",
        "weedsight.reports.scouting",
        "weedsight.scouting.row_search",
        "weedsight.scouting.sample",
        "weedsight.scouting.teaching",
    ):
        import_module(name)


def _run(pipeline: str, parameters: dict[str, Any]) -> api.Run:
    try:
        return api.run(pipeline, **parameters)
    except WeedsightError as error:  # Some kinds cannot be sent to another process.
        raise WeedsightError(str(error)) from None
