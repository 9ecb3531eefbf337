"""A spot check bounds the share of a field's weeds that a prescription covers, from answers on random places."""

from typing import NamedTuple, Self

import numpy as np

from weedsight.core.schema import Schema

ANSWERS, SPRAYED_ANSWERS, CONFIDENCE = 100, 25, 0.95
SPRAYED_SIDE, UNSPRAYED_SIDE = 0.25, 0.5
"""In metres. Weeds are rare on unsprayed ground, so its places are larger."""
BARE = 0.12
"""Ground with nothing green is this much as likely to be drawn as green ground."""
CROWDING = 3.0
"""Weeds grow in patches, so a place with one counts for this many more, times the share of such places."""


class Place(Schema):
    """This is a square of `side` cells from `row` and `column`, of which the `sprayed` part, or the other, counts.

    It stands for `weight` places of its kind.
    """

    row: int
    column: int
    side: int
    sprayed: bool
    weight: float
    has_weed: bool | None = None


class Cover(NamedTuple):
    """This is the `share` of a field's weeds on sprayed ground, and its lower bound, from a number of `answers`."""

    share: float
    least: float
    answers: int

    def __str__(self) -> str:
        return (
            f"By a spot check of {self.answers} places on this field, about {self.share:.0%} of its weeds are "
            f"covered, and at least {int(self.least * 100)}% ({CONFIDENCE:.0%} sure)."
        )


class SpotCheck(Schema):
    """This holds the places, in an order that does not tell which are sprayed. Only all answers give a result."""

    places: list[Place]

    @classmethod
    def drawn(
        cls, sprayed: np.ndarray, unsprayed: np.ndarray, green: np.ndarray, weedy: np.ndarray, cell: float, seed: int
    ) -> Self:
        """Draw places from two masks of cells. `green` cells are favoured, and those that the map has as `weedy`."""
        rng, places = np.random.default_rng(seed), list[Place]()
        count = SPRAYED_ANSWERS if sprayed.any() and unsprayed.any() else ANSWERS * sprayed.any()
        kinds = (sprayed, SPRAYED_SIDE, count), (unsprayed, UNSPRAYED_SIDE, ANSWERS - count)
        for mask, metres, draws in (kind for kind in kinds if kind[2]):
            side = max(round(metres / cell), 1)
            appeal = _block_sums(mask * (BARE + green + np.float32(3) * weedy), side)
            chances = appeal.ravel() / appeal.sum()
            # One draw in each equal slice of the chances spreads the places over the field.
            chosen = np.searchsorted(chances.cumsum(), (np.arange(draws) + rng.random(draws)) / draws)
            for index in chosen.clip(max=np.flatnonzero(chances)[-1]).tolist():
                row, column = (side * at for at in divmod(index, appeal.shape[1]))
                weight = 1 / (chances[index] * draws)
                places.append(Place(row=row, column=column, side=side, sprayed=mask is sprayed, weight=weight))
        return cls(places=[places[index] for index in rng.permutation(len(places))])

    @property
    def next_open(self) -> int | None:
        return next((number for number, place in enumerate(self.places) if place.has_weed is None), None)

    def answered(self, number: int, has_weed: bool | None) -> Self:
        places = [*self.places]
        places[number] = places[number].model_copy(update={"has_weed": has_weed})
        return type(self)(places=places)

    def cover(self) -> Cover | None:
        """Estimate the cover. Bound it by a Bayesian bootstrap, with one more answer of each kind for the worse."""
        if self.next_open is not None:
            return None
        rng, weeds = np.random.default_rng(0), []
        for sprayed in (True, False):
            own = [place for place in self.places if place.sprayed == sprayed]
            weights, found = np.array([one.weight for one in own]), np.array([one.has_weed for one in own], float)
            if not own:
                weeds.append(np.zeros(1))
                continue
            weights, found = np.r_[weights, np.median(weights)], np.r_[found, not sprayed]
            shares = np.vstack([np.r_[np.ones(len(own)), 0] / len(own), rng.dirichlet(np.ones(len(found)), 4000)])
            crowding = 1 if sprayed else 1 + CROWDING * shares @ found
            weeds.append(shares @ (weights * found) * len(own) * crowding)
        covered, missed = weeds
        shares = np.atleast_1d(np.where(missed > 0, covered / (covered + missed + 1e-12), 1))
        return Cover(float(shares[0]), float(np.quantile(shares, 1 - CONFIDENCE)), len(self.places))


def _block_sums(values: np.ndarray, side: int) -> np.ndarray:
    padded = np.pad(values, [(0, -length % side) for length in values.shape])
    return padded.reshape(-1, side, padded.shape[1] // side, side).sum((1, 3), dtype=float)
