"""For fallow and stubble, a vegetation index stands in for a network."""

import cv2
import numpy as np

from weedsight.core.card import Card
from weedsight.data.imagery.greenness import Greenness


class ColourRuntime:
    """This answers as a segmenter of one class does. Patches smaller than a disc `least_weed` across are left out."""

    name = "a vegetation index"

    def __init__(self, card: Card) -> None:
        self._greenness = Greenness.of_card(card)
        across = card.networks["best"].architecture.arguments["least_weed"] / self._greenness.pixel_size
        self._least_pixels = np.pi / 4 * across**2

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        weeds = np.stack([self._weeds(image) for image in pixels])
        return np.stack([255 - weeds, weeds], 1)

    def _weeds(self, image: np.ndarray) -> np.ndarray:
        weeds = cv2.convertScaleAbs(self._greenness.plants(image, np.ones(image.shape[:2], bool)), alpha=255)
        patch = cv2.connectedComponents(weeds)[1][at := weeds > 0].astype(int)
        weeds[at] *= np.bincount(patch)[patch] >= self._least_pixels
        return weeds
