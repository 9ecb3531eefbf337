"""This report shows a folder's predictions: pictures of the first few, and a row for each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from weedsight.core.card import Card
from weedsight.reports.page import Section
from weedsight.reports.scores import gallery_section
from weedsight.tasks.examples import Example, Gallery
from weedsight.tasks.loading import task_of
from weedsight.tasks.prediction import Prediction

SHOWN = 12
PICKED = "These tiles are most worth labelling, the best first: the model is unsure of them, and they differ."


class PredictionReport:
    def __init__(self, card: Card, are_picked: bool) -> None:
        self.task, self.summaries = task_of(card.task), dict[str, dict[str, Any]]()
        self._examples: list[Example] = []
        self._gallery = Gallery("Predictions", PICKED * are_picked, card, self._examples)

    def add(self, name: str, read_pixels: Callable[[], np.ndarray], prediction: Prediction) -> None:
        summary = self.summaries[name] = prediction.summary()
        if len(self._examples) < SHOWN * (1 if self.task.finds_plants else 2):
            caption = name if self.task.finds_plants else f"{name}: {next(iter(summary.values()))}"
            self._examples.append(Example(caption, read_pixels(), [prediction.marks()]))

    def sections(self) -> list[Section]:
        rows = [
            [name, *(f"{value:.2%}" if isinstance(value, float) else value for value in summary.values())]
            for name, summary in self.summaries.items()
        ]
        header = ["Image", *next(iter(self.summaries.values()))]
        return [gallery_section(self._gallery), Section(self.task.summary_name.title(), header=header, rows=rows)]
