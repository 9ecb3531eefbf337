"""This module reads georeferenced polygons from GeoJSON, GeoPackage or Shapefile."""

import json
import warnings
from collections import Counter
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import CRSError, ProjError

from weedsight.data.labels.annotation import Annotation, Place, Shape
from weedsight.data.labels.projections import WGS84, local_crs, reprojected
from weedsight.errors import DataError

SUFFIXES = (".geojson", ".gpkg", ".shp")
CLASS_COLUMNS = ("label", "class", "species", "name")
_GLOBAL_CRS = "EPSG:6933"
"""This projection covers the whole earth. Coordinates in metres that are mistaken for degrees fall outside it."""
_FARTHEST = 2e8
"""No coordinate on the earth is larger, even in feet."""
_POLYGON_TYPES = ("Polygon", "MultiPolygon")


def read_features(path: Path, crs: str | None) -> gpd.GeoDataFrame:
    """Read every feature of a file, reprojected to `crs`, or unchanged if that is None. `attrs` has its own CRS."""
    try:
        place = _inside_zip(path) if path.suffix.lower() == ".zip" else _whole(path)
        if len(layers := gpd.list_layers(place).dropna(subset="geometry_type").name) != 1:
            raise DataError(f"{path} has {len(layers)} layers ({', '.join(layers)}); export the right one on its own.")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            # A ring that was left open is closed. GDAL would make a time of the name `12:30`.
            features = gpd.read_file(place, layer=layers.iloc[0], on_invalid="fix", DATE_AS_STRING="YES")
    except (DataSourceError, DataLayerError, CRSError, ValueError, OSError, BadZipFile) as error:
        raise DataError(f"{path} cannot be read as GeoJSON, GeoPackage or Shapefile in UTF-8: {error}") from error
    lost = (features.geometry.isna() | features.is_empty).to_numpy()
    _raise_if_faulty(path, lost | _partly_read(path, features), "no shape, or one that cannot be read")
    result = _to_crs(_without_collections(features), path, crs)
    result.attrs["crs"] = features.crs
    return result


def _whole(path: Path) -> Path:
    if "!" in str(path):
        raise DataError(f"{path} cannot be read, since the map library takes `!` for an archive's end. Rename it.")
    return path


