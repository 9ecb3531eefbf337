"""The boxes of overlapping candidates and windows are merged here, so that each plant has one."""

import cv2
import numpy as np
import scipy
import shapely

from weedsight.core.boxes import Boxes, box_areas, intersections, iou

SAME_PLANT, VOTING = 0.5, 0.6
"""Boxes whose IoU passes the first show one plant. Those past the second have a say in its outline."""


def suppress_overlaps(found: Boxes) -> Boxes:
    """Apply non-maximum suppression, and move each kept box to the weighted mean of those that agree with it."""
    corners, confidence = found.corners, found.confidence
    spans = np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]]
    kept = np.array(cv2.dnn.NMSBoxes(spans.tolist(), confidence.tolist(), 0, SAME_PLANT), int)
    shapes = shapely.box(*corners.T)
    best, other = shapely.STRtree(shapes).query(shapes[kept])
    overlap = iou(corners[kept[best]], corners[other])
    weights = confidence[other] ** 2 * (overlap > VOTING)
    votes = scipy.sparse.coo_array((weights, (best, other)), (len(kept), len(corners)))
    total = votes @ np.ones((len(corners), 1))
    return Boxes(votes @ corners / total, found.scores[kept])


def merge_windows(found: Boxes, windows: np.ndarray) -> Boxes:
    """Merge boxes, given the window of each. A plant may be cut by a window, or be larger than their overlap.

    So two boxes show one plant if they agree on the ground that both windows see. It gets the box around both.
    """
    shapes = shapely.box(*found.corners.T)
    a, b = shapely.STRtree(shapes).query(shapes)
    a, b = (side[(windows[a] != windows[b]).any(1)] for side in (a, b))
    common = intersections(windows[a], windows[b])
    agreement = iou(intersections(found.corners[a], common), intersections(found.corners[b], common))
    # A faint box must not chain two plants together, so a box pairs only with its best match in each other window.
    order = np.argsort(-agreement * np.minimum(found.confidence[a], found.confidence[b]) ** 0.5, kind="stable")
    a, b = (side[order[agreement[order] > SAME_PLANT * 0.8]] for side in (a, b))
    first = np.unique(np.c_[a, windows[b]], axis=0, return_index=True)[1]
    matches = scipy.sparse.coo_array((np.ones(len(first)), (a[first], b[first])), (len(shapes),) * 2).tocsr()
    count, plant = scipy.sparse.csgraph.connected_components(matches.multiply(matches.T), directed=False)

    ranked = np.argsort(found.confidence * np.sqrt(box_areas(found.corners)))
    fullest = np.zeros(count, int)
    fullest[plant[ranked]] = ranked
    corners, confident = found.corners[fullest].copy(), found.confidence >= found.confidence[fullest[plant]] / 3
    np.minimum.at(corners[:, :2], plant[confident], found.corners[confident, :2])
    np.maximum.at(corners[:, 2:], plant[confident], found.corners[confident, 2:])
    return Boxes(corners, found.scores[fullest])
