"""A new model's card is made here, from the training images and the recipe."""

from typing import Any

import numpy as np

from weedsight.checks.familiarity import with_soil_and_plants
from weedsight.checks.light import light_ranges
from weedsight.core.bands import Band, band_name
from weedsight.core.card import Card, Network, SavedModel
from weedsight.core.classes import class_indices, class_key, with_new_classes
from weedsight.data.model_images import ModelImages
from weedsight.data.model_input import band_positions
from weedsight.data.sources.manifest import Manifest, SourceInfo
from weedsight.engine.settings import ModelRecipe
from weedsight.errors import DataError, ModelError
from weedsight.models import networks

IMAGENET = {"red": (0.485, 0.229), "green": (0.456, 0.224), "blue": (0.406, 0.225)}


def first_card(manifest: Manifest, network: Network, recipe: ModelRecipe, base: SavedModel | None, **more: Any) -> Card:
    """Make a card, which `more` overrides. A `base` keeps its architecture, input and classes, and may gain classes."""
    about, train = manifest.about, manifest.originals().part("train")
    if base:
        bands, positions = base.card.bands, check_base(base, recipe.task, about)
    else:
        positions = [about.bands.index(name) for name in chosen_bands(about.bands, recipe.bands)]
        measured = measured_bands(train)
        bands = [measured[position] for position in positions]
        if recipe.statistics == "paper":
            statistics = [dict(zip(("mean", "std"), IMAGENET.get(b.name, (0.5, 0.5)), strict=True)) for b in bands]
            bands = [band.model_copy(update=stated) for band, stated in zip(bands, statistics, strict=True)]
    scales = [about.stated_scale or band.scale for band in bands]
    depths = [about.depths[position] for position in positions]
    median, std = (train.stack(column)[:, positions] / scales for column in ("median", "std"))
    learned = {*about.leaking, *manifest.table["digest"][manifest.table["split"] != "test"]}
    fields = {
        "task": recipe.task,
        "classes": about.classes,
        "bands": bands,
        "pixel_size": about.pixel_size,
        "image_side": int(train.table[["width", "height"]].min(axis=1).median()),
        "resize": recipe.resize,
        "networks": {"best": network.model_copy(update={"architecture": networks.checked(network.architecture)})},
        "familiar": light_ranges(depths, median, std),
        "partly_labelled": about.partly_labelled,
        "synthetic": about.synthetic,
        "data_fingerprint": manifest.fingerprint(),
        "learned_from": sorted(learned),
        "tile": about.tile,
        "sources": (about.source, about.test),
    } | more
    if base:
        known = base.card
        fields |= {"resize": known.resize, "keep_shape": known.keep_shape}
        fields["networks"] = {"best": network.model_copy(update={"architecture": known.networks["best"].architecture})}
        fields["learned_from"] = sorted({*learned, *known.learned_from})
        fields["classes"] = with_new_classes(known.classes, labelled := more.get("classes", about.classes))
        if forgotten := [plant.name for plant in known.classes if class_key(plant.name) not in class_indices(labelled)]:
            cause = f"{base.name} knows {', '.join(forgotten)}, which the source lacks, and would forget that."
            advice = "Label those too; or, for a segmenter, use --pipeline=xpressweed, which keeps them."
            raise ModelError(f"{cause} {advice}")
    return Card.model_validate(fields)


def with_field_traits(card: Card, manifest: Manifest, base: SavedModel | None) -> Card:
    """Add the soil colour and plant traits of the training images to a card. Flights are checked against them."""
    train = manifest.originals().part("train")
    images = ModelImages(train.where(~train.table["entry"].duplicated()), card)
    return card.model_copy(update={"familiar": with_soil_and_plants(images, base.card if base else None)})


def measured_bands(images: Manifest) -> list[Band]:
    about = images.about
    mean, std = (images.stack(column) / about.scales for column in ("mean", "std"))
    spread = np.sqrt((std**2).mean(0) + mean.var(0)).clip(min=1e-3)
    rows = zip(about.bands, about.scales, mean.mean(0), spread, strict=True)
    return [Band(name=name, scale=scale, mean=level, std=deviation) for name, scale, level, deviation in rows]


def chosen_bands(present: list[str], wanted: list[str] | None) -> list[str]:
    """Return the wanted bands in the source's order. `visible` stands for every band but NIR."""
    names = {band_name(name) for name in wanted or present}
    if "visible" in names and set(present) - {"nir"}:
        names = (names - {"visible"}) | (set(present) - {"nir"})
    if missing := names - set(present):
        raise DataError(f"The source has no {', '.join(sorted(missing))} band, only {', '.join(present)}.")
    return [name for name in present if name in names]


def check_base(base: SavedModel, task: str, about: SourceInfo) -> list[int]:
    """Check that a model can be fine-tuned on a source, and return where its bands are among the source's."""
    if base.card.task != task:
        raise ModelError(f"{base.name} is a model to {base.card.task}, and cannot be the base of one to {task}.")
    positions = band_positions(base, about.bands, about.synthetic)
    depths = [about.depths[position] for position in positions]
    if base.card.familiar.depths != depths:
        cause = f"{base.name} knows bands at the depths {base.card.familiar.depths}, but the source has {depths}."
        raise ModelError(f"{cause} To go on learning from it, they must be the same.")
    return positions
