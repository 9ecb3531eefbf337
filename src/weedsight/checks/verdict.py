"""A verdict tells whether a model is fit to spray by, from its validation scores and the weeds behind them."""

from pathlib import Path
from typing import Literal

import pandas as pd
import shapely

from weedsight.core.card import Quality, SavedModel
from weedsight.core.schema import Schema
from weedsight.metrics.segmentation import FOUND_SHARE

UNFIT_FOUND, UNFIT_SCORE = 0.5, 0.1
FIT_FOUND, FIT_SCORE, FIT_WEEDS = 0.8, 0.4, 30
_SCORES = {"weed_iou": "weed IoU", "map50": "mAP50", "macro_f1": "macro F1"}
_WORDS = {"fit": "fit to spray by", "doubtful": "doubtful", "unfit": "unfit to spray by"}


class Verdict(Schema):
    """This grades a model. `reason` is a clause that gives the figures, and says that they are from validation."""

    grade: Literal["fit", "doubtful", "unfit"]
    reason: str

    def __str__(self) -> str:
        return f"{_WORDS[self.grade]}: {self.reason}"


def least_share(share: float, count: int) -> float:
    """Return the least share that `count` trials show with 95% confidence, by Wilson's one-sided bound."""
    slack = 1.645**2 / max(count, 1)
    return (share + slack / 2 - (slack * share * (1 - share) + slack**2 / 4) ** 0.5) / (1 + slack) if count else 0


def judged(validation: dict[str, float], weeds: int, caveat: str | None = None) -> Verdict:
    """Grade validation scores. With a `caveat` on its labels, validation cannot show that a model is fit."""
    if not weeds or "weeds_found" not in validation:
        return Verdict(grade="doubtful", reason="it is not known to have been validated on any weed")
    found, least = validation["weeds_found"], least_share(validation["weeds_found"], weeds)
    reason = f"on its own validation images it found {found:.0%} of {weeds:,} weeds (at least {least:.0%}, 95% sure)"
    score = 1.0
    if key := next((key for key in _SCORES if key in validation), None):
        score = validation[key]
        reason += f", at a {_SCORES[key]} of {score:.2f}"
    if found < UNFIT_FOUND or score < UNFIT_SCORE:
        return Verdict(grade="unfit", reason=reason)
    caveat = caveat or ("so few weeds show little" if weeds < FIT_WEEDS else None)
    is_fit = least >= FIT_FOUND and score >= FIT_SCORE and not caveat
    return Verdict(grade="fit" if is_fit else "doubtful", reason="; ".join(filter(None, [reason, caveat])))


def verdict_on(model: SavedModel, quality: Quality = "best") -> Verdict:
    """Judge one network of a model. A classifier whose dense form is unfit is unfit too."""
    card, network = model.card, model.card.networks[quality]
    if card.taught_by:
        taught = " and ".join(card.taught_by)
        return Verdict(grade="doubtful", reason=f"it goes by a flight's {taught}, and no labels have checked it")
    if model.dense_form and (dense := verdict_on(model.dense_form)).grade == "unfit":
        return dense
    weeds, holdout = network.validation_weeds, model.holdout(quality)
    if weeds is None:
        weeds = int((pd.read_parquet(holdout)["kind"] == "labelled").sum()) if holdout.exists() else 0
    if card.partly_labelled:
        # Its false weeds come from all the ground and its true ones from a part, so no score is fair.
        found = {key: value for key, value in network.validation.items() if key not in _SCORES}
        return judged(found, weeds, "only some of their plants are labelled")
    return judged(network.validation, weeds, "those images show crop and weeds apart" if card.pure_plots else None)


def verdict_from_holdout(path: Path, threshold: float) -> Verdict:
    """Judge the model of a map of format 1, which kept no figures but the weeds of its validation images."""
    table = pd.read_parquet(path)
    labelled = table[table["kind"] == "labelled"]
    found = table[(table["kind"] == "found") & (table["confidence"] >= threshold)]
    by_image = {image: shapely.union_all(shapely.from_wkb(own["geometry"])) for image, own in found.groupby("image")}
    weeds = zip(labelled["image"], map(shapely.from_wkb, labelled["geometry"]), strict=True)
    shares = [shapely.intersects(by_image.get(image), shapely.get_parts(points)).mean() for image, points in weeds]
    return judged({"weeds_found": sum(share >= FOUND_SHARE for share in shares) / max(len(shares), 1)}, len(shares))