def _without_collections(features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Keep the polygons of each collection that has any. Mending a shape in a GIS leaves stray lines beside those."""
    shapes = features.geometry.to_numpy(copy=True)
    for index in np.flatnonzero(features.geom_type == "GeometryCollection"):
        parts = shapely.get_parts(shapely.get_parts(shapes[index]))
        shapes[index] = shapely.MultiPolygon([part for part in parts if part.geom_type == "Polygon"]) or shapes[index]
    return features.set_geometry(shapes, crs=features.crs)


def _inside_zip(path: Path) -> str:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(SUFFIXES) and "__MACOSX" not in name]
    if len(names) != 1:
        raise DataError(f"{path} holds {len(names)} map files ({', '.join(names)}). Unpack it, and give the right one.")
    return f"/vsizip/{{{path.as_posix()}}}/{names[0]}"


def _to_crs[Shapes: (gpd.GeoSeries, gpd.GeoDataFrame)](features: Shapes, path: Path, crs: str | None) -> Shapes:
    if not crs or features.empty:
        return features
    if features.crs is None:
        raise DataError(f"{path} has no coordinate system. Keep its .prj file beside it, or assign one in QGIS.")
    if features.crs.geodetic_crs is None:
        raise DataError(f"{path} is in a local system, with no place on the earth. Export it in WGS84 or UTM.")
    try:
        fits = all(np.isfinite(features.to_crs(to).get_coordinates().to_numpy()).all() for to in (crs, _GLOBAL_CRS))
        fits &= bool(np.abs(features.total_bounds).max() < _FARTHEST)
    except ProjError:
        fits = False
    if not fits:
        raise DataError(f"The coordinates of {path} do not fit its coordinate system. Assign the right one in QGIS.")
    return reprojected(features, crs)


def read_polygons(path: Path, crs: str | None, width: float | None = None, line_advice: str = "") -> gpd.GeoSeries:
    """Read a file's polygons, made valid and with multipolygons split. `attrs` holds the file's own CRS.

    Given a `width` in metres, lines and points are areas too. Without one, they are refused with the `line_advice`.
    """
    features = read_features(path, None)
    if width and (are_thin := ~features.geom_type.isin(_POLYGON_TYPES)).any():
        thin = _to_crs(features.geometry[are_thin], path, WGS84)
        widened = reprojected(thin, local_crs(*thin.total_bounds[:2])).buffer(width / 2, cap_style="square")
        features.loc[are_thin, "geometry"] = reprojected(widened, features.crs)
    require_polygons(features, path, line_advice)
    parts = features.geometry.explode().make_valid(method="structure", keep_collapsed=False)
    _raise_if_faulty(path, features.index.isin(parts.index[parts.is_empty]), "a polygon with no area")
    polygons = _to_crs(parts.explode(), path, crs)
    polygons.attrs["crs"] = features.crs
    return polygons


def require_polygons(features: gpd.GeoDataFrame, path: Path, advice: str = "") -> None:
    if (others := sorted(set(features.geom_type) - set(_POLYGON_TYPES))) or features.empty:
        cause = f"{path} must hold polygons alone, but holds {', '.join(others) or 'nothing'}."
        raise DataError(f"{cause} {advice}" if advice and others else cause)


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
    except ValueError, KeyError, TypeError:  # It is no plain FeatureCollection, so trust GDAL.
        return False
    parts, owner = shapely.get_parts(features.geometry.to_numpy(), return_index=True)
    read = np.bincount(owner, shapely.get_num_interior_rings(parts) + 1, len(features))
    return read < rings if len(rings) == len(read) else True


def _ring_count(geometry: dict[str, Any]) -> int:
    if geometry["type"] not in _POLYGON_TYPES:
        return 0
    return len(geometry["coordinates"]) if geometry["type"] == "Polygon" else sum(map(len, geometry["coordinates"]))


def class_names(features: gpd.GeoDataFrame, path: Path, column: str | None, only_class: str | None = None) -> pd.Series:
    """Return each feature's class: from the given column, else from one with a usual name, else the `only_class`."""
    columns = {name.casefold(): name for name in features.columns if name != "geometry"}
    found = [columns[name] for name in ([column.casefold()] if column else CLASS_COLUMNS) if name in columns]
    has_text = any(features[name].dropna().map(type).eq(str).any() for name in columns.values())
    if not (found or column or has_text) and only_class:
        return pd.Series(only_class, features.index)
    if not found:
        raise DataError(
            f"{path} has no column `{column or CLASS_COLUMNS[0]}` with each feature's class. Add one, or set "
            f"`label_column` to the column that has the class: {', '.join(columns) or 'it has none'}."
        )
    if unnamed := int((features[found[0]].isna() | (features[found[0]].astype(str).str.strip() == "")).sum()):
        raise DataError(f"{unnamed} features of {path} have nothing in their `{found[0]}` column.")
    return features[found[0]].astype(str)


class VectorLabels:
    """Vector labels are a field's labelled polygons, in its raster's pixel coordinates."""

    def __init__(
        self, path: Path, crs: str | None, to_pixels: list[float], column: str | None, only_class: str | None
    ) -> None:
        features = read_features(path, crs)
        names, is_area = class_names(features, path, column, only_class), features.geom_type.isin(_POLYGON_TYPES)
        if not is_area.any():
            held = " and ".join(sorted({kind.removeprefix("Multi").lower() + "s" for kind in features.geom_type}))
            advice = "Points on single plants are marks: give them to --pipeline=scout as `marks`."
            raise DataError(f"{path} holds {f'only {held}' if held else 'nothing'}, and labels are polygons. {advice}")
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
