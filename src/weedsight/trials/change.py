"""This module tells which weeds are gone, which survived and which are new, between two maps of one field."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio import Affine

from weedsight.data.labels.projections import WGS84, local_crs, reprojected
from weedsight.data.labels.vectors import read_features, require_polygons
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field
from weedsight.errors import DataError
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.spraying.zoning import subdivided
from weedsight.trials.offset import Offset, measure_offset

SAME_PLANT, LARGEST_PLANT = 0.015, 1.0
"""In metres: a plant's middle may lie this far outside its other outline, and a wider patch counts in pieces."""
TRACE = 0.25
"""A patch of this confidence shows that a weed is there, although it would not count as one by itself."""
LEAST_SHARED = 1.0
"""In square metres."""


class Fate(StrEnum):
    """A weed is `hidden` where the other flight shows the crop in its place, which may have covered it."""

    GONE = "gone"
    SURVIVED = "survived"
    NEW = "new"
    HIDDEN = "hidden"


@dataclass(frozen=True)
class Change:
    """All of this is in metres, and lies on the later flight.

    `weeds` has each one's `class`, `change` and `area_m2`, and with a prescription whether it was `sprayed`.
    `survivors` are the later flight's own outlines of those that survived. `ground` is what both flights saw.
    """

    weeds: gpd.GeoDataFrame
    survivors: gpd.GeoDataFrame
    ground: shapely.Geometry
    offset: Offset
    covers: tuple[float, float]

    @cached_property
    def counts(self) -> dict[str, int]:
        return count_fates(self.weeds)


def count_fates(weeds: pd.DataFrame) -> dict[str, int]:
    return {fate.value: int((weeds["change"] == fate).sum()) for fate in Fate}


class _Plants:
    """These are a map's `weeds` on some ground, the `traces` that show a weed at all, and its `crops`."""

    def __init__(self, weed_map: WeedMap, crs: str, moved: Affine, ground: shapely.Geometry) -> None:
        plants = weed_map.layer(Layer.PLANTS, ("class",))
        faint = weed_map.layer(Layer.FAINT, ("confidence", "rim")).query("confidence >= @TRACE and rim != 1")
        shapes, is_weed = _placed(plants.geometry, crs, moved), plants["class"].isin(weed_map.record().weeds).to_numpy()
        pieces, source = subdivided(shapes[is_weed], LARGEST_PLANT)
        self.traces = shapely.STRtree(np.r_[pieces, _placed(faint.geometry, crs, moved)])
        self.crops = shapely.STRtree(shapes[~is_weed])
        columns = {"class": plants["class"].to_numpy()[is_weed][source], "area_m2": shapely.area(pieces)}
        weeds = gpd.GeoDataFrame(columns, geometry=pieces, crs=crs)
        self.weeds = weeds[shapely.contains(ground, shapely.centroid(pieces))]

    def fates_in(self, other: _Plants, within: float, absent: Fate) -> tuple[gpd.GeoDataFrame, np.ndarray]:
        """Return the weeds with their `change`, and which of them the `other` map has among its own weeds too."""
        shapes, every = self.weeds.geometry.to_numpy(), np.arange(len(self.weeds))
        weed, trace = other.traces.query(shapes, "dwithin", within)
        pairs = np.array([shapes[weed], other.traces.geometries[trace]])
        # Neighbours touch too. Of one plant, whether it grew or shrank, one outline lies around the other's middle.
        are_one = shapely.dwithin(shapely.convex_hull(pairs), shapely.centroid(pairs[::-1]), within).any(0)
        weed, trace = weed[are_one], trace[are_one]
        under_crop = np.isin(every, other.crops.query(shapely.centroid(shapes), "dwithin", within / 2)[0])
        fates = np.select([np.isin(every, weed), under_crop], [Fate.SURVIVED.value, Fate.HIDDEN.value], absent.value)
        return self.weeds.assign(change=fates), np.isin(every, weed[np.isin(trace, other.weeds.index)])


