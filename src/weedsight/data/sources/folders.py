"""This module reads a folder of photos, with or without labels."""

import base64
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from weedsight.core.classes import Classes, class_indices, weed_indices
from weedsight.core.files import file_fingerprint
from weedsight.core.hardware import cores
from weedsight.data.imagery import photos
from weedsight.data.labels.drawing import parsing
from weedsight.data.labels.masks import read_mask
from weedsight.data.sources.cache import Decoded, Row, SourceContents, cached
from weedsight.data.sources.captures import read_capture
from weedsight.data.sources.description import Description
from weedsight.data.sources.labelling import labelled_captures
from weedsight.data.sources.layout import Capture, find_captures
from weedsight.data.sources.pairing import Labels, Pairing
from weedsight.data.sources.vocabulary import Vocabulary
from weedsight.errors import DataError, Problems, SkippedError


class FolderReader:
    """A folder reader decodes every capture, and raises one error that lists all the problems."""

    def __init__(self, source: Path, description: Description, cache: Path) -> None:
        self.source, self.description, self.cache = source, description, cache
        self.found, self.problems, self.indexed = SourceContents(), Problems(), False

    def unlabelled(self) -> SourceContents:
        captures = find_captures(self.source, self.description)
        return self._read([(capture, None) for capture in captures if capture.images])

    def labelled(self, known: Classes, whole_images: bool) -> SourceContents:
        captures, pairing = self._captures()
        vocabulary = Vocabulary(self.description.plant_classes or known)
        pairs = labelled_captures(captures, pairing, vocabulary, self.found, whole_images)
        self.found.classes = vocabulary.classes()
        self._read([*pairs])
        one_class = len(self.description.classes) <= 1 and not self.description.mask_colours
        if one_class and any(row["mask_ignores"] for row in self.found.rows):
            # 255 beside 1 is ignored, and so it is in this source's weed-free masks, which look binary.
            self.indexed = True
            self._read([*pairs])
        return self.found

    def _mask_values(self) -> dict[int, int]:
        """Map mask values to class indices. With no classes described, a mask marks the weed class, at any index."""
        classes = self.found.classes
        if self.description.classes:
            return self.description.mask_values
        marked = [class_indices(classes)["weed"]] if "weed" in class_indices(classes) else weed_indices(classes)
        if len(marked) > 1:
            cause = f"it does not say which of {', '.join(classes[index - 1].name for index in marked)} it marks"
            raise DataError(f"{cause}; list the classes in dataset.yml, and give that one `index: 255`")
        return {1: marked[0]}

    def _captures(self) -> tuple[list[Capture], Pairing]:
        """Find the captures and their labels. A COCO source means the images that it lists, in or below its folder."""
        source, named = self.source, list(filter(None, [self.description.labels]))
        if source.is_file() and source.suffix.lower() == ".json":
            captures = [replace(capture, labels=[]) for capture in find_captures(source.parent, self.description)]
            pairing = Pairing(source.parent, captures, [source], self.problems)
            if pairing.coco_files:
                return [capture for capture in captures if pairing.candidates(capture)], pairing
        captures = find_captures(source, self.description)
        return captures, Pairing(source if source.is_dir() else source.parent, captures, named, self.problems)

    def _read(self, pairs: list[tuple[Capture, Labels | None]]) -> SourceContents:
        with ThreadPoolExecutor(cores()) as pool:
            self.found.rows = [row for row in pool.map(lambda pair: self._row(*pair), pairs) if row]
        self.problems.check()
        return self.found

    def _row(self, capture: Capture, labels: Labels | None) -> Row | None:
        with self.problems.noting(labels.path if labels else next(iter(capture.images))):
            contents = [file_fingerprint(path) for path in capture.images], labels and labels.content()
            key = contents, list(capture.images.values()), self.description.classes, self.indexed
            row = cached(self.cache, key, self.found.classes, lambda: self._decode(capture, labels))
            more = {"by_model": labels.by_model} if labels else {"files": capture.files}
            return row | {"name": capture.name, "split": capture.split, "separate": capture.later_stage} | more
        return None

    def _decode(self, capture: Capture, labels: Labels | None) -> Decoded:
        drawing, mask = labels.read() if labels and labels.read else None, None
        if labels and not drawing:
            with self.problems.noting(labels.path):  # Its images may have faults to list too.
                colours, values = self.description.mask_colours, self._mask_values()
                mask = read_mask(labels.path, colours, values, self.indexed)
        if drawing and not capture.images:
            with parsing("LabelMe"):
                decoded = Decoded(*photos.name_bands(photos.decode(base64.b64decode(drawing.embedded or "")), None))
        else:
            decoded = read_capture(capture.images, self.problems)
        if labels and not (drawing or mask):
            raise SkippedError
        height, width = decoded.pixels.shape[:2]
        return replace(decoded, annotation=drawing.annotation((width, height)) if drawing else mask)
