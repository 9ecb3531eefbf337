"""What marks and rows say of some plants is carried over to those that look like them."""

from collections.abc import Sequence

import cv2
import numpy as np

from weedsight.core.classes import BACKGROUND, IGNORE
from weedsight.core.hardware import thread_map
from weedsight.errors import ScoutingError
from weedsight.scouting.tiles import Tile

CELL, RADII = 0.01, (0.012, 0.03, 0.07)
"""In metres: plants are described in cells no finer than the first, by what lies within each of the others."""
CELLS_PER_MARK, CELLS_PER_TILE = 30, 15


class Likeness:
    """This classifies plants by their colour, build and texture. It learns from marks, and from other labels."""

    def __init__(self, tiles: Sequence[Tile], others: Sequence[np.ndarray], pixel_size: float, classes: int) -> None:
        from sklearn.ensemble import ExtraTreesClassifier

        self._shrink, self._pixel_size, self._classes = max(round(CELL / pixel_size), 1), pixel_size, classes
        rng, rows, labels, by_mark = np.random.default_rng(0), [], [], []
        for tile, other, features in zip(tiles, others, thread_map(self._features, tiles), strict=True):
            for own, are_marks in ((tile.marked, True), (other, False)):
                for index, cells in self._groups(tile, own, are_marks):
                    chosen = rng.choice(cells, CELLS_PER_MARK if are_marks else CELLS_PER_TILE)
                    rows.append(features[chosen])
                    labels += [index] * len(chosen)
                    by_mark += [are_marks] * len(chosen)
        if not rows:
            raise ScoutingError(
                "There is no plant to learn from. Is the `boundary` wide enough, and are marks on plants?"
            )
        group = np.array(labels) * 2 + by_mark  # Each class's marks weigh as much as all its other labels.
        self._trees = ExtraTreesClassifier(60, min_samples_leaf=20, random_state=0)
        self._trees.fit(np.concatenate(rows), labels, 1 / np.bincount(group)[group])

    def _groups(self, tile: Tile, labels: np.ndarray | None, by_patch: bool) -> list[tuple[int, np.ndarray]]:
        """List the class and the cells of each marked plant, or of each class as a whole."""
        if labels is None:
            return []
        cells, groups = self._cells(np.where(tile.green > 0, labels, IGNORE)), []
        for index in np.setdiff1d(cells, [BACKGROUND, IGNORE]).tolist():
            count, patches = (
                cv2.connectedComponents((cells == index).astype(np.uint8)) if by_patch else (2, cells == index)
            )
            groups += [(index, np.flatnonzero(patches == number)) for number in range(1, count)]
        return groups

    def _cells(self, layer: np.ndarray) -> np.ndarray:
        height, width = np.array(layer.shape) // self._shrink
        return layer[self._shrink // 2 :: self._shrink, self._shrink // 2 :: self._shrink][:height, :width]

    def _features(self, tile: Tile) -> np.ndarray:
        """Describe each cell by the leaves around it. The soil has no say, or the place would decide."""
        size, cell = self._cells(tile.seen).shape[::-1], self._shrink * self._pixel_size
        plants = cv2.resize((tile.green > 0.2).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(tile.pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        logs = np.log(pixels.clip(min=0) + pixels.mean() / 10 + 1e-6)
        light, solid = logs.mean(2), (plants > 0.5).astype(np.uint8)
        depth = cv2.distanceTransform(solid, cv2.DIST_L2, 3)
        layers = [*np.moveaxis(logs - light[..., None], 2, 0), light, np.abs(cv2.Laplacian(light, -1)), depth]
        _, patches, stats, _ = cv2.connectedComponentsWithStats(solid)
        features = [np.log(stats[patches.astype(int), cv2.CC_STAT_AREA] * solid + 1, dtype=np.float32)]
        for radius in RADII:
            cover = cv2.GaussianBlur(plants, (0, 0), radius / cell)
            features += [
                cover,
                *(cv2.GaussianBlur(one * plants, (0, 0), radius / cell) / (cover + 1e-4) for one in layers),
            ]
        return np.dstack(features).reshape(-1, len(features))

    def probabilities(self, tile: Tile) -> np.ndarray:
        """Return the (H, W, classes + 1) probabilities of a tile's plants, from every other cell of them."""
        asked = self._cells(tile.green > 0.2).copy()
        asked[1::2], asked[:, 1::2] = False, False
        sums = np.zeros((asked.size, self._classes + 1), np.float32)
        if len(cells := np.flatnonzero(asked)):
            sums[cells[:, None], self._trees.classes_] = self._trees.predict_proba(self._features(tile)[cells])
        near = cv2.GaussianBlur(sums.reshape(*asked.shape, -1), (0, 0), 1.5)
        return cv2.resize(near / (near.sum(2, keepdims=True) + 1e-6), tile.seen.shape[::-1])
