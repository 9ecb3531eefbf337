"""Joining a map's pieces into whole plants, in a GeoPackage."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from weedsight.field.parts import SEEN, SIMPLIFY_PIXELS, Part
from weedsight.field.survey import Flight
from weedsight.inference.boxes import Boxes, stitched
from weedsight.inference.finding import Finder
from weedsight.inference.plants import boxed_plants, simplified
from weedsight.labels.annotation import SMALLEST_PLANT
from weedsight.labels.classes import weed_indices

PLANTS, FAINT, GROUND = "plants", "faint_weeds", "seen"
_PARTS_AT_ONCE, _PIECES_AT_ONCE = 200, 50_000


def write_plants(
    path: Path, parts: Sequence[Part], flight: Flight, tags: Mapping[str, str], finder: Finder | None
) -> pd.DataFrame:
    """Write the three layers. Returns the `pixels` and `plants` of each class index, and the pixels seen as 0."""
    classes, totals = flight.card.classes, []
    names, roles = (np.array(["", *(getattr(plant, key) or "" for plant in classes)]) for key in ("name", "role"))
    for batch, table in enumerate(chain(_whole_pieces(parts), _boxed_plants(parts, finder) if finder else ())):
        index = table["class_index"].to_numpy()
        counted = ~table["faint"] & (table["pixels"] >= SMALLEST_PLANT) & (index != SEEN)
        by_class = table.assign(plants=counted)[~table["faint"]].groupby("class_index")
        totals.append(by_class[["pixels", "plants"]].sum())
        if finder:  # Boxes overlap.
            totals[-1]["pixels"] = [shapely.disjoint_subset_union_all(own["outline"]).area for _, own in by_class]
        area = (
            {"area_m2": table["pixels"] * flight.pixel_size**2} if flight.pixel_size else {"area_px": table["pixels"]}
        )
        columns = {"class": names[index], "role": roles[index], **area, "confidence": table["confidence"].round(3)}
        shapes = shapely.transform(table["outline"], lambda x, y: flight.grid.transform * (x, y), interleaved=False)
        features = gpd.GeoDataFrame(columns, geometry=list(shapes), crs=flight.grid.crs)
        layers = {
            PLANTS: features[counted],
            FAINT: features[~counted & np.isin(index, weed_indices(classes))],
            GROUND: features.loc[index == SEEN, [*area, "geometry"]],
        }
        for layer, rows in layers.items():
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # A raster may have no CRS.
                options = {"geometry_type": "MultiPolygon", "promote_to_multi": True, "layer_metadata": dict(tags)}
                rows.to_file(path, layer=layer, mode="a" if batch else "w", VERSION="1.2", **options)
    return pd.concat(totals).groupby(level=0).sum().reindex(range(len(classes) + 1), fill_value=0)


def _whole_pieces(parts: Sequence[Part]) -> Iterator[pd.DataFrame]:
    """Batches of pieces that are whole as they are, the last with those joined across windows."""
    at_edges, batch, count = [], [], 0
    for number, part in enumerate(parts, 1):
        batch.append(pd.read_parquet(part.pieces))
        count += len(batch[-1])
        if number < len(parts) and len(batch) < _PARTS_AT_ONCE and count < _PIECES_AT_ONCE:
            continue
        table, batch, count = pd.concat(batch, ignore_index=True), [], 0
        table["outline"] = shapely.from_wkb(table["outline"])
        at_edges.append(table[table["at_edge"]])
        joined = [_joined(pd.concat(at_edges, ignore_index=True))] if number == len(parts) else []
        yield pd.concat([table[~table["at_edge"]], *joined], ignore_index=True)


def _boxed_plants(parts: Sequence[Part], finder: Finder) -> Iterator[pd.DataFrame]:
    arrays = []
    for part in parts:
        with np.load(part.boxes) as file:
            arrays.append(list(file.values()))
    corners, scores, views = map(np.concatenate, zip(*arrays, strict=True))
    if plants := boxed_plants(finder, stitched(Boxes(corners, scores), views)):
        table = pd.DataFrame(plants)
        yield table.assign(pixels=shapely.area(table["outline"]))


def _joined(pieces: pd.DataFrame) -> pd.DataFrame:
    if pieces.empty:
        return pieces
    shapes, kind = pieces["outline"].to_numpy(), (pieces["class_index"] * 2 + pieces["faint"]).to_numpy()
    a, b = shapely.STRtree(shapes).query(shapes)
    a, b = (side[(a < b) & (kind[a] == kind[b])] for side in (a, b))
    touching = shapely.intersects(shapes[a], shapes[b])
    graph = coo_array((np.ones(touching.sum()), (a[touching], b[touching])), (len(shapes),) * 2)
    rules = {
        "class_index": "first",
        "faint": "first",
        "confidence": "max",
        "pixels": "sum",
        "outline": shapely.union_all,
    }
    joined = pieces.groupby(connected_components(graph, directed=False)[1]).agg(rules)
    return joined.assign(outline=simplified(joined["outline"].to_numpy(), SIMPLIFY_PIXELS))
