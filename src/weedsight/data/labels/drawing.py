"""This module holds what the readers of label formats share."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from PIL.Image import DecompressionBombError
from pydantic import Field, FiniteFloat, ValidationError

from weedsight.core.environment import MAX_PHOTO_PIXELS
from weedsight.core.files import fingerprint
from weedsight.core.schema import explain
from weedsight.data.labels.annotation import Annotation, Shape
from weedsight.errors import DataError

MAX_BYTES, MOST_CORNERS = 1 << 29, 100_000
Coordinate = Annotated[FiniteFloat, Field(gt=-1e6, lt=1e6)]
Degrees = Annotated[FiniteFloat, Field(ge=-1e4, le=1e4)]
Label = Annotated[str, Field(pattern=r"\S")]


@dataclass(frozen=True)
class Drawing:
    """A drawing is a label file's content, before its image is read. `size` is the image size it states, if any."""

    shapes: tuple[Shape, ...] = ()
    size: tuple[int | None, int | None] = (None, None)
    tags: tuple[str, ...] = ()
    skipped: dict[str, int] = field(default_factory=dict)
    in_fractions: bool = False
    boxes_are_areas: bool = False
    embedded: str | None = None
    seal: str | None = None

    @classmethod
    def of(cls, drawn: Iterable[tuple[str, Shape | None]], **more: Any) -> Drawing:
        """Build a drawing from (kind, shape) pairs. A shape with no area is None, and is counted as skipped."""
        drawn = list(drawn)
        skipped = Counter(kind for kind, shape in drawn if not shape)
        return cls(tuple(shape for _, shape in drawn if shape), skipped=dict(skipped), **more)

    def sealed(self) -> Drawing:
        """Return a copy with a checksum that marks it model-labelled until its shapes or flags change."""
        content = [(shape.label, shape.kind, shape.points.tolist(), shape.difficult) for shape in self.shapes]
        return replace(self, seal=fingerprint(content, self.tags))

    @property
    def is_by_model(self) -> bool:
        return bool(self.seal) and self.seal == self.sealed().seal

    def annotation(self, size: tuple[int, int]) -> Annotation:
        if all(self.size) and self.size != size:
            raise size_error("it was drawn on", self.size, size)
        shapes = self.shapes
        if self.in_fractions:  # Rounding undoes the noise of six decimals, which would move a corner by a pixel.
            shapes = tuple(replace(shape, points=(shape.points * size).round(1)) for shape in shapes)
        return Annotation(size, None, shapes, self.tags, skipped=self.skipped, boxes_are_areas=self.boxes_are_areas)


def size_error(subject: str, labelled: tuple[Any, Any], image: tuple[int, int]) -> DataError:
    mend = "label the image at its present size, or bring back the one that was labelled"
    if labelled[::-1] == image:
        mend = "if its tool ignored the photo's EXIF rotation, remove that tag, as with `exiftool -Orientation= PHOTOS`"
    return DataError("{} {}×{} pixels, but the image has {}×{}; {}".format(subject, *labelled, *image, mend))


def turned(left: float, top: float, right: float, bottom: float, degrees: float) -> np.ndarray:
    """Return a box's four corners, turned clockwise about its middle."""
    corners, angle = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]), np.radians(degrees)
    rotation = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    return ((corners - corners.mean(0)) @ rotation + corners.mean(0)).round(6) if degrees else corners


def box(label: str, corners: Any, **more: Any) -> Shape | None:
    """Return a box from corners in any order, or None if it has no area."""
    points = np.array(corners, float).reshape(-1, 2)
    return Shape(label, "box", np.array([points.min(0), points.max(0)]), **more) if _has_area(points) else None


def polygon(label: str, corners: Any, **more: Any) -> Shape | None:
    points = np.array(corners, float).reshape(-1, 2)
    if len(points) > MOST_CORNERS:
        raise DataError(f"a shape has {len(points):,} corners; the limit is {MOST_CORNERS:,}")
    return Shape(label, "polygon", points, **more) if len(points) > 2 and _has_area(points) else None


def from_runs(runs: Sequence[int], shape: tuple[int, int]) -> np.ndarray:
    """Decode a mask from the lengths of its runs, row by row. The first run is of the background."""
    if not 0 < sum(runs) == math.prod(shape) <= MAX_PHOTO_PIXELS or min(runs) < 0:
        raise DataError("a run-length mask does not fit its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape)


def bitmap(label: str, mask: np.ndarray, corner: tuple[float, float] = (0, 0), **more: Any) -> Shape | None:
    left, top, width, height = cv2.boundingRect((mask := np.ascontiguousarray(mask)).view(np.uint8))
    own = mask[top : top + height, left : left + width].copy()
    return Shape(label, "bitmap", np.add(corner, (left, top), dtype=float), bitmap=own, **more) if width else None


def _has_area(points: np.ndarray) -> bool:
    xs, ys = points.T.tolist()  # For so few values, lists are faster than arrays.
    return len(set(xs)) > 1 and len(set(ys)) > 1


def content_of(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"it is larger than the limit of {MAX_BYTES >> 20} MB for a label file")
    return path.read_bytes()


def text_of(path: Path) -> str:
    content = content_of(path)
    return content.decode(json.detect_encoding(content))


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turn any error from parsing a file of format `kind` into a `DataError` that says what is wrong."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise DataError("its text cannot be decoded; save it as UTF-8") from error
    except ValidationError as error:
        raise DataError(f"it is no valid {kind} file ({explain(error)})") from error
    except json.JSONDecodeError as error:
        raise DataError(f"it is no valid JSON ({error}); save it again from its tool") from error
    except RecursionError as error:
        raise DataError("it is nested deeper than the limit of about 1,000 levels") from error
    except (ValueError, SyntaxError, LookupError, OSError, OverflowError, DecompressionBombError) as error:
        raise DataError(f"it cannot be read as a {kind} file ({error})") from error
