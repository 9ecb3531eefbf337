"""The tiles get labels from their rows and their marks. Whatever is not sure is left unknown."""

from collections.abc import Sequence

import numpy as np

from weedsight.core.classes import BACKGROUND, IGNORE, Classes, weed_indices
from weedsight.core.hardware import thread_map
from weedsight.scouting.likeness import Likeness
from weedsight.scouting.marks import Marks
from weedsight.scouting.rows import RowsOnGrid
from weedsight.scouting.tiles import Tile

MOST_WEEDINESS = 0.2
"""A row teaches the crop only where about this share of its plants, or less, are weeds."""
SURE_ALONE, DOUBTS_CROP, DOUBTS_WEED = 0.65, 0.4, 0.8
"""These are probabilities by likeness: one that labels a plant, and those of the other role that withdraw a label."""


def first_of_role(classes: Classes, role: str) -> int:
    return next(index for index, plant in enumerate(classes, 1) if plant.role == role)


def by_rows(tile: Tile, rows: RowsOnGrid, classes: Classes) -> np.ndarray:
    """Label the plants that stand on a row as crop, and those that stand clear of every row as weed."""
    labels, (at, positions) = tile.soil_labels(), rows.positions(tile.plants, tile.window)
    (own, least, mean, weediness), is_weed = positions, rows.are_clear(positions)
    is_crop = (least < 0.2 * rows.reach) & (np.minimum(own, mean) < 0.6 * rows.reach) & (weediness < MOST_WEEDINESS)
    labels[at] = np.select([is_weed, is_crop], [first_of_role(classes, role) for role in ("weed", "crop")], IGNORE)
    return labels


def by_likeness(tiles: Sequence[Tile], labels: Sequence[np.ndarray], marks: Marks, alone: bool) -> list[np.ndarray]:
    """Withdraw the labels of plants that look like the other role, such as weeds in rows, and name the marked species.

    With marks `alone`, likeness to those gives the labels.
    """
    likeness = Likeness(tiles, labels, marks.pixel_size, len(marks.classes))
    weeds = np.isin(np.arange(256), weed_indices(marks.classes))
    are_weeds, named = weeds[: len(marks.classes) + 1], np.isin(np.arange(256), marks.indices)

    def corrected(number: int) -> np.ndarray:
        tile, own = tiles[number], labels[number].copy()
        at = np.nonzero(tile.plants | ((own != BACKGROUND) & (own != IGNORE)))
        probabilities, before = likeness.probabilities(tile)[at], own[at]
        weed, other = probabilities @ are_weeds, probabilities @ ~are_weeds
        species, crop = (np.argmax(probabilities * kind, 1) for kind in (are_weeds, ~are_weeds))
        after = np.where(weeds[before] & named[species], species, before)
        if alone:
            unknown = before == IGNORE
            after = np.select([unknown & (weed > SURE_ALONE), unknown & (other > SURE_ALONE)], [species, crop], after)
        is_doubted = (before != IGNORE) & np.where(weeds[before], other > DOUBTS_WEED, weed > DOUBTS_CROP)
        own[at] = np.where(is_doubted, IGNORE, after)
        return own

    return list(thread_map(corrected, range(len(tiles))))
