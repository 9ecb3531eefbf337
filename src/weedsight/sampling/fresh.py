"""The images of a source that are fair to score some models on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from weedsight.errors import DataError, WeedsightError
from weedsight.models.card import Card, SavedModel
from weedsight.sampling.overlaps import Ground, landmarks_of
from weedsight.sources.ingest import ingest
from weedsight.sources.manifest import Manifest


def fresh_for(models: Sequence[SavedModel], images: Manifest) -> Manifest:
    """Its test part, or else all of it, without what either model learned from and without model-labelled images."""
    if (images.table["split"] == "test").any():
        images = images.part("test")
    causes = dict.fromkeys(images.table["name"][images.by_model], "it is model-labelled")
    for model in models:
        learned = images.table["digest"].isin(model.card.learned_from).to_numpy()
        causes |= dict.fromkeys(images.table["name"][learned], f"{model.name} learned from it")
        if (own := _training_source(model.card, images.cache)) is None:
            images = images.noting(f"The data of {model.name} is not at hand, so only exact copies of it are noticed.")
            continue
        near = _on_learned_ground(images, own, model.card) & ~learned
        causes |= dict.fromkeys(images.table["name"][near], f"{model.name} learned from its ground")
    if len(causes) == len(images):
        raise DataError(
            f"No image of {images.about.source} is fair to compare on: for the first, {next(iter(causes.values()))}. "
            "Give labelled images that neither model learned from."
        )
    fair = images.where(~images.table["name"].isin(causes))
    return fair.noting(*[f"{len(causes)} images are refused; the report lists them."] * bool(causes), left_out=causes)


def _training_source(card: Card, cache: Path) -> Manifest | None:
    """With its separate test set, which the split checked too."""
    try:
        parts = [
            ingest(Path(place), cache, known=card.classes, whole_images=True, tile=card.tile)
            for place in card.sources
            if place
        ]
    except WeedsightError:
        return None
    return replace(parts[0], table=pd.concat([part.table for part in parts], ignore_index=True)) if parts else None


def _on_learned_ground(images: Manifest, own: Manifest, card: Card) -> np.ndarray:
    """Which images are saved again, cut anew or overlapping. A model's split has checked its own."""
    foreign, near = ~images.table["digest"].isin(own.table["digest"]).to_numpy(), np.zeros(len(images), bool)
    learned = own.where(own.table["digest"].isin(card.learned_from))
    if foreign.any() and len(learned):
        # The same place on another date is fair, so places on the map are kept apart.
        tables = learned.table.assign(separate=False), images.table[foreign].assign(separate=True)
        both = replace(images, table=pd.concat(tables, ignore_index=True))
        pairs = Ground(both.table, landmarks_of(both)).pairs
        near[np.flatnonzero(foreign)[[b - len(learned) for a, b in pairs if a < len(learned) <= b]]] = True
    return near
