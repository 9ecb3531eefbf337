"""Stopping at a model that does not fit its input, with close-ups that show why."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from weedsight.checks.evidence import Evidence, most_telling
from weedsight.core.files import atomic_write, fingerprint
from weedsight.data.imagery.display import as_rgb
from weedsight.errors import FlightError
from weedsight.reports import pictures
from weedsight.reports.page import Section, render

CLOSE_UPS = 6
AGREED, FALSE, MISSED = (255, 255, 255), (230, 40, 40), (40, 110, 255)
MEND_LIGHT = "Mend the cause, or train on such data."
LEARN_THIS_FIELD = (
    "Label some of its plants and train on them: --pipeline=predict with label_format=labelme drafts the labels, "
    "and --pipeline=swnet learns from them."
)


def stop_unless_overruled(
    doubts: list[str], overrule: bool, source: str, evidence: Sequence[Evidence] = (), pages: Path | None = None
) -> None:
    """Raise the doubts about a source. Close-ups of the `evidence` go on a page in the folder `pages`."""
    if not doubts or overrule:
        return
    title, next_step = f"{source} is unlike anything that the model learned from", MEND_LIGHT
    lines = ["\n  ".join([f"{title}:", *doubts])]
    if evidence:
        next_step = LEARN_THIS_FIELD
    if evidence and pages:
        text = "On the right, white is a plant found, red one where nothing is green, and blue a missed leaf."
        shown = [(pictures.encoded(_close_up(one)), "") for one in most_telling(evidence, CLOSE_UPS)]
        sections = [Section("What to do", [next_step]), Section("Close-ups", [text], pictures=shown)]
        with atomic_write(page := pages / f"misfit-{fingerprint(source)[:8]}.html") as scratch:
            warnings = [f"{doubt[0].upper()}{doubt[1:]}." for doubt in doubts]
            scratch.write_text(render(title, sections, evidence[0].card.synthetic, warnings), "utf-8")
        lines.append(f"Close-ups: {page}")
    raise FlightError("\n".join([*lines, f"{next_step} To go on at your own risk, add overrule=true."]), doubts)


def _close_up(evidence: Evidence) -> np.ndarray:
    photo = as_rgb(evidence.spot.pixels, evidence.card.band_names, max(evidence.spot.seen.shape))
    marked = photo // 2
    for mask, colour in (
        (evidence.found.plants, AGREED),
        (evidence.false_plants, FALSE),
        (evidence.missed_leaves, MISSED),
    ):
        marked[mask & evidence.spot.seen] = colour
    return np.hstack([photo, marked])
