"""A field's sample is read, labelled by all that is known of the field, and checked to be enough to learn from."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import shapely
import xxhash
from rasterio.windows import Window

from weedsight.core.card import TILE, SavedModel
from weedsight.core.classes import Classes, PlantClass, weed_indices
from weedsight.core.hardware import thread_map
from weedsight.data.imagery.greenness import Greenness
from weedsight.data.labels.annotation import Annotation
from weedsight.data.labels.vectors import read_features
from weedsight.data.sources.cache import Decoded, Row, SourceContents, cached
from weedsight.data.sources.description import Description, describe
from weedsight.data.sources.flights import open_field
from weedsight.data.sources.ingest import manifest_of
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError, ScoutingError
from weedsight.mapping.flight import Flight
from weedsight.scouting.adapting import in_this_light, knows_no_more, with_base
from weedsight.scouting.colour_model import CROP, WEED, opened
from weedsight.scouting.field import Field
from weedsight.scouting.marks import Marks
from weedsight.scouting.rows import RowsOnGrid
from weedsight.scouting.self_labels import by_likeness, by_rows
from weedsight.scouting.tiles import Tile, sample_tiles
from weedsight.tasks.loading import in_pytorch
from weedsight.tasks.segmentation.task import Segmentation

FEWEST_MARKS, FEW_WEEDS, LEAST_CROP = 3, 50, 0.15


def labelled_sample(
    field: Field, base: SavedModel | None, count: int, seed: int, cache: Path, folder: Path
) -> Manifest:
    """Label `count` tiles of a field. If the `base` fits the flight, write its network into `folder` to go on from."""
    card = field.colour_model.card
    earlier = base if base and knows_no_more(base.card, field.name) else None
    if base:
        base = in_this_light(base, field.source, card, field.boundary, folder)
    known = [*base.card.classes] if base else []
    known += [one for one in (WEED, CROP) if one.role not in {plant.role for plant in known}]
    with opened(field.source, base.card if base else card, field.boundary) as (flight, spots):
        base = None if earlier else base  # Its weights are then a start, but it gives no labels.
        marks, rows = field.marks_on(flight, known), field.rows_on(flight)
        greenness = Greenness.of(spots, flight.card.band_names, marks.pixel_size)
        _check_marks(field, marks, rows, bool(base))
        tiles = sample_tiles(flight, greenness, marks, count, seed)
    labels = list(thread_map(lambda tile: by_rows(tile, rows, known) if rows else tile.soil_labels(), tiles))
    if rows or (marks.are_weeds.any() and marks.are_crops.any()):
        labels = by_likeness(tiles, labels, marks, alone=not (rows or base))
    if base:
        sure = [tile.with_marks(own) for tile, own in zip(tiles, labels, strict=True)]
        labels, misfits = with_base(tiles, sure, base, marks.classes)
        if misfits:
            shutil.rmtree(folder)
            alone = labelled_sample(field, None, count, seed, cache, folder)
            return alone.noting(f"{base.name} does not fit this flight, and was not used: {'; '.join(misfits)}.")
    # A marked tile comes twice, the second time with its marks alone, so that crops are centred on those too.
    pairs = [(tile, tile.with_marks(own)[tile.inner]) for tile, own in zip(tiles, labels, strict=True)]
    pairs += [(tile, tile.with_marks(tile.soil_labels())[tile.inner]) for tile in tiles if tile.marked is not None]
    if rows and not base:
        _require_crop(field, pairs[: len(tiles)], marks)
    images = _manifest(field.source, flight, marks.classes, pairs, cache)
    taught_by = ["rows"] * bool(rows) + ["marks"] * bool(len(marks)) or ["colour"]
    about = images.about.model_copy(
        update={
            "taught_by": taught_by,
            "notes": [f"It went on from {start.name}."] if (start := base or earlier) else [],
        }
    )
    return replace(images, about=about).noting(*_few_weeds(pairs, marks.classes))


def labelled_by(model: SavedModel, source: Path, cache: Path) -> Manifest:
    """Return tiles of a flight with a model's own predictions as labels, against which a copy of it can be checked."""
    card, predictor = model.card, cast(Segmentation, in_pytorch(model)).predictor
    with opened(source, card, None) as (flight, spots):
        marks = Marks.read(None, flight, describe(source), card.classes)
        tiles = sample_tiles(flight, Greenness.of(spots, card.band_names, marks.pixel_size), marks, 24, seed=1)
    labels = [predictor.classes(predictor.probabilities(tile.pixels[tile.inner])) for tile in tiles]
    images = _manifest(source, flight, card.classes, list(zip(tiles, labels, strict=True)), cache)
    return replace(images, about=images.about.model_copy(update={"taught_by": card.taught_by}))


