"""This module corrects an image to the light that a model knows, by the colour of its soil."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from weedsight.checks.light import BALANCE, BRIGHTNESS
from weedsight.core.card import Card, Colour
from weedsight.data.imagery.light import measure
from weedsight.data.imagery.photos import sample_windows
from weedsight.data.imagery.vegetation import Vegetation, greenness, has_vegetation_index, vegetation

SPOT, MOST_SPOTS = 320, 16
FEW_LEAVES, GREENER_THAN_SOIL = 0.002, 0.1


class Spot(NamedTuple):
    """A spot is a small piece of ground, in a model's bands and units, with the plants that its colour shows."""

    pixels: np.ndarray
    seen: np.ndarray
    plants: Vegetation

    @classmethod
    def of(cls, pixels: np.ndarray, seen: np.ndarray | None, card: Card) -> Spot:
        """Make a spot. Without a `seen` mask, pure black pixels count as no data."""
        seen = np.asarray(pixels.any(2)) if seen is None else seen
        return cls(pixels, seen, vegetation(pixels, card.band_names, seen))

    def shows_soil(self, card: Card) -> bool:
        """Tell whether soil shows. Ground that is green all over, with no leaves standing out, is a closed canopy."""
        if self.plants.leaves.mean() >= FEW_LEAVES or not has_vegetation_index(card.band_names):
            return True
        known = np.mean((card.familiar.soil or card.familiar).balance, axis=1)
        ours, theirs = (greenness(colour, card.band_names) for colour in (self.plants.soil / card.scales, known))
        return ours <= theirs + GREENER_THAN_SOIL


def colour_gains(card: Card, spots: Sequence[Spot]) -> np.ndarray:
    """Return the gain for each band that just brings these spots' soil into the range of the training images."""
    spots = [spot for spot in spots if spot.seen.any() and spot.shows_soil(card)]
    if not spots:
        return np.ones(len(card.bands), np.float32)
    soil = np.median([spot.plants.soil for spot in spots], 0) / card.scales
    whole = np.median([measure(spot.pixels, spot.seen).median for spot in spots], 0) / card.scales
    by_whole, by_soil = _change(whole, card.familiar), _change(soil, card.familiar.soil or card.familiar)
    # An older card knows whole images alone, whose plants tint them. The lesser change is then the safer.
    change = by_soil if card.familiar.soil and by_whole.any() else min(by_whole, by_soil, key=np.linalg.norm)
    is_light = abs(change.mean()) <= np.log(BRIGHTNESS) and np.abs(change - change.mean()).max() <= np.log(BALANCE)
    return np.exp(change * is_light, dtype=np.float32)


def in_known_light(card: Card, pixels: np.ndarray) -> np.ndarray:
    """Correct a photo's exposure and colour cast. One in light that the model knows stays as it is."""
    if not _change(measure(pixels).median / card.scales, card.familiar).any():
        return pixels
    parts = (pixels[spot] for spot in sample_windows(pixels.shape, SPOT, MOST_SPOTS))
    return with_gains(pixels, colour_gains(card, [Spot.of(part, None, card) for part in parts]))


def with_gains(pixels: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Multiply by a gain for each band or for each pixel, and keep the depth."""
    if (gains == 1).all():
        return pixels
    if pixels.dtype.kind == "f":
        return pixels * gains
    if pixels.dtype == np.uint8 and gains.ndim == 1:
        table = (np.arange(256)[:, None] * gains).round().clip(max=255).astype(np.uint8)
        return cv2.LUT(pixels, table[None]).reshape(pixels.shape)
    return (pixels * gains).round().clip(max=np.iinfo(pixels.dtype).max).astype(pixels.dtype)


def _change(colour: np.ndarray, known: Colour) -> np.ndarray:
    """Return the least change of exposure and balance, as a logarithm per band, that makes a colour a known one."""
    logs = np.log(colour.clip(min=1e-4))
    exposure, balance = logs.mean(), logs - logs.mean()
    brightness, balances = (np.log(np.clip(ranges, 1e-4, None)).T for ranges in (known.brightness, known.balance))
    return exposure.clip(*brightness.mean(1)) - exposure + balance.clip(*balances) - balance
