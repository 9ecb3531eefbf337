"""What a new model will be: its card, from the training images and the recipe."""

import numpy as np

from weedsight.errors import DataError, ModelError
from weedsight.imagery.bands import Band, band_name
from weedsight.inference.fitness import band_positions, familiar_light
from weedsight.inference.views import View
from weedsight.labels.classes import PlantClass, class_key, weed_indices
from weedsight.models.architectures import SwnetSettings
from weedsight.models.card import Card, Network, SavedModel
from weedsight.sources.manifest import Manifest
from weedsight.training.segmenting import are_pure_plots
from weedsight.training.settings import Recipe

IMAGENET = {"red": (0.485, 0.229), "green": (0.456, 0.224), "blue": (0.406, 0.225)}
SMALL_IMAGE = 256
"""Images with a shorter side than this are not shrunk for the encoder."""


def plan(manifest: Manifest, recipe: Recipe, base: SavedModel | None = None) -> Card:
    about, train = manifest.about, manifest.part("train")
    weeds = weed_indices(about.classes)
    for split in ("train", "val"):
        if not manifest.part(split).stack("counts")[:, weeds].any():
            raise DataError(
                f"No weed is labelled in the {split} set. Label weeds in more places, and check each class's `role` "
                "(and its `index: 255`, for masks of 0 and 255)."
            )
    names = base.card.band_names if base else chosen_bands(about.bands, recipe.bands)
    positions = (
        band_positions(base, about.bands, about.synthetic) if base else [about.bands.index(name) for name in names]
    )
    scales = [band.scale for band in base.card.bands] if base else np.take(about.scales, positions)
    mean, std, median = (train.stack(column)[:, positions] / scales for column in ("mean", "std", "median"))
    statistics = list(zip(mean.mean(0), np.sqrt((std**2).mean(0) + mean.var(0)).clip(min=1e-3), strict=True))
    if recipe.statistics == "paper":
        statistics = [IMAGENET.get(name, (0.5, 0.5)) for name in names]
    bands = [
        Band(name=n, scale=scale, mean=m, std=s) for n, scale, (m, s) in zip(names, scales, statistics, strict=True)
    ]

    classes, side = about.classes, int(train.table[["width", "height"]].min(axis=1).median())
    if recipe.classes == "weed":
        classes = [classes[weeds[0] - 1]]
        classes = classes if len(weeds) == 1 else [PlantClass(name="weed", role=classes[0].role)]
    architecture = recipe.network
    if isinstance(architecture, SwnetSettings) and side < SMALL_IMAGE:
        architecture = architecture.model_copy(update={"shrink": 1})
    depths = [about.depths[position] for position in positions]
    if base:
        _check_base(base, classes, depths)
        architecture, bands = base.card.networks["best"].architecture, base.card.bands
    learned = {
        *about.leaking,
        *manifest.table["digest"][manifest.table["split"] != "test"],
        *(base.card.learned_from if base else ()),
    }
    card = Card(
        classes=classes,
        bands=bands,
        pixel_size=about.pixel_size,
        image_side=side,
        resize=recipe.resize,
        networks={"best": Network(architecture=architecture, flips=recipe.flips)},
        familiar=familiar_light(depths, median, std),
        synthetic=about.synthetic,
        data_fingerprint=manifest.fingerprint(),
        learned_from=sorted(learned),
    )
    return card.model_copy(update={"pure_plots": are_pure_plots(View(train, card))})


def chosen_bands(present: list[str], wanted: list[str] | None) -> list[str]:
    """`visible` stands for every band but NIR."""
    names = {band_name(name) for name in wanted or present}
    if "visible" in names and set(present) - {"nir"}:
        names = (names - {"visible"}) | (set(present) - {"nir"})
    if missing := names - set(present):
        raise DataError(f"The source has no {', '.join(sorted(missing))} band, only {', '.join(present)}.")
    return [name for name in present if name in names]


def _check_base(base: SavedModel, classes: list[PlantClass], depths: list[str]) -> None:
    theirs, ours = ([class_key(plant.name) for plant in listed] for listed in (base.card.classes, classes))
    if (theirs, base.card.familiar.depths) != (ours, depths):
        raise ModelError(
            f"{base.name} knows the classes {theirs} at the depths {base.card.familiar.depths}, but the source has "
            f"{ours} at {depths}. To go on learning from it, they must be the same."
        )
