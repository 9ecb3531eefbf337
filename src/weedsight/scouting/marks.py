"""Marks are points or outlines on single plants, each with a class. What is not marked stays unknown."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import rasterio.features
import shapely
from rasterio.windows import Window

from weedsight.core.classes import BACKGROUND, IGNORE, SOIL, Classes, PlantClass, class_indices, class_key, weed_indices
from weedsight.data.imagery.orthomosaic import pixel_box
from weedsight.data.labels.vectors import class_names, read_features
from weedsight.data.sources.description import Description
from weedsight.data.sources.vocabulary import ROLE_BY_NAME
from weedsight.errors import DataError
from weedsight.mapping.flight import Flight

MOST_MARKS, MOST_SPECIES = 20_000, 20
SNAP, WHOLE_PLANT, PART_OF_PATCH, SPOT = 0.03, 0.16, 0.06, 0.015
"""These are radii in metres. A point marks the nearest plant within `SNAP`: all of it if it lies within `WHOLE_PLANT`,
else `PART_OF_PATCH`, since plants that touch are one patch. With no plant there, it marks a `SPOT`."""


@dataclass(frozen=True)
class Marks:
    """These are the marks on one flight: their `shapes` in its pixels, and their `indices` among the `classes`.

    `guessed` lists the classes that nothing but their being named makes weeds.
    """

    shapes: np.ndarray
    indices: np.ndarray
    classes: list[PlantClass]
    pixel_size: float
    guessed: tuple[int, ...] = ()

    @classmethod
    def read(cls, path: Path | None, flight: Flight, description: Description, known: Classes) -> Self:
        """Read the marks that lie on a flight. A name that is none of the `known` classes adds a species of weed."""
        classes, grid, size = list(known), flight.grid, flight.pixel_size or 1
        if path is None or (features := read_features(path, grid.crs)).empty:
            return cls(np.empty(0, object), np.empty(0, np.uint8), classes, size)
        if len(features) > MOST_MARKS:
            raise DataError(
                f"{path} has {len(features):,} marks, and the limit is {MOST_MARKS:,}. Train on it instead."
            )
        features = features.assign(label=class_names(features, path, description.label_column)).explode()
        if others := sorted(set(features.geom_type) - {"Point", "Polygon"}):
            raise DataError(f"A mark is a point or a polygon, but {path} also holds a {others[0]}.")
        shapes = shapely.make_valid(features.force_2d().affine_transform((~grid.transform).to_shapely()).to_numpy())
        here = shapely.intersects(shapes, shapely.box(0, 0, grid.width, grid.height))
        names, stated = [class_key(name) for name in features["label"][here]], description.plant_classes
        indices, guessed = class_indices(classes) | {SOIL: BACKGROUND}, []
        for name in sorted(set(names) - indices.keys()):
            entry = stated[at - 1] if 0 < (at := class_indices(stated).get(name, 0)) < IGNORE else None
            role = (entry and entry.role) or ROLE_BY_NAME.get(name)
            if (role == "crop" or name in ROLE_BY_NAME) and (same := [one for one in classes if one.role == role]):
                indices[name] = classes.index(same[0]) + 1
                continue
            if (species := PlantClass(name=entry.name if entry else name, role=role or "weed")) not in classes:
                classes.append(species)
            indices[name] = classes.index(species) + 1
            guessed += [] if role else [indices[name]]
        if len(classes) - len(known) > MOST_SPECIES:
            raise DataError(f"{path} names {len(classes) - len(known)} species, and the limit is {MOST_SPECIES}.")
        return cls(shapes[here], np.array([indices[name] for name in names], np.uint8), classes, size, tuple(guessed))

    def __len__(self) -> int:
        return len(self.shapes)

    @cached_property
    def are_weeds(self) -> np.ndarray:
        return np.isin(self.indices, weed_indices(self.classes))

    @property
    def are_crops(self) -> np.ndarray:
        return ~self.are_weeds & (self.indices != BACKGROUND) & (self.indices != IGNORE)

    def within(self, count: int) -> Self:
        """Keep the first `count` classes. A mark of another becomes one of the first weed, or else of no plant."""
        others = np.where(self.are_weeds, weed_indices(self.classes)[0], BACKGROUND)
        indices = np.where((self.indices <= count) | (self.indices == IGNORE), self.indices, others).astype(np.uint8)
        return replace(self, indices=indices, classes=self.classes[:count])

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def painted(self, plants: np.ndarray, window: Window, whole_weeds: bool = False) -> np.ndarray | None:
        """Return the class of each marked pixel of a window with these `plants`, and `IGNORE` elsewhere.

        Where marks overlap, a weed wins. An outline marks the plants in it or, with `whole_weeds`, all of a weed's
        ground. A window with no marks gives None.
        """
        near = self._tree.query(pixel_box(window), "dwithin", WHOLE_PLANT / self.pixel_size)
        if not len(near):
            return None
        labels, patches = np.full(plants.shape, IGNORE, np.uint8), cv2.connectedComponents(plants.view(np.uint8))[1]
        for mark in near[np.argsort(self.are_weeds[near], kind="stable")]:
            shape = shapely.transform(self.shapes[mark], lambda xy: xy - (window.col_off, window.row_off))
            margin = np.array([-1, -1, 1, 1]) * (WHOLE_PLANT / self.pixel_size + 2)
            left, top, right, bottom = (shapely.bounds(shape) + margin).clip(0, plants.shape[::-1] * 2).astype(int)
            if right > left and bottom > top:
                box = np.s_[top:bottom, left:right]
                is_whole = whole_weeds and self.are_weeds[mark] and shape.geom_type != "Point"
                marked = self._marked(shape, patches[box] * (not is_whole), (left, top), self.indices[mark])
                labels[box][marked] = self.indices[mark]
        return labels

    def _marked(self, shape: shapely.Geometry, patches: np.ndarray, corner: tuple[int, int], index: int) -> np.ndarray:
        if shape.geom_type != "Point":
            placed = rasterio.Affine.translation(*corner)
            inside = rasterio.features.geometry_mask([shape], patches.shape, placed, all_touched=True, invert=True)
            return inside & (patches > 0) if index != BACKGROUND and patches[inside].any() else inside
        down, across = np.indices(patches.shape) + 0.5
        metres = np.hypot(across + corner[0] - shape.x, down + corner[1] - shape.y) * self.pixel_size
        nearest = np.where(patches > 0, metres, np.inf).argmin()
        if not patches.flat[nearest] or metres.flat[nearest] > (SPOT if index == BACKGROUND else SNAP):
            return metres <= max(SPOT, self.pixel_size)
        plant = patches == patches.flat[nearest]
        return plant if metres[plant].max() <= WHOLE_PLANT else plant & (metres <= PART_OF_PATCH)
