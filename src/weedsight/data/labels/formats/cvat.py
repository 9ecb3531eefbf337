"""This module reads CVAT's own XML for images: one file with the shapes and tags of many."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from defusedxml.ElementTree import fromstring
from pydantic import BaseModel, BeforeValidator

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

Numbers = BeforeValidator(lambda text: text.replace(";", ",").split(","))


class Picture(BaseModel):
    name: str
    width: int | None = None
    height: int | None = None
    subset: str = ""


class Figure(BaseModel):
    """This holds the attributes of any kind of shape."""

    kind: str
    label: Label
    z_order: int = 0
    group_id: int | None = None
    rotation: Degrees = 0
    points: Annotated[list[Coordinate], Numbers] = []
    rle: Annotated[list[int], Numbers] = []
    place: dict[str, Coordinate]

    def shape(self) -> Shape | None:
        at = self.place
        if self.kind == "polygon":
            return polygon(self.label, self.points, plant=self.group_id)
        if self.kind == "box":
            return box(
                self.label, turned(at["xtl"], at["ytl"], at["xbr"], at["ybr"], self.rotation), plant=self.group_id
            )
        if self.kind == "mask":
            mask = from_runs(self.rle, (int(at["height"]), int(at["width"])))
            return bitmap(self.label, mask, (at["left"], at["top"]), plant=self.group_id)
        if self.kind == "ellipse":
            rim = np.exp(np.linspace(0, 2j * np.pi, 64, endpoint=False))
            rim = (rim.real * at["rx"] + 1j * rim.imag * at["ry"]) * np.exp(1j * np.radians(self.rotation))
            return polygon(self.label, np.c_[rim.real + at["cx"], rim.imag + at["cy"]], plant=self.group_id)
        return None


def read_cvat(path: Path) -> list[Entry] | None:
    with parsing("CVAT"):
        root = fromstring(content_of(path))
        if root.tag != "annotations":
            return None
        if root.find("track") is not None:
            raise DataError("it holds the tracks of a video; export it as `CVAT for images`, or as COCO")
        pairs = [(Picture.model_validate(one.attrib), list(map(_figure, one))) for one in root.findall("image")]
    return [Entry(pair[0].name, partial(_drawing, *pair), pair, pair[0].subset) for pair in pairs]


def _figure(element: Any) -> Figure:
    keys = "xtl", "ytl", "xbr", "ybr", "cx", "cy", "rx", "ry", "left", "top", "width", "height"
    place = {key: value for key, value in element.attrib.items() if key in keys}
    return Figure.model_validate(element.attrib | {"kind": element.tag, "place": place})


def _drawing(picture: Picture, figures: list[Figure]) -> Drawing:
    with parsing("CVAT"):
        drawn = [(one.kind, one.shape()) for one in sorted(figures, key=lambda one: one.z_order) if one.kind != "tag"]
    tags = tuple(one.label for one in figures if one.kind == "tag")
    return Drawing.of(drawn, size=(picture.width, picture.height), tags=tags)


FORMAT = LabelFormat("CVAT", ".xml", rank=1.5, read_all=read_cvat)
