"""The cassava paper's cleaning: blurred, badly exposed and duplicate images leave the training set, and no other."""

import cv2
import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from weedsight.data.imagery.photos import resized
from weedsight.data.sampling.settings import CleaningSettings
from weedsight.data.sources.manifest import Manifest

THUMBNAIL, LOOK = 24, 1024
DARK, BRIGHT = 0.03, 0.97


def faults(images: Manifest, settings: CleaningSettings) -> dict[int, str]:
    """The cause for each training image to leave out. It is judged against the others of its main class."""
    rows = np.flatnonzero(images.table["split"] == "train").tolist()
    sharpness, lost, thumbnails = map(np.array, zip(*(_measure(images, row) for row in rows), strict=True))
    counts, names = images.stack("counts")[rows], images.table["name"].to_numpy()[rows]
    usual = pd.DataFrame({"sharp": sharpness, "lost": lost}).groupby(counts[:, 1:].argmax(1)).transform("median")
    sharp = sharpness / usual["sharp"].to_numpy().clip(min=1e-9)
    exposed = (lost - usual["lost"]) / (1 - usual["lost"] + 1e-9) > settings.most_lost  # Cut-out plants lie on black.
    search = NearestNeighbors(radius=np.sqrt(2 - 2 * settings.most_alike)).fit(thumbnails)

    found: dict[int, str] = {}
    for i, twins in enumerate(search.radius_neighbors(thumbnails, return_distance=False)):
        if exposed[i]:
            found[i] = f"badly exposed: {lost[i]:.0%} of it is black or white"
        elif sharp[i] < settings.least_sharp:
            found[i] = f"blurred: {sharp[i]:.0%} as sharp as is usual"
        elif earlier := [twin for twin in twins if twin < i and twin not in found]:
            found[i] = f"a duplicate of {names[min(earlier)]}"
    for holders in counts.T > 0:  # Poor pictures of a class are better than none.
        if holders.any() and set(np.flatnonzero(holders)) <= found.keys():
            found = {i: cause for i, cause in found.items() if not holders[i]}
    return {rows[i]: cause for i, cause in found.items()}


def _measure(images: Manifest, index: int) -> tuple[float, float, np.ndarray]:
    """Its sharpness whatever its exposure, the share that has no detail left, and a thumbnail of unit length."""
    pixels = images.array(index, "pixels")
    middle = tuple(slice(max(side - LOOK, 0) // 2, (side + LOOK) // 2) for side in pixels.shape[:2])
    light = pixels[middle] / np.array(images.about.scales, np.float32)
    grey = light.mean(2)
    thumbnail = resized(pixels, (THUMBNAIL, THUMBNAIL)).mean(2).ravel()
    thumbnail -= thumbnail.mean()
    lost = ((light.max(2) < DARK) | (light.min(2) > BRIGHT)).mean()
    return (
        cv2.Laplacian(grey, -1).std() / max(grey.mean(), DARK),
        lost,
        thumbnail / max(np.linalg.norm(thumbnail), 1e-6),
    )


def cleaned(images: Manifest, found: dict[int, str]) -> Manifest:
    """A model never learns from what is left out, but is not scored on it either: it may be a twin of what stays."""
    table = images.table
    about = images.about.model_copy(update={"leaking": [*images.about.leaking, *table["digest"][list(found)]]})
    kept = Manifest(table, about, images.cache).where(~table.index.isin(list(found)))
    return kept.noting(left_out={table["name"].iat[index]: cause for index, cause in found.items()})
