"""What is known about one image, whichever format it was labelled in."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw

from weedsight.core.boxes import LabelledBoxes, box_areas
from weedsight.core.classes import BACKGROUND, IGNORE, Classes, class_indices, class_key


@dataclass(frozen=True)
class Place:
    """Where an image lies: its CRS as WKT, and the affine terms (a, b, c, d, e, f) from pixels to that CRS."""

    crs: str
    transform: tuple[float, ...]


@dataclass(frozen=True)
class Shape:
    """An area in pixel coordinates.

    `points` is a polygon's outline, the ordered corners of a box or of a circle's square, or a bitmap's corner.
    Shapes of one label with the same `plant` are parts of one plant. A `difficult` one is neither taught nor scored.
    """

    label: str
    kind: Literal["polygon", "box", "circle", "bitmap"]
    points: np.ndarray
    holes: tuple[np.ndarray, ...] = ()
    bitmap: np.ndarray | None = None
    plant: int | str | None = None
    difficult: bool = False

    @property
    def corners(self) -> np.ndarray:
        """Points whose extremes are those of the shape."""
        return self.points if self.bitmap is None else self.points + [(0, 0), self.bitmap.shape[::-1]]

    def draw(self, canvas: Image.Image, pen: ImageDraw.ImageDraw, value: int) -> None:
        """Paint the pixels that LabelMe shows for this shape."""
        points = self.points.ravel().tolist()
        if self.bitmap is not None:
            canvas.paste(value, (int(points[0]), int(points[1])), Image.fromarray(self.bitmap))
        elif self.holes:
            stencil = Image.new("1", canvas.size)
            for ring, filled in ((self.points, 1), *((hole, 0) for hole in self.holes)):
                ImageDraw.Draw(stencil).polygon(ring.ravel().tolist(), filled, outline=1)
            canvas.paste(value, mask=stencil)
        else:
            {"polygon": pen.polygon, "box": pen.rectangle, "circle": pen.ellipse}[self.kind](points, value, value)


@dataclass(frozen=True)
class Annotation:
    """Shapes lie over `mask`, later ones over earlier ones. `IGNORE` pixels count in neither loss nor scores."""

    size: tuple[int, int]
    mask: np.ndarray | None = None
    shapes: tuple[Shape, ...] = ()
    tags: tuple[str, ...] = ()
    place: Place | None = None
    skipped: dict[str, int] = field(default_factory=dict)
    boxes_are_areas: bool = True
    """Whether a box is drawn to be filled, as in LabelMe, and not around a plant."""
    is_tile: bool = False
    """Whether its shapes go on in neighbouring images. A plant that lies mostly in those is theirs."""

    @property
    def kind(self) -> Literal["areas", "boxes", "tag"]:
        """How much the labels say: where a plant's pixels are, only its box, or only what the whole image shows."""
        if self.shapes:
            return "areas" if self.boxes_are_areas or all(shape.kind != "box" for shape in self.shapes) else "boxes"
        return "tag" if self.tags else "areas"

    def boxes(self, classes: Classes) -> LabelledBoxes:
        """Return the box of each drawn plant, cut to the image."""
        indices, parts = class_indices(classes), defaultdict(list)
        for position, shape in enumerate(self.shapes):
            index = indices[class_key(shape.label)]
            if index not in (BACKGROUND, IGNORE):
                parts[index, shape.difficult, (position,) if shape.plant is None else shape.plant].append(shape.corners)
        if not parts:
            return LabelledBoxes.from_rows([])
        points = np.concatenate([corners for plant in parts.values() for corners in plant])
        starts = np.cumsum([0, *(sum(map(len, plant)) for plant in parts.values())])[:-1]
        extremes = [extreme.reduceat(points, starts) for extreme in (np.minimum, np.maximum)]
        drawn = LabelledBoxes.from_rows(np.hstack([*extremes, [key[:2] for key in parts]]))
        inside = drawn.corners.clip(0, np.array(self.size * 2, np.float32))
        mostly_outside = self.is_tile & (box_areas(inside) < box_areas(drawn.corners) / 2)
        return LabelledBoxes(inside, drawn.classes, drawn.difficult | mostly_outside).where(box_areas(inside) > 0)

    def paint(self, classes: Classes) -> tuple[np.ndarray, np.ndarray | None]:
        """Each pixel's class index and, where shapes tell plants apart, its plant number from 1."""
        if not self.shapes:
            return np.zeros(self.size[::-1], np.uint8) if self.mask is None else self.mask, None
        few = len(self.shapes) < 256
        indices, canvas = class_indices(classes), Image.new("L" if few else "I", self.size)
        pen = ImageDraw.Draw(canvas)
        numbers: dict[object, int] = {}
        class_of = np.zeros(max(len(self.shapes) + 1, 256), np.uint8)
        for position, shape in enumerate(self.shapes):
            index = IGNORE if shape.difficult else indices[class_key(shape.label)]
            number = numbers.setdefault(position if shape.plant is None else (index, shape.plant), len(numbers) + 1)
            class_of[number] = index
            shape.draw(canvas, pen, number)
        plants = np.array(canvas)
        labels = cv2.LUT(plants, class_of) if few else class_of[plants]
        if self.mask is not None:
            labels = np.where((plants > 0) & (self.mask != IGNORE), labels, self.mask)
        plants *= (labels != BACKGROUND) & (labels != IGNORE)
        return labels, plants.astype(np.min_scalar_type(len(numbers)), copy=False)
