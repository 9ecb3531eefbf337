"""This module decodes, resizes and aligns photos, as (H, W, bands) arrays at their own bit depth."""

from collections.abc import Sequence
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image, ImageOps

from weedsight.core.bands import RGB
from weedsight.core.environment import MAX_PHOTO_PIXELS
from weedsight.data import s3
from weedsight.errors import DataError

TIFF = (".tif", ".tiff")
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", *TIFF)
_SHIFT_WINDOW, _MIN_RESPONSE = 512, 0.12
Image.MAX_IMAGE_PIXELS = MAX_PHOTO_PIXELS // 2  # Pillow refuses twice this.


def decode(content: bytes) -> np.ndarray:
    """Decode an image file's bytes to pixels, with its EXIF rotation applied."""
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise DataError(f"it is truncated, no image, or past the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels[..., None]


def alpha_mask(path: Path) -> np.ndarray | None:
    """Return the mask of pixels that are not fully transparent, or None if the image has no alpha channel."""
    if path.suffix.lower() not in (".png", ".webp"):
        return None
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).getchannel("A")) > 0 if "A" in image.getbands() else None


def is_raster(path: Path) -> bool:
    """Tell whether a file is georeferenced or has more bands than a photo, and so is read like an orthomosaic."""
    if path.suffix.lower() not in TIFF:
        return path.suffix.lower() in s3.RASTERS
    if path.parent.name == "geotiff" or s3.is_placeholder(path) or has_world_file(path):
        return True
    try:
        with tifffile.TiffFile(path) as file:
            return bool(file.is_geotiff or file.pages.first.samplesperpixel > 3)
    except (tifffile.TiffFileError, IndexError) as error:
        raise DataError("it is truncated or no TIFF") from error


def has_world_file(path: Path) -> bool:
    """Tell whether a file beside a picture places it on the map, as `field.tfw` does for `field.tif`."""
    ending = path.suffix.lower()
    names = f"{ending[:2]}{ending[-1:]}w", f"{ending}w", ".wld", ".prj", f"{path.suffix}.aux.xml"
    return ending in SUFFIXES and any(
        path.with_suffix(form).exists() for name in names for form in (name, name.upper())
    )


def name_bands(pixels: np.ndarray, names: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
    """Return the pixels and a name for each band. A single band that was saved as RGB is reduced to one channel."""
    count = pixels.shape[2]
    names = list(names or (RGB if count == 3 else ("grey",)))
    if len(names) == 1 and count == 3:  # One band, saved as a grey picture in colour.
        if np.ptp(pixels[::8, ::8], axis=2).mean() > 0.03 * pixels[::8, ::8].max():
            raise DataError(f"it should hold `{names[0]}` alone, but is in colour; name its bands in dataset.yml")
        return pixels[..., 1:2], names
    if len(names) != count:
        raise DataError(f"it has {count} bands, but {len(names)} are named for it ({', '.join(names)})")
    return pixels, names


def resized(image: np.ndarray, size: tuple[int, int], enlarging: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Resize an (H, W, bands) image to a (width, height), by area averaging if it shrinks."""
    if image.shape[1::-1] == size:
        return image
    method = cv2.INTER_AREA if size[0] < image.shape[1] else enlarging
    groups = (image[..., band : band + 4] for band in range(0, image.shape[2], 4))
    return np.dstack([cv2.resize(bands, size, interpolation=method) for bands in groups])


def crop_box(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Crop an image to every pixel that a box (left, top, right, bottom) touches."""
    (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:4]).astype(int)
    return image[top:bottom, left:right]


def squared(image: np.ndarray, side: int, keep_shape: bool) -> np.ndarray:
    """Resize an image to a square: stretch it or, with `keep_shape`, keep its aspect ratio and pad by mirroring."""
    if not keep_shape:
        return resized(image, (side, side))
    height, width = (max(round(length * side / max(image.shape[:2])), 1) for length in image.shape[:2])
    padding = [((side - length) // 2, (side - length + 1) // 2) for length in (height, width)]
    return np.pad(resized(image, (width, height)), [*padding, (0, 0)], "symmetric")


def aligned(band: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, float]:
    """Register another lens's band to the reference. Return it and the residual shift in pixels (NaN if unclear)."""
    size = reference.shape[1], reference.shape[0]
    band = resized(band[..., None], size)[..., 0]
    shift = _estimate_shift(band, reference)
    if np.hypot(*shift) >= 1.5:
        translation = np.c_[np.eye(2), shift.round()]
        band = cv2.warpAffine(band, translation, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        shift = _estimate_shift(band, reference)
    return band, float(np.hypot(*shift))


def _estimate_shift(band: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Estimate the shift by phase correlation of edge strength, since a leaf that is dark in red is bright in NIR."""
    middle = tuple(slice(max(side - _SHIFT_WINDOW, 0) // 2, (side + _SHIFT_WINDOW) // 2) for side in band.shape)
    edges = []
    for image in (band, reference):
        part = image[middle].astype(np.float32)
        edges.append(cv2.magnitude(cv2.Sobel(part, -1, 1, 0), cv2.Sobel(part, -1, 0, 1)))
    shift, response = cv2.phaseCorrelate(edges[0], edges[1], cv2.createHanningWindow(part.shape[::-1], cv2.CV_32F))
    return np.array(shift) if response > max(_MIN_RESPONSE, 30 / part.size**0.5) else np.full(2, np.nan)


def even_spans(length: int, least: int) -> list[slice]:
    """Divide a length evenly into spans of at least `least`, or into one if it is shorter."""
    return [slice(*span) for span in pairwise(np.linspace(0, length, max(length // least, 1) + 1, dtype=int).tolist())]


def sample_windows(shape: tuple[int, ...], side: int, most: int) -> list[tuple[slice, slice]]:
    """Return up to `most` windows, spread over an image, each of about `side` pixels a side."""
    windows = list(product(even_spans(shape[0], side), even_spans(shape[1], side)))
    return [windows[index] for index in np.random.default_rng(0).permutation(len(windows))[:most]]
