"""Weeds that survive a spray side by side are where resistance starts. This module finds and lists those patches."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from weedsight.core.tables import write_csv
from weedsight.data.labels.projections import WGS84, reprojected
from weedsight.trials.change import Change, Fate

GAP = 1.0
"""Survivors within this many metres of each other are one patch."""
COLUMNS = ["patch", "survivors", "gone_around", "weed_area_m2", "species", "latitude", "longitude"]


def surviving_patches(change: Change) -> gpd.GeoDataFrame | None:
    """List the patches on sprayed ground, those with most survivors first. Without a prescription there are none.

    `gone_around` counts the weeds that died in and around one. Where none did, the sprayer may have missed it.
    """
    if "sprayed" not in change.survivors:
        return None
    if (weeds := change.survivors[change.survivors["sprayed"]]).empty:
        return gpd.GeoDataFrame(columns=COLUMNS, geometry=[], crs=weeds.crs)
    middles = shapely.centroid(weeds.geometry.to_numpy())
    pairs = shapely.STRtree(middles).query(middles, "dwithin", GAP)
    patch = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs))), directed=False)[1]
    order = np.argsort(patch, kind="stable")
    hulls = shapely.convex_hull(shapely.geometrycollections(weeds.geometry.to_numpy()[order], indices=patch[order]))
    gone = shapely.centroid(change.weeds.geometry[change.weeds["change"] == Fate.GONE].to_numpy())
    places = gpd.GeoSeries(shapely.centroid(hulls), crs=weeds.crs).to_crs(WGS84)
    table = {
        "survivors": np.bincount(patch),
        "gone_around": np.bincount(shapely.STRtree(gone).query(hulls, "dwithin", GAP)[0], minlength=len(hulls)),
        "weed_area_m2": np.bincount(patch, weeds["area_m2"]).round(4),
        "species": pd.crosstab(patch, weeds["class"].to_numpy()).idxmax(axis=1).to_numpy(),
        "latitude": places.y.round(7),
        "longitude": places.x.round(7),
    }
    patches = gpd.GeoDataFrame(table, geometry=hulls, crs=weeds.crs).sort_values(COLUMNS[1:4:2], ascending=False)
    return patches.assign(patch=np.arange(len(patches)) + 1)[[*COLUMNS, "geometry"]]


def write_change(change: Change, patches: gpd.GeoDataFrame | None, crs: str, folder: Path) -> None:
    ground = gpd.GeoDataFrame({"area_m2": [change.ground.area]}, geometry=[change.ground], crs=change.weeds.crs)
    for name, layer in {"weeds": change.weeds, "seen_by_both": ground, "surviving_patches": patches}.items():
        if layer is not None:
            options = {"geometry_type": "MultiPolygon", "promote_to_multi": True, "VERSION": "1.2"}
            reprojected(layer, crs).to_file(folder / "change.gpkg", layer=name, **options)
    if patches is not None:
        write_csv(pd.DataFrame(patches[COLUMNS]), folder / "surviving_patches.csv")
