"""A folder of photos, with masks or LabelMe files."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from weedsight.errors import BadFilesError, DataError
from weedsight.files import file_fingerprint
from weedsight.hardware import cores
from weedsight.imagery import photos
from weedsight.labels.classes import PlantClass
from weedsight.labels.labelme import LabelMeFile, read_labelme
from weedsight.labels.masks import read_mask
from weedsight.sources.cache import Decoded, Row, cached
from weedsight.sources.description import Description
from weedsight.sources.layout import Capture, find_captures
from weedsight.sources.vocabulary import Vocabulary


@dataclass
class Findings:
    rows: list[Row] = field(default_factory=list)
    classes: list[PlantClass] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)


class FolderReader:
    def __init__(self, source: Path, description: Description, cache: Path) -> None:
        self.source, self.description, self.cache = source, description, cache
        self.found, self.indexed = Findings(), False
        self.problems: list[str] = []

    def read(self, labelled: bool, known: list[PlantClass]) -> Findings:
        """Decode every capture, and raise one error for all that is wrong."""
        captures = find_captures(self.source, self.description)
        if labelled:
            vocabulary = Vocabulary(self.description.plant_classes or known)
            captures = [capture for capture in captures if self._has_usable_labels(capture, vocabulary)]
            self.found.classes = vocabulary.classes()
            self.problems += vocabulary.problems()
            at_fault = vocabulary.files_at_fault
            captures = [capture for capture in captures if capture.labels[0] not in at_fault]
        else:
            captures = [replace(capture, labels=[]) for capture in captures if capture.images]
        with ThreadPoolExecutor(cores()) as pool:
            self.found.rows = [row for row in pool.map(self._row, captures) if row]
            if (
                len(self.found.classes) == 1
                and not self.description.mask_colours
                and any(row["mask_ignores"] for row in self.found.rows)
            ):
                # 255 beside 1 is ignored, and so it is in this source's weed-free masks, which look binary.
                self.indexed = True
                self.found.rows = [row for row in pool.map(self._row, captures) if row]
        if self.problems:
            raise BadFilesError(self.problems)
        return self.found

    @contextmanager
    def _blaming(self, path: Path) -> Iterator[None]:
        """Note a bad file, and give up its capture."""
        try:
            yield
        except (DataError, PermissionError, FileNotFoundError) as error:
            self.problems.append(f"{path}: {error.strerror if isinstance(error, OSError) else error}")
            raise _GivenUpError from error

    def _has_usable_labels(self, capture: Capture, vocabulary: Vocabulary) -> bool:
        drawn: dict[Path, LabelMeFile] = {}
        with suppress(_GivenUpError):
            for path in [path for path in capture.labels if path.suffix.lower() == ".json"]:
                with self._blaming(path):
                    if file := read_labelme(path):
                        drawn[path] = file
                    else:
                        capture.labels.remove(path)
            if len(capture.labels) > 1:
                with self._blaming(capture.labels[0]):
                    raise DataError(f"{capture.labels[1]} labels the same image; keep one of them")
            if not capture.labels:
                self.found.left_out |= {str(path): "no mask or LabelMe file" for path in capture.images}
                return False
            label = capture.labels[0]
            file = drawn.get(label)
            if not capture.images and not (file and file.image_data):
                self.found.left_out[str(label)] = "no image with its name"
            elif (
                file
                and not any(shape.shape() for shape in file.shapes)
                and (file.shapes or any((file.flags or {}).values()))
            ):
                self.found.left_out[str(label)] = "it has only flags, points or lines, and no areas"
            else:
                vocabulary.add(label, [shape.label for shape in file.shapes if shape.shape()] if file else None)
                return True
        return False

    def _row(self, capture: Capture) -> Row | None:
        with suppress(_GivenUpError):
            contents = []
            for path in (*capture.images, *capture.labels):
                with self._blaming(path):
                    contents.append(file_fingerprint(path))
            key = contents, list(capture.images.values()), self.description.classes, self.indexed
            with self._blaming([*capture.labels, *capture.images][0]):
                row = cached(self.cache, key, self.found.classes, lambda: self._decode(capture))
            return row | {"name": capture.name, "split": capture.split}
        return None

    def _decode(self, capture: Capture) -> Decoded:
        label = capture.labels[0] if capture.labels else None
        drawn = read_labelme(label) if label and label.suffix.lower() == ".json" else None
        mask = None
        if label and not drawn:
            with suppress(_GivenUpError), self._blaming(label):  # Its images may have faults to list too.
                mask = read_mask(label, self.description.mask_colours, self.description.mask_values, self.indexed)
        if drawn and not capture.images:
            decoded = Decoded(photos.name_bands(photos.decode(drawn.embedded_image()), None))
        else:
            decoded = self._images(capture)
        if label and not (drawn or mask):
            raise _GivenUpError
        height, width = next(iter(decoded.bands.values())).shape
        return replace(decoded, annotation=drawn.annotation((width, height)) if drawn else mask)

    def _images(self, capture: Capture) -> Decoded:
        """A capture's files on one grid: that of its visible image."""
        parts = {}
        for path, names in capture.images.items():
            with suppress(_GivenUpError), self._blaming(path):
                parts[path] = _read_image(path, names)
        if len(parts) < len(capture.images):
            raise _GivenUpError
        # Beside a GeoTIFF, a picture with the same name is only there to be drawn on.
        stems = {path.stem for path in parts if path.parent.name == "geotiff" or parts[path].place}
        parts = {
            p: part
            for p, part in parts.items()
            if p.suffix.lower() in photos.TIFF or p.stem not in stems or capture.images[p]
        }
        first, *others = sorted(parts, key=lambda path: (-len(parts[path].bands), "nir" in parts[path].bands))
        bands, shifts = dict(parts[first].bands), []
        reference = next(iter(bands.values()))
        for path in others:
            with self._blaming(path):
                if twice := bands.keys() & parts[path].bands.keys():
                    raise DataError(
                        f"{first} has its name and its {min(twice)} band too; rename one, or name their bands"
                    )
                for name, band in parts[path].bands.items():
                    bands[name], shift = photos.aligned(band, reference)
                    shifts.append(np.inf if np.isnan(shift) else shift)
        return replace(parts[first], bands=bands, shift=max(shifts, default=np.nan))


class _GivenUpError(Exception):
    """A capture has a bad file, which is noted."""


def _read_image(path: Path, names: list[str] | None) -> Decoded:
    if not photos.is_raster(path):
        return Decoded(photos.name_bands(photos.decode(path.read_bytes()), names), valid=photos.opaque(path))
    from weedsight.sources.fields import read_whole

    return read_whole(path, names)
