"""This module reads COCO files: one JSON file for many images, with boxes, polygons or run-length masks."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, NonNegativeInt

from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import (
    Coordinate,
    Degrees,
    Drawing,
    Label,
    bitmap,
    box,
    content_of,
    from_runs,
    parsing,
    polygon,
    turned,
)
from weedsight.data.labels.formats import Entry, LabelFormat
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
    segmentation: list[list[Coordinate]] | list[Coordinate] | Runs | None = None
    rotation: Degrees | None = Field(
        None, validation_alias=AliasChoices(AliasPath("attributes", "rotation"), "rotation")
    )

    @property
    def outlines(self) -> list[Any]:
        """Return its polygons. Some tools write a single one without a list around it."""
        listed = self.segmentation if isinstance(self.segmentation, list) else []
        return [listed] if listed and not isinstance(listed[0], list) else listed


class CocoFile(BaseModel):
    images: list[Picture]
    annotations: list[Plant]
    categories: list[Category]


def read_coco(path: Path) -> list[Entry] | None:
    """Read the images that a COCO file lists. Return None for a JSON file of another kind."""
    with parsing("COCO"):
        content = json.loads(content_of(path))
        if not (isinstance(content, dict) and {"images", "annotations"} <= content.keys()):
            return None
        file = CocoFile.model_validate(content)
    listed = {"images": {(one.id, one.file_name) for one in file.images}}
    listed["categories"] = {(one.id, one.name) for one in file.categories}
    for what, pairs in listed.items():
        if repeated := sorted(number for number, count in Counter(number for number, _ in pairs).items() if count > 1):
            cause = f"several {what} have the id {repeated[0]}, so whose plants are whose is unknown"
            raise DataError(f"{cause}; if files were joined by hand, give them side by side instead")
    names, plants = {category.id: category.name for category in file.categories}, defaultdict(list)
    for plant in file.annotations:
        if plant.category_id not in names:
            raise DataError(f"an annotation has the category {plant.category_id}, which `categories` lacks")
        plants[plant.image_id].append((names[plant.category_id], plant))
    if unlisted := plants.keys() - {picture.id for picture in file.images}:
        raise DataError(f"an annotation is on the image {min(unlisted)}, which `images` lacks")
    pairs_of = ((picture, plants[picture.id]) for picture in {one.id: one for one in file.images}.values())
    return [Entry(pair[0].file_name, partial(_drawing, *pair), pair) for pair in pairs_of]


def _drawing(picture: Picture, plants: list[tuple[str, Plant]]) -> Drawing:
    with parsing("COCO"):
        figures = [figure for number, pair in enumerate(plants) for figure in _shapes_of(*pair, number)]
    return Drawing.of(figures, size=(picture.width, picture.height))


def _shapes_of(label: str, plant: Plant, number: int) -> Iterator[tuple[str, Shape | None]]:
    if isinstance(plant.segmentation, Runs):
        yield "mask", _decode_rle(label, plant.segmentation)
    elif any(outlines := [polygon(label, outline, plant=number) for outline in plant.outlines]):
        yield from (("polygon", outline) for outline in outlines)
    elif len(plant.bbox or ()) == 5:
        raise DataError("a `bbox` has five numbers, and tools differ on what those mean; export the boxes as polygons")
    else:
        left, top, width, height = plant.bbox or (0, 0, 0, 0)
        yield "box", box(label, turned(left, top, left + width, top + height, plant.rotation or 0))


def _decode_rle(label: str, rle: Runs) -> Shape | None:
    runs = _unpacked(rle.counts) if isinstance(rle.counts, str) else rle.counts
    return bitmap(label, from_runs(runs, rle.size[::-1]).T)


def _unpacked(text: str) -> list[int]:
    """Read COCO's packed runs: five bits to a character, each from the third on as a difference to the last but one.

    pycocotools and its ports read past their buffers where the text is damaged.
    """
    runs, value, bits = list[int](), 0, 0
    for code in (ord(character) - 48 for character in text):
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32 or bits > 64:
            runs.append(value - (bool(code & 16) << bits) + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs


FORMAT = LabelFormat("COCO", ".json", rank=1, read_all=read_coco)
