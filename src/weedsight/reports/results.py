"""Reports on a model of any task: its scores, and its predictions."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType

from weedsight.core.card import Card
from weedsight.reports import pictures
from weedsight.reports.page import Scores, Section

PREDICTED = {"segment": "cover", "classify": "classes", "detect": "counts"}
PICKED = "These tiles are most worth labelling, the best first: the model is unsure of them, and they differ."
_MODULES = {"segment": "segmentation", "classify": "classification", "detect": "detection"}


def _reports_of(evaluation: Scores) -> ModuleType:
    return import_module(f"{__package__}.{_MODULES[evaluation.get('task', 'segment')]}")


def headline(evaluation: Scores) -> str:
    return _reports_of(evaluation).headline(evaluation["scores"])


def score_sections(evaluations: Mapping[str, Scores]) -> list[Section]:
    return _reports_of(next(iter(evaluations.values()))).score_sections(evaluations)


def prediction_sections(card: Card, results: Sequence[Scores], are_picked: bool) -> list[Section]:
    shown = [(result["picture"], result.get("caption", result["name"])) for result in results if "picture" in result]
    rows = [[one["name"], *(f"{v:.2%}" if isinstance(v, float) else v for v in one["row"].values())] for one in results]
    named = card.task == "classify"
    text = [PICKED] * are_picked + [pictures.legend(card.classes)] * (not named)
    return [
        Section("Predictions", text, pictures=shown, gallery=named),
        Section(PREDICTED[card.task].title(), header=["Image", *results[0]["row"]], rows=rows),
    ]
