"""The cassava paper's cleaning: blurred, badly exposed and duplicate images leave the training set, and no other."""

import cv2
import numpy as np
from sklearn.neighbors import NearestNeighbors

from weedsight.imagery.photos import resized
from weedsight.sampling.settings import CleaningSettings
from weedsight.sources.manifest import Manifest

THUMBNAIL, LOOK = 24, 1024
DARK, BRIGHT = 0.03, 0.97


def faults(images: Manifest, settings: CleaningSettings) -> dict[int, str]:
    """The cause for each training image to leave out. Sharpness is judged against its class, as far as it has one."""
    rows = np.flatnonzero(images.table["split"] == "train")
    sharpness, lost, thumbnails = map(np.array, zip(*(_measure(images, row) for row in rows), strict=True))
    counts = images.stack("counts")[rows]
    kinds, names = counts[:, 1:].argmax(1), images.table["name"].to_numpy()[rows]
    usual = np.array([np.median(sharpness[kinds == kind]) for kind in range(kinds.max() + 1) if (kinds == kind).any()])
    relative = sharpness / usual[np.unique(kinds, return_inverse=True)[1]].clip(min=1e-12)

    found = {
        i: f"blurred: {relative[i]:.0%} as sharp as is usual" for i in np.flatnonzero(relative < settings.least_sharp)
    }
    exposed = lost > max(
        settings.most_lost, np.median(lost) + (1 - np.median(lost)) / 2
    )  # A cut-out plant lies on black.
    found |= {i: f"badly exposed: {lost[i]:.0%} of it is black or white" for i in np.flatnonzero(exposed)}
    alike = (
        NearestNeighbors(radius=np.sqrt(2 - 2 * settings.most_alike))
        .fit(thumbnails)
        .radius_neighbors(return_distance=False)
    )
    for i, twins in enumerate(alike if len(rows) > 1 else ()):
        if i not in found and (earlier := [twin for twin in twins if twin < i and twin not in found]):
            found[i] = f"a duplicate of {names[min(earlier)]}"
    for holders in counts.T > 0:  # Poor pictures of a class are better than none.
        if holders.any() and all(i in found for i in np.flatnonzero(holders)):
            found = {i: cause for i, cause in found.items() if not holders[i]}
    return {int(rows[i]): found[i] for i in sorted(found)}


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