def compare_maps(
    maps: tuple[WeedMap, WeedMap], flights: tuple[Path, Path], shift: list[float] | None, prescription: Path | None
) -> Change:
    """Compare an earlier map with a later. Without a `shift` in metres east and north, the flights give the offset."""
    for record in (weed_map.record() for weed_map in maps):
        if not record.crs:
            raise DataError(f"{record.source} has no coordinate system, so no other flight can be laid over it.")
    seen = [weed_map.layer(Layer.SEEN).make_valid() for weed_map in maps]
    whole = [gpd.GeoSeries([parts.union_all()], crs=parts.crs) for parts in seen]
    crs = local_crs(*reprojected(whole[1], WGS84).iloc[0].centroid.coords[0])
    earlier, later = (reprojected(area, crs).make_valid() for area in whole)
    offset = Offset(Affine.translation(*shift or (0, 0)))
    ground = _shared(earlier, later, offset, maps)
    if not shift:
        with (
            open_field(flights[0], describe(flights[0])) as before,
            open_field(flights[1], describe(flights[1])) as after,
        ):
            ground = _shared(earlier, later, offset := measure_offset(before, after, ground, crs), maps)

    first, second = _Plants(maps[0], crs, offset.transform, ground), _Plants(maps[1], crs, Affine.identity(), ground)
    within = SAME_PLANT + offset.off
    (old, _), (recent, are_known) = first.fates_in(second, within, Fate.GONE), second.fates_in(first, within, Fate.NEW)
    if prescription:
        zones = _sprayed_zones(prescription, crs, offset.transform, ground)
        old, recent = (one.assign(sprayed=_on_any(zones, one.geometry.to_numpy())) for one in (old, recent))
    covers = float(old["area_m2"].sum() / ground.area), float(recent["area_m2"].sum() / ground.area)
    weeds = pd.concat([old, recent[~are_known]], ignore_index=True)
    return Change(weeds, recent[recent["change"] == Fate.SURVIVED], ground, offset, covers)


def _shared(
    earlier: gpd.GeoSeries, later: gpd.GeoSeries, offset: Offset, maps: tuple[WeedMap, WeedMap]
) -> shapely.Geometry:
    moved = earlier.affine_transform(offset.transform.to_shapely()).make_valid().iloc[0]
    if (ground := moved.intersection(later.iloc[0]).buffer(0)).area < LEAST_SHARED:
        names, apart = " and ".join(one.record().source for one in maps), moved.distance(later.iloc[0])
        raise DataError(f"{names} do not overlap: they lie {apart:,.0f} m apart. Are they of the same field?")
    shapely.prepare(ground)
    return ground


def _placed(shapes: gpd.GeoSeries, crs: str, moved: Affine) -> np.ndarray:
    return shapely.transform(reprojected(shapes, crs).to_numpy(), lambda x, y: moved * (x, y), interleaved=False)


def _sprayed_zones(path: Path, crs: str, moved: Affine, ground: shapely.Geometry) -> np.ndarray:
    """Read the zones with a rate above 0. They were drawn on the earlier flight, and move with it."""
    require_polygons(zones := read_features(path, WGS84), path)
    if not (columns := [name for name in zones.select_dtypes("number") if "rate" in name.casefold()]):
        raise DataError(f"{path} has no column of numbers named RATE. Give the GeoJSON or a Shapefile of `prescribe`.")
    if not shapely.box(
        *reprojected(gpd.GeoSeries([shapely.box(*zones.total_bounds)], crs=WGS84), crs).total_bounds
    ).intersects(ground):
        raise DataError(f"The prescription {path} misses the ground that both flights saw. Is it of this field?")
    return _placed(zones.geometry[zones[columns[0]] > 0], crs, moved)


def _on_any(zones: np.ndarray, weeds: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(weeds)), shapely.STRtree(shapely.centroid(weeds)).query(zones, "intersects")[1])
