"""Reports on a segmenter: its scores and its errors."""

from collections.abc import Mapping

from weedsight.metrics.saliency import NAMES
from weedsight.metrics.segmentation import FOUND_SHARE
from weedsight.reports.page import Scores, Section, cell, with_interval

NINE = ("S", "Weighted F", "MAE", "Adaptive E", "Mean E", "Max E", "Adaptive F", "Mean F", "Max F")


def headline(scores: Scores) -> str:
    return f"Weed IoU {with_interval(scores, 'weed_iou')}, mIoU {cell(scores['miou'])}"


def score_sections(evaluations: Mapping[str, Scores]) -> list[Section]:
    """`evaluations` holds one for each network; the first is shown in detail."""
    scores = {name: evaluation["scores"] for name, evaluation in evaluations.items()}
    name, first = next(iter(scores.items()))
    summary = [
        [n, with_interval(s, "weed_iou"), s["weeds_found"], s["miou"], s["accuracy"], s["threshold"]]
        for n, s in scores.items()
    ]
    method = (
        f"Pixels of {first['images']} images are pooled at full resolution. The 95% interval resamples images. "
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
