"""Reports on a classifier."""

from collections.abc import Mapping

import numpy as np

from weedsight.reports import pictures
from weedsight.reports.page import Scores, Section, with_interval

KINDS = ("precision", "recall", "f1")


def headline(scores: Scores) -> str:
    return f"Accuracy {with_interval(scores, 'accuracy')}, macro F1 {with_interval(scores, 'macro_f1')}"


def score_sections(evaluations: Mapping[str, Scores]) -> list[Section]:
    """`evaluations` holds one for each set of plants, side by side. The last is shown in detail."""
    scores, last = {name: one["scores"] for name, one in evaluations.items()}, list(evaluations.values())[-1]
    classes = list(last["scores"]["support"])
    summary = [
        [name, s["plants"], *(with_interval(s, key) for key in ("accuracy", "macro_f1"))]
        + [s[key] for key in ("weeds_found", "calibration_error", "unknown")]
        for name, s in scores.items()
    ]
    method = (
        "Intervals are 95%, from resampling images. A weed is found when it is called any weed. The calibration error "
        'is the mean gap between confidence and accuracy. A plant that is called "unknown" is scored by its likeliest '
        "class."
    )
    header = ["Plants", "Count", "Accuracy", "Macro F1", "Weeds found", "Calibration error", "Called unknown"]
    columns = [f"{name}: {title}" for name in scores for title in ("precision", "recall", "F1", "AUC", "plants")]
    by_class = [[plant, *(value for s in scores.values() for value in _class_row(s, plant))] for plant in classes]
    for mean in ("macro", "weighted"):
        means = ([*(s[f"{mean}_{kind}"] for kind in (*KINDS, "auc")), s["plants"]] for s in scores.values())
        by_class.append([f"{mean.title()} mean", *(value for row in means for value in row)])
    matrices = [(pictures.matrix(np.array(s["confusion"]), classes), name) for name, s in scores.items()]
    lines = {plant: (np.linspace(0, 1, len(curve)), curve) for plant, curve in last["curves"].items()}
    mistakes = [(shown["picture"], shown["name"]) for shown in last["worst"]]
    sections = [
        Section("Classifier", [method], header, summary),
        Section("By species", header=["Class", *columns], rows=by_class),
        Section(
            "Confusion and ROC curves", pictures=[*matrices, (pictures.chart(lines, "False alarms", "Recall"), "ROC")]
        ),
        Section(
            "Mistakes, the surest first", [] if mistakes else ["There were none."], pictures=mistakes, gallery=True
        ),
    ]
    if "grad_cams" in last:
        text = "Red is where the network finds the class. If that is the soil, it has learned the place, not the plant."
        sections.append(Section("Grad-CAM", [text], pictures=last["grad_cams"], gallery=True))
    return sections


def _class_row(scores: Scores, plant: str) -> list[object]:
    f1 = with_interval({"f1": scores["f1"][plant], "f1_interval": scores["f1_interval"][plant]}, "f1")
    return [scores["precision"][plant], scores["recall"][plant], f1, scores["auc"][plant], scores["support"][plant]]
