"""A flight is learned from a bounded sample of tiles: those with marks, and others at random."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import cv2
import numpy as np
import shapely
from rasterio.windows import Window

from weedsight.core.classes import BACKGROUND, IGNORE
from weedsight.core.hardware import thread_map
from weedsight.data.imagery.greenness import Greenness
from weedsight.mapping.flight import Flight
from weedsight.scouting.marks import Marks

CUTS = 12
SIDE = 128
"""A tile is this many of the network's strides across, and has a margin of an eighth of that for context."""


@dataclass(frozen=True)
class Tile:
    """This is a `window` of a flight, of which the `inner` part is learned from.

    `green` is each pixel's probability of being a plant's, and `marked` has the classes of its marks, if any.
    """

    window: Window
    inner: tuple[slice, slice]
    pixels: np.ndarray
    seen: np.ndarray
    green: np.ndarray
    marked: np.ndarray | None

    @cached_property
    def plants(self) -> np.ndarray:
        """Return its plants. Faint ones count in as many places as they are likely, which teaches their probability."""
        cuts = np.random.default_rng(self.window.flatten()).uniform(0.1, 0.9, (CUTS, CUTS))
        return self.green > cv2.resize(cuts, self.green.shape[::-1], interpolation=cv2.INTER_NEAREST)

    def with_marks(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels, with the marks' in their place wherever there are any."""
        return labels if self.marked is None else np.where(self.marked == IGNORE, labels, self.marked)

    def soil_labels(self) -> np.ndarray:
        """Return labels that know the soil, and nothing of any plant."""
        return np.where(self.seen & ~self.plants, np.uint8(BACKGROUND), np.uint8(IGNORE))


def stride_for(pixel_size: float) -> int:
    """Return the stride of the network's finest level, which must stay finer than a young weed."""
    return 4 if pixel_size <= 0.005 else 2


def sample_tiles(flight: Flight, greenness: Greenness, marks: Marks, count: int, seed: int) -> list[Tile]:
    """Read `count` tiles at random, and up to as many that have marks. Ground with no plants gets at most a tenth."""
    side, grid = SIDE * stride_for(greenness.pixel_size), flight.grid
    margin, whole = side // 8, Window(0, 0, grid.width, grid.height)

    def read(corner: tuple[int, int]) -> Tile:
        left, top = (
            max(min(at * side, length - side), 0) for at, length in zip(corner, whole.flatten()[2:], strict=True)
        )
        window = Window(left - margin, top - margin, side + 2 * margin, side + 2 * margin).intersection(whole)
        pixels, seen, _ = flight.read(window)
        green = (greenness.plants(pixels, seen) if seen.any() else seen).astype(np.float16)
        inner = np.s_[
            top - window.row_off : top - window.row_off + side, left - window.col_off : left - window.col_off + side
        ]
        return Tile(window, inner, pixels, seen, green, marks.painted(green > 0.2, window))

    rng, shape = np.random.default_rng(seed), (-(-grid.width // side), -(-grid.height // side))
    points = shapely.get_coordinates(shapely.point_on_surface(marks.shapes)) // side
    marked = list(dict.fromkeys(map(tuple, rng.permutation(points.clip(0, np.array(shape) - 1).astype(int)).tolist())))
    order = (divmod(int(number), shape[1]) for number in rng.permutation(shape[0] * shape[1]))
    others = (at for at in order if at not in marked and flight.reaches(Window(at[0] * side, at[1] * side, side, side)))
    tiles, bare = [tile for tile in thread_map(read, marked[:count]) if tile.seen.any()], 0
    wanted = len(tiles) + count
    for tile in islice((one for one in thread_map(read, others) if one.seen[one.inner].mean() > 0.1), 4 * count):
        bare += (is_bare := not tile.plants[tile.inner].any())
        tiles += [] if is_bare and bare > count / 10 else [tile]
        if len(tiles) == wanted:
            break
    return tiles
