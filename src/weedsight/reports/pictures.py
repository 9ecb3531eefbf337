"""Pictures for people: RGB arrays, and the data URIs that a page embeds."""

import base64
import io
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from weedsight.imagery.bands import RGB
from weedsight.imagery.photos import resized
from weedsight.labels.classes import COLOUR_NAMES, IGNORE, Classes, palette

SIDE = 640


def _fitting(shape: tuple[int, ...], side: int) -> tuple[int, int]:
    shrink = max(max(shape[:2]) / side, 1)
    return max(round(shape[1] / shrink), 1), max(round(shape[0] / shrink), 1)


def shown_bands(bands: Sequence[str]) -> list[int]:
    """Natural colour where it is there, else NIR as green, which keeps plants green."""
    if set(RGB) <= set(bands):
        return [bands.index(name) for name in RGB]
    return [0, bands.index("nir") if "nir" in bands else len(bands) - 1, 0]


def photo(pixels: np.ndarray, bands: Sequence[str], side: int = SIDE, white: float | None = None) -> np.ndarray:
    small = resized(np.take(pixels, shown_bands(bands), axis=2), _fitting(pixels.shape, side))
    if small.dtype == np.uint8:
        return small
    return (small / (white or max(np.quantile(small, 0.995), 1e-6)) * 255).clip(0, 255).astype(np.uint8)


def overlay(picture: np.ndarray, labels: np.ndarray, classes: Classes) -> np.ndarray:
    labels = cv2.resize(labels, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(classes) + 1], colours[IGNORE] = palette(classes), 128
    return np.where(
        labels[..., None] > 0, cv2.addWeighted(picture, 0.45, colours[labels.astype(int)], 0.55, 0), picture
    )


def legend(classes: Classes) -> str:
    pairs = zip(classes, palette(classes)[1:], strict=True)
    return (
        f"Colours: {', '.join(f'{plant.name} is {COLOUR_NAMES[colour]}' for plant, colour in pairs)}; grey is unknown."
    )


def error_map(called: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The paper's colours: white for a match, red for a false weed, blue for a missed one."""
    return resized(np.dstack([called, called & truth, truth]).view(np.uint8) * 255, _fitting(truth.shape, SIDE))


def encoded(picture: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()


def decoded(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def chart(lines: Mapping[str, tuple[Sequence[float], Sequence[float]]], across: str, up: str) -> str:
    from matplotlib.figure import Figure

    figure, png = Figure((5.6, 3.6), layout="constrained"), io.BytesIO()
    axes = figure.subplots(subplot_kw={"xlabel": across, "ylabel": up})
    for label, (x, y) in lines.items():
        axes.plot(x, y, "k*" if len(x) == 1 else ".-", label=label, markersize=14 if len(x) == 1 else 6)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(png, dpi=110)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
