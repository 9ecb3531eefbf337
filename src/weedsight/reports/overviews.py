"""This module draws a whole field: the density of its weeds, with a scale bar and north."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import rasterio
import rasterio.features
from PIL import Image

from weedsight.data.imagery.flaws import COLLAR
from weedsight.data.labels.projections import WGS84
from weedsight.mapping.weed_map import Layer, MapRecord, WeedMap
from weedsight.reports import pictures
from weedsight.reports.page import Key, in_acres
from weedsight.spraying.zoning import without_small_holes

UNSEEN, PATCH, INK, PAPER = (0, 200, 200), (70, 0, 90), (20, 20, 20), (255, 255, 255)
STEPS = (0.1, 1, 5, 20)
"""The colour changes at these weeds per square metre. They are fixed, so that two flights compare."""
COLOURS = ((255, 245, 130), (255, 205, 60), (250, 135, 35), (220, 35, 35), (135, 0, 45))
MOST_SQUARES, MOST_DOTS, LEAST_SIDE, FOOT = 80, 1000, 900, 0.3048
PATCHES_AT_ONCE = 32


class Overview(NamedTuple):
    """This is a picture of a field, whose pixels `grid` places on the map."""

    pixels: np.ndarray
    grid: rasterio.Affine
    record: MapRecord

    @classmethod
    def of(cls, weed_map: WeedMap) -> Overview:
        """Read a map's overview, and enlarge a small one so that what is drawn on it stays sharp."""
        record, pixels = weed_map.record(), np.array(Image.open(weed_map.overview))
        zoom = -(-LEAST_SIDE // max(pixels.shape[:2]))
        grid = rasterio.Affine(*record.overview_transform) * rasterio.Affine.scale(1 / zoom)
        return cls(cv2.resize(pixels, None, fx=zoom, fy=zoom), grid, record)

    def mask(self, shapes: Sequence[object] | np.ndarray) -> np.ndarray:
        if not len(shapes):
            return np.zeros(self.pixels.shape[:2], bool)
        return rasterio.features.geometry_mask(shapes, self.pixels.shape[:2], self.grid, all_touched=True, invert=True)

    def tinted(self, kinds: np.ndarray, colours: Sequence[tuple[int, int, int]], strength: float) -> Overview:
        """Tint each pixel by its kind, which counts the `colours` from 1. Kind 0 stays as it is."""
        tints = np.array([PAPER, *colours], np.uint8)[kinds.astype(int)]
        mixed = cv2.addWeighted(self.pixels, 1 - strength, tints, strength, 0)
        return self._replace(pixels=np.where(kinds[..., None] > 0, mixed, self.pixels))

    def degrees(self, places: np.ndarray) -> np.ndarray:
        """Return the longitude and latitude of each column and row."""
        to_degrees = pyproj.Transformer.from_crs(self.record.crs, WGS84, always_xy=True)
        return np.transpose(to_degrees.transform(*self.grid * tuple(places.T.astype(float))))

    def to_ground(self) -> np.ndarray | None:
        """Return the matrix that turns a step in columns and rows into metres east and north, if that is known."""
        if not (self.record.crs and self.record.pixel_size and pyproj.CRS(self.record.crs).geodetic_crs):
            return None
        here, *beside = self.degrees(np.array([(0, 0), (1, 0), (0, 1)]) + np.array(self.pixels.shape[1::-1]) / 2)
        bearings, _, lengths = np.transpose([pyproj.Geod(ellps="WGS84").inv(*here, *other) for other in beside])
        return np.array([np.sin(np.radians(bearings)), np.cos(np.radians(bearings))]) * lengths

    def framed(self, unit: str = "L/ha") -> str:
        """Encode it, with a scale bar and an arrow to true north in a strip below."""
        if (to_ground := self.to_ground()) is None:
            return pictures.encoded(self.pixels)
        height, width = self.pixels.shape[:2]
        size = max(width, height) // 26
        margin = max(14 * size - width, 0)
        picture = cv2.copyMakeBorder(self.pixels, 0, 2 * size, 0, margin, cv2.BORDER_CONSTANT, value=PAPER)
        width, middle, line = width + margin, height + size, max(size // 12, 2)

        def write(text: str, left: int) -> None:
            cv2.putText(picture, text, (left, middle + size // 3), cv2.FONT_HERSHEY_SIMPLEX, size / 36, INK, line, 16)

        name, metres = ("ft", FOOT) if in_acres(unit) else ("m", 1)
        per_pixel = float(np.hypot(*to_ground[:, 0])) / metres
        length = round_down(width / 3 * per_pixel)
        cv2.rectangle(picture, (0, middle - line), (end := round(length / per_pixel), middle + line), INK, -1)
        write(f"{length:g} {name}", end + size // 2)
        north = np.linalg.solve(to_ground, (0, 1))
        centre, half = np.array([width - size, middle]), north / np.hypot(*north) * 0.75 * size
        tail, tip = ((centre + sign * half).round().astype(int).tolist() for sign in (-1, 1))
        cv2.arrowedLine(picture, tail, tip, INK, line, cv2.LINE_AA, tipLength=0.35)
        write("N", width - 3 * size + size // 3)
        return pictures.encoded(picture)


class Density(NamedTuple):
    overview: Overview
    key: Key
    caption: str


def round_down(length: float) -> float:
    """Return the largest of 1, 2, 5, 10, 20 and so on, or of their tenths, that fits in a length."""
    power = 10 ** np.floor(np.log10(length))
    return float(max((step for step in (2, 5) if step * power <= length), default=1) * power)


def outlines(weed_map: WeedMap, weeds: pd.DataFrame) -> list[object]:
    if weeds.empty:
        return []
    return list(pyogrio.read_dataframe(weed_map.plants, layer=Layer.PLANTS, columns=[], fids=weeds.index).geometry)


def weed_density(weed_map: WeedMap, names: Sequence[str] | None = None) -> Density:
    """Colour each square that holds a weed. Squares grow with the field, so that even one weed always shows."""
    overview, weeds = Overview.of(weed_map), weed_map.plant_bounds(names)
    shape, to_ground = np.array(overview.pixels.shape[1::-1]), overview.to_ground()
    metres = None if to_ground is None else float(np.sqrt(abs(np.linalg.det(to_ground))))
    square = max(round_down(2 * shape.max() * metres / MOST_SQUARES), 1) if metres else 1
    side = square / metres if metres else shape.max() / MOST_SQUARES * 2
    first, last = (
        np.transpose(~overview.grid * tuple(weeds[[x, y]].to_numpy(float).T))
        for x, y in (("left", "top"), ("right", "bottom"))
    )
    centres = ((first + last) / 2).clip(0, shape - 1)
    counts = np.zeros((shape[::-1] // side).astype(int) + 1)
    np.add.at(counts, tuple((centres[:, ::-1] // side).astype(int).T), 1)
    levels = (np.digitize(counts / square**2, STEPS) + 1) * (counts > 0)
    kinds = levels[np.ix_(*((np.arange(length) // side).astype(int) for length in shape[::-1]))]
    per = "per m²" if metres else "to a square"
    steps = [f"Under {STEPS[0]}", *(f"{a} to {b}" for a, b in pairwise(STEPS)), f"{STEPS[-1]} or more"]
    key = [(colour, f"{step} weeds {per}") for colour, step in zip(COLOURS, steps, strict=True)]
    # Plants that touch count as one, so by its count alone a carpet of weeds would look clean.
    patches, grain = weeds[np.hypot(*(last - first).T) > side], abs(overview.grid.determinant)
    for start in range(0, len(patches), PATCHES_AT_ONCE):
        shapes = without_small_holes(np.array(outlines(weed_map, patches[start : start + PATCHES_AT_ONCE])), grain)
        kinds[overview.mask(shapes)] = len(key) + 1
    flaws = weed_map.layer(Layer.NOT_SEEN, ("cause",))
    kinds[overview.mask(flaws.geometry[flaws["cause"] != COLLAR])] = len(key) + 2
    key += [(PATCH, "A solid patch of weeds"), (UNSEEN, "Too flawed to judge")]
    overview = overview.tinted(kinds, [colour for colour, _ in key], 0.8)
    caption = (
        f"Weeds in squares of {square:g} m." if metres else f"Weeds in squares of 1/{MOST_SQUARES // 2} of the picture."
    )
    if 0 < len(weeds) <= MOST_DOTS:
        caption += " Each dot is one."
        for centre in centres.astype(int).tolist():
            cv2.circle(overview.pixels, centre, int(shape.max()) // 300, INK, -1, cv2.LINE_AA)
    caption += " Plain ground has none on the map, and white ground was not flown or not mapped."
    return Density(overview, shown_in(kinds, key), caption)


def shown_in(kinds: np.ndarray, key: Key) -> Key:
    """Keep the entries of a key that a picture has."""
    return [key[kind - 1] for kind in np.flatnonzero(np.bincount(kinds.ravel())).tolist() if kind]
