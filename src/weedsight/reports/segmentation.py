"""Reports on a segmenter: its scores and its errors."""

from collections.abc import Mapping

from weedsight.metrics.saliency import NAMES
from weedsight.metrics.segmentation import FOUND_SHARE
from weedsight.reports import pictures
from weedsight.reports.page import Scores, Section, cell, with_interval

NINE = ("S", "Weighted F", "MAE", "Adaptive E", "Mean E", "Max E", "Adaptive F", "Mean F", "Max F")


def headline(scores: Scores) -> str:
    return f"mIoU {cell(scores['miou'])}, weed IoU {with_interval(scores, 'weed_iou')}"


def score_sections(evaluations: Mapping[str, Scores]) -> list[Section]:
    """`evaluations` holds one for each network; the first is shown in detail."""
    scores = {name: evaluation["scores"] for name, evaluation in evaluations.items()}
    name, first = next(iter(evaluations.items()))
    summary = [
        [n, with_interval(s, "weed_iou"), s["weeds_found"], s["miou"], s["accuracy"], s["threshold"]]
        for n, s in scores.items()
    ]
    header = ["Network", "Weed IoU", "Weeds found", "mIoU", "Accuracy", "Threshold"]
    nine = [[n, *(s[k] for k in NAMES)] for n, s in scores.items()]
    return [
        Section("Scores", [_method(first["scores"])], header, summary),
        _by_class(first, f"By class ({name})"),
        Section("The paper's nine scores", header=["Network", *NINE], rows=nine),
        _errors(first),
    ]


def species_sections(evaluation: Scores, prefix: str = "") -> list[Section]:
    """They lead with mIoU, since the background alone makes most of the pixel accuracy."""
    scores = evaluation["scores"]
    titles = {"miou": "mIoU", "weeds_found": "Weeds found", "accuracy": "Pixel accuracy", "macro_map": "Macro mAP"}
    titles |= {"micro_auprc": "Micro AUPRC", "map_over_iou": "mAP at IoU 0.5 to 0.95"}
    return [
        Section(f"{prefix}Scores", [_method(scores)], list(titles.values()), [[scores[key] for key in titles]]),
        _by_class(evaluation, f"{prefix}By class"),
        _errors(evaluation),
    ]


def _method(scores: Scores) -> str:
    return (
        f"Pixels of {scores['images']} images are pooled at full resolution; an interval is 95%, from resampling them. "
        f"Of the {scores['weed_plants']} labelled weeds, one is found when {FOUND_SHARE:.0%} of it is called weed."
    )


def _by_class(evaluation: Scores, title: str) -> Section:
    scores, titles = (
        evaluation["scores"],
        {"iou": "IoU", "precision": "Precision", "recall": "Recall", "f1": "F1", "ap": "AP"},
    )
    rows = [[plant, *(scores.get(kind, {}).get(plant) for kind in titles)] for plant in scores["iou"]]
    chart = pictures.chart(evaluation.get("curves", {}), "Recall", "Precision"), "Precision against recall, by pixel"
    return Section(title, header=["Class", *titles.values()], rows=rows, pictures=[chart])


def _errors(evaluation: Scores) -> Section:
    text = ["White is a weed found, red a false weed, blue a missed one."]
    if legend := evaluation.get("legend"):
        text.append(f"The labels and the prediction follow. {legend}")
    worst = [
        (image["picture"], f"{image['name']}: {image['false']:,} false and {image['missed']:,} missed weed pixels")
        for image in evaluation["worst"]
    ]
    return Section("Errors, worst first", text, pictures=worst)
