"""Which of a folder's captures are labelled, by what, and with which classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from weedsight.errors import DataError, Problems
from weedsight.labels.drawing import Drawing
from weedsight.sources.findings import Findings
from weedsight.sources.layout import Capture
from weedsight.sources.pairing import FORMATS, Labels, Pairing, given
from weedsight.sources.vocabulary import Vocabulary

YOLO, FOLDER = FORMATS.index("YOLO"), FORMATS.index("folder")


@dataclass(frozen=True)
class Gist:
    """What a capture's labels hold. `names` are those of its shapes; a mask has none to give."""

    labels: Labels
    names: list[str] | None = None
    tags: tuple[str, ...] = ()
    only_marks: bool = False
    has_image: bool = False


def labelled_captures(
    captures: Sequence[Capture], pairing: Pairing, vocabulary: Vocabulary, found: Findings, whole_images: bool
) -> list[tuple[Capture, Labels]]:
    """With `whole_images`, a source that outlines nothing is labelled by its flags, or else by its folders."""
    faults = len(pairing.problems.lines)
    gists = {c.name: _gist(pairing.offers(c), pairing.problems, found) for c in captures}
    formats = Counter(gist.labels.rank for gist in gists.values() if gist)
    by_tags = whole_images and all(gist.names == [] for gist in gists.values() if gist)
    by_tags &= not formats or any(gist.tags for gist in gists.values() if gist)
    by_folders = by_tags and not formats and len(pairing.problems.lines) == faults
    found.left_out |= dict.fromkeys(pairing.missing, "no image with its name")

    usable, bare = [], 0
    for capture in captures:
        gist, image = gists[capture.name], next(iter(capture.images), None)
        if image and by_folders and capture.folder:
            gist = Gist(given(image, Drawing(tags=(capture.folder,)), FOLDER), [], (capture.folder,))
        elif image and not gist and set(formats) == {YOLO} and not capture.labels:
            gist, bare = Gist(given(image, Drawing(), YOLO), []), bare + 1
        if not gist:
            found.left_out |= {str(path): "no label file" for path in capture.images}
        elif not (image or gist.has_image):
            found.left_out[str(gist.labels.path)] = "no image with its name"
        elif by_tags and len(gist.tags) != 1:
            found.left_out[str(gist.labels.path)] = f"it has {len(gist.tags)} flags set, not one"
        elif not by_tags and gist.names == [] and (gist.tags or gist.only_marks):
            found.left_out[str(gist.labels.path)] = "it has only flags, points or lines, and no areas"
        else:
            vocabulary.add(gist.labels.path, gist.tags if by_tags else gist.names)
            usable.append((capture, gist.labels))
    if bare:
        found.notes.append(f"{bare} images have no YOLO file, and so count as bare ground.")
    pairing.problems.lines += vocabulary.problems()
    at_fault = vocabulary.files_at_fault
    return [(capture, labels) for capture, labels in usable if labels.path not in at_fault]


def _gist(offers: list[Labels], problems: Problems, found: Findings) -> Gist | None:
    best: Gist | None = None
    for labels in offers:
        if best and labels.rank > best.labels.rank:
            found.left_out[str(labels.path)] = f"a {FORMATS[best.labels.rank]} file labels its image too"
            continue
        with problems.noting(labels.path):
            drawing = labels.read() if labels.read else None
            if labels.read and not drawing:
                continue
            if best:
                raise DataError(f"{_named(best.labels.path, labels.path)} labels the same image; keep one of them")
            best = Gist(labels)
            if drawing:
                names = [shape.label for shape in drawing.shapes]
                labels = replace(labels, by_model=drawing.is_by_model)
                if not (drawing.embedded or any(shape.bitmap is not None for shape in drawing.shapes)):
                    labels = replace(labels, read=partial(replace, drawing))  # It is small enough to keep.
                best = Gist(labels, names, drawing.tags, bool(drawing.skipped), bool(drawing.embedded))
    return best


def _named(other: Path, this: Path) -> str:
    return "another of its entries" if other == this else str(other)
