"""This module decides which of a folder's captures are labelled, by which file, and with which classes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from weedsight.data.labels.drawing import Drawing, parsing, text_of
from weedsight.data.sources.cache import SourceContents
from weedsight.data.sources.layout import Capture
from weedsight.data.sources.pairing import FOLDER, Labels, Pairing, given
from weedsight.data.sources.vocabulary import Vocabulary
from weedsight.errors import DataError

NO_IMAGE, NO_LABELS = "no image with its name", "no label file"
PAIR_THEM = (
    "Give both the same name, or state in dataset.yml the part of their names that is the same, as in "
    r"`pair: '^(\d+)'`, and a folder of masks as `labels: FOLDER`"
)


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
    summaries = {capture.name: _summarise(capture, pairing, found) for capture in captures}
    formats = {
        one.labels.format
        for capture in captures
        if (one := summaries[capture.name]) and (capture.images or one.has_image)
    }
    # Only among labelled images is one with no file bare. A whole folder with none was never labelled.
    omitting = next(iter(formats)) if len(formats) == 1 and next(iter(formats)).omits_bare_images else None
    labelled_folders = {c.name.rpartition("/")[0] for c in captures if c.images and summaries[c.name]}
    by_tags = whole_images and all(summary.names == [] for summary in summaries.values() if summary)
    by_tags &= not formats or any(summary.tags for summary in summaries.values() if summary)
    by_folders = by_tags and not formats and len(pairing.problems.lines) == earlier_problems
    found.left_out |= dict.fromkeys(pairing.missing, NO_IMAGE)

    usable, bare, orphans = [], [], []
    for capture in captures:
        summary, image = summaries[capture.name], next(iter(capture.images), None)
        if image and by_folders and capture.folder:
            summary = LabelSummary(given(image, Drawing(tags=(capture.folder,)), FOLDER), [], (capture.folder,))
        elif (
            image
            and omitting
            and not (summary or capture.labels)
            and capture.name.rpartition("/")[0] in labelled_folders
        ):
            summary = LabelSummary(given(image, Drawing(), omitting), [])
            bare.append(image)
        if not summary:
            found.left_out |= {str(path): NO_LABELS for path in capture.images}
        elif not (image or summary.has_image):
            found.left_out[str(summary.labels.path)] = NO_IMAGE
            orphans += [summary.labels.path] * (summary.names != [])
        elif by_tags and len(summary.tags) != 1:
            found.left_out[str(summary.labels.path)] = f"it has {len(summary.tags)} flags set, not one"
        elif not by_tags and summary.names == [] and (summary.tags or summary.only_marks):
            found.left_out[str(summary.labels.path)] = "it has only flags, points or lines, and no areas"
        else:
            vocabulary.add(summary.labels.path, summary.tags if by_tags else summary.names)
            usable.append((capture, summary.labels))
    if bare:
        found.notes.append(f"{len(bare)} images have no label file, and in their format that means bare ground.")
        cause = f"no image has its name, while '{bare[0].name}' has no labels and would be taught as bare ground"
        pairing.problems.lines += [f"{path}: {cause}. {PAIR_THEM}. Or delete it" for path in orphans]
    pairing.problems.lines += vocabulary.problems()
    at_fault = vocabulary.files_at_fault
    return [(capture, labels) for capture, labels in usable if labels.path not in at_fault]


def _summarise(capture: Capture, pairing: Pairing, found: SourceContents) -> LabelSummary | None:
    best: LabelSummary | None = None
    for labels in pairing.candidates(capture):
        if best and labels.format.rank > best.labels.format.rank:
            found.left_out[str(labels.path)] = f"a {best.labels.format.name} file labels its image too"
            continue
        if not capture.images and labels.format.suffix == ".txt" and not _begins_with_numbers(labels.path):
            continue
        with pairing.problems.noting(labels.path):
            drawing = labels.read() if labels.read else None
            if labels.read and not drawing:
                continue
            if best:
                if best.labels.path == labels.path:
                    raise DataError("another of its entries labels the same image; keep one of them")
                other = best.labels.path.relative_to(best.labels.path.parents[1]).as_posix()
                mend = "keep one of them, or name the right folder in dataset.yml, as in `labels: FOLDER`"
                raise DataError(f"'{other}' labels the same image; {mend}")
            best = LabelSummary(labels)
            if drawing:
                names = [shape.label for shape in drawing.shapes]
                labels = replace(labels, by_model=drawing.is_by_model)
                if not (drawing.embedded or any(shape.bitmap is not None for shape in drawing.shapes)):
                    labels = replace(labels, read=partial(replace, drawing))  # It is small enough to keep.
                best = LabelSummary(labels, names, drawing.tags, bool(drawing.skipped), bool(drawing.embedded))
    return best


def _begins_with_numbers(path: Path) -> bool:
    """Tell a text file of labels from a README, or from a list of classes or images."""
    with suppress(DataError), parsing("text"):
        return bool(re.match(r"\s*([-+\d.eE]+[ \t]+){4}", text_of(path)))
    return False
