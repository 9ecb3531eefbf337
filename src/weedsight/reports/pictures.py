"""This module draws pictures as RGB arrays, and encodes them as the data URIs that a page embeds."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np

from weedsight.core.boxes import LabelledBoxes
from weedsight.core.card import Card
from weedsight.core.classes import COLOUR_NAMES, IGNORE, Classes, palette
from weedsight.data.imagery.display import SIDE, as_rgb, size_within
from weedsight.data.imagery.photos import resized
from weedsight.tasks.examples import ClassMask, Example, Heatmap, Marks, WeedErrors

PLANT_SIDE = 160


def overlay(picture: np.ndarray, labels: np.ndarray, classes: Classes) -> np.ndarray:
    labels = cv2.resize(labels, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(classes) + 1], colours[IGNORE] = palette(classes), 128
    tinted = cv2.addWeighted(picture, 0.45, colours[labels.astype(int)], 0.55, 0)
    return np.where(labels[..., None] > 0, tinted, picture)


def boxed(pixels: np.ndarray, bands: Sequence[str], boxes: LabelledBoxes, classes: Classes) -> np.ndarray:
    picture, colours = np.array(as_rgb(pixels, bands), order="C"), palette(classes)
    corners = (boxes.corners * len(picture) / len(pixels)).round().astype(int).tolist()
    for box, index in zip(corners, boxes.classes, strict=True):
        cv2.rectangle(picture, box[:2], box[2:], colours[int(index)], 2)
    return picture


def plant(pixels: np.ndarray, bands: Sequence[str]) -> np.ndarray:
    """Draw one plant at the size of a gallery's pictures."""
    zoom = PLANT_SIDE / max(pixels.shape[:2])
    return resized(as_rgb(pixels, bands), (max(round(pixels.shape[1] * zoom), 1), max(round(len(pixels) * zoom), 1)))


def example(shown: Example, card: Card, is_one_plant: bool) -> np.ndarray:
    """Draw an image once with each of its marks, side by side."""
    bare = (plant if is_one_plant else as_rgb)(shown.pixels, card.band_names)

    def panel(marks: Marks) -> np.ndarray:
        match marks:
            case ClassMask(indices):
                return overlay(bare, indices, card.classes)
            case WeedErrors(predicted, labelled):
                return resized(error_map(predicted, labelled), bare.shape[1::-1])
            case LabelledBoxes():
                return boxed(shown.pixels, card.band_names, marks, card.classes)
            case Heatmap(values):
                heat = cv2.applyColorMap(cv2.resize(values * 255, bare.shape[1::-1]).astype(np.uint8), cv2.COLORMAP_JET)
                return cv2.addWeighted(bare, 0.5, cv2.cvtColor(heat, cv2.COLOR_BGR2RGB), 0.5, 0)
        return bare

    return np.hstack([panel(marks) for marks in shown.marks])


def legend(classes: Classes) -> str:
    pairs = zip(classes, palette(classes)[1:], strict=True)
    colours = ", ".join(f"{plant.name} is {COLOUR_NAMES[colour]}" for plant, colour in pairs)
    return f"Colours: {colours}; grey is unknown."


def error_map(called: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Draw errors in the paper's colours: white for a match, red for a false weed, blue for a missed one."""
    return resized(np.dstack([called, called & truth, truth]).view(np.uint8) * 255, size_within(truth.shape, SIDE))


def encoded(picture: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()


def decoded(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def chart(lines: Mapping[str, tuple[Any, Any]], across: str, up: str) -> str:
    with _plotting(xlabel=across, ylabel=up) as axes:
        for number, (label, (x, y)) in enumerate(lines.items()):
            style = "k*" if len(x) == 1 else "." * (len(x) < 50) + ("-" if number < 10 else "--")
            axes.plot(x, y, style, label=f" {label}", markersize=14 if len(x) == 1 else 6)  # `_a` would be hidden.
        axes.grid(alpha=0.3)
        if lines:
            axes.legend(fontsize="small" if len(lines) < 8 else "x-small")
        return _as_uri(axes)


def curves(lines: Mapping[str, tuple[Any, Any]], behind: Sequence[tuple[Any, Any]], up: str) -> str:
    """Draw named lines over dates, with faint ones `behind` them."""
    with _plotting(ylabel=up) as axes:
        for dates, values in behind:
            axes.plot(dates, values, color="0.8", linewidth=0.6)
        for number, (label, (dates, values)) in enumerate(lines.items()):
            axes.plot(dates, values, "o" + ("-", "--", ":")[number // 10 % 3], label=f" {label}")
        axes.set_ylim(bottom=0)
        axes.tick_params("x", rotation=30)
        if len(lines) <= 20:
            axes.legend(fontsize="x-small", ncols=1 + (len(lines) > 10))
        return _as_uri(axes)


def areas(rings: Sequence[np.ndarray], values: Any, names: Sequence[str], title: str, most: float) -> str:
    """Draw areas in metres east and north, coloured by their values from 0 to `most`. One with none is grey."""
    from matplotlib import colormaps
    from matplotlib.collections import PolyCollection

    width, height = np.ptp(np.concatenate(rings), axis=0)
    with _plotting((7, np.clip(6 * height / width, 1, 6) + 1.4), xlabel="Metres east", ylabel="Metres north") as axes:
        colours = colormaps["YlGn"].with_extremes(bad="0.6")
        drawn = PolyCollection(rings, array=np.ma.masked_invalid(values), cmap=colours, edgecolor="0.3", linewidth=0.3)
        drawn.set_clim(0, most)
        axes.add_collection(drawn)
        for ring, value, name in zip(rings, values, names, strict=False):
            axes.text(
                *ring[1:].mean(0), name, ha="center", va="center", size=6, color="w" if value > 0.6 * most else "k"
            )
        axes.autoscale()
        axes.set_aspect("equal")
        axes.figure.colorbar(drawn, label=title, location="top", shrink=0.6, aspect=40)
        return _as_uri(axes)


def matrix(confusion: np.ndarray, names: Sequence[str]) -> str:
    with _plotting((6, 5), xlabel="Called", ylabel="Labelled") as axes:
        shares = confusion / confusion.sum(1, keepdims=True).clip(min=1)
        axes.imshow(shares, "Greens", vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize="small")
        axes.set_yticks(range(len(names)), names, fontsize="small")
        for row, column in np.argwhere(confusion):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, confusion[row, column], ha="center", va="center", color=colour, fontsize="small")
        return _as_uri(axes)


@contextmanager
def _plotting(size: tuple[float, float] = (5.6, 3.6), **labels: str) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):  # A class's name stays text.
        yield Figure(size, layout="constrained").subplots(subplot_kw=labels)


def _as_uri(axes: Any) -> str:
    axes.figure.savefig(png := io.BytesIO(), dpi=110)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
