"""This module reads and writes LabelImg's Pascal VOC XML files."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from defusedxml.ElementTree import fromstring
from pydantic import BaseModel, NonNegativeFloat

from weedsight.data.labels.drawing import Coordinate, Drawing, Label, box, content_of, parsing


class Size(BaseModel):
    width: NonNegativeFloat = 0
    height: NonNegativeFloat = 0


class Boxed(BaseModel):
    name: Label
    difficult: bool = False
    xmin: Coordinate
    ymin: Coordinate
    xmax: Coordinate
    ymax: Coordinate


def read_labelimg(path: Path) -> Drawing | None:
    """Read a LabelImg file. Return None for an XML file of another kind."""
    with parsing("LabelImg"):
        root = fromstring(content_of(path))
        for element in root.iter():
            element.tag = element.tag.casefold()
        if root.tag != "annotation":
            return None
        size = Size.model_validate(_tag_texts(root.findall("size/*")))
        plants = [Boxed.model_validate(_tag_texts([*one, *one.findall("bndbox/*")])) for one in root.findall("object")]
    drawn = (("box", box(p.name, (p.xmin, p.ymin, p.xmax, p.ymax), difficult=p.difficult)) for p in plants)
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
