"""This module finds images that show the same ground: copies, mirrored or rotated copies, and shifted overlaps."""

import re
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd
import scipy
import shapely
from shapely.affinity import affine_transform

from weedsight.data.sampling.keypoints import MAX_KEYPOINTS, Keypoints, matches_by_image

_MIN_INLIERS, _MIN_OVERLAP = 12, 0.01
_TILE_NAME = re.compile(r"(.*?)[_-][a-z]?(\d+)[_-][a-z]?(\d+)", re.IGNORECASE)

Link = tuple[int, int, int, np.ndarray]
"""A link is two images, their count of keypoint matches, and the 3×3 matrix from the second's pixels to the first's."""


def find_links(keypoints: Keypoints, widths: Sequence[int]) -> list[Link]:
    """Find the pairs of images whose matching keypoints agree on one similarity transform."""
    links = []
    for first, second in matches_by_image(keypoints):
        view = keypoints.image[second] * 2 + keypoints.mirrored[second]
        order = np.argsort(view, kind="stable")
        _, starts, counts = np.unique(view[order], return_index=True, return_counts=True)
        for start, count in zip(starts[counts >= _MIN_INLIERS], counts[counts >= _MIN_INLIERS], strict=True):
            own = order[start : start + count]
            links.append(_link(keypoints, first[own], second[own], widths))
    return list(filter(None, links))


def _link(keypoints: Keypoints, first: np.ndarray, second: np.ndarray, widths: Sequence[int]) -> Link | None:
    """Fit a transform to the matches between two images by RANSAC, and return it if enough of them agree."""
    a, b = int(keypoints.image[first[0]]), int(keypoints.image[second[0]])
    dst, src = keypoints.at[first], keypoints.at[second]
    if not _is_spread(dst, widths[a]):  # This spares most look-alikes the RANSAC.
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(src, dst, ransacReprojThreshold=widths[a] / 200 + 2)
    if matrix is None or not 0.1 < np.hypot(*matrix[0, :2]) < 10:
        return None
    if not _is_spread(agreeing := dst[inliers.ravel() > 0], widths[a]):
        return None
    matrix = np.vstack([matrix, [0, 0, 1]])
    if keypoints.mirrored[second[0]]:
        matrix = matrix @ [[-1, 0, widths[b]], [0, 1, 0], [0, 0, 1]]
    return a, b, len(agreeing), matrix


def _is_spread(points: np.ndarray, width: int) -> bool:
    """Tell whether keypoints lie in many spots. Those that crowd a few are a logo or a look-alike plant."""
    return len(set(zip(*(points // (width / 24)).T.tolist(), strict=True))) >= _MIN_INLIERS * 0.75


class ImageLayout:
    """This lays images out in shared coordinate frames (`sheets`): by georeference, by overlap, or by tile name."""

    def __init__(self, table: pd.DataFrame, keypoints: Keypoints) -> None:
        count, sizes = len(table), table[["width", "height"]].to_numpy()
        links = find_links(keypoints, sizes[:, 0].tolist())
        for copies in table.groupby("digest").indices.values():
            links += [(int(copies[0]), int(copy), 10 * MAX_KEYPOINTS, np.eye(3)) for copy in copies[1:]]
        sheets, matrices = _lay_out(count, links)
        self.pairs = {(min(a, b), max(a, b)) for a, b, *_ in links} | _overlapping(_outlines(sizes, matrices), sheets)

        self.sheets: list[object] = list(sheets)
        self.centres = shapely.get_coordinates(shapely.centroid(_outlines(sizes, matrices)))
        for index, name in enumerate(table["name"]):
            if match := _TILE_NAME.fullmatch(name.rpartition("/")[2]):
                self.sheets[index], self.centres[index] = match[1], (float(match[2]), float(match[3]))
        # A separate test set may show the same place on another date.
        for crs, rows in table.groupby(["crs", "separate"]).indices.items():
            outlines = _outlines(sizes[rows], [np.reshape(table["transform"].iat[row], (2, 3)) for row in rows])
            self.pairs |= {(int(rows[a]), int(rows[b])) for a, b in _overlapping(outlines, np.zeros(len(rows)))}
            self.centres[rows] = shapely.get_coordinates(shapely.centroid(outlines))
            for row in rows:
                self.sheets[row] = crs

    def blocks(self, most: int) -> list[np.ndarray]:
        """Divide the images into spatial blocks of at most `most` adjoining images."""
        members = defaultdict(list)
        for index, sheet in enumerate(self.sheets):
            members[sheet].append(index)
        pending, blocks = [np.array(sheet) for sheet in members.values()], []
        while pending:
            block = pending.pop()
            centres = self.centres[block] - self.centres[block].min(0)
            along = centres[:, np.ptp(centres, axis=0).argmax()]
            if len(block) <= most or not along.any():
                blocks.append(block)
                continue
            edges = np.unique(along)[1:]
            cut = edges[np.abs(np.searchsorted(np.sort(along), edges) - len(block) / 2).argmin()]
            pending += [block[along < cut], block[along >= cut]]
        return blocks


def _lay_out(count: int, links: list[Link]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each image's connected component and its transform into that frame, chained along the strongest links."""
    strongest = {(a, b): (shared, matrix) for a, b, shared, matrix in sorted(links, key=lambda link: link[2])}
    ends = np.array(list(strongest), np.int32).reshape(-1, 2).T
    costs = [1 / shared for shared, _ in strongest.values()]
    tree = scipy.sparse.csgraph.minimum_spanning_tree(scipy.sparse.coo_array((costs, ends), (count, count)))
    sheets, matrices = scipy.sparse.csgraph.connected_components(tree, directed=False)[1], [np.eye(3)] * count
    _, roots, sizes = np.unique(sheets, return_index=True, return_counts=True)
    for root in roots[sizes > 1]:
        order, parents = scipy.sparse.csgraph.breadth_first_order(tree, root, directed=False)
        for image in order[1:]:
            pair = parents[image], image
            step = strongest[pair][1] if pair in strongest else np.linalg.inv(strongest[pair[::-1]][1])
            matrices[image] = matrices[parents[image]] @ step
    return sheets, matrices


def _outlines(sizes: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    pairs = zip(sizes, ([*m[0, :2], *m[1, :2], *m[:2, 2]] for m in matrices), strict=True)
    return np.array([affine_transform(shapely.box(0, 0, *size), coefficients) for size, coefficients in pairs])


def _overlapping(footprints: np.ndarray, sheets: np.ndarray) -> set[tuple[int, int]]:
    pairs = set()
    for rows in pd.Series(sheets).groupby(sheets).indices.values():
        if len(rows) > 1:
            a, b = rows[shapely.STRtree(footprints[rows]).query(footprints[rows], "intersects")]
            shared = shapely.area(shapely.intersection(footprints[a], footprints[b])) / shapely.area(footprints[a])
            keep = (a < b) & (shared > _MIN_OVERLAP)
            pairs |= set(zip(a[keep].tolist(), b[keep].tolist(), strict=True))
    return pairs
