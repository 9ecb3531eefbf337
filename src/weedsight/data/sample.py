"""This module draws the synthetic sample field: crop rows with look-alike weeds that differ mainly in near infrared.

It is written as real files, photos in Weeds-Banana's layout and an orthomosaic, and read as any user's are.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
import yaml
from numpy.typing import ArrayLike

from weedsight.core.files import atomic_write

PIXEL_SIZE, PHOTO_SIDE, ROW_SPACING = 0.005, 256, 100
PHOTOS = {"train": 18, "val": 6, "test": 6}
FIELD_SHAPE, FIELD_CORNER, FIELD_EPSG = (1600, 2400), (500_000.0, 5_500_000.0), 32632
WEED, CROP = 1, 2
MASK_COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)
SOIL, LEAF = (125, 100, 78, 95), {WEED: (68, 122, 52, 150), CROP: (64, 124, 54, 215)}
"""These colours are given as red, green, blue and NIR."""
CLASSES = {"weed": {"role": "weed", "colour": [255, 0, 0]}, "crop": {"role": "crop", "colour": [0, 255, 0]}}


def sample_photos(root: Path, seed: int) -> Path:
    return _write_if_missing(root / f"sample-{seed}" / "photos", lambda folder: write_photos(folder, seed))


def sample_field(root: Path, seed: int) -> Path:
    return _write_if_missing(root / f"sample-{seed}" / "flight", lambda folder: write_field(folder, seed)) / "field.tif"


def sample_leaves(root: Path, seed: int) -> Path:
    return _write_if_missing(root / f"sample-{seed}" / "leaves", lambda folder: write_leaves(folder, seed))


def _write_if_missing(folder: Path, write: Callable[[Path], None]) -> Path:
    if not folder.exists():
        with atomic_write(folder) as scratch:
            write(scratch)
    return folder


def scene(shape: tuple[int, int], weediness: ArrayLike, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw a scene's pixels (red, green, blue, NIR) and class mask. `weediness` is each spot's chance of a weed."""
    height, width = shape
    octaves = (rng.normal(0, 0.06, (height // size + 2, width // size + 2)) for size in (2, 6, 40))
    noise = sum(cv2.resize(octave, (width, height), interpolation=cv2.INTER_CUBIC) for octave in octaves)
    pixels, labels = np.full((*shape, 4), SOIL, np.float32), np.zeros(shape, np.uint8)
    columns = np.arange(rng.uniform(0, ROW_SPACING), width, ROW_SPACING)
    rows = np.arange(rng.uniform(0, 50), height, 50)
    plants = [(CROP, np.array([x, y]) + rng.normal(0, 4, 2)) for x in columns for y in rows if rng.random() < 0.9]
    spots = rng.integers(0, (width, height), (height * width // 2500, 2))
    chances = np.broadcast_to(weediness, shape)[spots[:, 1], spots[:, 0]]
    plants += [(WEED, spot) for spot in spots[rng.random(len(spots)) < chances]]
    for kind, centre in plants:
        size, leaves = rng.uniform(9, 20) if kind == WEED else rng.uniform(13, 22), rng.integers(4, 8)
        for angle in rng.uniform(0, 360) + np.arange(leaves) * 360 / leaves + rng.normal(0, 9, leaves):
            length = size * rng.uniform(0.4, 0.55)
            middle = centre + length * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
            leaf = (middle.tolist(), (2 * length, length), angle)
            cv2.ellipse(pixels, leaf, (np.array(LEAF[kind]) * rng.uniform(0.92, 1.08)).tolist(), -1)
            cv2.ellipse(labels, leaf, (kind,), -1)
    lit = cv2.GaussianBlur(pixels, (3, 3), 0.5) * ((1 + np.asarray(noise)) * rng.uniform(0.88, 1.12))[..., None]
    return (lit + rng.normal(0, 2, lit.shape)).clip(0, 255).astype(np.uint8), labels


def write_photos(folder: Path, seed: int, counts: dict[str, int] = PHOTOS, side: int = PHOTO_SIDE) -> None:
    rng = np.random.default_rng([seed, 0])
    for split, count in counts.items():
        for number in range(count):
            pixels, labels = scene((side, side), rng.uniform(0.15, 0.5), rng)
            layers = {"Imgs": pixels[..., 2::-1], "NIR": pixels[..., 3], "GT": MASK_COLOURS[labels][..., ::-1]}
            for name, layer in layers.items():
                (folder / split / name).mkdir(parents=True, exist_ok=True)
                path = folder / split / name / f"patch_{number:04d}.png"
                path.write_bytes(cv2.imencode(".png", layer)[1].tobytes())
    (folder / "dataset.yml").write_text(_description_yaml())


def write_leaves(folder: Path, seed: int, count: int = 10, side: int = 128) -> None:
    """Write a folder per class of leaves on black. The classes differ in their veins."""
    rng = np.random.default_rng([seed, 2])
    x, y = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    veins = {"parallel": y * 30, "feathered": (x - np.abs(y)) * 14, "ringed": np.hypot(x, y) * 22}
    for name, pattern in veins.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            bends = cv2.resize(rng.normal(0, 1.5, (8, 8)), (side, side), interpolation=cv2.INTER_CUBIC)
            blade = np.abs(y + bends / 25) < rng.uniform(0.4, 0.7) * (1 - (x / rng.uniform(0.75, 0.95)) ** 2)
            shade = 1 + 0.15 * np.sin(pattern + bends) + rng.normal(0, 0.12, blade.shape)
            pixels = (shade * cv2.blur(blade * 1.0, (3, 3)))[..., None] * LEAF[WEED][2::-1] * rng.uniform(0.85, 1.15, 3)
            path = folder / name / f"leaf{number}.png"
            path.write_bytes(cv2.imencode(".png", pixels.astype(np.uint8))[1].tobytes())
    (folder / "dataset.yml").write_text("synthetic: true\n")


def write_field(folder: Path, seed: int, shape: tuple[int, int] = FIELD_SHAPE) -> None:
    """Write a GeoTIFF with weed patches, a blank corner and a hole that the flight missed, and write its labels."""
    rng, (height, width) = np.random.default_rng([seed, 1]), shape
    patchy = cv2.resize(rng.random((5, 7)), (width, height), interpolation=cv2.INTER_CUBIC)
    pixels, labels = scene(shape, np.where(patchy > np.quantile(patchy, 0.82), 0.4, 0.004), rng)
    alpha = np.full(shape, 255, np.uint8)
    cv2.fillPoly(alpha, [np.array([(0, 0), (width // 5, 0), (0, height // 3)])], (0,))
    cv2.circle(alpha, (width * 2 // 3, height // 3), height // 25, (0,), -1)
    folder.mkdir(parents=True, exist_ok=True)
    geotiff_tags: list[Any] = [
        (33550, "d", 3, (PIXEL_SIZE, PIXEL_SIZE, 0)),
        (33922, "d", 6, (0, 0, 0, *FIELD_CORNER, 0)),
        (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, FIELD_EPSG)),
    ]
    layout: dict[str, Any] = {"photometric": "rgb", "planarconfig": "contig", "extrasamples": (0, 2)}
    raster = np.dstack([pixels, alpha]) * (alpha[..., None] > 0)
    tifffile.imwrite(folder / "field.tif", raster, tile=(256, 256), extratags=geotiff_tags, **layout)
    features = []
    for index, name in enumerate(CLASSES, 1):
        mask = ((labels == index) & (alpha > 0)).view(np.uint8)
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            if len(contour) > 3:
                ring = (np.r_[contour[:, 0], contour[:1, 0]] + 0.5) * (PIXEL_SIZE, -PIXEL_SIZE) + FIELD_CORNER
                geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
                features.append({"type": "Feature", "properties": {"label": name}, "geometry": geometry})
    crs = {"type": "name", "properties": {"name": f"EPSG:{FIELD_EPSG}"}}
    (folder / "field.geojson").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    description = _description_yaml(bands=["red", "green", "blue", "nir", "alpha"], labels="field.geojson")
    (folder / "field.yml").write_text(description)


def _description_yaml(**more: object) -> str:
    content = {"classes": CLASSES, "pixel_size": PIXEL_SIZE, "synthetic": True, **more}
    return yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
