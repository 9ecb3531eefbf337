"""Reports on a detector."""

from collections.abc import Mapping

from weedsight.metrics.detection import FOUND_SHARE, MOST_PER_CLASS, TWELVE
from weedsight.reports.page import Scores, Section, cell

SIZES = ("small", "medium", "large")
TITLES = ["mAP", "mAP at IoU 0.5", "mAP at IoU 0.75", *(f"mAP, {size} plants" for size in SIZES)]
TITLES += [*(f"Recall with {n} boxes" for n in (1, 10, 100)), *(f"Recall, {size} plants" for size in SIZES)]


def headline(scores: Scores) -> str:
    return f"mAP {cell(scores['map'])}, mAP50 {cell(scores['map50'])}, weeds found {cell(scores['weeds_found'])}"


def score_sections(evaluations: Mapping[str, Scores]) -> list[Section]:
    """`evaluations` holds one for each set of images, side by side. The last is shown in detail."""
    scores, last = {name: one["scores"] for name, one in evaluations.items()}, list(evaluations.values())[-1]
    titles = {**dict(zip(TWELVE, TITLES, strict=True)), "weeds_found": "Weeds found", "images": "Images"}
    text = [
        f"COCO's twelve figures. A weed is found when a box that is called weed, with a confidence of "
        f"{last['scores']['threshold']:g} or more, covers {FOUND_SHARE:.0%} of its own."
    ]
    if crowded := sum(s["crowded_images"] for s in scores.values()):
        text.append(f"mAP is too low: COCO scores {MOST_PER_CLASS} plants of a class, and {crowded} images hold more.")
    columns = {"ap": "AP", "ap50": "AP50", "support": "plants"}
    by_class = [[plant, *(s[key][plant] for s in scores.values() for key in columns)] for plant in last["scores"]["ap"]]
    worst = [(image["picture"], f"{image['name']}: {image['missed']} weeds missed") for image in last["worst"]]
    return [
        Section(
            "Detector",
            text,
            ["", *scores],
            [[title, *(s[key] for s in scores.values())] for key, title in titles.items()],
        ),
        Section(
            "Boxes by species",
            header=["Class", *(f"{n}: {c}" for n in scores for c in columns.values())],
            rows=by_class,
        ),
        Section(
            "Missed weeds, worst first",
            [f"Labels are on the left, found plants on the right. {last['legend']}"],
            pictures=worst,
        ),
    ]
