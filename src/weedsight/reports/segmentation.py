"""Reports on a segmenter: its scores, its errors, its training and its predictions."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from weedsight.metrics.saliency import NAMES
from weedsight.metrics.segmentation import FOUND_SHARE
from weedsight.models.card import SavedModel
from weedsight.reports import pictures
from weedsight.reports.page import Section, cell

NINE = ("S", "Weighted F", "MAE", "Adaptive E", "Mean E", "Max E", "Adaptive F", "Mean F", "Max F")
Scores = Mapping[str, Any]


def headline(scores: Scores) -> str:
    interval = scores["weed_iou_interval"]
    return cell(scores["weed_iou"]) + (" (95% interval {:.3f} to {:.3f})".format(*interval) if interval else "")


def score_sections(evaluations: Mapping[str, Scores]) -> list[Section]:
    """`evaluations` holds one for each network; the first is shown in detail."""
    scores = {name: evaluation["scores"] for name, evaluation in evaluations.items()}
    name, first = next(iter(scores.items()))
    summary = [[n, headline(s), s["weeds_found"], s["miou"], s["accuracy"], s["threshold"]] for n, s in scores.items()]
    method = (
        f"Pixels of {first['images']} images are pooled at full resolution; the interval comes from resampling images. "
        f"Of the {first['weed_plants']} labelled weeds, one is found when {FOUND_SHARE:.0%} of it is called weed."
    )
    kinds = ("iou", "precision", "recall", "f1")
    worst = [
        (image["picture"], f"{image['name']}: {image['false']:,} false and {image['missed']:,} missed weed pixels")
        for image in evaluations[name]["worst"]
    ]
    return [
        Section("Scores", [method], ["Network", "Weed IoU", "Weeds found", "mIoU", "Accuracy", "Threshold"], summary),
        Section(
            f"By class ({name})",
            header=["Class", "IoU", "Precision", "Recall", "F1"],
            rows=[[plant, *(first[kind][plant] for kind in kinds)] for plant in first["iou"]],
        ),
        Section(
            "The paper's nine scores",
            header=["Network", *NINE],
            rows=[[n, *(s[k] for k in NAMES)] for n, s in scores.items()],
        ),
        Section("Errors, worst first", ["White is a weed found, red a false weed, blue a missed one."], pictures=worst),
    ]


def training_section(model: SavedModel) -> Section:
    runs = {quality: json.loads(model.history(quality).read_bytes()) for quality in model.card.networks}
    rows = [
        [quality, run["step"], f"{run['seconds'] / 60:.1f}", *model.card.networks[quality].validation.values()]
        for quality, run in runs.items()
    ]
    charts = []
    for key, label in (("loss", "Training loss"), ("weed_iou", "Validation weed IoU")):
        lines = {
            str(q): ([at["step"] for at in r["history"]], [at[key] for at in r["history"]]) for q, r in runs.items()
        }
        charts.append((pictures.chart(lines, "Step", label), label))
    text = ["Validation alone chose the checkpoint and the threshold."]
    text.append(f"Mapping takes the {model.quality(None, prefer_fast=True)} network by default.")
    return Section(
        "Training",
        text,
        ["Network", "Steps", "Minutes", "Val. weed IoU", "Val. weeds found", "Val. mIoU"],
        rows,
        charts,
    )


def ablation_sections(tables: Mapping[str, Sequence[str]], arms: Mapping[str, Scores]) -> list[Section]:
    sections = []
    for title, names in tables.items():
        scored = {name: arms[name] for name in names if "scores" in arms[name]}
        rows = [
            [n, a["steps"], headline(a["scores"]), *(a["scores"][k] for k in ("weeds_found", *NAMES))]
            for n, a in scored.items()
        ]
        skipped = [f"{name} was left out: {arms[name]['skipped']}" for name in names if name not in scored]
        shown = [(arm["worst"][0]["picture"], f"{name}, on its worst image") for name, arm in scored.items()]
        sections.append(Section(title, skipped, ["Arm", "Steps", "Weed IoU", "Weeds found", *NINE], rows, shown))
    return sections


def prediction_sections(model: SavedModel, results: Sequence[Scores]) -> list[Section]:
    classes = model.card.classes
    shown = [(result["picture"], result["name"]) for result in results if "picture" in result]
    rows = [[result["name"], *(f"{share:.2%}" for share in result["cover"].values())] for result in results]
    return [
        Section("Predictions", [pictures.legend(classes)], pictures=shown),
        Section("Cover", header=["Image", *(plant.name for plant in classes)], rows=rows),
    ]
