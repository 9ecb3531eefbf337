"""This module decides which of a folder's captures are labelled, by which file, and with which classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from weedsight.data.labels.drawing import Drawing
from weedsight.data.sources.cache import SourceContents
from weedsight.data.sources.layout import Capture
from weedsight.data.sources.pairing import FORMATS, Labels, Pairing, given
from weedsight.data.sources.vocabulary import Vocabulary
from weedsight.errors import DataError, Problems

YOLO, FOLDER = FORMATS.index("YOLO"), FORMATS.index("folder")


@dataclass(frozen=True)
class LabelSummary:
    """A summary says what a capture's labels hold. `names` are the class names of its shapes, or None for a mask."""

    labels: Labels
    names: list[str] | None = None
    tags: tuple[str, ...] = ()
    only_marks: bool = False
    has_image: bool = False


def labelled_captures(
    captures: Sequence[Capture], pairing: Pairing, vocabulary: Vocabulary, found: SourceContents, whole_images: bool
) -> list[tuple[Capture, Labels]]:
    """Pair each usable capture with its labels, and record in `found` why the others are left out.

    With `whole_images`, a source that has no shapes is labelled by its LabelMe flags, or else by its folders.
    """
    earlier_problems = len(pairing.problems.lines)
    summaries = {c.name: _summarise(pairing.candidates(c), pairing.problems, found) for c in captures}
    formats = Counter(summary.labels.rank for summary in summaries.values() if summary)
    by_tags = whole_images and all(summary.names == [] for summary in summaries.values() if summary)
    by_tags &= not formats or any(summary.tags for summary in summaries.values() if summary)
    by_folders = by_tags and not formats and len(pairing.problems.lines) == earlier_problems
    found.left_out |= dict.fromkeys(pairing.missing, "no image with its name")

    usable, bare = [], 0
    for capture in captures:
        summary, image = summaries[capture.name], next(iter(capture.images), None)
        if image and by_folders and capture.folder:
            summary = LabelSummary(given(image, Drawing(tags=(capture.folder,)), FOLDER), [], (capture.folder,))
        elif image and not summary and set(formats) == {YOLO} and not capture.labels:
            summary, bare = LabelSummary(given(image, Drawing(), YOLO), []), bare + 1
        if not summary:
            found.left_out |= {str(path): "no label file" for path in capture.images}
        elif not (image or summary.has_image):
            found.left_out[str(summary.labels.path)] = "no image with its name"
        elif by_tags and len(summary.tags) != 1:
            found.left_out[str(summary.labels.path)] = f"it has {len(summary.tags)} flags set, not one"
        elif not by_tags and summary.names == [] and (summary.tags or summary.only_marks):
            found.left_out[str(summary.labels.path)] = "it has only flags, points or lines, and no areas"
        else:
            vocabulary.add(summary.labels.path, summary.tags if by_tags else summary.names)
            usable.append((capture, summary.labels))
    if bare:
        found.notes.append(f"{bare} images have no YOLO file, and so count as bare ground.")
    pairing.problems.lines += vocabulary.problems()
    at_fault = vocabulary.files_at_fault
    return [(capture, labels) for capture, labels in usable if labels.path not in at_fault]


def _summarise(candidates: list[Labels], problems: Problems, found: SourceContents) -> LabelSummary | None:
    best: LabelSummary | None = None
    for labels in candidates:
        if best and labels.rank > best.labels.rank:
            found.left_out[str(labels.path)] = f"a {FORMATS[best.labels.rank]} file labels its image too"
            continue
        with problems.noting(labels.path):
            drawing = labels.read() if labels.read else None
            if labels.read and not drawing:
                continue
            if best:
                other = "another of its entries" if best.labels.path == labels.path else best.labels.path
                raise DataError(f"{other} labels the same image; keep one of them")
            best = LabelSummary(labels)
            if drawing:
                names = [shape.label for shape in drawing.shapes]
                labels = replace(labels, by_model=drawing.is_by_model)
                if not (drawing.embedded or any(shape.bitmap is not None for shape in drawing.shapes)):
                    labels = replace(labels, read=partial(replace, drawing))  # It is small enough to keep.
                best = LabelSummary(labels, names, drawing.tags, bool(drawing.skipped), bool(drawing.embedded))
    return best
