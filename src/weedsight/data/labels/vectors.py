"""This module reads georeferenced polygons from GeoJSON, GeoPackage or Shapefile."""

import json
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import ProjError

from weedsight.data.labels.annotation import Annotation, Place, Shape
from weedsight.data.labels.projections import Shapes, reprojected
from weedsight.errors import DataError

SUFFIXES = (".geojson", ".gpkg", ".shp")
CLASS_COLUMNS = ("label", "class", "species", "name")
_GLOBAL_CRS = "EPSG:6933"
"""This projection covers the whole earth. Coordinates in metres that are mistaken for degrees fall outside it."""
_POLYGON_TYPES = ("Polygon", "MultiPolygon")


def read_features(path: Path, crs: str | None) -> gpd.GeoDataFrame:
    """Read every feature of a file, reprojected to `crs`, or unchanged if that is None. `attrs` has its own CRS."""
    try:
        if len(layers := gpd.list_layers(path).dropna(subset="geometry_type").name) != 1:
            raise DataError(f"{path} has {len(layers)} layers ({', '.join(layers)}); export the right one on its own.")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            # GDAL would make a time of the name `12:30`.
            features = gpd.read_file(path, layer=layers.iloc[0], on_invalid="ignore", DATE_AS_STRING="YES")
    except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
        raise DataError(f"{path} cannot be read as GeoJSON, GeoPackage or Shapefile in UTF-8: {error}") from error
    lost = (features.geometry.isna() | features.is_empty).to_numpy()
    _raise_if_faulty(path, lost | _partly_read(path, features), "no shape, or one that cannot be read")
    result = _to_crs(features, path, crs)
    result.attrs["crs"] = features.crs
    return result


def _to_crs(features: Shapes, path: Path, crs: str | None) -> Shapes:
    if not crs or features.empty:
        return features
    if features.crs is None:
        raise DataError(f"{path} has no coordinate system. Keep its .prj file beside it, or assign one in QGIS.")
    try:
        fits = all(np.isfinite(features.to_crs(to).get_coordinates().to_numpy()).all() for to in (crs, _GLOBAL_CRS))
    except ProjError:
        fits = False
    if not fits:
        raise DataError(f"The coordinates of {path} do not fit its coordinate system. Assign the right one in QGIS.")
    return reprojected(features, crs)


def read_polygons(path: Path, crs: str | None) -> gpd.GeoSeries:
    """Read a file's polygons, made valid and with multipolygons split. `attrs` holds the file's own CRS."""
    require_polygons(features := read_features(path, None), path)
    parts = features.geometry.explode().make_valid(method="structure", keep_collapsed=False)
    _raise_if_faulty(path, features.index.isin(parts.index[parts.is_empty]), "a polygon with no area")
    polygons = _to_crs(parts.explode(), path, crs)
    polygons.attrs["crs"] = features.crs
    return polygons


def require_polygons(features: gpd.GeoDataFrame, path: Path) -> None:
    if (others := sorted(set(features.geom_type) - set(_POLYGON_TYPES))) or features.empty:
        raise DataError(f"{path} must hold polygons alone, but holds {', '.join(others) or 'nothing'}.")


def _raise_if_faulty(path: Path, faulty: np.ndarray, fault: str) -> None:
    if faulty.any():
        cause = f"{faulty.sum()} of the {len(faulty)} features of {path} have {fault}"
        raise DataError(f"{cause}; the first is number {faulty.argmax() + 1}. Draw them again in QGIS, or delete them.")


def _partly_read(path: Path, features: gpd.GeoDataFrame) -> np.ndarray | bool:
    """Tell which GeoJSON features lost rings. GDAL silently drops the rings of a polygon that it cannot read."""
    if not path.suffix.lower().endswith("json"):
        return False
    try:
        written = [feature["geometry"] for feature in json.loads(path.read_bytes())["features"]]
        rings = np.array([_ring_count(geometry or {"type": None}) for geometry in written])
    except (ValueError, KeyError, TypeError):  # It is no plain FeatureCollection, so trust GDAL.
        return False
    parts, owner = shapely.get_parts(features.geometry.to_numpy(), return_index=True)
    read = np.bincount(owner, shapely.get_num_interior_rings(parts) + 1, len(features))
    return read < rings if len(rings) == len(read) else True


def _ring_count(geometry: dict[str, Any]) -> int:
    if geometry["type"] not in _POLYGON_TYPES:
        return 0
    return len(geometry["coordinates"]) if geometry["type"] == "Polygon" else sum(map(len, geometry["coordinates"]))


def class_names(features: gpd.GeoDataFrame, path: Path, column: str | None) -> pd.Series:
    """Return each feature's class, from the given column or else from one with a usual name."""
    columns = {name.casefold(): name for name in features.columns if name != "geometry"}
    found = [columns[name] for name in ([column.casefold()] if column else CLASS_COLUMNS) if name in columns]
    if not found:
        raise DataError(f"Set `label_column` to the column of {path} that has the class: {', '.join(columns)}.")
    if unnamed := int((features[found[0]].isna() | (features[found[0]].astype(str).str.strip() == "")).sum()):
        raise DataError(f"{unnamed} features of {path} have nothing in their `{found[0]}` column.")
    return features[found[0]].astype(str)


class VectorLabels:
    """Vector labels are a field's labelled polygons, in its raster's pixel coordinates."""

    def __init__(self, path: Path, crs: str | None, to_pixels: list[float], column: str | None) -> None:
        features = read_features(path, crs)
        names, is_area = class_names(features, path, column), features.geom_type.isin(_POLYGON_TYPES)
        self.skipped = dict(Counter(features.geom_type[~is_area]))
        self.names: list[str] = names[is_area].tolist()
        self.areas = features[is_area].affine_transform(to_pixels).to_numpy()
        self.tree = shapely.STRtree(self.areas)

    def annotation(self, left: int, top: int, mask: np.ndarray, place: Place | None) -> Annotation:
        """Return the annotation of the tile at (`left`, `top`), whose ignored pixels are marked in `mask`."""
        height, width = mask.shape
        shapes = []
        for index in sorted(self.tree.query(shapely.box(left, top, left + width, top + height), "intersects")):
            for part in shapely.get_parts(self.areas[index]):
                # Rounding undoes the noise of reprojection, which would move a corner into the next pixel.
                rings = (shapely.get_coordinates(ring).round(2) for ring in shapely.get_rings(part))
                outline, *holes = (np.floor(ring) - (left, top) for ring in rings)
                shapes.append(Shape(self.names[index], "polygon", outline, tuple(holes), plant=int(index)))
        return Annotation((width, height), mask, tuple(shapes), place=place, is_tile=True)
