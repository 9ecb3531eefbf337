"""A detector's scores on labelled images, and pictures of its worst errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weedsight.inference.boxes import Boxes
from weedsight.inference.finding import Finder
from weedsight.inference.views import View
from weedsight.labels.classes import IGNORE
from weedsight.metrics.detection import MOST_PER_CLASS, coco_scores, covered
from weedsight.reports import pictures

WORST_SHOWN = 8


def detections(view: View, finder: Finder, truth: View | None = None) -> tuple[list[np.ndarray], list[Boxes]]:
    """Each image's labelled boxes, and what is found on its labelled ground. `truth` may give the labels."""
    found, truth = [], truth or view
    for index in range(len(view)):
        boxes = view.found(index, finder)
        across, down = ((boxes.corners[:, :2] + boxes.corners[:, 2:]) / 2).astype(int).T
        found.append(boxes.where(truth.labels(index)[down, across] != IGNORE))
    return [truth.boxes(index) for index in range(len(view))], found


def box_scores(labelled: Sequence[np.ndarray], found: Sequence[Boxes], finder: Finder) -> dict[str, Any]:
    missed = np.concatenate([_missed_weeds(*pair, finder) for pair in zip(labelled, found, strict=True)])
    counts = np.array(
        [np.bincount(rows[:, 4].astype(int), minlength=len(finder.card.classes) + 1) for rows in labelled]
    )
    return coco_scores(labelled, found, finder.card.classes) | {
        "weeds_found": float(1 - missed.mean()) if len(missed) else None,
        "weed_plants": len(missed),
        "support": {plant.name: int(n) for plant, n in zip(finder.card.classes, counts.sum(0)[1:], strict=True)},
        "crowded_images": int((counts.max(1) > MOST_PER_CLASS).sum()),
        "threshold": finder.threshold,
        "images": len(labelled),
    }


def _missed_weeds(rows: np.ndarray, found: Boxes, finder: Finder) -> np.ndarray:
    return ~covered(rows[np.isin(rows[:, 4], finder.weeds) & (rows[:, 5] == 0)], finder.sure_weeds(found).corners)


def evaluate(view: View, finder: Finder) -> dict[str, Any]:
    """`scores`, and the `worst` images by missed weeds: labels on the left, found plants on the right."""
    labelled, found = detections(view, finder)
    missed, worst = [_missed_weeds(*pair, finder).sum() for pair in zip(labelled, found, strict=True)], []
    for index in np.argsort(missed, kind="stable")[::-1][:WORST_SHOWN].tolist():
        sure, rows = found[index].where(found[index].confidence >= finder.threshold), labelled[index]
        pixels, bands = view.manifest.array(index, "pixels"), view.manifest.about.bands
        drawn = [(rows[:, :4], rows[:, 4]), (sure.corners, finder.calls(sure)[0])]
        pair = np.hstack([pictures.boxed(pixels, bands, *boxes, view.card.classes) for boxes in drawn])
        name = view.manifest.table["name"].iat[index]
        worst.append({"name": name, "missed": int(missed[index]), "picture": pictures.encoded(pair)})
    return {"scores": box_scores(labelled, found, finder), "worst": worst, "legend": pictures.legend(view.card.classes)}
