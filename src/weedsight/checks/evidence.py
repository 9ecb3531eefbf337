"""Predictions are checked here against independent evidence: what is green, and how the training plants look."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from weedsight.checks.colour import Spot
from weedsight.core.card import Card, KnownPlants
from weedsight.data.imagery.photos import crop_box
from weedsight.data.imagery.traits import points_on_leaves, traits
from weedsight.data.imagery.vegetation import around, has_vegetation_index
from weedsight.metrics.segmentation import class_mask

AGREEMENT = 0.7
"""A model must agree with what is green at least this share as well as its labels did."""
LEAST_GROUND, FEWEST_PIXELS = 0.005, 1000
"""A disagreement, or a stand, on less of the ground or fewer pixels proves nothing."""
MOST_UNSURE, NEAREST_IF_UNSURE = 0.4, 1.25
"""A model that gives this share of the leaves from 10% to 90% for weed fits only plants this near to its own."""
FURTHEST, FURTHEST_IN_ONE_PHOTO = 2.0, 2.6
"""Plants are of another kind or stage where they lie this many usual distances from the training plants."""
POINTS, FEWEST_POINTS, FULL_WEIGHT = 24, 16, 0.1
"""A spot weighs by its leaves, but only up to `FULL_WEIGHT` of its ground, so that a grass verge decides nothing."""


class PredictedMasks(NamedTuple):
    """These masks show the predicted `plants` and `weeds`, and where the model is `unsure` whether it sees a weed."""

    plants: np.ndarray
    weeds: np.ndarray
    unsure: np.ndarray
    are_boxes: bool = False

    @classmethod
    def of_pixels(cls, classes: np.ndarray, weed_probability: np.ndarray, weeds: list[int]) -> PredictedMasks:
        return cls(classes > 0, class_mask(classes, weeds), (weed_probability > 25) & (weed_probability < 230))

    @classmethod
    def of_boxes(cls, corners: np.ndarray, are_weeds: np.ndarray, shape: tuple[int, ...]) -> PredictedMasks:
        masks = np.zeros((3, *shape), bool)
        for box, is_weed in zip(corners, are_weeds, strict=True):
            for mask in masks[: 1 + is_weed]:
                crop_box(mask, box)[:] = True
        return cls(masks[0], masks[1], masks[2], are_boxes=True)

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> PredictedMasks:
        return PredictedMasks(change(self.plants), change(self.weeds), change(self.unsure), self.are_boxes)

    def within(self, part: tuple[slice, slice]) -> PredictedMasks:
        return self.changed(lambda mask: mask[part].copy())


@dataclass(frozen=True)
class Evidence:
    """This holds one spot, the model's predictions on it, and how many `points` of its leaves to describe."""

    card: Card
    spot: Spot
    found: PredictedMasks
    points: int

    @cached_property
    def false_plants(self) -> np.ndarray:
        return self.found.plants & self.spot.seen & ~around(self.spot.plants.green)

    @cached_property
    def counts(self) -> dict[str, int]:
        seen, leaves, false = self.spot.seen, self.spot.plants.leaves, self.false_plants
        masks = {"ground": seen, "leaves": leaves, "missed": self.missed_leaves, "unsure": leaves & self.found.unsure}
        masks |= {"plants": self.found.plants & seen, "false plants": false}
        masks |= {"weeds": self.found.weeds & seen, "false weeds": self.found.weeds & false}
        return {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}

    @property
    def weight(self) -> float:
        return 1 / max(self.counts["leaves"] / self.counts["ground"] / FULL_WEIGHT, 1)

    @cached_property
    def missed_leaves(self) -> np.ndarray:
        return self.spot.plants.leaves & ~around(self.found.plants)

    @cached_property
    def distances(self) -> np.ndarray:
        """Return the distance from each point on its leaves to the most similar one in the training images."""
        if not (known := self.card.familiar.plants) or not known.traits:
            return np.empty(0)
        rows = traits(self.spot.pixels, self.spot.plants, points_on_leaves(self.spot.plants.leaves, self.points))
        return distances(rows, np.array(known.traits), np.array(known.spread)).min(1)


