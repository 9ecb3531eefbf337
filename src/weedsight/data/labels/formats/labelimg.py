"""This module reads and writes LabelImg's Pascal VOC XML files, and reads its dialects."""

import re
from math import degrees
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from defusedxml.ElementTree import fromstring
from pydantic import BaseModel, TypeAdapter

from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import Coordinate, Degrees, Drawing, Label, box, content_of, parsing, polygon, turned
from weedsight.data.labels.formats import LabelFormat


class Size(BaseModel):
    width: Coordinate = 0
    height: Coordinate = 0


class Plant(BaseModel):
    name: Label
    difficult: bool = False
    deleted: bool = False


class Upright(BaseModel):
    """CVAT gives a box its `rotation` in degrees, as an attribute."""

    xmin: Coordinate
    ymin: Coordinate
    xmax: Coordinate
    ymax: Coordinate
    rotation: Degrees = 0


class Turned(BaseModel):
    """This is roLabelImg's box. Its `angle` is in radians."""

    cx: Coordinate
    cy: Coordinate
    w: Coordinate
    h: Coordinate
    angle: Degrees


_POINTS = TypeAdapter(list[tuple[Coordinate, Coordinate]])


def _shape_of(element: Element, plant: Plant) -> tuple[str, Shape | None]:
    if (outline := element.find("polygon")) is not None:  # As x1, y1, x2 and so on, or as a `pt` for each corner.
        xs, ys = ([one.text for one in outline.iter() if re.fullmatch(rf"{axis}\d*", one.tag)] for axis in "xy")
        if shape := polygon(
            plant.name, _POINTS.validate_python([*zip(xs, ys, strict=True)]), difficult=plant.difficult
        ):
            return "polygon", shape
    if sides := element.findall("robndbox/*"):
        own = Turned.model_validate(_tag_texts(sides))
        corners = turned(
            own.cx - own.w / 2, own.cy - own.h / 2, own.cx + own.w / 2, own.cy + own.h / 2, degrees(own.angle)
        )
        return "box", box(plant.name, corners, difficult=plant.difficult)
    if element.find("bndbox") is None and (other := {one.tag for one in element} & {"point", "line", "polygon"}):
        return min(other), None
    attributes = {one.findtext("name"): one.findtext("value") for one in element.findall("attributes/attribute")}
    upright = Upright.model_validate(attributes | _tag_texts([*element, *element.findall("bndbox/*")]))
    return "box", box(plant.name, turned(*upright.model_dump().values()), difficult=plant.difficult)


def read_labelimg(path: Path) -> Drawing | None:
    """Read a LabelImg file. Return None for an XML file of another kind."""
    with parsing("LabelImg"):
        root = fromstring(content_of(path))
        for element in root.iter():
            element.tag = element.tag.casefold()
        if root.tag != "annotation":
            return None
        size = Size.model_validate(_tag_texts(root.findall("size/*")))
        plants = [(element, Plant.model_validate(_tag_texts([*element]))) for element in root.findall("object")]
        drawn = [_shape_of(element, plant) for element, plant in plants if not plant.deleted]
    return Drawing.of(drawn, size=(round(size.width), round(size.height)), seal=root.findtext("model_labelled"))


def write_labelimg(drawing: Drawing, image: Path) -> None:
    """Write a drawing as a LabelImg file beside its image."""
    root = Element("annotation")
    _add_tags(root, folder=image.parent.name, filename=image.name, model_labelled=drawing.seal)
    _add_tags(SubElement(root, "size"), width=drawing.size[0], height=drawing.size[1], depth=3)
    for shape in drawing.shapes:
        _add_tags(plant := SubElement(root, "object"), name=shape.label, pose="Unspecified", truncated=0, difficult=0)
        (left, top), (right, bottom) = shape.points.astype(int)
        _add_tags(SubElement(plant, "bndbox"), xmin=left, ymin=top, xmax=right, ymax=bottom)
    indent(root)
    ElementTree(root).write(image.with_suffix(".xml"), "utf-8")


def _add_tags(parent: Element, **values: object) -> None:
    for tag, value in values.items():
        SubElement(parent, tag).text = str(value)


def _tag_texts(elements: list[Element]) -> dict[str, str]:
    texts = {element.tag: (element.text or "").strip() for element in elements}
    return {tag: text for tag, text in texts.items() if text and text != "Unspecified"}


FORMAT = LabelFormat("LabelImg", ".xml", rank=2, read=read_labelimg)
