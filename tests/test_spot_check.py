"""The spot check on made-up fields, whose weeds are known."""

import numpy as np
import pytest
from scipy import stats

from weedsight.spraying.spot_check import ANSWERS, SPRAYED_ANSWERS, UNSPRAYED_SIDE, Place, SpotCheck

SHAPE = 200, 200
SPRAYED = np.indices(SHAPE)[0] < 60


def checked(weeds, sprayed, green, seed):
    check = SpotCheck.drawn(sprayed, ~sprayed, green, weeds & sprayed, 0.25, seed)
    for number, place in enumerate(check.places):
        at = np.s_[place.row : place.row + place.side, place.column : place.column + place.side]
        assert check.cover() is None
        check = check.answered(number, bool((weeds[at] & (sprayed[at] == place.sprayed)).any()))
    return check


@pytest.mark.parametrize("missed", [0.002, 0.02, 0.2])
@pytest.mark.parametrize("are_green", [True, False])
def test_the_bound_holds_whether_or_not_the_missed_weeds_look_green(missed, are_green):
    rng = np.random.default_rng(0)
    weeds = rng.random(SHAPE) < np.where(SPRAYED, 0.3, missed)
    green = (rng.random(SHAPE) < 0.3) | (weeds & (SPRAYED | are_green))
    truth, covers = (
        weeds[SPRAYED].sum() / weeds.sum(),
        [checked(weeds, SPRAYED, green, seed).cover() for seed in range(40)],
    )
    assert np.mean([cover.least <= truth for cover in covers]) >= 0.9
    assert np.mean([cover.share for cover in covers]) == pytest.approx(truth, abs=0.02 + missed)
    assert np.mean([cover.least for cover in covers]) > truth - 0.3


def test_green_ground_is_favoured_and_weighted_for_it_but_any_can_be_drawn():
    green = np.indices(SHAPE)[1] < 100
    places = [
        one for seed in range(20) for one in checked(green & False, SPRAYED, green, seed).places if not one.sprayed
    ]
    assert 0.05 < np.mean([one.column >= 100 for one in places]) < 0.2
    for is_green in (True, False):
        stood_for = sum(one.weight for one in places if (one.column < 100) == is_green) / 20
        assert stood_for == pytest.approx(140 * 100 * (0.25 / UNSPRAYED_SIDE) ** 2, rel=0.15)


def test_with_equal_weights_and_no_miss_the_bound_is_that_of_clopper_and_pearson():
    count = ANSWERS - SPRAYED_ANSWERS
    kinds = [(True, 40)] * 2000 + [(False, 100)] * count
    places = [Place(row=0, column=0, side=1, sprayed=on, weight=weight, has_weed=on) for on, weight in kinds]
    most = stats.beta.ppf(0.95, 1, count)
    missed = most * count * 100 * (1 + 3 * most)
    assert 1 - SpotCheck(places=places).cover().least == pytest.approx(missed / (missed + 80_000), rel=0.15)


@pytest.mark.parametrize(("everywhere", "share"), [(True, 1), (False, 0)])
def test_a_field_that_is_all_sprayed_or_not_at_all(everywhere, share):
    weeds = np.random.default_rng(0).random(SHAPE) < 0.2
    assert checked(weeds, np.full(SHAPE, everywhere), weeds, 0).cover() == (share, share, ANSWERS)
