"""This module finds and outlines all patches of a mask at once. It works on runs of pixels, so bare ground is free."""

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components


class Patches:
    """These are a mask's 8-connected patches, from the top. Each has one or more pieces, whose pixels share sides.

    A run's `starts` and `ends` count pixels along the rows, with one spare pixel after each row.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self.pitch = mask.shape[1] + 1
        line = np.zeros(len(mask) * self.pitch + 1, bool)
        line[1:].reshape(-1, self.pitch)[:, :-1] = mask
        self.starts, self.ends = np.flatnonzero(line[1:] != line[:-1]).reshape(-1, 2).T.copy()
        self.patch, self.piece = self._joined(reach=1), self._joined(reach=0)
        self.first_runs = _firsts(self.patch)

    def __len__(self) -> int:
        return len(self.first_runs)

    def peaks(self, layer: np.ndarray) -> np.ndarray:
        """Return each patch's highest value in a layer of the mask's shape."""
        lengths, peaks = self.ends - self.starts, np.zeros(len(self), layer.dtype)
        values = layer.ravel()[_ranges(self.starts - self.starts // self.pitch, lengths)]
        np.maximum.at(peaks, self.patch, np.maximum.reduceat(values, lengths.cumsum() - lengths))
        return peaks

    def holding(self, inner: Patches) -> np.ndarray:
        """Return, for each patch of a mask that lies within this one, the number of the patch that it lies in."""
        return self.patch[np.searchsorted(self.starts, inner.starts[inner.first_runs], "right") - 1]

    def outlines(self, corner: tuple[int, int] = (0, 0)) -> np.ndarray:
        """Return each patch's valid outline along the pixels' edges. The mask's top left lies at `corner`."""
        if not len(self):
            return np.empty(0, object)
        # Each run has two upright sides: the left leads up, the right down. Level lines join one's head to a tail.
        tails = np.c_[self.starts + self.pitch, self.ends].ravel()
        heads = np.c_[self.starts, self.ends + self.pitch].ravel()
        following = self._following(tails, heads)
        order, ring = _cycles(following)
        turning = heads[order] != tails[following[order]]
        order, ring = order[turning], ring[turning]
        rows, columns = np.divmod(np.c_[heads[order], tails[following[order]]].ravel(), self.pitch)
        rings = shapely.linearrings(np.c_[columns, rows] + np.array(corner, float), indices=ring.repeat(2))

        piece = self.piece[order[_firsts(ring)] // 2]
        by_piece = np.argsort(piece, kind="stable")  # A piece's outer ring begins before its holes.
        polygons = shapely.polygons(rings[by_piece], indices=piece[by_piece])
        patch = self.patch[_firsts(self.piece)]
        shapes, by_patch = polygons[_firsts(patch)], np.argsort(patch, kind="stable")
        if len(shared := by_patch[np.bincount(patch)[patch[by_patch]] > 1]):
            shapely.multipolygons(polygons[shared], indices=patch[shared], out=shapes)
        return shapes

    def _joined(self, reach: int) -> np.ndarray:
        """Label each run by its connected component. With a `reach` of 1, runs that meet at a corner connect."""
        first = np.searchsorted(self.ends, self.starts + self.pitch - reach, "right")
        counts = np.searchsorted(self.starts, self.ends + self.pitch + reach) - first
        return connected_components(_graph(_ranges(first, counts), counts), directed=False)[1]

    def _following(self, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """Return the side that follows each side in its ring. Along a row's edge, the sides' ends pair off in order."""
        count, places = len(tails), np.r_[heads, tails]
        ends = np.argsort(places * 2 + (np.arange(2 * count) % 2 == 0), kind="stable")
        # That order parts pixels that meet at a corner. Two of one piece stay joined, or their ring would touch itself.
        before, after = ends[1:-1:2], ends[2::2]
        tied = np.flatnonzero(places[before] == places[after])
        tied = tied[self.piece[before[tied] % count // 2] == self.piece[after[tied] % count // 2]]
        before[tied], after[tied] = after[tied], before[tied]
        following = np.empty(count, int)
        following[np.minimum(ends[::2], ends[1::2])] = np.maximum(ends[::2], ends[1::2]) - count
        return following


def _cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a permutation's elements cycle by cycle, each from its lowest, and the number of each one's cycle."""
    ones = np.ones(len(following), int)
    cycle = connected_components(_graph(following, ones), directed=False)[1]
    firsts = _firsts(cycle)
    chained = np.where(following == firsts[cycle], np.roll(firsts, -1)[cycle], following)
    order = breadth_first_order(_graph(chained, ones), 0, return_predecessors=False)
    return order, cycle[order]


def _graph(neighbours: np.ndarray, counts: np.ndarray) -> csr_array:
    """Return the graph in which each node in turn has the next `counts` of the `neighbours`."""
    indices = neighbours.astype(np.int32), np.r_[0, counts.cumsum()].astype(np.int32)
    return csr_array((np.ones(len(neighbours)), *indices), (len(counts),) * 2)


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the numbers of many ranges, one after another."""
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)


def _firsts(labels: np.ndarray) -> np.ndarray:
    """Return where each label first occurs, given that they first occur in the order of their numbers."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(labels), prepend=-1))
