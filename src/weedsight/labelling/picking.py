"""This module picks an orthomosaic's tiles to label: those where the model is uncertain, each unlike the others."""

from functools import partial
from itertools import chain, product
from pathlib import Path

import numpy as np
from rasterio.windows import Window
from tqdm.auto import tqdm

from weedsight.core.card import SavedModel
from weedsight.core.hardware import cores, thread_map
from weedsight.data.imagery.light import measure
from weedsight.data.model_input import Photo, band_positions, in_model_units, unit_gains
from weedsight.data.sources.cache import Decoded, SourceContents, cached
from weedsight.data.sources.description import Description
from weedsight.data.sources.field_tiles import read_tile, tile_name
from weedsight.data.sources.flights import field_fingerprint, open_field, pixel_size
from weedsight.data.sources.source import training_sources
from weedsight.errors import DataError
from weedsight.labelling.tiles import seen_tiles
from weedsight.tasks.loading import in_fastest_runtime

MOST_PIXELS = 2e9
"""In a larger field, the candidates are a random sample of tiles with this many pixels in all."""


def pick_tiles(
    source: Path, description: Description, model: SavedModel, count: int, side: int, cache: Path
) -> SourceContents:
    """Return tiles to label, the best first, each with its `uncertainty`. Skip those of the model's own data."""
    quality, known = model.quality(None, prefer_fast=True), set(model.card.learned_from)
    known.update(*(own.table["digest"] for own in training_sources(model.card, cache)))
    with open_field(source, description) as field:
        positions = band_positions(model, field.bands, description.synthetic)
        gains, size = unit_gains(model.card, description.scale), pixel_size(field) or description.pixel_size
        windows = list(field.grid.windows(side))
        drawn = np.random.default_rng(0).permutation(len(windows))[: max(int(MOST_PIXELS / side**2), count)]
        candidates = tqdm([windows[index] for index in sorted(drawn)], "Looking", unit="tile", mininterval=1)
        tiles = ((window, tile.tidy()) for window, tile in seen_tiles(field, candidates, side))
        tiles = ((window, tile) for window, tile in tiles if not _is_known(tile, known, model.card.tile))
        if not (first := next(tiles, None)):
            raise DataError(f"{source} has no tile that the flight saw and that {model.name} has not learned from.")

        sample = in_model_units(first[1].pixels, positions, gains)
        task = in_fastest_runtime(model.without_flips(quality), quality, cache, sample, len(drawn) * side**2, cores())

        def assess(pair: tuple[Window, Decoded]) -> tuple[Window, float, list[float]]:
            window, tile = pair
            pixels = in_model_units(tile.pixels, positions, gains)
            prediction = task.predict(Photo(pixels, size, ~tile.valid))  # type: ignore[operator]
            light, cover = measure(tile.pixels, tile.valid), np.sqrt(list(prediction.cover.values()))
            return window, prediction.uncertainty(), [*light.mean, *light.std, *cover, window.col_off, window.row_off]

        places, uncertainty, features = zip(*thread_map(assess, chain([first], tiles)), strict=True)
        found, content = SourceContents(), (field_fingerprint(field), field.reading)
        for index in diverse_picks(np.array(uncertainty), np.array(features), count):
            row = cached(cache, (content, places[index]), (), partial(read_tile, field, places[index]))
            more = {"name": tile_name(source, places[index], side), "uncertainty": uncertainty[index]}
            found.rows.append(row | more | {"split": None, "separate": False})
    return found


def _is_known(tile: Decoded, digests: set[str], side: int) -> bool:
    """Tell whether a tile is training data: whole, or in most of the parts that training cuts an orthomosaic into."""
    corners = product(*(range(0, length, side) for length in tile.pixels.shape[:2]))
    parts = (Decoded(tile.pixels[top : top + side, left : left + side].copy(), tile.bands) for top, left in corners)
    return tile.digest in digests or bool(np.mean([part.digest in digests for part in parts]) > 0.5)


def diverse_picks(uncertainty: np.ndarray, features: np.ndarray, count: int) -> list[int]:
    """Pick the most uncertain tiles one by one. Each pick lowers the priority of tiles with similar features."""
    features = (features - features.mean(0)) / features.std(0).clip(min=1e-9)
    priority, picked = uncertainty + 1e-6, []
    for _ in range(min(count, len(priority))):
        picked.append(int(priority.argmax()))
        priority *= 1 - np.exp(-4 * np.square(features - features[picked[-1]]).mean(1))
        priority[picked] = -1
    return picked
