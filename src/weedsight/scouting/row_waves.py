"""Crop rows are a wave in the plant cover. Its direction, spacing and phase are measured here, place by place."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft, ndimage

PERIOD = 10
"""Rows are sought in cells of which this many span the field's usual spacing."""
BLOCK, STEP = 512, 8
"""The side of a block of cells, and the step between the places at which its wave is measured."""
ACROSS, ALONG = 1.0, 3.0
"""A place is judged by the plants within about this many row spacings."""
DIRECTIONS, STRETCHES = 60, (1, 0.8, 1.25, 0.62, 1.6)
"""The waves that are tried: their directions, and their spacings as shares of the field's usual one."""
NARROWEST, WIDEST = 0.1, 1.6
"""Row spacings are sought between these, in metres."""
FAINTEST = 0.001
"""A wave of less amplitude than this is the echo of rows far away."""


class Wave(NamedTuple):
    """This is the strongest wave in each cell of a block. `phase` is complex, and real and positive on a row.

    `clarity` is its power over that in the other directions, and `spacing` is in cells.
    """

    phase: np.ndarray
    clarity: np.ndarray
    spacing: np.ndarray
    direction: np.ndarray


def usual_spacing(covers: Iterable[np.ndarray], cell: float) -> float | None:
    """Return the row spacing in metres that most square pieces of plant cover agree on, or None if none has rows."""
    spacings, weights = [], []
    for cover in covers:
        side = len(cover)
        taper = np.outer(*[np.hanning(side)] * 2)
        cover = evened(cover, 0.5 / cell)
        power = np.abs(fft.rfft2((cover - cover.mean()) * taper, (2 * side, 2 * side))) ** 2
        frequency = np.hypot(*np.meshgrid(fft.rfftfreq(2 * side), fft.fftfreq(2 * side)))
        ring = (frequency * side).round().astype(int)
        usual = np.asarray(ndimage.median(power, ring, np.arange(ring.max() + 1)))[ring] + 1e-9
        allowed = (frequency >= max(cell / WIDEST, 3 / side)) & (frequency <= min(cell / NARROWEST, 0.3))
        power *= allowed & (power > 25 * usual)
        if not power.any():
            continue
        row, column = np.unravel_index(power.argmax(), power.shape)
        peak, signed = frequency[row, column], (row + side) % (2 * side) - side
        for order in (3, 2):  # The overtone of thin rows, or of twin rows, can be the louder.
            near = power[np.arange(-1, 2) + round(signed / order)][:, max(round(column / order) - 1, 0) :][:, :3]
            if near.max() > 0.5 * power.max():
                peak = frequency[row, column] / order
                break
        spacings.append(cell / peak)
        weights.append(np.sqrt(power.max()))
    if not spacings:
        return None
    agree = np.abs(np.log(np.divide.outer(spacings, spacings))) < 0.1
    most = agree[(agree @ weights).argmax()]
    return float(np.exp(np.average(np.log(spacings), weights=most * weights)))


def evened(cover: np.ndarray, reach: float) -> np.ndarray:
    """Scale the cover down where it is dense, so that a mat of weeds does not drown the rows beside it."""
    return cover / np.sqrt(cv2.GaussianBlur(cover, (0, 0), reach) + 0.02)


def strongest_wave(cover: np.ndarray) -> Wave:
    """Filter a block of plant cover with a Gabor wave for each direction and spacing, and keep the locally clearest."""
    cover = evened(cover, PERIOD / 2)
    spectrum = fft.fft2(cover - cv2.GaussianBlur(cover, (0, 0), PERIOD)) / STEP**2
    centres, rows, columns, gains = _filters()
    waves = fft.ifft2(spectrum[rows[..., None], columns[..., None, :]] * gains)
    power = ndimage.gaussian_filter(waves.real**2 + waves.imag**2, (0, 0, 1.5, 1.5))
    clarity = power / (np.median(power, 1, keepdims=True) + FAINTEST**2)
    # Another spacing than the field's own must be much the stronger, or an overtone would win.
    favoured = (power * np.where(np.array(STRETCHES) == 1, 1, 0.5)[:, None, None, None]).reshape(-1, *power.shape[2:])
    best, centres = favoured.argmax(0), centres.reshape(-1, 2)
    clarity = np.take_along_axis(clarity.reshape(favoured.shape), best[None], 0)[0]
    # A wave and its mirror image are the same rows. The seam between the two goes where the block has fewest.
    angles = np.arctan2(*centres.T)
    main = np.angle(np.sum(clarity * np.exp(2j * angles[best]))) / 2 + np.pi / 8
    mirrored = np.cos(angles - main) < 0
    phase, down_across = np.zeros(cover.shape, np.complex64), np.arange(BLOCK) * 2j * np.pi / BLOCK
    for index in np.unique(best[clarity > 4]):
        weight = cv2.GaussianBlur((best == index).astype(np.float32), (3, 3), 0.7)
        top, left, height, width = np.array(cv2.boundingRect((weight.T > 0).astype(np.uint8))) * STEP
        part = np.s_[top : top + height, left : left + width]
        slow = _enlarged((waves.reshape(favoured.shape)[index] * weight).view(np.float32).reshape(*best.shape, 2), part)
        down, across = (
            np.exp(down_across[at] * k).astype(np.complex64) for at, k in zip(part, centres[index], strict=True)
        )
        wave = slow.view(np.complex64)[..., 0] * down[:, None] * across
        phase[part] += wave.conj() if mirrored[index] else wave
    whole, spacing = np.s_[0:BLOCK, 0:BLOCK], BLOCK / np.hypot(*centres.T)[best]
    direction = _enlarged(angles[best].astype(np.float32), whole, cv2.INTER_NEAREST)
    return Wave(
        phase, _enlarged(clarity.astype(np.float32), whole), _enlarged(spacing.astype(np.float32), whole), direction
    )


def _enlarged(coarse: np.ndarray, part: tuple[slice, slice], flags: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Interpolate values, of which there is one at every `STEP`th cell, for a part of the block."""
    matrix = np.array([[1, 0, part[1].start], [0, 1, part[0].start]]) / STEP
    size = part[1].stop - part[1].start, part[0].stop - part[0].start
    return cv2.warpAffine(coarse, matrix, size, flags=flags | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE)


@cache
def _filters() -> tuple[np.ndarray, ...]:
    """Return each filter's centre in the spectrum, the rows and columns around that, and its gains there."""
    angles, offsets = np.arange(DIRECTIONS) * np.pi / DIRECTIONS, fft.fftfreq(BLOCK // STEP, STEP / BLOCK).astype(int)
    normals = np.c_[np.sin(angles), np.cos(angles)]
    exact = BLOCK / PERIOD / np.array(STRETCHES)[:, None, None] * normals
    centres = exact.round().astype(int)
    rows, columns = (centres[..., axis, None] + offsets for axis in (0, 1))
    down, across = (rows - exact[..., :1])[..., None], (columns - exact[..., 1:])[..., None, :]
    sine, cosine = normals.T[:, None, :, None, None]
    spread = ((down * sine + across * cosine) * ACROSS) ** 2 + ((down * cosine - across * sine) * ALONG) ** 2
    return (
        centres,
        rows % BLOCK,
        columns % BLOCK,
        np.exp(-2 * spread * (np.pi * PERIOD / BLOCK) ** 2).astype(np.float32),
    )
