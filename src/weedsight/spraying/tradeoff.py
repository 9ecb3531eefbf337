"""This module weighs weeds covered against area sprayed, by threshold and buffer, on a model's validation images."""

import math
from itertools import product

import numpy as np
import pandas as pd
import shapely

from weedsight.engine.outlines import FLOOR
from weedsight.errors import PrescriptionError
from weedsight.spraying.settings import DEFAULT_BUFFER, PrescriptionSettings
from weedsight.spraying.zoning import Zoning, outline_kinds

THRESHOLDS = (FLOOR, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
BUFFERS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)
DEFAULT_COVER = 0.99
UNLABELLED_THRESHOLD = 0.35
COVERED_SHARE = 0.9
"""A weed is covered when this share of it is sprayed."""
_GRID_OFFSETS = ((0.125, 0.625), (0.375, 0.125), (0.625, 0.875), (0.875, 0.375))


def trade_off(
    holdout: pd.DataFrame, pixel_size: float, targets: list[int], model_threshold: float, settings: PrescriptionSettings
) -> pd.DataFrame:
    """Return a table of `threshold`, `buffer`, `covered` and `sprayed`, averaged over four offsets of the grid."""
    thresholds = sorted({*THRESHOLDS, model_threshold, settings.threshold or FLOOR})
    buffers = sorted({*BUFFERS, settings.buffer or 0})
    holdout, side = holdout[holdout["class_index"].isin([0, *targets])], settings.cell_side
    shapes = shapely.transform(shapely.from_wkb(holdout["geometry"]), lambda xy: xy * pixel_size / side)
    kind, reach = holdout["kind"].to_numpy(), buffers[-1] / side
    if not (kind == "labelled").any():
        return pd.DataFrame(columns=["threshold", "buffer", "covered", "sprayed"])

    # The images lie in a row, so far apart that no buffer reaches from one to the next.
    width, height = np.ceil(shapely.total_bounds(shapes)[2:] + 1).astype(int)
    pitch, images = width + math.ceil(reach) + 1, holdout["image"].to_numpy()
    shape, rows = (height, pitch * (images.max() + 1)), []
    points, shape_index = shapely.get_coordinates(shapes, return_index=True)
    found = np.isin(kind, ("found", "rim"))
    confidence = holdout["confidence"].to_numpy()[found]
    kinds = outline_kinds(confidence, kind[found] == "rim", model_threshold)
    for offset in _GRID_OFFSETS:
        shifts = np.c_[images[shape_index] * pitch, np.zeros(len(shape_index))]
        placed = shapely.set_coordinates(shapes.copy(), points + offset + shifts)
        zoning = Zoning(placed[found], confidence, shape, reach, settings, kinds)
        weed_points, weed = shapely.get_coordinates(placed[kind == "labelled"], return_index=True)
        image_share = sum(_share_in_cells(box, shape) for box in shapely.bounds(placed[kind == "image"]))
        for threshold, buffer in product(thresholds, buffers):
            sprayed = zoning.levels(threshold, buffer / side) > 0
            shares = np.bincount(weed, sprayed[*weed_points.astype(int).T[::-1]]) / np.bincount(weed)
            rows.append((threshold, buffer, np.mean(shares >= COVERED_SHARE), np.average(sprayed, weights=image_share)))
    table = pd.DataFrame(rows, columns=["threshold", "buffer", "covered", "sprayed"])
    return table.groupby(["threshold", "buffer"], as_index=False).mean()


def choose(
    table: pd.DataFrame, model_threshold: float, settings: PrescriptionSettings, is_weak: bool = False
) -> tuple[float, float]:
    """Return the threshold and buffer: the user's, else those that cover enough weeds with the least area.

    Validation that `is_weak`, since it is on pure plots or on few weeds, cannot justify leaving any weed unsprayed.
    """
    buffer = DEFAULT_BUFFER if settings.buffer is None else settings.buffer
    if settings.threshold is not None:
        return max(settings.threshold, FLOOR), buffer
    if table.empty:
        if settings.cover:
            cause = "The model's validation images hold none of the targets"
            raise PrescriptionError(f"{cause}, so `cover` cannot be promised.")
        return FLOOR if is_weak else model_threshold, buffer
    if settings.buffer is not None or not settings.cover:
        table = table[table["buffer"] == buffer]
    if not settings.cover:  # By default, every weed that the map shows is sprayed.
        table = table[table["threshold"] <= model_threshold]
    enough = table[table["covered"] >= (settings.cover or min(DEFAULT_COVER, table["covered"].max()))]
    if enough.empty:
        raise PrescriptionError(
            f"At most {table['covered'].max():.1%} of the validation weeds can be covered, not {settings.cover:.1%}. "
            "Ask for less, allow a wider `buffer` or larger `cell`, or train on more labels."
        )
    best = enough.sort_values(["sprayed", "threshold"]).iloc[0]
    return FLOOR if is_weak else float(best["threshold"]), float(best["buffer"])


def without_labels(settings: PrescriptionSettings) -> tuple[float, float]:
    """Return the threshold and buffer for a model that a flight taught, on which no cover was ever measured."""
    if settings.cover:
        cause = "This map was made without labels, so `cover` cannot be promised."
        raise PrescriptionError(f"{cause} Leave it out. To spray more, lower `threshold` or widen `buffer`.")
    threshold = UNLABELLED_THRESHOLD if settings.threshold is None else max(settings.threshold, FLOOR)
    return threshold, DEFAULT_BUFFER if settings.buffer is None else settings.buffer


def _share_in_cells(box: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    down = np.diff(np.arange(shape[0] + 1).clip(box[1], box[3]))
    across = np.diff(np.arange(shape[1] + 1).clip(box[0], box[2]))
    return np.outer(down, across)
