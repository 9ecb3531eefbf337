"""A task says which images to show, and what to mark on them. The package `reports` draws them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weedsight.core.boxes import LabelledBoxes
from weedsight.core.card import Card

LARGEST_MASK = 1280


class ClassMask(NamedTuple):
    indices: np.ndarray


class WeedErrors(NamedTuple):
    predicted: np.ndarray
    labelled: np.ndarray


class Heatmap(NamedTuple):
    values: np.ndarray


Marks = ClassMask | WeedErrors | Heatmap | LabelledBoxes | None


class Example(NamedTuple):
    """The image is shown once for each of its `marks`, side by side. None shows it bare."""

    caption: str
    pixels: np.ndarray
    marks: Sequence[Marks] = (None,)


class Gallery(NamedTuple):
    """A gallery holds examples, which have the `card`'s bands and classes."""

    title: str
    text: str
    card: Card
    examples: Sequence[Example]


def subsampled(mask: np.ndarray) -> np.ndarray:
    """Keep only as much of a mask as a page can show."""
    step = math.ceil(max(mask.shape) / LARGEST_MASK)
    return mask[::step, ::step].copy()
