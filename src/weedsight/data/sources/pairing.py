"""This module finds the labels that belong to each capture, whatever their format."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any

from weedsight.core.classes import class_key
from weedsight.core.files import file_fingerprint, fingerprint
from weedsight.data.imagery import photos
from weedsight.data.labels.drawing import Drawing, parsing, text_of
from weedsight.data.labels.formats import Entry, LabelFormat, label_formats
from weedsight.data.sources.folder_names import split_named
from weedsight.data.sources.layout import Capture
from weedsight.errors import DataError, Problems, SkippedError

MASK, FOLDER = LabelFormat("mask", "", rank=0), LabelFormat("folder", "", rank=99)


@dataclass(frozen=True)
class Labels:
    """This locates an image's labels. `read` parses `path`, or is None for a mask. `content` hashes all it reads."""

    path: Path
    format: LabelFormat
    read: Callable[[], Drawing | None] | None
    content: Callable[[], str]
    by_model: bool = False


class Pairing:
    """A pairing matches label files to captures. `more` are label files outside the captures' folder, `root`.

    `shared_files` label many images each, and `missing` lists their entries that have no image. A capture in no
    split's folder gets the split that such a file, or a list such as `train.txt`, gives it.
    """

    def __init__(self, root: Path, captures: Sequence[Capture], more: Sequence[Path], problems: Problems) -> None:
        self.root, self.captures, self.problems, self._context = root, captures, problems, cache(self._read_context)
        self.entries: dict[str, list[Labels]] = defaultdict(list)
        self.shared_files, self.missing = set[Path](), list[str]()
        self._splits: dict[str, set[str | None]] = defaultdict(set)
        without_image = [path for capture in captures if not capture.images for path in capture.labels]
        for path in dict.fromkeys((*more, *without_image)):
            with problems.noting(path):
                self._read_shared(path)
        for capture in captures:
            if not capture.split and len(named := self._splits[capture.name] - {None}) == 1:
                (capture.split,) = named

    def _read_shared(self, path: Path) -> None:
        for own in _formats_of(path):
            for entry in (own.read_all and own.read_all(path)) or ():
                self.shared_files.add(path)
                if name := self._capture_of(entry.image, path):
                    self.entries[name].append(Labels(path, own, entry.drawing, partial(_content_of, entry)))
                    self._splits[name].add(split_named(entry.subset) or split_named(path.stem))
                else:
                    self.missing.append(f"{path}: {entry.image}")
        if path.suffix.lower() == ".txt" and (split := split_named(path.stem)):
            with suppress(DataError), parsing("list"):
                for line in filter(None, map(str.strip, text_of(path).splitlines())):
                    self._splits[self._capture_of(line, path) or ""].add(split)

    @cached_property
    def by_stem(self) -> dict[str, list[tuple[Path, Capture]]]:
        images = defaultdict(list)
        for capture in self.captures:
            for path in capture.images:
                images[class_key(path.stem)].append((path, capture))
        return images

    def candidates(self, capture: Capture) -> list[Labels]:
        """Return a capture's candidate labels, with the preferred format first."""
        files = (one for path in capture.labels if path not in self.shared_files for one in self._labels_in(path))
        return sorted([*files, *self.entries[capture.name]], key=lambda labels: labels.format.rank)

    def _labels_in(self, path: Path) -> Iterator[Labels]:
        if path.suffix.lower() in photos.SUFFIXES:
            yield Labels(path, MASK, None, partial(file_fingerprint, path))
        for own in _formats_of(path):
            if own.read:
                yield Labels(path, own, partial(self._read, own, path), partial(self._content, own, path))

    def _read(self, own: LabelFormat, path: Path) -> Drawing | None:
        if (context := self._context(own, path.parent)) is None:
            raise SkippedError
        return own.read(path, *context) if own.read else None

    def _content(self, own: LabelFormat, path: Path) -> str:
        return fingerprint(file_fingerprint(path), self._context(own, path.parent))

    def _read_context(self, own: LabelFormat, folder: Path) -> list[Any] | None:
        with self.problems.noting(folder):
            return [own.context(folder, self.root)] if own.context else []
        return None

    def _capture_of(self, image: str, file: Path) -> str | None:
        """Name the capture that best matches a path in a label file. That path is only compared, and never opened."""
        stated = PureWindowsPath(image)  # It takes either slash.

        def similarity(path: Path) -> tuple[int, bool, int]:
            same_ending = _common_prefix(path.parent.parts[::-1], stated.parent.parts[::-1])
            return same_ending, path.parent.name in file.stem, _common_prefix(path.parts, file.parts)

        alike = self.by_stem[class_key(stated.name)] or self.by_stem[class_key(stated.stem)]
        scores = {capture.name: similarity(path) for path, capture in alike}
        best = [name for name, value in scores.items() if value == max(scores.values())]
        if len(best) > 1:
            either = "' or '".join(best[:2])
            raise DataError(f"its image '{stated.name}' may be '{either}'; give its folder with its name")
        return next(iter(best), None)


def given(path: Path, drawing: Drawing, own: LabelFormat) -> Labels:
    """Wrap a drawing that no label file holds as `Labels`."""
    return Labels(path, own, lambda: drawing, lambda: fingerprint(drawing))


def _formats_of(path: Path) -> list[LabelFormat]:
    return [own for own in label_formats() if own.suffix == path.suffix.lower()]


def _content_of(entry: Entry) -> str:
    return fingerprint(repr(entry.content))


def _common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second, strict=False))))
