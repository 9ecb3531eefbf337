"""This module reads YOLO's text files, which have a line for each box or polygon, in fractions of the image size."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import yaml

from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import Drawing, box, content_of, parsing, polygon, text_of
from weedsight.errors import DataError

NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", "data.yaml", "data.yml")


def read_names(path: Path) -> dict[int, str]:
    with parsing("YOLO class"):
        if path.suffix.lower() not in (".yaml", ".yml"):
            return {index: name.strip() for index, name in enumerate(text_of(path).splitlines()) if name.strip()}
        try:
            names = yaml.load(content_of(path), yaml.BaseLoader)["names"]
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise DataError("it must be YAML in UTF-8, with a list of `names`") from error
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): str(name) for index, name in numbered}


def read_yolo(path: Path, names: Mapping[int, str]) -> Drawing:
    with parsing("YOLO"):
        lines = [np.array(line.split(), float) for line in text_of(path).splitlines() if line.strip()]
    return Drawing.of((_parse_line(line, names) for line in lines), in_fractions=True)


def _parse_line(line: np.ndarray, names: Mapping[int, str]) -> tuple[str, Shape | None]:
    index, values = line[0], line[1:]
    if index not in names:
        raise DataError(f"it has the class {index:g}, but only {len(names)} are named, from 0")
    if len(values) < 4 or (len(values) > 5 and len(values) % 2) or not (np.abs(values - 0.5) < 1.5).all():
        raise DataError("a line must hold a class, then a box or a polygon in fractions of the image's size")
    if len(values) > 5:
        return "polygon", polygon(names[index], values)
    centre, size = values[:2], values[2:4]  # A fifth value is a prediction's confidence.
    return "box", box(names[index], [centre - size / 2, centre + size / 2])
