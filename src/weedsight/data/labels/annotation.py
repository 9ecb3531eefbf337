"""This module holds one image's ground truth, whichever format it was labelled in."""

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
    """A place georeferences an image: it has the CRS as WKT, and the affine transform (a to f) from pixels to it."""

    crs: str
    transform: tuple[float, ...]


@dataclass(frozen=True)
class Shape:
    """A shape is a labelled area in pixel coordinates.

    `points` is a polygon's outline, the ordered corners of a box or of a circle's square, or a bitmap's corner.
    Shapes of one label with the same `plant` are parts of one plant. A `difficult` one is not trained on or scored.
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
        """Return points that have the same bounding box as the shape."""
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
    """This is an image's ground truth. Shapes lie over `mask` in order. `IGNORE` pixels count in no loss or score."""

    size: tuple[int, int]
    mask: np.ndarray | None = None
    shapes: tuple[Shape, ...] = ()
    tags: tuple[str, ...] = ()
    place: Place | None = None
    skipped: dict[str, int] = field(default_factory=dict)
    boxes_are_areas: bool = True
    """If true, a box is a filled area, as in LabelMe, and not a bounding box around a plant."""
    is_tile: bool = False
    """If true, its shapes continue in neighbouring tiles. A plant that lies mostly in those belongs to them."""

    @property
    def kind(self) -> Literal["areas", "boxes", "tag"]:
        """Return the level of the labels: pixel masks (`areas`), bounding boxes, or one `tag` for the image."""
        if self.shapes:
            return "areas" if self.boxes_are_areas or all(shape.kind != "box" for shape in self.shapes) else "boxes"
        return "tag" if self.tags else "areas"

    def boxes(self, classes: Classes) -> LabelledBoxes:
        """Return the bounding box of each drawn plant, clipped to the image."""
        indices, parts = class_indices(classes), defaultdict(list)
        for position, shape in enumerate(self.shapes):
            if (index := indices[class_key(shape.label)]) not in (BACKGROUND, IGNORE):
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
        """Rasterise the labels into a class mask and, if there are shapes, an instance mask numbered from 1."""
        if not self.shapes:
            return np.zeros(self.size[::-1], np.uint8) if self.mask is None else self.mask, None
        fits_uint8 = len(self.shapes) < 256
        indices, canvas = class_indices(classes), Image.new("L" if fits_uint8 else "I", self.size)
        pen = ImageDraw.Draw(canvas)
        numbers: dict[object, int] = {}
        class_of = np.zeros(max(len(self.shapes) + 1, 256), np.uint8)
        for position, shape in enumerate(self.shapes):
            index = IGNORE if shape.difficult else indices[class_key(shape.label)]
            number = numbers.setdefault(position if shape.plant is None else (index, shape.plant), len(numbers) + 1)
            class_of[number] = index
            shape.draw(canvas, pen, number)
        instances = np.array(canvas)
        labels = cv2.LUT(instances, class_of) if fits_uint8 else class_of[instances]
        if self.mask is not None:
            labels = np.where((instances > 0) & (self.mask != IGNORE), labels, self.mask)
        instances *= (labels != BACKGROUND) & (labels != IGNORE)
        return labels, instances.astype(np.min_scalar_type(len(numbers)), copy=False)
