"""This module reads COCO files: one JSON file for many images, with boxes, polygons or run-length masks."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
from pydantic import BaseModel, NonNegativeInt

from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import Coordinate, Drawing, Label, box, content_of, parsing, polygon
from weedsight.errors import DataError


class Category(BaseModel, coerce_numbers_to_str=True):
    id: str
    name: Label


class Picture(BaseModel, coerce_numbers_to_str=True):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None


class Runs(BaseModel):
    size: tuple[NonNegativeInt, NonNegativeInt]
    counts: list[NonNegativeInt] | str


class Plant(BaseModel, coerce_numbers_to_str=True):
    image_id: str
    category_id: str
    bbox: list[Coordinate] | None = None
    segmentation: list[list[Coordinate]] | Runs | None = None


class CocoFile(BaseModel):
    images: list[Picture]
    annotations: list[Plant]
    categories: list[Category]


@dataclass(frozen=True)
class CocoImage:
    """A COCO image is one image's entry in a file, with its annotations, each paired with its class name."""

    picture: Picture
    plants: list[tuple[str, Plant]]

    @property
    def path(self) -> PureWindowsPath:
        return PureWindowsPath(self.picture.file_name)  # It takes either slash.

    def drawing(self) -> Drawing:
        with parsing("COCO"):
            figures = [figure for number, pair in enumerate(self.plants) for figure in _shapes_of(*pair, number)]
        return Drawing.of(figures, size=(self.picture.width, self.picture.height))


def read_coco(path: Path) -> list[CocoImage] | None:
    """Read the images that a COCO file lists. Return None for a JSON file of another kind."""
    with parsing("COCO"):
        content = json.loads(content_of(path))
        if not (isinstance(content, dict) and {"images", "annotations"} <= content.keys()):
            return None
        file = CocoFile.model_validate(content)
    names, plants = {category.id: category.name for category in file.categories}, defaultdict(list)
    for plant in file.annotations:
        if plant.category_id not in names:
            raise DataError(f"an annotation has the category {plant.category_id}, which `categories` lacks")
        plants[plant.image_id].append((names[plant.category_id], plant))
    if unlisted := plants.keys() - {picture.id for picture in file.images}:
        raise DataError(f"an annotation is on the image {min(unlisted)}, which `images` lacks")
    return [CocoImage(picture, plants[picture.id]) for picture in file.images]


def _shapes_of(label: str, plant: Plant, number: int) -> Iterator[tuple[str, Shape | None]]:
    if isinstance(plant.segmentation, Runs):
        yield "mask", _decode_rle(label, plant.segmentation)
    elif any(outlines := [polygon(label, outline, plant=number) for outline in plant.segmentation or ()]):
        yield from (("polygon", outline) for outline in outlines)
    else:
        left, top, width, height = plant.bbox or (0, 0, 0, 0)
        yield "box", box(label, (left, top, left + width, top + height))


def _decode_rle(label: str, rle: Runs) -> Shape | None:
    from faster_coco_eval.core import mask

    if np.prod(rle.size, dtype=float) > 1e9 or (isinstance(rle.counts, list) and sum(rle.counts) != np.prod(rle.size)):
        raise DataError("a run-length mask does not fit its size")
    packed = rle.model_dump(mode="json")
    encoded = packed if isinstance(rle.counts, str) else mask.frPyObjects(packed, *rle.size)
    pixels = np.ascontiguousarray(mask.decode(encoded))
    left, top, width, height = cv2.boundingRect(pixels)
    bitmap = pixels[top : top + height, left : left + width] > 0
    return Shape(label, "bitmap", np.array([left, top], float), bitmap=bitmap) if width else None
