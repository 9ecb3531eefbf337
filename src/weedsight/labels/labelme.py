"""LabelMe files, and those of its dialects."""

import base64
import io
import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, FiniteFloat, ValidationError, field_validator

from weedsight.errors import DataError
from weedsight.labels.annotation import Annotation, Shape
from weedsight.schema import explain

POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
KINDS = (*POLYGONS, "rectangle", "circle", "mask", "point", "points", "line", "linestrip")
Coordinate = Annotated[FiniteFloat, Field(gt=-1e6, lt=1e6)]


class Drawn(BaseModel, coerce_numbers_to_str=True):
    label: str = Field(pattern=r"\S")
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None

    @field_validator("shape_type")
    @classmethod
    def _known(cls, kind: str | None) -> str | None:
        if kind and kind.strip().casefold() not in KINDS:
            raise ValueError(f"'{kind}' is none of {', '.join(KINDS)}")
        return kind and kind.strip().casefold()

    def shape(self) -> Shape | None:
        """None for what has no area: a line, a point, an empty box."""
        points, kind = np.array(self.points, float).reshape(-1, 2), self.shape_type or "polygon"
        if kind == "mask" and self.mask and len(points):
            bitmap = np.asarray(Image.open(io.BytesIO(base64.b64decode(self.mask))).convert("L")) > 0
            return Shape(self.label, "bitmap", points.min(0), bitmap=bitmap, plant=self.group_id)
        if kind == "circle" and len(points) == 2 and (radius := np.hypot(*(points[1] - points[0]))):
            return Shape(self.label, "circle", points[0] + [[-radius], [radius]], plant=self.group_id)
        if len(points) < 2 or not np.ptp(points, axis=0).all():
            return None
        if kind == "rectangle":
            return Shape(self.label, "box", np.array([points.min(0), points.max(0)]), plant=self.group_id)
        if kind in POLYGONS and len(points) > 2:
            return Shape(self.label, "polygon", points, plant=self.group_id)
        return None


class LabelMeFile(BaseModel):
    shapes: list[Drawn] = []
    flags: dict[str, bool] | None = None
    image_data: str | None = Field(None, alias="imageData")
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")

    def embedded_image(self) -> bytes:
        if not self.image_data:
            raise DataError("there is no image with its name beside it, and none inside it")
        return base64.b64decode(self.image_data)

    def annotation(self, size: tuple[int, int]) -> Annotation:
        if self.width and self.height and (self.width, self.height) != size:
            raise DataError(f"it was drawn on {self.width}×{self.height} pixels, but the image has {size[0]}×{size[1]}")
        shapes = [drawn.shape() for drawn in self.shapes]
        skipped = Counter(d.shape_type or "polygon" for d, shape in zip(self.shapes, shapes, strict=True) if not shape)
        tags = tuple(tag for tag, is_set in (self.flags or {}).items() if is_set)
        return Annotation(size, shapes=tuple(filter(None, shapes)), tags=tags, skipped=dict(skipped))


def read_labelme(path: Path) -> LabelMeFile | None:
    """None for a JSON file of another kind."""
    try:
        content = json.loads(path.read_bytes())
        is_labelme = isinstance(content, dict) and ("shapes" in content or "imagePath" in content)
        return LabelMeFile.model_validate(content) if is_labelme else None
    except UnicodeDecodeError as error:
        raise DataError("its text cannot be decoded; save it as UTF-8") from error
    except ValidationError as error:
        raise DataError(f"it is no valid LabelMe file ({explain(error)})") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is no valid JSON ({error}); save it again from LabelMe") from error
