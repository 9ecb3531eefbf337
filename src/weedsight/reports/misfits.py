"""Close-ups show why a model does not fit its input."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from weedsight.checks.evidence import Evidence, most_telling
from weedsight.checks.misfit import MisfitError
from weedsight.core.files import atomic_write, fingerprint
from weedsight.data.imagery.display import as_rgb
from weedsight.reports import pictures
from weedsight.reports.page import Decision, Section, render, sentence

CLOSE_UPS = 6
AGREED, FALSE, MISSED = (255, 255, 255), (230, 40, 40), (40, 110, 255)


@contextmanager
def showing_misfits(folder: Path | None) -> Iterator[None]:
    """Write a page of close-ups into the folder if the block raises a `MisfitError`, and name it in the error."""
    try:
        yield
    except MisfitError as misfit:
        if not (misfit.evidence and folder):
            raise
        text = "On the right, white is a plant found, red one where nothing is green, and blue a missed leaf."
        shown = [(pictures.encoded(_close_up(one)), "") for one in most_telling(misfit.evidence, CLOSE_UPS)]
        sections = [Section("Close-ups", [text], pictures=shown)]
        verdict = "The model does not fit these images, so the run stopped."
        decision = Decision(verdict, [*map(sentence, misfit.doubts)], misfit.next_step, "bad")
        with atomic_write(page := folder / f"misfit-{fingerprint(misfit.source)[:8]}.html") as scratch:
            scratch.write_text(render(misfit.title, [decision], sections, misfit.evidence[0].card.synthetic), "utf-8")
        raise MisfitError(misfit.source, misfit.doubts, close_ups=page, evidence=misfit.evidence) from None


def _close_up(evidence: Evidence) -> np.ndarray:
    photo = as_rgb(evidence.spot.pixels, evidence.card.band_names, max(evidence.spot.seen.shape))
    marked = photo // 2
    masks = {AGREED: evidence.found.plants, FALSE: evidence.false_plants, MISSED: evidence.missed_leaves}
    for colour, mask in masks.items():
        marked[mask & evidence.spot.seen] = colour
    return np.hstack([photo, marked])
