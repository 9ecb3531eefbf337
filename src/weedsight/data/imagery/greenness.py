"""Plants are told from soil by a vegetation index whose weights and thresholds the flight itself sets."""

from collections.abc import Sequence
from functools import reduce
from typing import Self

import cv2
import numpy as np
from scipy.special import expit

from weedsight.core.card import Card
from weedsight.core.schema import Schema
from weedsight.data.imagery.vegetation import MIN_GREEN_MARGIN, index_weights, lowest_mode

SURE_DEVIATIONS, SURE_SHARE, MOST_SHARE = 11, 0.3, 0.65
"""A plant's peak stands out by this many deviations of the soil, but by this least and this most share of a leaf."""
OUTLINE, FRINGE = 0.5, 0.003
"""A plant ends where its contrast has fallen to this share of its peak, but for a fringe of thin tips, in metres."""
FAINTEST = 0.6
"""From this share of a sure plant's peak, a patch may be a plant."""
MOST_SOIL = 0.33
"""Ground that is greener than the usual soil by more than this share of a leaf is a mat of plants."""
SOIL_CELL, LEAF_RADIUS, BLUR = 0.04, 0.025, 0.004
"""In metres: the cells in which the soil's colour is followed, the reach of a leaf, and the blur against noise."""
Piece = tuple[np.ndarray, np.ndarray]
"""It is (H, W, bands) pixels, and the mask of those that were seen."""


class Greenness(Schema):
    """This is one flight's vegetation index: a weighted sum of the logarithms of its bands, each with an offset.

    The index is about `soil` on bare ground, where it strays from its surroundings by `noise`. A leaf adds `leaf`.
    """

    pixel_size: float
    weights: list[float]
    offsets: list[float]
    soil: float = 0
    noise: float = 0
    leaf: float = 0

    @classmethod
    def of(cls, pieces: Sequence[Piece], bands: Sequence[str], pixel_size: float) -> Self:
        """Measure the index on pieces from all over a flight."""
        usual = np.array([index_weights(bands).get(band, 0) for band in range(len(bands))])
        offsets = np.median(np.concatenate([pixels[seen][::17] for pixels, seen in pieces]), 0) / 10 + 1e-6
        plain = cls(pixel_size=pixel_size, weights=usual.tolist(), offsets=offsets.tolist())
        logs = np.concatenate([np.dstack(plain._logarithms(pixels))[seen][::7] for pixels, seen in pieces])
        weights = _against_soil(logs, usual)
        soil, spread = lowest_mode(logs @ weights)
        rough = plain.model_copy(update={"weights": weights.tolist(), "soil": soil, "noise": spread})
        contrast = np.concatenate([rough.contrast(pixels, seen)[seen][::7] for pixels, seen in pieces])
        noise = lowest_mode(contrast)[1]
        leaves = contrast[contrast > max(5 * noise, MIN_GREEN_MARGIN / 2)]
        is_bare = len(leaves) < 0.003 * len(contrast)  # So few may all be the tail of the noise.
        leaf = max(25 * noise, 3 * MIN_GREEN_MARGIN) if is_bare else float(np.quantile(leaves, 0.75))
        return rough.model_copy(update={"noise": noise, "leaf": leaf})

    @classmethod
    def of_card(cls, card: Card) -> Self:
        """Return the index that a model which goes by colour alone has on its card."""
        return cls.model_validate(card.networks["best"].architecture.arguments["greenness"])

    @property
    def sure(self) -> float:
        """Return the least peak contrast of a sure plant."""
        by_noise = min(SURE_DEVIATIONS * self.noise, max(MOST_SHARE * self.leaf, 7 * self.noise))
        return max(by_noise, SURE_SHARE * self.leaf, MIN_GREEN_MARGIN)

    def _logarithms(self, pixels: np.ndarray) -> list[np.ndarray]:
        sigma = max(BLUR / self.pixel_size, 0.8)
        size = (2 * round(2 * sigma) + 1,) * 2
        layers = (cv2.GaussianBlur(layer.astype(np.float32), size, sigma) for layer in cv2.split(pixels))
        return [cv2.log(layer.clip(min=0) + offset) for layer, offset in zip(layers, self.offsets, strict=True)]

    def contrast(self, pixels: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Return how far each pixel's index is above the soil around it. Amid a mat of plants that is the flight's."""
        index = reduce(np.add, map(np.multiply, self._logarithms(pixels), self.weights, strict=True))
        size = tuple(max(round(side * self.pixel_size / SOIL_CELL), 1) for side in seen.shape[::-1])
        cells, held = (cv2.resize(one.astype(np.float32), size, interpolation=cv2.INTER_AREA) for one in (index, seen))
        # An opening takes the plants away, and keeps the edges of shadows and of other soils.
        under = cv2.morphologyEx(np.where(held > 0.99, cells, self.soil), cv2.MORPH_OPEN, np.ones((11, 11), np.uint8))
        under[under > self.soil + MOST_SOIL * (self.leaf or np.inf)] = self.soil
        soil = under
        for _ in range(2):
            bare = ((cells <= soil + 3 * self.noise) & (held > 0.99)).astype(np.float32)
            soil = under + _blurred((cells - under) * bare) / (_blurred(bare) + 0.02)
        return (index - cv2.resize(soil, seen.shape[::-1])) * seen

    def plants(self, pixels: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Return the probability that each pixel is a plant's: even odds for one that is just `sure`, and 0 on soil."""
        contrast, reach = self.contrast(pixels, seen), max(round(LEAF_RADIUS / self.pixel_size), 1)
        peak = cv2.dilate(cv2.GaussianBlur(contrast, (7, 7), 1.5), np.ones((2 * reach + 1,) * 2, np.uint8))
        strength = cv2.min(peak, contrast / 0.8) * (contrast > OUTLINE * peak.clip(max=self.leaf))
        strength = cv2.dilate(strength, np.ones((2 * round(FRINGE / self.pixel_size) + 1,) * 2, np.uint8))
        probability, inside = np.zeros_like(contrast), (strength > FAINTEST * self.sure) & seen
        probability[inside] = expit(8 * (strength[inside] / self.sure - 1))
        return probability


def _against_soil(logs: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Lean the usual weights away from the ways in which this soil's colour varies, by Fisher's discriminant.

    The weights sum to 0, so that exposure does not count. Shrinkage keeps plants of an unusual green in view.
    """
    level, spread = lowest_mode(index := logs @ usual)
    soil, leaves = logs[index <= level + 3 * spread], logs[index > level + max(6 * spread, MIN_GREEN_MARGIN)]
    if min(len(soil), len(leaves)) < 200:
        return usual
    centring = np.eye(len(usual)) - 1 / len(usual)
    difference, scatter = centring @ (leaves.mean(0) - soil.mean(0)), centring @ np.cov(soil.T) @ centring
    weights = np.linalg.solve(scatter + (np.trace(scatter) / 2 + 1e-9) * np.eye(len(usual)), difference)
    return weights * (usual @ difference) / (weights @ difference)


def _blurred(cells: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(cells, (19, 19), 3)
