"""This module writes a map's plants and ground to a GeoPackage."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from weedsight.core.boxes import Boxes
from weedsight.core.classes import MIN_PLANT_PIXELS, weed_indices
from weedsight.data.imagery.flaws import CAUSES
from weedsight.mapping.flight import Flight
from weedsight.mapping.parts import SEEN, Part
from weedsight.mapping.seams import whole_pieces
from weedsight.mapping.weed_map import Layer
from weedsight.tasks.base import Task


def write_plants(path: Path, parts: Sequence[Part], flight: Flight, tags: dict[str, str], task: Task) -> pd.DataFrame:
    """Write the map's layers. Return the `pixels` and `plants` of each class index, those of the ground among them."""
    classes, weeds, totals, written = flight.card.classes, weed_indices(flight.card.classes), [], False
    names, roles = (np.array(["", *(getattr(plant, key) or "" for plant in classes)]) for key in ("name", "role"))

    def write(layer: Layer, shapes: Any, columns: pd.DataFrame) -> None:
        shapes = shapely.transform(shapes, lambda x, y: flight.grid.transform * (x, y), interleaved=False)
        features = gpd.GeoDataFrame(columns.reset_index(drop=True), geometry=list(shapes), crs=flight.grid.crs)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A raster may have no CRS.
            options = {"geometry_type": "MultiPolygon", "promote_to_multi": True, "layer_metadata": dict(tags)}
            features.to_file(path, layer=layer.value, mode="a" if written else "w", VERSION="1.2", **options)

    boxed = [part for part in parts if part.boxes.exists()]
    for table in chain(whole_pieces(parts, flight), _boxed_plants(boxed, task) if boxed else ()):
        index = table["class_index"].to_numpy()
        counted = ~table["faint"] & ((table["pixels"] >= MIN_PLANT_PIXELS) | (table["share"] < 1)) & (index > SEEN)
        by_class = table.assign(plants=counted * table["share"])[~table["faint"]].groupby("class_index")
        totals.append(by_class[["pixels", "plants"]].sum())
        if boxed:  # Boxes overlap.
            totals[-1]["pixels"] = [shapely.disjoint_subset_union_all(own["outline"]).area for _, own in by_class]
        area, plant = "area_m2" if flight.pixel_size else "area_px", index.clip(min=0)
        described = {"class": names[plant], "role": roles[plant], "cause": np.take(CAUSES, (-index - 1).clip(min=0))}
        table = table.assign(**described).round({"confidence": 3})
        table[area] = table["pixels"] * (flight.pixel_size or 1) ** 2
        layers = {
            Layer.PLANTS: (counted, ["class", "role", area, "confidence"]),
            Layer.FAINT: (~counted & np.isin(index, weeds), ["class", "role", area, "confidence", "rim"]),
            Layer.SEEN: (index == SEEN, [area]),
            Layer.NOT_SEEN: (index < SEEN, ["cause", area]),
        }
        for layer, (rows, columns) in layers.items():
            if rows.any() or not written:
                write(layer, table["outline"][rows].to_numpy(), table.loc[rows, columns])
        written = True
    if flight.boundary:
        write(Layer.BOUNDARY, np.array(flight.boundary), pd.DataFrame(index=range(len(flight.boundary))))
    sums = pd.concat(totals).groupby(level=0).sum().round({"plants": 0})
    return sums.reindex(range(-len(CAUSES), len(classes) + 1), fill_value=0)


def _boxed_plants(parts: Sequence[Part], task: Task) -> Iterator[pd.DataFrame]:
    arrays = []
    for part in parts:
        with np.load(part.boxes) as file:
            arrays.append(list(file.values()))
    corners, scores, views = map(np.concatenate, zip(*arrays, strict=True))
    if plants := task.join_windows(Boxes(corners, scores), views):
        table = pd.DataFrame(plants)
        yield table.assign(pixels=shapely.area(table["outline"]), share=1.0)
