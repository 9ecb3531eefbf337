"""Masks that are binary, hold class indices or hold colours."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from scipy.optimize import nnls

from weedsight.core.boxes import LabelledBoxes
from weedsight.core.classes import BACKGROUND, IGNORE, SMALLEST_PLANT, Colour
from weedsight.data.labels.annotation import Annotation
from weedsight.errors import DataError

_UNKNOWN = 254
_JPEG_TOLERANCE, _BLEND_TOLERANCE, _FREQUENT = 60, 30, 50
_SQUARE = np.ones((3, 3), np.uint8)


def read_mask(
    path: Path, colours: Mapping[Colour, int], values: Mapping[int, int], indexed: bool = False
) -> Annotation:
    """`colours` and `values` give the class index for what a mask may hold. If `indexed`, 255 never marks the class."""
    try:
        with Image.open(path) as file:
            lossy, image = file.format == "JPEG", ImageOps.exif_transpose(file)
    except (OSError, Image.DecompressionBombError) as error:
        raise DataError(f"it cannot be read as an image ({error})") from error
    if image.mode == "P":
        table = np.reshape(image.getpalette() or [], (-1, 3))
        shown = {tuple(table[index]) for index in np.flatnonzero(image.histogram()[: len(table)])}
        greys = {(value,) * 3 for value in (0, 255, *values)}
        by_colour = shown <= {*colours, (0, 0, 0)} or bool(shown & set(colours)) or shown <= greys
        image = image.convert("RGBA") if by_colour else image
    if len(image.getbands()) == 1:
        return Annotation(image.size, _from_values(np.asarray(image), values, lossy, indexed))

    pixels = np.array(image.convert("RGBA"))
    pixels[pixels[..., 3] == 0] = 0
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    grey = cv2.norm(pixels[..., :2], pixels[..., 1:], cv2.NORM_INF) <= (_JPEG_TOLERANCE if lossy else 0)
    if grey and not any(len(set(colour)) == 1 for colour in colours):
        return Annotation(image.size, _from_values(pixels[..., 1], values, lossy, indexed))
    return Annotation(image.size, _from_colours(pixels, colours, lossy))


def patch_boxes(labels: np.ndarray, indices: Iterable[int]) -> LabelledBoxes:
    """The boxes of a mask's connected patches, as `Annotation.boxes` gives them."""
    rows = [
        (left, top, left + width, top + height, index, False)
        for index in indices
        for left, top, width, height, area in cv2.connectedComponentsWithStats((labels == index).view(np.uint8))[2][1:]
        if area >= SMALLEST_PLANT
    ]
    return LabelledBoxes.from_rows(rows)


def _from_values(pixels: np.ndarray, values: Mapping[int, int], lossy: bool, indexed: bool) -> np.ndarray:
    top = pixels.max()
    if len(values) == 1 and top > 127 and (lossy or (not indexed and _is_binary(pixels, *values))):
        return (pixels > top / 2) * np.uint8(*values.values())
    if lossy and top > 0:
        raise DataError("JPEG cannot keep class indices; save the mask as PNG")
    labels = np.full(pixels.shape, _UNKNOWN, np.uint8)
    for value, index in {0: BACKGROUND, IGNORE: IGNORE, **values}.items():
        labels[pixels == value] = index
    if (unknown := labels == _UNKNOWN).any():
        raise _unlisted("value", pixels[unknown][:, None], labels.size, "index")
    return labels


def _is_binary(pixels: np.ndarray, value: int) -> bool:
    """Whether a bright mask is black and white, perhaps with soft rims, rather than `value` beside ignored pixels."""
    between = (pixels > 0) & (pixels < pixels.max())
    if value != 1 and pixels.max() != value:
        return False
    return not between.any() or not ((pixels[between] == value).all() or _patches(between).any())


def _from_colours(pixels: np.ndarray, colours: Mapping[Colour, int], lossy: bool) -> np.ndarray:
    labels, slack = np.full(pixels.shape[:2], _UNKNOWN, np.uint8), _JPEG_TOLERANCE if lossy else 0
    for colour, index in {(0, 0, 0): BACKGROUND, **colours}.items():
        labels[cv2.inRange(pixels, np.subtract(colour, slack), np.add(colour, slack)) > 0] = index
    unknown = labels == _UNKNOWN
    if unknown.any():
        # A rim blends its neighbours, so its colours vary. A class that the table lacks has patches of one colour.
        flat = (cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _SQUARE) <= slack // 3).all(2)
        solid = pixels[unknown & flat & _patches(unknown)]
        if not lossy:  # Leaves too thin for a patch still show, as a colour that no blend gives.
            solid = np.r_[solid, _unblended(pixels[unknown], [(0, 0, 0), *colours])]
        if len(solid):
            raise _unlisted("colour", pixels[(pixels == solid[0]).all(2)], labels.size, "colour")
        labels[unknown] = IGNORE
    return labels


def _unblended(found: np.ndarray, known: list[Colour]) -> np.ndarray:
    """The frequent colours that are no mixture of the known ones."""
    kinds, counts = np.unique(found, axis=0, return_counts=True)
    frequent, mixtures = kinds[counts >= _FREQUENT], np.c_[known, np.full(len(known), 255)].T
    return frequent[[nnls(mixtures, np.r_[colour, 255])[1] > _BLEND_TOLERANCE for colour in frequent]]


def _patches(mask: np.ndarray) -> np.ndarray:
    """What is left of a mask without its thin rims."""
    return cv2.erode(mask.astype(np.uint8), _SQUARE, iterations=2, borderValue=(0,)) > 0


def _unlisted(noun: str, found: np.ndarray, size: int, key: str) -> DataError:
    kinds, counts = np.unique(found, axis=0, return_counts=True)
    commonest = kinds[counts.argmax()].squeeze().tolist()
    return DataError(
        f"the {noun} {commonest} covers {counts.max() / size:.2%} of it, but no class in dataset.yml has that `{key}`"
    )
