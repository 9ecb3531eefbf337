"""This module selects the images of a source on which models can be scored fairly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from weedsight.core.card import SavedModel
from weedsight.data.sampling.keypoints import cached_keypoints
from weedsight.data.sampling.overlaps import ImageLayout
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.source import training_sources
from weedsight.errors import DataError


def fair_images(models: Sequence[SavedModel], images: Manifest) -> Manifest:
    """Return the test split, or else all images, without those that are model-labelled or that a model learned from."""
    if (images.table["split"] == "test").any():
        images = images.part("test")
    causes = dict.fromkeys(images.table["name"][images.by_model], "it is model-labelled")
    for model in models:
        learned = images.table["digest"].isin(model.card.learned_from).to_numpy()
        causes |= dict.fromkeys(images.table["name"][learned], f"{model.name} learned from it")
        tables = [source.table for source in training_sources(model.card, images.cache)]
        training = pd.concat(tables, ignore_index=True) if tables else images.table[:0]
        if set(model.card.learned_from) - set(training["digest"]):
            warning = f"Not all data of {model.name} is at hand. Of the rest, only exact copies are noticed."
            images = images.noting(warning)
        overlaps = np.zeros(len(images), bool)
        trained_on = training[training["digest"].isin(model.card.learned_from)]
        overlaps[~learned] = shares_ground(trained_on, images.where(~learned))
        causes |= dict.fromkeys(images.table["name"][overlaps], f"{model.name} learned from its ground")
    if len(causes) == len(images):
        cause = f"No image of {images.about.source} is fair to compare on: for the first, {next(iter(causes.values()))}"
        raise DataError(f"{cause}. Give labelled images that neither model learned from.")
    fair = images.where(~images.table["name"].isin(causes))
    return fair.noting(*[f"{len(causes)} images are refused; the report lists them."] * bool(causes), left_out=causes)


def shares_ground(learned: pd.DataFrame, images: Manifest) -> np.ndarray:
    """Tell which images are re-saved, re-cropped or overlapping versions of those in `learned`."""
    overlaps = np.zeros(len(images), bool)
    if len(images) and len(learned):
        # The same place on another date is fair, so the two sets' georeferences are not compared.
        tables = learned.assign(separate=False), images.table.assign(separate=True)
        both = replace(images, table=pd.concat(tables, ignore_index=True))
        pairs = ImageLayout(both.table, cached_keypoints(both)).pairs
        overlaps[[b - len(learned) for a, b in pairs if a < len(learned) <= b]] = True
    return overlaps