def evidence_of(card: Card, spots: list[Spot], findings: list[PredictedMasks], points: int = POINTS) -> list[Evidence]:
    """Pair spots with their predictions, but not those whose colour tells nothing: one band, or no soil."""
    pairs = zip(spots, findings, strict=True) if has_vegetation_index(card.band_names) else ()
    return [Evidence(card, spot, found, points) for spot, found in pairs if spot.seen.any() and spot.shows_soil(card)]


def doubts_from(evidence: Sequence[Evidence], one_photo: bool = False) -> list[str]:
    """Say how the model does not fit. `one_photo` may show few plants of a kind, and so gets more leeway."""
    if not evidence:
        return []
    known, doubts = _known_plants(evidence[0].card, evidence[0].found.are_boxes), []
    total = {name: sum(one.weight * one.counts[name] for one in evidence) for name in evidence[0].counts}
    least = max(LEAST_GROUND * total["ground"], FEWEST_PIXELS)

    def too_few(wrong: str, of: str, usual: float) -> str | None:
        right = 1 - total[wrong] / max(total[of], 1)
        return f"{right:.0%}" if total[wrong] >= least and right < AGREEMENT * usual else None

    if share := too_few("false weeds", "weeds", known.weeds_green_share):
        doubts.append(f"only {share} of what the model calls weed is green: it takes soil for weeds")
    elif share := too_few("false plants", "plants", known.green_share):
        doubts.append(f"only {share} of what the model calls plants is green: it takes soil for plants")
    # A model of weeds alone passes over the crop.
    if known.labelled_share >= AGREEMENT and (share := too_few("missed", "leaves", known.labelled_share)):
        doubts.append(f"the model finds only {share} of the green leaves: it takes plants for soil")
    if total["leaves"] < least:
        return doubts
    novelty = _median_distance(evidence) / known.usual_distance if known.traits else None
    if novelty and novelty > (FURTHEST_IN_ONE_PHOTO if one_photo else FURTHEST):
        how = f"its plants differ from the model's {novelty:.1f} times as much as those do among themselves"
        doubts.append(f"{how}, in colour, build and texture: it may be another crop or growth stage")
    unsure = total["unsure"] / total["leaves"]
    if unsure > MOST_UNSURE and not one_photo and (novelty is None or novelty > NEAREST_IF_UNSURE):
        doubts.append(f"the model cannot tell whether {unsure:.0%} of the leaves are weed or crop")
    return doubts


def _median_distance(evidence: Sequence[Evidence]) -> float:
    """Return the weighted median distance of leaves from the training plants, or 0 if too few were measured."""
    if len(every := np.concatenate([one.distances for one in evidence])) < FEWEST_POINTS:
        return 0
    weights = [one.weight * one.counts["leaves"] / len(one.distances) for one in evidence for _ in one.distances]
    return float(np.quantile(every, 0.5, weights=weights, method="inverted_cdf"))


def most_telling(evidence: Sequence[Evidence], count: int) -> list[Evidence]:
    """Return the spots where the model is most wrong and, after those, the ones with most leaves."""

    def wrong(one: Evidence) -> float:
        return float(one.false_plants.mean() + one.missed_leaves.mean() + one.spot.plants.leaves.mean() / 10)

    return sorted(evidence, key=wrong, reverse=True)[:count]


def distances(rows: np.ndarray, others: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return the Euclidean distance, in units of `spread`, from each row of traits to each of the `others`."""
    rows, others = rows / spread, others / spread
    return np.sqrt((np.square(rows).sum(1)[:, None] + np.square(others).sum(1) - 2 * rows @ others.T).clip(min=0))


def _known_plants(card: Card, are_boxes: bool) -> KnownPlants:
    """Return the card's known plants or, if it has none, what holds for most labels. A box is half soil."""
    knows_crop = any(plant.role != "weed" for plant in card.classes) and len(card.classes) > 1
    green = 0.4 if are_boxes else 0.9
    usual = KnownPlants(green_share=green, weeds_green_share=green, labelled_share=0.8 * knows_crop)
    return card.familiar.plants or usual
