"""A model's predictions are checked on each photo, and on a folder of photos as a whole."""

import numpy as np

from weedsight.checks.colour import SPOT, Spot
from weedsight.checks.evidence import POINTS, Evidence, PredictedMasks, doubts_from, evidence_of
from weedsight.core.card import Card
from weedsight.data.imagery.photos import sample_windows
from weedsight.data.model_input import Photo, at_model_pixel_size, zoom_factor

PHOTO_SPOTS, PHOTO_POINTS, FOLDER_SPOTS = 9, 72, 48


def evidence_in_photo(card: Card, found: PredictedMasks, photo: Photo) -> list[Evidence]:
    """Pair a photo's predictions with spots of that photo, at the model's pixel size."""
    pixels, pixel_size, unseen = photo

    def zoomed(mask: np.ndarray) -> np.ndarray:
        return at_model_pixel_size(card, mask[..., None] * np.uint8(255), pixel_size)[..., 0] > 127

    seen = np.ones(pixels.shape[:2], bool) if unseen is None else ~unseen
    parts = sample_windows(seen.shape, round(SPOT / zoom_factor(card, pixel_size)), PHOTO_SPOTS)
    crops = (np.array(at_model_pixel_size(card, pixels[at], pixel_size)) for at in parts)
    spots = [Spot.of(crop, zoomed(seen[at]), card) for crop, at in zip(crops, parts, strict=True)]
    findings = [found.within(at).changed(zoomed) for at in parts]
    return evidence_of(card, spots, findings, min(POINTS, PHOTO_POINTS // len(spots)))


class FolderCheck:
    """This checks a model on spots from all over a folder. `misfits` are the photos that fail on their own."""

    def __init__(self, photos: int) -> None:
        self.evidence: list[Evidence] = []
        self.misfits: dict[str, str] = {}
        self._photos, self._added = photos, 0

    def add(self, name: str, doubts: list[str], evidence: list[Evidence]) -> None:
        self._added += 1
        self.evidence += evidence[: max(self._added * FOLDER_SPOTS // self._photos - len(self.evidence), 0)]
        if doubts:
            self.misfits[name] = "; ".join(doubts)

    def doubts(self) -> list[str]:
        pooled = doubts_from(self.evidence, one_photo=self._photos < 5)
        if pooled or len(self.misfits) <= self._photos / 2:
            return pooled
        name, how = next(iter(self.misfits.items()))
        return [f"{len(self.misfits)} of its {self._photos} images do not fit the model; in {name}, {how}"]
