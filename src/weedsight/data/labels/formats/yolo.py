"""This module reads YOLO's text files, which have a line for each plant, in fractions of the image's size."""

from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import Drawing, Label, box, content_of, parsing, polygon, text_of
from weedsight.data.labels.formats import LabelFormat
from weedsight.errors import BadFilesError, DataError

NAME_LISTS, YAML = ("classes.txt", "obj.names", "_darknet.labels"), (".yaml", ".yml")
MOST_YAML_BYTES, SAMPLED_FILES = 1 << 20, 300


class Ultralytics(BaseModel):
    names: dict[NonNegativeInt, Label] | list[Label]
    kpt_shape: tuple[PositiveInt, PositiveInt] | None = None


class Header(NamedTuple):
    """This says how a folder's lines are read: the classes' `names`, and how many values of key points follow a box."""

    names: dict[int, str]
    key_point_values: int = 0
    are_oriented_boxes: bool = False


def names_classes(path: Path) -> bool:
    """Tell whether a file's name allows that it holds the classes."""
    return path.name.casefold() in NAME_LISTS or path.suffix.lower() in YAML


def header_for(folder: Path, root: Path) -> Header:
    """Read the nearest file that names the classes, up to the folder above the source's `root`."""
    above = takewhile(lambda place: place.is_relative_to(root.parent), (folder, *folder.parents))
    header = next(filter(None, map(_header_in, above)), Header({}))
    return header._replace(are_oriented_boxes=not header.key_point_values and _has_oriented_boxes(folder))


def _header_in(folder: Path) -> Header | None:
    """Ultralytics' YAML may have any name, and says more than a list does."""
    files, found = sorted(filter(names_classes, folder.iterdir())), dict[Path, Header]()
    for path in sorted(files, key=lambda path: path.suffix.lower() not in YAML):
        if found and path.suffix.lower() not in YAML:
            break
        try:
            with parsing("YOLO class"):
                found |= {path: header} if (header := _read_header(path)) else {}
        except DataError as error:
            raise BadFilesError([f"{path}: {error}"]) from error
    if others := [path for path, header in found.items() if header != next(iter(found.values()))]:
        raise BadFilesError([f"{others[0]}: it names other classes than '{next(iter(found)).name}'; keep one of them"])
    return next(iter(found.values()), None)


def _read_header(path: Path) -> Header | None:
    if path.suffix.lower() not in YAML:
        return Header({index: name.strip() for index, name in enumerate(text_of(path).splitlines()) if name.strip()})
    if not path.is_file() or path.stat().st_size > MOST_YAML_BYTES:
        return None
    try:
        content = yaml.load(content_of(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        if path.stem.casefold() != "data":
            return None
        raise DataError("it must be YAML in UTF-8, with a list of `names`") from error
    if not (isinstance(content, dict) and "names" in content):
        return None
    file = Ultralytics.model_validate(content)
    names = file.names if isinstance(file.names, dict) else dict(enumerate(file.names))
    return Header(names, int(np.prod(file.kpt_shape or 0)))


def _has_oriented_boxes(folder: Path) -> bool:
    """They are written as polygons are. Only they always have four corners, with opposite sides alike, and turn."""
    lines = []
    for path in islice(sorted(path for path in folder.iterdir() if path.suffix.lower() == ".txt"), SAMPLED_FILES):
        with suppress(DataError):
            lines += _lines_of(path)
        if any(len(line) != 9 for line in lines):
            return False
    with np.errstate(all="ignore"):
        a, b, c, d = np.reshape([line[1:] for line in lines], (-1, 4, 2)).swapaxes(0, 1)
        are_boxes, are_turned = np.abs(a + c - b - d).max(1) < 0.004, np.abs(b - a).min(1) > 0.001
    return bool((are_boxes & are_turned).any() and are_boxes.mean() > 0.7)  # The image's edge clips some.


def _lines_of(path: Path) -> list[np.ndarray]:
    with parsing("YOLO"):
        return [np.array(line.split(), float) for line in text_of(path).splitlines() if line.strip()]


def read_yolo(path: Path, header: Header) -> Drawing | None:
    """Read a YOLO file. With no class names, return None for unrelated text, and raise if it parses as shapes."""
    if header.names:
        return Drawing.of((_shape_of(line, header) for line in _lines_of(path)), in_fractions=True)
    try:
        has_shapes = any(len(line) > 4 and line[0] % 1 == 0 for line in _lines_of(path))
    except DataError:
        return None
    if has_shapes:
        raise DataError("no classes.txt or YAML file with `names` names its classes; put one beside it")
    return None


def _shape_of(line: np.ndarray, header: Header) -> tuple[str, Shape | None]:
    index, values = line[0], line[1:]
    if index not in header.names:
        raise DataError(f"it has the class {index:g}, but only {len(header.names)} are named, from 0")
    if header.key_point_values:
        if len(values) - header.key_point_values not in (4, 5):
            raise DataError(f"a line must hold a class, a box and the {header.key_point_values} values of `kpt_shape`")
        values = values[:4]
    if len(values) < 4 or (len(values) > 5 and len(values) % 2) or not (np.abs(values - 0.5) < 1.5).all():
        cause = "a line must hold a class, then a box or a polygon in fractions of the image's size"
        raise DataError(f"{cause}; key points need `kpt_shape` in the YAML file")
    if header.are_oriented_boxes and len(values) == 8:
        return "box", box(header.names[index], values)
    if len(values) > 5:
        return "polygon", polygon(header.names[index], values)
    centre, size = values[:2], values[2:4]  # A fifth value is a prediction's confidence.
    return "box", box(header.names[index], [centre - size / 2, centre + size / 2])


FORMAT = LabelFormat("YOLO", ".txt", rank=3, read=read_yolo, context=header_for, omits_bare_images=True)
