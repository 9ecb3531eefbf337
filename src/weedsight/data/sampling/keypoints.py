"""This module detects ORB keypoints, and matches them across all images of a source.

Keypoints are matched through hashes of their descriptors, so the work grows with the number of images, not of pairs.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from weedsight.core.files import atomic_write
from weedsight.core.hardware import thread_map
from weedsight.data.sources.manifest import Manifest

KEYPOINT = np.dtype([("at", np.float32, 2), ("code", np.uint32, 8), ("mirrored", bool)])
MAX_KEYPOINTS = 600
_MAX_SIDE, _NEIGHBOURS, _BLOCK, _MAX_HAMMING = 640, 12, 1 << 16, 14


class Keypoints(NamedTuple):
    """These columns have a row for each keypoint, in the order of the images. `code` is its descriptor."""

    image: np.ndarray
    at: np.ndarray
    code: np.ndarray
    mirrored: np.ndarray


def cached_keypoints(images: Manifest) -> Keypoints:
    """Return the keypoints of all images. Each image's are cached beside its pixels."""

    def count(index: int) -> int:
        if (path := images.file(index, "landmarks")).exists():
            return len(images.array(index, "landmarks"))
        with atomic_write(path) as scratch:
            np.save(scratch, keypoints := detect_keypoints(images.array(index, "pixels")))
        return len(keypoints)

    # They take 50 kB an image. Counting them first lets each column be filled in place, and so be held only once.
    counts = list(thread_map(count, range(len(images))))
    columns = {name: np.empty(sum(counts), KEYPOINT[name]) for name in Keypoints._fields[1:]}
    for index, end in enumerate(np.cumsum(counts)):
        own = images.array(index, "landmarks")
        for name, column in columns.items():
            column[end - len(own) : end] = own[name]
    return Keypoints(np.arange(len(images), dtype=np.int32).repeat(counts), **columns)


def detect_keypoints(image: np.ndarray) -> np.ndarray:
    """Detect the ORB keypoints and descriptors of an image and of its mirror image."""
    band, shrink = image[..., min(1, image.shape[2] - 1)], max(max(image.shape[:2]) / _MAX_SIDE, 1)
    size = max(round(band.shape[1] / shrink), 1), max(round(band.shape[0] / shrink), 1)
    small = cv2.resize(band, size, interpolation=cv2.INTER_AREA)
    grey = cv2.normalize(small, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    orb = cv2.ORB.create(MAX_KEYPOINTS, scaleFactor=1.2, nlevels=3, edgeThreshold=16, fastThreshold=7)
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


def matches_by_image(keypoints: Keypoints) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the matches of each image with later ones, as the rows of its keypoints and the rows of theirs."""
    matches = _matches(keypoints)
    first_rows = np.flatnonzero(np.diff(keypoints.image)) + 1
    for own in np.split(matches, np.searchsorted(matches, first_rows << 32)):
        yield np.divmod(own, 1 << 32)


def _matches(keypoints: Keypoints) -> np.ndarray:
    """Find the descriptors that share a word, and differ in few other bits. A match holds two rows, in 32 bits each."""
    count, found = len(keypoints.code), np.empty(0, np.int64)
    # Shorter words let more distorted views match, and are used while the hash buckets stay small enough.
    bits = int(np.clip(np.log2(count + 1) + 2, 16, 32))
    for column, shift in product(range(8), {0, 32 - bits}):
        keys = np.arange(count, dtype="<u8")
        keys.view("<u4")[1::2] = keypoints.code[:, column] << shift >> 32 - bits  # The word goes above the row.
        keys.sort()
        blocks = (keys[start : start + _BLOCK + _NEIGHBOURS] for start in range(0, count, _BLOCK))
        among = partial(_matches_among, keypoints, (column // 2 + 2) % 4)
        found = np.concatenate([found, *thread_map(among, blocks)])
        # Most words find the same matches again. `np.unique` would take 50 times as long to drop those.
        found.sort()
        found = found[np.r_[True, found[1:] != found[:-1]][: len(found)]]
    return found


def _matches_among(keypoints: Keypoints, quarter: int, keys: np.ndarray) -> np.ndarray:
    """Match the neighbours among sorted keys, each a word and a row. One `quarter` of the descriptors sifts them."""
    words = (keys >> 32).astype(np.uint32)
    repeats = words[1:] == words[:-1]
    is_shared = np.flatnonzero(np.r_[repeats, False] | np.r_[False, repeats])
    words, rows = words[is_shared], (keys[is_shared] & 0xFFFFFFFF).view(np.int64)
    codes, pairs = keypoints.code.view(np.uint64).take(rows, 0), []
    sieve, may_lead = codes[:, quarter].copy(), ~keypoints.mirrored[rows]
    for gap in range(1, _NEIGHBOURS + 1):
        is_near = np.bitwise_count(sieve[gap:] ^ sieve[:-gap]) <= _MAX_HAMMING
        first = np.flatnonzero((words[gap:] == words[:-gap]) & is_near & may_lead[:-gap])
        is_far = np.bitwise_count(codes.take(first, 0) ^ codes.take(first + gap, 0)) > _MAX_HAMMING
        first = first[is_far.view(np.uint32)[:, 0] == 0]  # In none of the four quarters.
        pairs.append(rows[np.stack([first, first + gap])])
    a, b = np.hstack(pairs)
    return (a << 32 | b)[keypoints.image[a] != keypoints.image[b]]
