"""This module reads masks that are binary, hold class indices or hold colours."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import scipy
from PIL import Image, ImageOps

from weedsight.core.boxes import LabelledBoxes
from weedsight.core.classes import BACKGROUND, IGNORE, MIN_PLANT_PIXELS, Colour
from weedsight.data.labels.annotation import Annotation
from weedsight.errors import DataError

_UNKNOWN, _MOST_LISTED = 254, 30
_JPEG_TOLERANCE, _BLEND_TOLERANCE, _MIN_COLOUR_COUNT = 60, 30, 50
_KERNEL = np.ones((3, 3), np.uint8)


class UnlistedError(DataError):
    """A mask holds values or colours that no class has. `entries` has each as a class's key in dataset.yml.

    `beside` has those that it holds too, and that a class has.
    """

    def __init__(self, noun: str, key: str, found: np.ndarray, size: int, beside: Iterable[int] = ()) -> None:
        self.beside = [f"{key}: {value}" for value in beside]
        distinct, counts = np.unique(found, axis=0, return_counts=True)
        commonest = distinct[np.argsort(-counts)[:_MOST_LISTED]]
        self.entries = [f"{key}: {one.squeeze().tolist()}" for one in commonest]
        cause = f"the {noun} {commonest[0].squeeze().tolist()} covers {counts.max() / size:.2%} of it"
        super().__init__(f"{cause}, but no class in dataset.yml has that `{key}`")


def read_mask(path: Path, colours: dict[Colour, int], values: dict[int, int], indexed: bool = False) -> Annotation:
    """Read a mask. `colours` and `values` map its pixels to class indices. If `indexed`, 255 never marks a class."""
    try:
        with Image.open(path) as file:
            lossy, image = file.format == "JPEG", ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"it cannot be read as an image ({error})") from error
    if image.mode == "P":
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        used_colours = {tuple(palette[index]) for index in np.flatnonzero(image.histogram()[: len(palette)])}
        greys = {(value,) * 3 for value in (0, 255, *values)}
        by_colour = used_colours <= {*colours, (0, 0, 0)} or bool(used_colours & set(colours)) or used_colours <= greys
        image = image.convert("RGBA") if by_colour else image
    if len(image.getbands()) == 1:
        return Annotation(image.size, from_values(np.asarray(image), values, lossy, indexed))

    pixels = np.array(image.convert("RGBA"))
    pixels[pixels[..., 3] == 0] = 0
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    grey = cv2.norm(pixels[..., :2], pixels[..., 1:], cv2.NORM_INF) <= (_JPEG_TOLERANCE if lossy else 0)
    if grey and not any(len(set(colour)) == 1 for colour in colours):
        return Annotation(image.size, from_values(pixels[..., 1], values, lossy, indexed))
    return Annotation(image.size, from_colours(pixels, colours, lossy))


def component_boxes(labels: np.ndarray, indices: Iterable[int]) -> LabelledBoxes:
    """Return the bounding boxes of a mask's connected components, in the form that `Annotation.boxes` gives."""
    rows = []
    for index in indices:
        stats = cv2.connectedComponentsWithStats((labels == index).view(np.uint8))[2][1:]
        rows += [(x, y, x + w, y + h, index, False) for x, y, w, h, area in stats if area >= MIN_PLANT_PIXELS]
    return LabelledBoxes.from_rows(rows)


def from_values(pixels: np.ndarray, values: dict[int, int], lossy: bool, indexed: bool) -> np.ndarray:
    top = pixels.max()
    if len(values) == 1 and top > 127 and (lossy or (not indexed and _is_binary(pixels, *values))):
        return (pixels > top / 2) * np.uint8(*values.values())
    if lossy and top > 0:
        raise DataError("JPEG cannot keep class indices; save the mask as PNG")
    labels = np.full(pixels.shape, _UNKNOWN, np.uint8)
    for value, index in {0: BACKGROUND, IGNORE: IGNORE, **values}.items():
        labels[pixels == value] = index
    if (unknown := labels == _UNKNOWN).any():
        raise UnlistedError(
            "value", "index", pixels[unknown][:, None], labels.size, [value for value in values if value in pixels]
        )
    return labels


def _is_binary(pixels: np.ndarray, value: int) -> bool:
    """Tell whether a bright mask is black and white (edges may be soft) rather than `value` beside ignored pixels."""
    between = (pixels > 0) & (pixels < pixels.max())
    if value != 1 and pixels.max() != value:
        return False
    return not between.any() or not ((pixels[between] == value).all() or _eroded(between).any())


def from_colours(pixels: np.ndarray, colours: dict[Colour, int], lossy: bool) -> np.ndarray:
    labels, tolerance = np.full(pixels.shape[:2], _UNKNOWN, np.uint8), _JPEG_TOLERANCE if lossy else 0
    for colour, index in {(0, 0, 0): BACKGROUND, **colours}.items():
        labels[cv2.inRange(pixels, np.subtract(colour, tolerance), np.add(colour, tolerance)) > 0] = index
    if (unknown := labels == _UNKNOWN).any():
        # An edge blends its neighbours, so its colours vary. An unlisted class has regions of one colour.
        flat = (cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _KERNEL) <= tolerance // 3).all(2)
        solid = pixels[unknown & flat & _eroded(unknown)]
        if not lossy:  # Leaves too thin to survive erosion still show, as a colour that no blend gives.
            solid = np.r_[solid, _unmixed_colours(pixels[unknown], [(0, 0, 0), *colours])]
        if len(solid):
            as_numbers = np.array([1 << 16, 1 << 8, 1])
            raise UnlistedError(
                "colour", "colour", pixels[np.isin(pixels @ as_numbers, solid @ as_numbers)], labels.size
            )
        labels[unknown] = IGNORE
    return labels


def _unmixed_colours(found: np.ndarray, known: list[Colour]) -> np.ndarray:
    """Return the frequent colours that are no mixture of the known ones."""
    colours, counts = np.unique(found, axis=0, return_counts=True)
    frequent, mixtures = colours[counts >= _MIN_COLOUR_COUNT], np.c_[known, np.full(len(known), 255)].T
    return frequent[[scipy.optimize.nnls(mixtures, np.r_[colour, 255])[1] > _BLEND_TOLERANCE for colour in frequent]]


def _eroded(mask: np.ndarray) -> np.ndarray:
    """Erode a mask, so that thin edges vanish and only solid regions remain."""
    return cv2.erode(mask.astype(np.uint8), _KERNEL, iterations=2, borderValue=(0,)) > 0
