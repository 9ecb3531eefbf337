"""This module reads a folder of photos, with or without labels."""

import base64
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random

from weedsight.core.classes import Classes
from weedsight.core.files import file_fingerprint
from weedsight.core.hardware import cores
from weedsight.data.imagery import photos
from weedsight.data.labels.annotation import Annotation
from weedsight.data.labels.drawing import parsing
from weedsight.data.labels.formats import label_formats
from weedsight.data.labels.masks import UnlistedError, read_mask
from weedsight.data.sources.cache import Decoded, Row, SourceContents, cached
from weedsight.data.sources.captures import read_capture
from weedsight.data.sources.description import Description
from weedsight.data.sources.labelling import labelled_captures
from weedsight.data.sources.layout import Capture, find_captures
from weedsight.data.sources.pairing import Labels, Pairing
from weedsight.data.sources.vocabulary import Vocabulary
from weedsight.errors import Problems, SkippedError


class FolderReader:
    """A folder reader decodes every capture, and raises one error that lists all the problems."""

    def __init__(self, source: Path, description: Description, cache: Path) -> None:
        self.source, self.description, self.cache = source, description, cache
        self.found, self.problems, self.indexed = SourceContents(), Problems(), False
        self.vocabulary, self.unlisted = Vocabulary([]), set[str]()

    def unlabelled(self) -> SourceContents:
        captures = find_captures(self.source, self.description)
        return self._read([(capture, None) for capture in captures if capture.images])

    def readable(self, files: set[str]) -> Iterator[Row]:
        """Decode the captures that have one of `files`, in a random order and on demand. Bad ones are passed over."""
        captures = [one for one in find_captures(self.source, self.description) if files.intersection(one.files)]
        Random(0).shuffle(captures)
        return filter(None, (self._row(capture, None) for capture in captures))

    def labelled(self, known: Classes, whole_images: bool) -> SourceContents:
        captures, pairing = self._captures()
        vocabulary = self.vocabulary = Vocabulary(self.description.plant_classes or known)
        pairs = labelled_captures(captures, pairing, vocabulary, self.found, whole_images)
        self.found.classes = vocabulary.classes()
        self._read([*pairs])
        one_class = len(self.description.classes) <= 1 and not self.description.mask_colours
        if one_class and any(row["mask_ignores"] for row in self.found.rows):
            # 255 beside 1 is ignored, and so it is in this source's weed-free masks, which look binary.
            self.indexed = True
            self._read([*pairs])
        return self.found

    def _captures(self) -> tuple[list[Capture], Pairing]:
        """Find the captures and their labels. A source that labels many images means those, in or below its folder."""
        source, named = self.source, [path for path in [self.description.labels] if path and not path.is_dir()]
        if source.is_file() and any(one.read_all and one.suffix == source.suffix.lower() for one in label_formats()):
            captures = [replace(capture, labels=[]) for capture in find_captures(source.parent, self.description)]
            pairing = Pairing(source.parent, captures, [source], self.problems)
            if pairing.shared_files:
                return [capture for capture in captures if pairing.candidates(capture)], pairing
        captures = find_captures(source, self.description)
        return captures, Pairing(source if source.is_dir() else source.parent, captures, named, self.problems)

    def _read(self, pairs: list[tuple[Capture, Labels | None]]) -> SourceContents:
        with ThreadPoolExecutor(cores()) as pool:
            self.found.rows = [row for row in pool.map(lambda pair: self._row(*pair), pairs) if row]
        self.problems.check(self.vocabulary.starter(self.description, sorted(self.unlisted)))
        return self.found

    def _row(self, capture: Capture, labels: Labels | None) -> Row | None:
        with self.problems.noting(labels.path if labels else next(iter(capture.images))):
            contents = [file_fingerprint(path) for path in capture.images], labels and labels.content()
            key = contents, list(capture.images.values()), self.description.classes, self.indexed
            row = cached(self.cache, key, self.found.classes, lambda: self._decode(capture, labels))
            more = {"by_model": labels.by_model} if labels else {"files": capture.files}
            return row | {"name": capture.name, "split": capture.split, "separate": capture.later_stage} | more
        return None

    def _read_mask(self, path: Path) -> Annotation:
        values = self.description.mask_values or self.vocabulary.undescribed_mask_values()
        try:
            return read_mask(path, self.description.mask_colours, values, self.indexed)
        except UnlistedError as error:
            self.unlisted.update(error.entries, error.beside * (not self.description.classes))
            raise

    def _decode(self, capture: Capture, labels: Labels | None) -> Decoded:
        drawing, mask = labels.read() if labels and labels.read else None, None
        if labels and not drawing:
            with self.problems.noting(labels.path):  # Its images may have faults to list too.
                mask = self._read_mask(labels.path)
        if drawing and not capture.images:
            with parsing("LabelMe"):
                decoded = Decoded(*photos.name_bands(photos.decode(base64.b64decode(drawing.embedded or "")), None))
        else:
            decoded = read_capture(capture.images, self.problems, mask.size if mask else drawing and drawing.size)
        if labels and not (drawing or mask):
            raise SkippedError
        height, width = decoded.pixels.shape[:2]
        return replace(decoded, annotation=drawing.annotation((width, height)) if drawing else mask)