def require_marks_on(fields: list[Field], path: Path) -> None:
    """Stop at a file of marks of which none lies on any of the fields, since it is not the file that was meant."""
    if read_features(path, None).empty:
        return
    for field in fields:
        with open_field(field.source, describe(field.source)) as raster:
            grid = raster.grid
        in_pixels = read_features(path, grid.crs).affine_transform((~grid.transform).to_shapely())
        if in_pixels.intersects(shapely.box(0, 0, grid.width, grid.height)).any():
            return
    raise DataError(f"No mark of {path} lies on the flight. Check the file and its CRS.")


def _check_marks(field: Field, marks: Marks, rows: RowsOnGrid | None, has_base: bool) -> None:
    """Stop at marks that are too few to stand alone, or that may name the crop as a weed."""
    roles = "Give its role in the flight's .yml file, as in `classes: {NAME: {role: crop}}`, or else `role: weed`."
    for index in marks.guessed if not marks.are_crops.any() else ():
        points = shapely.centroid(marks.shapes[marks.indices == index])
        if not rows or rows.are_near(points).mean() >= 0.8:
            name = marks.classes[index - 1].name
            raise ScoutingError(f"Is '{name}' in {field.marks_file} the crop, or a weed? {roles.replace('NAME', name)}")
    crops, weeds = marks.are_crops.sum(), marks.are_weeds.sum()
    if not (rows or has_base) and min(crops, weeds) < FEWEST_MARKS:
        raise ScoutingError(
            f"{field.name} has {crops} marks on the crop and {weeds} on weeds. Without rows it needs at least "
            f"{FEWEST_MARKS} of each, and 20 of each is a good start. Give their file as marks=FILE."
        )


def _require_crop(field: Field, pairs: list[tuple[Tile, np.ndarray]], marks: Marks) -> None:
    """Stop where the rows vouch for so little of the plant cover that the crop would be mapped as weed."""
    crops = [index for index, plant in enumerate(marks.classes, 1) if plant.role == "crop"]
    sure, plants = np.sum([(np.isin(labels, crops).sum(), tile.plants[tile.inner].sum()) for tile, labels in pairs], 0)
    if sure < LEAST_CROP * plants:
        raise ScoutingError(
            f"Only {sure / plants:.0%} of the plant cover of {field.name} is surely crop: the canopy has closed "
            "between the rows, or weeds have, or the rows are too short. Fly earlier in the season; or mark some crop "
            "plants and weeds, and give crop=marks,marks=FILE. If it is all weeds, it needs a blanket spray."
        )


def _manifest(
    source: Path, flight: Flight, classes: list[PlantClass], pairs: list[tuple[Tile, np.ndarray]], cache: Path
) -> Manifest:
    def row(pair: tuple[Tile, np.ndarray]) -> Row:
        tile, labels = pair[0], np.ascontiguousarray(pair[1])
        (top, left), (height, width) = (part.start for part in tile.inner), labels.shape
        window = Window(tile.window.col_off + left, tile.window.row_off + top, width, height)
        pixels, annotation = np.ascontiguousarray(tile.pixels[tile.inner]), Annotation((width, height), labels)
        place, seen = flight.grid.part(window).place, tile.seen[tile.inner]
        decoded = Decoded(pixels, flight.card.band_names, annotation, seen, place, flight.pixel_size)
        key = decoded.digest, xxhash.xxh3_64_hexdigest(labels.data), place, flight.pixel_size, decoded.bands
        name = f"{source.stem}_{window.col_off}_{window.row_off}"
        return cached(cache, key, classes, lambda: decoded) | {"name": name, "split": "train", "separate": False}

    description = Description(
        scale=flight.card.scales[0] if describe(source).scale else None, synthetic=flight.card.synthetic
    )
    found = SourceContents(list(thread_map(row, pairs)), classes)
    return manifest_of(found, source, description, cache, TILE)


def _few_weeds(pairs: list[tuple[Tile, np.ndarray]], classes: Classes) -> list[str]:
    masks = (np.isin(labels, weed_indices(classes)).view(np.uint8) for _, labels in pairs)
    count = sum(cv2.connectedComponents(np.ascontiguousarray(mask))[0] - 1 for mask in masks)
    cause = f"The network had only {count} weeds to learn from, so it may miss those that stand among the crop."
    return [f"{cause} Mark some weeds to mend that."] * (count < FEW_WEEDS)
