"""The images of a source that are fair to score some models on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from weedsight.core.card import SavedModel
from weedsight.data.sampling.overlaps import Ground, landmarks_of
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.training_data import training_sources
from weedsight.errors import DataError


def fair_images(models: Sequence[SavedModel], images: Manifest) -> Manifest:
    """Its test part, or else all of it, without what either model learned from and without model-labelled images."""
    if (images.table["split"] == "test").any():
        images = images.part("test")
    causes = dict.fromkeys(images.table["name"][images.by_model], "it is model-labelled")
    for model in models:
        learned = images.table["digest"].isin(model.card.learned_from).to_numpy()
        causes |= dict.fromkeys(images.table["name"][learned], f"{model.name} learned from it")
        tables = [source.table for source in training_sources(model.card, images.cache)]
        own = pd.concat(tables, ignore_index=True) if tables else images.table[:0]
        if set(model.card.learned_from) - set(own["digest"]):
            images = images.noting(
                f"Not all data of {model.name} is at hand. Of the rest, only exact copies are noticed."
            )
        near = np.zeros(len(images), bool)
        near[~learned] = _on_ground_of(own[own["digest"].isin(model.card.learned_from)], images.where(~learned))
        causes |= dict.fromkeys(images.table["name"][near], f"{model.name} learned from its ground")
    if len(causes) == len(images):
        raise DataError(
            f"No image of {images.about.source} is fair to compare on: for the first, {next(iter(causes.values()))}. "
            "Give labelled images that neither model learned from."
        )
    fair = images.where(~images.table["name"].isin(causes))
    return fair.noting(*[f"{len(causes)} images are refused; the report lists them."] * bool(causes), left_out=causes)


def _on_ground_of(learned: pd.DataFrame, images: Manifest) -> np.ndarray:
    """Which images are those of `learned` saved again, cut anew or overlapping."""
    near = np.zeros(len(images), bool)
    if len(images) and len(learned):
        # The same place on another date is fair, so places on the map are kept apart.
        tables = learned.assign(separate=False), images.table.assign(separate=True)
        both = replace(images, table=pd.concat(tables, ignore_index=True))
        pairs = Ground(both.table, landmarks_of(both)).pairs
        near[[b - len(learned) for a, b in pairs if a < len(learned) <= b]] = True
    return near
