"""This module shows any task's scores as tables and charts, and its examples as pictures."""

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np

from weedsight.core.boxes import LabelledBoxes
from weedsight.core.card import Quality, SavedModel
from weedsight.metrics import saliency
from weedsight.reports import pictures
from weedsight.reports.meanings import MEANINGS
from weedsight.reports.page import Scores, Section, cell, sentence
from weedsight.tasks.base import Evaluation
from weedsight.tasks.examples import ClassMask, Gallery, WeedErrors
from weedsight.tasks.loading import task_of

SIZES = ("small", "medium", "large")
SALIENCY_TITLES = ("S", "Weighted F", "MAE", "Adaptive E", "Mean E", "Max E", "Adaptive F", "Mean F", "Max F")
TITLES = {
    **dict(zip(saliency.NAMES, SALIENCY_TITLES, strict=True)),
    **{f"map_{size}": f"mAP, {size} plants" for size in SIZES},
    **{f"recall_{size}": f"Recall, {size} plants" for size in SIZES},
    **{f"recall_{count}": f"Recall with {count} boxes" for count in (1, 10, 100)},
    "micro_auprc": "Micro AUPRC",
    "map_over_iou": "mAP at IoU 0.5 to 0.95",
    "unknown": "Called unknown",
    "support": "Plants",
}
_SPELLINGS = {word.lower(): word for word in ("IoU", "mIoU", "F1", "AUC", "AP", "AP50", "mAP", "mAP50", "mAP75")}


def score_title(key: str) -> str:
    first, *others = key.split("_")
    words = [_SPELLINGS.get(first, first.title()), *(_SPELLINGS.get(word, word) for word in others)]
    return TITLES.get(key, " ".join(words))


def explained(keys: Iterable[str]) -> str:
    """Say what the scores in a table's columns mean."""
    return " ".join(f"{score_title(key)}: {MEANINGS[key]}." for key in keys if key in MEANINGS)


def with_interval(scores: Scores, key: str, plant: str | None = None) -> str:
    """Write a score, of one class if a `plant` is named, with its interval if it has one."""
    value, interval = scores[key], scores.get(f"{key}_interval")
    if plant is not None:
        value, interval = value[plant], interval and interval[plant]
    return cell(value) + (" ({:.3f} to {:.3f})".format(*interval) if interval else "")


def headline(scores: Scores, model: SavedModel) -> str:
    keys = task_of(model.card.task).main_scores
    return ", ".join(f"{score_title(key)} {with_interval(scores, key)}" for key in keys)


def score_sections(
    title: str, evaluations: Mapping[str, Evaluation], model: SavedModel, detailed: str | None = None
) -> list[Section]:
    """Set a model's evaluations side by side, main scores first. The last, or the `detailed` one, is shown in full."""
    columns, main_scores = {name: one.scores for name, one in evaluations.items()}, task_of(model.card.task).main_scores
    last = evaluations[detailed or list(evaluations)[-1]]
    shown = {key: value for key, value in last.scores.items() if not key.endswith("_interval")}
    others = [key for key, value in shown.items() if not (isinstance(value, dict | list) or key in main_scores)]

    def table(keys: Iterable[str]) -> list[list[str]]:
        figures = {key: [with_interval(scores, key) for scores in columns.values()] for key in keys}
        return [
            [score_title(key), *row, sentence(MEANINGS[key]) if key in MEANINGS else ""] for key, row in figures.items()
        ]

    header = ["Score", *columns, "Meaning"]
    sections = [
        Section(title, [last.method], header, table(main_scores)),
        Section(f"{title}: {len(others)} more figures", header=header, rows=table(others), folded=True),
    ]
    if by_class := [key for key, value in shown.items() if isinstance(value, dict)]:
        pairs, classes = list(product(columns, by_class)), list(shown[by_class[0]])
        header = ["Class", *(f"{name}: " * (len(columns) > 1) + score_title(key) for name, key in pairs)]
        rows = [[plant, *(with_interval(columns[name], key, plant) for name, key in pairs)] for plant in classes]
        confusions = {name: np.array(one["confusion"]) for name, one in columns.items() if "confusion" in one}
        charts = [(pictures.matrix(confusion, classes), name) for name, confusion in confusions.items()]
        if last.curves:
            charts.append((pictures.chart(last.curves, *last.curve_axes), f"{last.curve_axes[1]} of each class"))
        sections.append(Section(f"{title}, by class", [explained(by_class)], header, rows, charts, folded=True))
    return [*sections, *map(gallery_section, last.galleries)]


def network_sections(title: str, evaluations: Mapping[Quality, Evaluation], model: SavedModel) -> list[Section]:
    """Show the scores of a model's networks. The one that maps comes first, and is shown in full."""
    if len(evaluations) == 1:
        return score_sections(title, {str(quality): one for quality, one in evaluations.items()}, model)
    maps = model.quality(None, prefer_fast=True)
    columns = {(first := f"{maps}, which maps"): evaluations[maps]}
    return score_sections(title, columns | {key: one for key, one in evaluations.items() if key != maps}, model, first)


def gallery_section(gallery: Gallery) -> Section:
    card, marks = gallery.card, [mark for example in gallery.examples for mark in example.marks]
    has_colours = any(isinstance(mark, ClassMask | LabelledBoxes) for mark in marks)
    are_plants = not has_colours and not any(isinstance(mark, WeedErrors) for mark in marks)
    shown = [(pictures.encoded(pictures.example(one, card, are_plants)), one.caption) for one in gallery.examples]
    text = [*filter(None, [gallery.text]), *[pictures.legend(card.classes)] * has_colours]
    return Section(gallery.title, text, pictures=shown, gallery=are_plants)
