"""This module finds the labels that belong to each capture, whatever their format."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import takewhile
from pathlib import Path

from weedsight.core.classes import class_key
from weedsight.core.files import file_fingerprint, fingerprint
from weedsight.data.labels.coco import CocoImage, read_coco
from weedsight.data.labels.drawing import Drawing
from weedsight.data.labels.labelimg import read_labelimg
from weedsight.data.labels.labelme import read_labelme
from weedsight.data.labels.yolo import NAME_FILES, read_names, read_yolo
from weedsight.data.sources.layout import Capture
from weedsight.errors import DataError, Problems

FORMATS = ("mask or LabelMe", "COCO", "LabelImg", "YOLO", "folder")
"""If an image is labelled in several formats, the first in this order is used, since it is the most detailed."""
_RANKS = {".xml": 2, ".txt": 3}


@dataclass(frozen=True)
class Labels:
    """This locates an image's labels. `read` parses `path`, or is None for a mask. `content` hashes all it reads."""

    path: Path
    rank: int
    read: Callable[[], Drawing | None] | None
    content: Callable[[], str]
    by_model: bool = False


class Pairing:
    """A pairing matches label files to captures. `more` are label files outside the captures' folder, `root`."""

    def __init__(self, root: Path, captures: Sequence[Capture], more: Sequence[Path], problems: Problems) -> None:
        self.root, self.problems, self.names_near = root, problems, cache(self._names_near)
        self.in_coco: dict[str, list[Labels]] = defaultdict(list)
        self.coco_files: set[Path] = set()
        self.missing: list[str] = []
        self.captures = captures
        without_image = [path for capture in captures if not capture.images for path in capture.labels]
        for path in dict.fromkeys(path for path in (*more, *without_image) if path.suffix.lower() == ".json"):
            with problems.noting(path):
                for image in read_coco(path) or ():
                    self.coco_files.add(path)
                    self._assign(image, path)

    @cached_property
    def by_stem(self) -> dict[str, list[tuple[Path, Capture]]]:
        images = defaultdict(list)
        for capture in self.captures:
            for path in capture.images:
                images[class_key(path.stem)].append((path, capture))
        return images

    def candidates(self, capture: Capture) -> list[Labels]:
        """Return a capture's candidate labels, with the preferred format first."""
        files = [self._labels_in(path) for path in capture.labels if path not in self.coco_files]
        if not capture.images:
            files = [labels for labels in files if labels.rank < _RANKS[".txt"]]
        return sorted([*files, *self.in_coco[capture.name]], key=lambda labels: labels.rank)

    def _labels_in(self, path: Path) -> Labels:
        suffix, content = path.suffix.lower(), partial(file_fingerprint, path)
        if suffix == ".txt":
            names = self.names_near(path.parent)
            return Labels(path, _RANKS[suffix], partial(_try_yolo, path, names), lambda: fingerprint(content(), names))
        reader = {".json": read_labelme, ".xml": read_labelimg}.get(suffix)
        return Labels(path, _RANKS.get(suffix, 0), reader and partial(reader, path), content)

    def _names_near(self, folder: Path) -> dict[int, str]:
        """Read YOLO's class names from the nearest file that has them, up to the folder above the source."""
        files = {path.name.casefold(): path for path in folder.iterdir()}
        for path in (files[name] for name in NAME_FILES if name in files):
            with self.problems.noting(path):
                return read_names(path)
        return self.names_near(folder.parent) if folder.is_relative_to(self.root) and folder.name else {}

    def _assign(self, image: CocoImage, file: Path) -> None:
        """Assign a COCO entry to the best-matching capture. The path it states is only compared, and never opened."""

        def similarity(path: Path) -> tuple[int, bool, int]:
            same_ending = _common_prefix(path.parent.parts[::-1], image.path.parent.parts[::-1])
            return same_ending, path.parent.name in file.stem, _common_prefix(path.parts, file.parts)

        scores = {capture.name: similarity(path) for path, capture in self.by_stem[class_key(image.path.stem)]}
        best = [name for name, value in scores.items() if value == max(scores.values())]
        if len(best) > 1:
            either = " or ".join(best[:2])
            raise DataError(f"its image {image.path.name} may be {either}; give its folder in `file_name`")
        if best:
            self.in_coco[best[0]].append(Labels(file, 1, image.drawing, lambda: fingerprint(image)))
        else:
            self.missing.append(f"{file}: {image.picture.file_name}")


def given(path: Path, drawing: Drawing, rank: int) -> Labels:
    """Wrap a drawing that no label file holds as `Labels`."""
    return Labels(path, rank, lambda: drawing, lambda: fingerprint(drawing))


def _common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _try_yolo(path: Path, names: dict[int, str]) -> Drawing | None:
    """Read a YOLO file. With no class names, return None for unrelated text, and raise if it parses as shapes."""
    if names:
        return read_yolo(path, names)
    try:
        has_shapes = read_yolo(path, dict.fromkeys(range(1000), "")).shapes
    except DataError:
        return None
    if has_shapes:
        raise DataError("no classes.txt or data.yaml names its classes; put one beside it")
    return None
