"""This module tells what other sprayers would use on the same weeds, for someone who is choosing one."""

import math

import numpy as np

from weedsight.spraying.boom import lengthened, widened
from weedsight.spraying.prescription import Prescription

WIDTHS = (0.25, 0.5, 3.0)
"""In metres: single nozzles at either usual spacing, and a usual section."""


def savings_by_width(prescription: Prescription) -> dict[float, float]:
    """Return the saving for each width of section, on average over where the passes may fall.

    A section is then on over every zone that it reaches, which is as if the zones were one section wider.
    """
    ground, own = prescription.ground, prescription.settings.section_width
    needed = lengthened(prescription.needed, ground.allowed, ground.boom.least if ground.boom else 0)
    savings = {}
    for width in sorted({*WIDTHS, own or WIDTHS[0]}):
        cells = width / ground.cells.side
        whole = math.floor(cells), math.floor(cells) + 1
        doses = [dose_of(prescription, widened(needed, count) * ground.allowed) for count in whole]
        blanket = ground.cells.hectares(ground.allowed.sum()) * prescription.rates.max()
        savings[width] = float(1 - np.interp(cells, whole, doses) / blanket)
    return savings


def dose_of(prescription: Prescription, levels: np.ndarray) -> float:
    """Return hectares times the rate, summed over whole cells."""
    steps = enumerate(np.diff(prescription.rates))
    return prescription.ground.cells.hectares(sum(step * np.count_nonzero(levels > level) for level, step in steps))
