"""This module makes random flips, rotations and zooms, as affine transforms from a crop's pixels to an image's."""

import cv2
import numpy as np

from weedsight.data.sampling.settings import AugmentSettings


def random_transform(settings: AugmentSettings, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Return a random 2×2 transform, and whether it interpolates. If not, crops stay as sharp as at prediction."""
    warped = rng.random() < settings.warp
    angle = rng.integers(4) * np.pi / 2 if settings.flips == "turns" else 0
    scales = np.ones(2)
    if warped:
        angle += np.radians(rng.uniform(-settings.turn, settings.turn))
        scales *= np.exp(rng.uniform(-np.log(settings.zoom * settings.grow), np.log(settings.zoom)))
        scales *= settings.stretch ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    mirrored = [settings.flips != "none", settings.flips == "both"] & (rng.random(2) < 0.5)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return rotation * scales * np.where(mirrored, -1, 1), warped


def placed(turn: np.ndarray, centre: np.ndarray, size: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
    """Return the 2×3 affine transform of a crop of `size` near `centre`, as far within an image of `shape` as fits."""
    extent, half = np.array(shape[1::-1]) - 1, (np.array(size) - 1) / 2
    margin = np.minimum(np.linalg.norm(turn * half, axis=1), extent / 2)
    return np.c_[turn, (centre.clip(margin, extent - margin) - turn @ half).round()]


def cut(
    array: np.ndarray, matrix: np.ndarray, size: tuple[int, int], smooth: bool, border: int = cv2.BORDER_REFLECT
) -> np.ndarray:
    """Extract the crop that an affine transform describes, with bilinear interpolation if `smooth`."""
    flags = (cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(array, matrix, size, flags=flags, borderMode=border)


def blurred(pixels: np.ndarray, settings: AugmentSettings, rng: np.random.Generator) -> np.ndarray:
    """Return the pixels as (H, W, bands), with a Gaussian blur applied with probability `settings.blur`."""
    if rng.random() < settings.blur:
        pixels = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.4, 1.3))
    return np.atleast_3d(pixels)
