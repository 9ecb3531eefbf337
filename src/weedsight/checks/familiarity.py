"""A model's card summarises its training images, so that it can later tell whether a flight is like them."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from weedsight.checks.colour import SPOT, Spot
from weedsight.checks.evidence import FEWEST_POINTS, distances
from weedsight.checks.light import light_ranges
from weedsight.core.card import Card, Colour, Familiar, KnownPlants, SavedModel
from weedsight.core.classes import BACKGROUND, IGNORE, weed_indices
from weedsight.core.files import atomic_write, fingerprint
from weedsight.data.imagery.photos import sample_windows
from weedsight.data.imagery.traits import points_on_leaves, traits
from weedsight.data.imagery.vegetation import around, has_vegetation_index
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.source import training_sources

MOST_IMAGES, SPOTS_PER_IMAGE, KEPT_POINTS = 100, 4, 800
LEAST_COLOUR_SPREAD, LEAST_SPREAD = 0.04, 0.1
"""Another day's flight changes each trait by about this much, however alike the training images are."""
LEAST_USUAL_DISTANCE, MOST_USUAL_DISTANCE = 0.3, 1.1
"""Copies of one image do not make a model strict, nor do a few unlike images make it know every plant."""
_SHARES = ("green_share", "weeds_green_share", "labelled_share")
log = logging.getLogger(__name__)


def with_known_plants(model: SavedModel, cache: Path) -> SavedModel:
    """Add the traits of its plants to a card older than format 3, if the model's training images are still there."""
    card = model.card
    if card.familiar.plants or not has_vegetation_index(card.band_names):
        return model
    if not (kept := cache / f"plants-{fingerprint(card)}.json").exists():
        sources = training_sources(card.model_copy(update={"sources": (card.sources[0], None)}), cache)
        if not (sources and (learned := sources[0].table["digest"].isin(card.learned_from)).any()):
            return model
        log.info("Looking at the training images of %s, once, to check other images against them.", model.name)
        plants = with_soil_and_plants(ModelImages(sources[0].where(learned), card), None).plants
        with atomic_write(kept) as path:
            path.write_text(plants.model_dump_json() if plants else "null")
    familiar = Familiar.model_validate(card.familiar.model_dump() | {"plants": json.loads(kept.read_bytes())})
    return replace(model, card=card.model_copy(update={"familiar": familiar}))


def with_soil_and_plants(images: ModelImages, base: Card | None) -> Familiar:
    """Add the soil's colour and the plants' traits to a card's light. The plants that a `base` knows are kept."""
    card, chosen = images.card, np.unique(np.linspace(0, len(images) - 1, MOST_IMAGES, dtype=int)).tolist()
    soils, counts, rows = [], np.zeros(6), []
    for index in chosen:
        pixels, labels, valid = *images[index], images.manifest.decoded(index).valid
        own_traits, own_soils = [], []
        for at in sample_windows(labels.shape, SPOT, SPOTS_PER_IMAGE):
            spot = Spot.of(pixels[at], None if valid is None else valid[at], card)
            (green, leaves, _), known = spot.plants, labels[at] != IGNORE
            plants = known & (labels[at] != BACKGROUND)
            weeds, green, leaves_known = np.isin(labels[at], weed_indices(card.classes)), around(green), leaves & known
            masks = plants & green, plants, weeds & green, weeds, leaves_known & around(plants), leaves_known
            counts += [np.count_nonzero(mask) for mask in masks]
            points = points_on_leaves(leaves, int(np.clip(leaves.mean() * 1000, 12, 32)))
            own_traits.append(traits(spot.pixels, spot.plants, points))
            # Under a closed canopy, the least green ground is leaves too.
            if (labels[at][spot.seen] == BACKGROUND).sum() > spot.seen.sum() / 4:
                own_soils.append(spot.plants.soil)
        rows.append(np.concatenate(own_traits))
        soils += [np.median(own_soils, 0) / card.scales] if own_soils else []

    update: dict[str, object] = {}
    if soils:
        light = light_ranges([], np.array(soils), np.array(soils))
        update["soil"] = Colour(brightness=light.brightness, balance=light.balance)
    if has_vegetation_index(card.band_names):
        shares = dict(zip(_SHARES, counts[::2] / counts[1::2].clip(min=1), strict=True))
        earlier = base.familiar.plants if base else None
        update["plants"] = KnownPlants(**shares, **_trait_fields(rows, len(card.bands), earlier))
    return card.familiar.model_copy(update=update)


def _trait_fields(by_image: list[np.ndarray], bands: int, earlier: KnownPlants | None) -> dict:
    """Return the trait fields of `KnownPlants`, or only `earlier`'s if too few images have leaves to set a norm."""
    if sum(len(own) > 0 for own in by_image) < 3 or sum(map(len, by_image)) < 4 * FEWEST_POINTS:
        return earlier.model_dump(exclude=set(_SHARES)) if earlier else {}
    rng, rows = np.random.default_rng(0), np.concatenate(by_image)
    image = np.repeat(np.arange(len(by_image)), [len(own) for own in by_image])
    kept = rng.permutation(len(rows))[:KEPT_POINTS]
    spread = np.hypot(rows.std(0), np.where(np.arange(rows.shape[1]) < bands, LEAST_COLOUR_SPREAD, LEAST_SPREAD))
    nearest = np.where(image[:, None] == image[kept], np.inf, distances(rows, rows[kept], spread)).min(1)
    inherited = rng.permutation(earlier.traits)[:KEPT_POINTS].tolist() if earlier and earlier.traits else []
    all_traits = rows[kept].astype(float).round(2).tolist() + inherited
    usual_distance = float(np.clip(np.median(nearest), LEAST_USUAL_DISTANCE, MOST_USUAL_DISTANCE))
    return {"traits": all_traits, "spread": spread.tolist(), "usual_distance": usual_distance}
