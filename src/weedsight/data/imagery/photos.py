"""Photos, as (H, W, bands) arrays at their own depth."""

from collections.abc import Sequence
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image, ImageOps

from weedsight.core.bands import RGB
from weedsight.core.environment import MOST_PHOTO_PIXELS
from weedsight.data import s3
from weedsight.errors import DataError

TIFF = (".tif", ".tiff")
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", *TIFF)
_SHIFT_WINDOW, _SURE_SHIFT = 512, 0.12
Image.MAX_IMAGE_PIXELS = MOST_PHOTO_PIXELS // 2  # Pillow refuses twice this.


def decode(content: bytes) -> np.ndarray:
    """An image file's pixels, with its EXIF rotation applied."""
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise DataError(f"it is truncated, no image, or past the limit of {MOST_PHOTO_PIXELS // 10**6} megapixels")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels[..., None]


def opaque(path: Path) -> np.ndarray | None:
    """Where a picture with an alpha channel shows something."""
    if path.suffix.lower() not in (".png", ".webp"):
        return None
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).getchannel("A")) > 0 if "A" in image.getbands() else None


def is_raster(path: Path) -> bool:
    """Whether a file has a place on the map or more bands than a photo, and so is read as an orthomosaic is."""
    if path.suffix.lower() not in TIFF:
        return path.suffix.lower() in s3.RASTERS
    if path.parent.name == "geotiff" or s3.is_stand_in(path):
        return True
    try:
        with tifffile.TiffFile(path) as file:
            return bool(file.is_geotiff or file.pages.first.samplesperpixel > 3)
    except (tifffile.TiffFileError, IndexError) as error:
        raise DataError("it is truncated or no TIFF") from error


def name_bands(pixels: np.ndarray, names: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
    """The pixels with a name for each band."""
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
    """An (H, W, bands) image at another width and height, averaged where it shrinks."""
    if image.shape[1::-1] == size:
        return image
    method = cv2.INTER_AREA if size[0] < image.shape[1] else enlarging
    return np.dstack(
        [cv2.resize(image[..., b : b + 4], size, interpolation=method) for b in range(0, image.shape[2], 4)]
    )


def cut_out(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Every pixel that a box (left, top, right, bottom) touches."""
    (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:4]).astype(int)
    return image[top:bottom, left:right]


def squared(image: np.ndarray, side: int, keep_shape: bool) -> np.ndarray:
    """Stretched to a square or, to `keep_shape`, mirrored until it fills one."""
    if not keep_shape:
        return resized(image, (side, side))
    height, width = (max(round(length * side / max(image.shape[:2])), 1) for length in image.shape[:2])
    missing = [((side - length) // 2, (side - length + 1) // 2) for length in (height, width)]
    return np.pad(resized(image, (width, height)), [*missing, (0, 0)], "symmetric")


def aligned(band: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, float]:
    """A band from another lens on the reference's grid, and the shift in pixels that remains (NaN if unclear)."""
    size = reference.shape[1], reference.shape[0]
    band = resized(band[..., None], size)[..., 0]
    shift = _shift(band, reference)
    if np.hypot(*shift) >= 1.5:
        move = np.c_[np.eye(2), shift.round()]
        band = cv2.warpAffine(band, move, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        shift = _shift(band, reference)
    return band, float(np.hypot(*shift))


def _shift(band: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Phase correlation of edge strength, since a leaf that is dark in red is bright in NIR."""
    middle = tuple(slice(max(side - _SHIFT_WINDOW, 0) // 2, (side + _SHIFT_WINDOW) // 2) for side in band.shape)
    edges = []
    for image in (band, reference):
        part = image[middle].astype(np.float32)
        edges.append(cv2.magnitude(cv2.Sobel(part, -1, 1, 0), cv2.Sobel(part, -1, 0, 1)))
    shift, response = cv2.phaseCorrelate(edges[0], edges[1], cv2.createHanningWindow(part.shape[::-1], cv2.CV_32F))
    return np.array(shift) if response > max(_SURE_SHIFT, 30 / part.size**0.5) else np.full(2, np.nan)


def spots_in(shape: tuple[int, ...], side: int, most: int) -> list[tuple[slice, slice]]:
    """Up to `most` parts of an image, spread over it, each of about `side` pixels a side."""
    edges = (np.linspace(0, length, max(length // side, 1) + 1, dtype=int).tolist() for length in shape[:2])
    spots = list(product(*([slice(*span) for span in pairwise(own)] for own in edges)))
    return [spots[index] for index in np.random.default_rng(0).permutation(len(spots))[:most]]
