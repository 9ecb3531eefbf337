"""This module finds images that show the same ground: copies, mirrored or rotated copies, and shifted overlaps.

Keypoints are matched through hashes of their descriptors, so the work grows with the number of images, not of pairs.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import cv2
import numpy as np
import pandas as pd
import scipy
import shapely
from shapely.affinity import affine_transform

from weedsight.core.files import atomic_write
from weedsight.core.hardware import cores
from weedsight.data.sources.manifest import Manifest

KEYPOINT = np.dtype([("at", np.float32, 2), ("code", np.uint32, 8), ("mirrored", bool)])
_MAX_SIDE, _MAX_KEYPOINTS, _NEIGHBOURS, _BLOCK = 640, 600, 12, 1 << 17
_MAX_HAMMING, _MIN_INLIERS, _MIN_OVERLAP = 14, 12, 0.01
_TILE_NAME = re.compile(r"(.*?)[_-][a-z]?(\d+)[_-][a-z]?(\d+)", re.IGNORECASE)

Link = tuple[int, int, int, np.ndarray]
"""A link is two images, their count of keypoint matches, and the 3×3 matrix from the second's pixels to the first's."""


def cached_keypoints(images: Manifest) -> list[np.ndarray]:
    """Return each image's keypoints and descriptors, which are cached beside its pixels."""

    def load_or_detect(index: int) -> np.ndarray:
        if (path := images.file(index, "landmarks")).exists():
            return np.load(path)
        with atomic_write(path) as scratch:
            np.save(scratch, keypoints := detect_keypoints(images.array(index, "pixels")))
        return keypoints

    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(load_or_detect, range(len(images))))


def detect_keypoints(image: np.ndarray) -> np.ndarray:
    """Detect the ORB keypoints and descriptors of an image and of its mirror image."""
    band, shrink = image[..., min(1, image.shape[2] - 1)], max(max(image.shape[:2]) / _MAX_SIDE, 1)
    size = max(round(band.shape[1] / shrink), 1), max(round(band.shape[0] / shrink), 1)
    small = cv2.resize(band, size, interpolation=cv2.INTER_AREA)
    grey = cv2.normalize(small, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    orb = cv2.ORB.create(_MAX_KEYPOINTS, scaleFactor=1.2, nlevels=3, edgeThreshold=16, fastThreshold=7)
    # Any two outlines against a blank background look alike, such as those of leaves on black.
    blank = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((9, 9))) <= 1
    textured, found = 1 - cv2.dilate(blank.view(np.uint8), np.ones((35, 35))), [np.empty(0, KEYPOINT)]
    for mirrored in (False, True):
        view, mask = (cv2.flip(part, 1) if mirrored else part for part in (grey, textured))
        keypoints, descriptors = orb.detectAndCompute(view, mask)
        if keypoints:
            part = np.empty(len(keypoints), KEYPOINT)
            part["at"] = np.multiply(cv2.KeyPoint.convert(keypoints), shrink, dtype=float)
            part["code"] = descriptors.view(np.uint32)
            part["mirrored"] = mirrored
            found.append(part)
    return np.concatenate(found)


def find_links(marks: Sequence[np.ndarray], widths: Sequence[int]) -> list[Link]:
    """Find the pairs of images whose matching keypoints agree on one similarity transform, by RANSAC."""
    owner, keypoints = np.repeat(np.arange(len(marks)), [len(part) for part in marks]), np.concatenate(marks)
    first, second = _matches(keypoints, owner)
    pair = (owner[first] * len(marks) + owner[second]) * 2 + keypoints["mirrored"][second]
    order = np.argsort(pair, kind="stable")
    _, starts, counts = np.unique(pair[order], return_index=True, return_counts=True)
    links = []
    for start, count in zip(starts[counts >= _MIN_INLIERS], counts[counts >= _MIN_INLIERS], strict=True):
        a, b = first[order[start : start + count]], second[order[start : start + count]]
        dst, src = keypoints["at"][a], keypoints["at"][b]
        matrix, inliers = cv2.estimateAffinePartial2D(src, dst, ransacReprojThreshold=widths[owner[a[0]]] / 200 + 2)
        if matrix is None or not 0.1 < np.hypot(*matrix[0, :2]) < 10:
            continue
        agreeing = dst[inliers.ravel() > 0]
        # Keypoints that crowd one spot are a logo or a look-alike plant, not shared ground.
        if len(np.unique(agreeing // (widths[owner[a[0]]] / 24), axis=0)) >= _MIN_INLIERS * 0.75:
            matrix = np.vstack([matrix, [0, 0, 1]])
            if keypoints["mirrored"][b[0]]:
                matrix = matrix @ [[-1, 0, widths[owner[b[0]]]], [0, 1, 0], [0, 0, 1]]
            links.append((int(owner[a[0]]), int(owner[b[0]]), len(agreeing), matrix))
    return links


def _matches(keypoints: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of keypoints from two images whose descriptors share a word, and differ in few other bits."""
    descriptors, mirrored = np.ascontiguousarray(keypoints["code"]), keypoints["mirrored"].copy()
    quarters, indices = descriptors.view(np.uint64), np.arange(len(keypoints), dtype=np.uint64)
    # Shorter words let more distorted views match, and are used while the hash buckets stay small enough.
    bits = int(np.clip(np.log2(len(keypoints) + 1) + 2, 16, 32))

    def by_word(column: int, shift: int) -> np.ndarray:
        keys = np.sort((descriptors[:, column] << shift >> 32 - bits).astype(np.uint64) << 32 | indices)
        blocks = (keys[start : start + _BLOCK + _NEIGHBOURS] for start in range(0, len(keys) + 1, _BLOCK))
        return np.concatenate([pairs for block in blocks for pairs in neighbours(block, (column // 2 + 2) % 4)])

    def neighbours(keys: np.ndarray, quarter: int) -> Iterator[np.ndarray]:
        """Yield matches among neighbouring keys. Comparing one descriptor quarter first stays within the CPU cache."""
        order, words = keys.astype(np.uint32), (keys >> 32).astype(np.uint32)
        other = quarters[:, quarter][order]
        for gap in range(1, _NEIGHBOURS + 1):
            same = (words[gap:] == words[:-gap]) & (np.bitwise_count(other[gap:] ^ other[:-gap]) <= _MAX_HAMMING)
            a, b = (order[np.flatnonzero(same) + step].astype(np.int64) for step in (0, gap))
            close = (np.bitwise_count(quarters.take(a, 0) ^ quarters.take(b, 0)) <= _MAX_HAMMING).all(1)
            a, b = a[close], b[close]
            yield (a * len(keypoints) + b)[(owner[a] != owner[b]) & ~mirrored[a]]

    with ThreadPoolExecutor(min(cores(), 4)) as pool:
        pairs = list(pool.map(lambda word: by_word(*word), product(range(8), {0, 32 - bits})))
    return np.divmod(np.unique(np.concatenate(pairs)), max(len(keypoints), 1))


class ImageLayout:
    """This lays images out in shared coordinate frames (`sheets`): by georeference, by overlap, or by tile name."""

    def __init__(self, table: pd.DataFrame, marks: Sequence[np.ndarray]) -> None:
        count, sizes = len(table), table[["width", "height"]].to_numpy()
        links = find_links(marks, sizes[:, 0].tolist())
        for copies in table.groupby("digest").indices.values():
            links += [(int(copies[0]), int(copy), 10 * _MAX_KEYPOINTS, np.eye(3)) for copy in copies[1:]]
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
