"""This report shows a folder's predictions: pictures of the first few, and a row for each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from weedsight.checks.verdict import Verdict
from weedsight.core.card import Card
from weedsight.core.classes import weed_indices
from weedsight.reports.page import TONES, Decision, Section, counted
from weedsight.reports.scores import gallery_section
from weedsight.tasks.examples import Example, Gallery
from weedsight.tasks.loading import task_of
from weedsight.tasks.prediction import Prediction

SHOWN = 12
PICKED = "These tiles are most worth labelling, the best first: the model is unsure of them, and they differ."


class PredictionReport:
    def __init__(self, card: Card, are_picked: bool) -> None:
        self.task, self.summaries = task_of(card.task), dict[str, dict[str, Any]]()
        self._weeds = [card.classes[index - 1].name for index in weed_indices(card.classes)]
        self._examples: list[Example] = []
        self._gallery = Gallery("Predictions", PICKED * are_picked, card, self._examples)

    def add(self, name: str, read_pixels: Callable[[], np.ndarray], prediction: Prediction) -> None:
        summary = self.summaries[name] = prediction.summary()
        if len(self._examples) < SHOWN * (1 if self.task.finds_plants else 2):
            caption = name if self.task.finds_plants else f"{name}: {next(iter(summary.values()))}"
            self._examples.append(Example(caption, read_pixels(), [prediction.marks()]))

    def decision(self, verdict: Verdict, has_misfits: bool, are_drafts: bool) -> Decision:
        rows = self.summaries.values()
        if self.task.finds_plants:
            weedy = sum(any(row.get(name) for name in self._weeds) for row in rows)
        else:
            weedy = sum(row["class"] in self._weeds for row in rows)
        found = f"The model sees weeds in {weedy:,} of {counted(len(rows), 'image')}."
        found += " Some images are unlike those that it learned from." * has_misfits
        found += " Do not rely on it." * (verdict.grade == "unfit")
        rests_on = [f"The model is {verdict}.", "No labels checked these predictions."]
        step = "Look at the pictures below. To measure how right it is, label some and run `--pipeline=evaluate`."
        if are_drafts:
            step = "Correct the drafted labels in your labelling tool, and train on their folder."
        tone = "caution" if has_misfits and verdict.grade == "fit" else TONES[verdict.grade]
        return Decision(found, rests_on, step, tone)

    def sections(self) -> list[Section]:
        rows = [
            [name, *(f"{value:.2%}" if isinstance(value, float) else value for value in summary.values())]
            for name, summary in self.summaries.items()
        ]
        header = ["Image", *next(iter(self.summaries.values()))]
        return [gallery_section(self._gallery), Section(self.task.summary_name.title(), header=header, rows=rows)]
