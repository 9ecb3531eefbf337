"""This module reads and writes LabelMe files, and reads those of its dialects."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, field_validator

from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import Coordinate, Drawing, Label, box, content_of, parsing, polygon
from weedsight.data.labels.formats import LabelFormat

POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
KINDS = (*POLYGONS, "rectangle", "circle", "mask", "point", "points", "line", "linestrip")


class Figure(BaseModel, coerce_numbers_to_str=True):
    label: Label
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str = "polygon"
    group_id: int | str | None = None
    mask: str | None = None
    difficult: bool | None = None

    @field_validator("shape_type", mode="before")
    @classmethod
    def _check_shape_type(cls, given: object) -> str:
        if (kind := str(given or "polygon").strip().casefold()) not in KINDS:
            raise ValueError(f"'{given}' is none of {', '.join(KINDS)}")
        return kind

    def shape(self) -> Shape | None:
        """Convert the figure to a `Shape`. Return None if it has no area: a line, a point or an empty box."""
        if (kind := self.shape_type) in POLYGONS:
            return polygon(self.label, self.points, plant=self.group_id)
        points = np.array(self.points, float).reshape(-1, 2)
        if kind == "mask" and self.mask and len(points):
            bitmap = np.asarray(Image.open(io.BytesIO(base64.b64decode(self.mask))).convert("L")) > 0
            return Shape(self.label, "bitmap", points.min(0), bitmap=bitmap, plant=self.group_id)
        if kind == "circle" and len(points) == 2 and (radius := np.hypot(*(points[1] - points[0]))):
            return Shape(self.label, "circle", points[0] + [[-radius], [radius]], plant=self.group_id)
        if kind == "rectangle":
            return box(self.label, points, plant=self.group_id, difficult=bool(self.difficult))
        return None


class LabelMeFile(BaseModel):
    shapes: list[Figure] = []
    flags: dict[str, bool] | None = None
    image_data: str | None = Field(None, alias="imageData")
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")
    model_labelled: str | None = None


def read_labelme(path: Path) -> Drawing | None:
    """Read a LabelMe file. Return None for a JSON file of another kind."""
    with parsing("LabelMe"):
        content = json.loads(content_of(path))
        if not (isinstance(content, dict) and ("shapes" in content or "imagePath" in content)):
            return None
        file = LabelMeFile.model_validate(content)
        drawn = ((figure.shape_type, figure.shape()) for figure in file.shapes)
        tags = tuple(tag for tag, is_set in (file.flags or {}).items() if is_set)
        stated = {"size": (file.width, file.height), "embedded": file.image_data, "seal": file.model_labelled}
        return Drawing.of(drawn, tags=tags, boxes_are_areas=True, **stated)


def write_labelme(drawing: Drawing, image: Path, flags: Sequence[str]) -> None:
    """Write a drawing as a LabelMe file beside its image. `flags` are the classes to offer for the whole image."""
    kinds = {"box": "rectangle", "polygon": "polygon"}
    shapes = [
        {"label": s.label, "points": s.points.tolist(), "group_id": None, "shape_type": kinds[s.kind], "flags": {}}
        for s in drawing.shapes
    ]
    content = {"version": "5.0.0", "flags": {flag: flag in drawing.tags for flag in flags}, "shapes": shapes}
    info = {"imagePath": image.name, "imageData": None, "imageWidth": drawing.size[0], "imageHeight": drawing.size[1]}
    image.with_suffix(".json").write_text(json.dumps(content | info | {"model_labelled": drawing.seal}))


FORMAT = LabelFormat("LabelMe", ".json", rank=0, read=read_labelme)
