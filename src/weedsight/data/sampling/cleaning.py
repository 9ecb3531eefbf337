"""This module drops blurred, badly exposed and duplicate images from the training set only, as in the cassava paper."""

import cv2
import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from weedsight.data.imagery.photos import resized
from weedsight.data.sampling.settings import CleaningSettings
from weedsight.data.sources.manifest import Manifest

THUMBNAIL, CENTRE_SIDE = 24, 1024
DARK, BRIGHT = 0.03, 0.97


def faults(images: Manifest, settings: CleaningSettings) -> dict[int, str]:
    """Return the reason to drop each faulty training image, by row. Each is compared with others of its main class."""
    rows = np.flatnonzero(images.table["split"] == "train").tolist()
    sharpness, lost, thumbnails = map(np.array, zip(*(_measure(images, row) for row in rows), strict=True))
    counts, names = images.stack("counts")[rows], images.table["name"].to_numpy()[rows]
    usual = pd.DataFrame({"sharp": sharpness, "lost": lost}).groupby(counts[:, 1:].argmax(1)).transform("median")
    sharp = sharpness / usual["sharp"].to_numpy().clip(min=1e-9)
    exposed = (lost - usual["lost"]) / (1 - usual["lost"] + 1e-9) > settings.most_lost  # Cut-out plants lie on black.
    search = NearestNeighbors(radius=np.sqrt(2 - 2 * settings.most_alike)).fit(thumbnails)

    found: dict[int, str] = {}
    for i, duplicates in enumerate(search.radius_neighbors(thumbnails, return_distance=False)):
        if exposed[i]:
            found[i] = f"badly exposed: {lost[i]:.0%} of it is black or white"
        elif sharp[i] < settings.least_sharp:
            found[i] = f"blurred: {sharp[i]:.0%} as sharp as is usual"
        elif earlier := [other for other in duplicates if other < i and other not in found]:
            found[i] = f"a duplicate of {names[min(earlier)]}"
    for has_class in counts.T > 0:  # Poor pictures of a class are better than none.
        if has_class.any() and set(np.flatnonzero(has_class)) <= found.keys():
            found = {i: cause for i, cause in found.items() if not has_class[i]}
    return {rows[i]: cause for i, cause in found.items()}


def _measure(images: Manifest, index: int) -> tuple[float, float, np.ndarray]:
    """Return an image's sharpness at any exposure, its share of black or white pixels, and a unit-norm thumbnail."""
    pixels = images.array(index, "pixels")
    middle = tuple(slice(max(side - CENTRE_SIDE, 0) // 2, (side + CENTRE_SIDE) // 2) for side in pixels.shape[:2])
    scaled = pixels[middle] / np.array(images.about.scales, np.float32)
    grey = scaled.mean(2)
    thumbnail = resized(pixels, (THUMBNAIL, THUMBNAIL)).mean(2).ravel()
    thumbnail -= thumbnail.mean()
    clipped = ((scaled.max(2) < DARK) | (scaled.min(2) > BRIGHT)).mean()
    sharpness = cv2.Laplacian(grey, -1).std() / max(grey.mean(), DARK)
    return sharpness, clipped, thumbnail / max(np.linalg.norm(thumbnail), 1e-6)


def cleaned(images: Manifest, found: dict[int, str]) -> Manifest:
    """Drop the faulty images. They are not trained on, nor scored on later, since one may duplicate a kept image."""
    table = images.table
    about = images.about.model_copy(update={"leaking": [*images.about.leaking, *table["digest"][list(found)]]})
    kept = Manifest(table, about, images.cache).where(~table.index.isin(list(found)))
    return kept.noting(left_out={table["name"].iat[index]: cause for index, cause in found.items()})
