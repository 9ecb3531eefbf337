"""This module joins a map's pieces into whole plants, and writes them to a GeoPackage."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from pyarrow.feather import read_table
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from weedsight.core.boxes import Boxes
from weedsight.core.classes import MIN_PLANT_PIXELS, weed_indices
from weedsight.data.imagery.flaws import CAUSES
from weedsight.engine.outlines import simplified
from weedsight.mapping.collars import with_collars
from weedsight.mapping.flight import Flight
from weedsight.mapping.parts import SEEN, SIMPLIFY_PIXELS, Part, may_simplify
from weedsight.mapping.weed_map import Layer
from weedsight.tasks.base import Task

_PARTS_AT_ONCE, _PIECES_AT_ONCE = 200, 50_000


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
    for table in chain(_whole_pieces(parts, flight), _boxed_plants(boxed, task) if boxed else ()):
        index = table["class_index"].to_numpy()
        counted = ~table["faint"] & (table["pixels"] >= MIN_PLANT_PIXELS) & (index > SEEN)
        by_class = table.assign(plants=counted)[~table["faint"]].groupby("class_index")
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
            write(layer, table["outline"][rows].to_numpy(), table.loc[rows, columns])
        written = True
    if flight.boundary:
        write(Layer.BOUNDARY, np.array(flight.boundary), pd.DataFrame(index=range(len(flight.boundary))))
    return pd.concat(totals).groupby(level=0).sum().reindex(range(-len(CAUSES), len(classes) + 1), fill_value=0)


def _whole_pieces(parts: Sequence[Part], flight: Flight) -> Iterator[pd.DataFrame]:
    """Yield batches of whole pieces. The last batch also has those joined across windows, and the flaws."""
    held_back, batch, count = [], [], 0
    for number, part in enumerate(parts, 1):
        batch.append(read_table(part.pieces, memory_map=False))
        count += len(batch[-1])
        if number < len(parts) and len(batch) < _PARTS_AT_ONCE and count < _PIECES_AT_ONCE:
            continue
        table, batch, count = pa.concat_tables(batch).to_pandas(), [], 0
        table["outline"] = shapely.from_wkb(table["outline"])
        waits = table["at_edge"] | (table["class_index"] < SEEN)
        held_back.append(table[waits])
        joined = []
        if number == len(parts):
            whole = _joined(pd.concat(held_back, ignore_index=True), weed_indices(flight.card.classes))
            joined.append(with_collars(whole, flight.grid))
        yield pd.concat([table[~waits], *joined], ignore_index=True)


def _boxed_plants(parts: Sequence[Part], task: Task) -> Iterator[pd.DataFrame]:
    arrays = []
    for part in parts:
        with np.load(part.boxes) as file:
            arrays.append(list(file.values()))
    corners, scores, views = map(np.concatenate, zip(*arrays, strict=True))
    if plants := task.join_windows(Boxes(corners, scores), views):
        table = pd.DataFrame(plants)
        yield table.assign(pixels=shapely.area(table["outline"]))


def _joined(pieces: pd.DataFrame, weeds: list[int]) -> pd.DataFrame:
    if pieces.empty:
        return pieces
    shapes, kind = pieces["outline"].to_numpy(), (pieces["class_index"] * 2 + pieces["faint"]).to_numpy()
    a, b = shapely.STRtree(shapes).query(shapes)
    a, b = (side[(a < b) & (kind[a] == kind[b])] for side in (a, b))
    touching = shapely.intersects(shapes[a], shapes[b])
    graph = coo_array((np.ones(touching.sum()), (a[touching], b[touching])), (len(shapes),) * 2)
    rules = {"class_index": "first", "faint": "first", "confidence": "max", "rim": "any", "pixels": "sum"}
    joined = pieces.groupby(connected_components(graph, directed=False)[1]).agg(rules | {"outline": shapely.union_all})
    shapes, plain = joined["outline"].to_numpy(copy=True), may_simplify(joined["class_index"].to_numpy(), weeds)
    shapes[plain] = simplified(shapes[plain], SIMPLIFY_PIXELS)
    return joined.assign(outline=shapes)
