"""Polygons on the map: GeoJSON, GeoPackage or Shapefile."""

from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from weedsight.errors import DataError
from weedsight.labels.annotation import Annotation, Place, Shape

SUFFIXES = (".geojson", ".gpkg", ".shp")
CLASS_COLUMNS = ("label", "class", "species", "name")
_AREAS = ("Polygon", "MultiPolygon")


def read_features(path: Path, crs: str | None) -> gpd.GeoDataFrame:
    """A file's features in `crs`; as they are for a raster that has none."""
    try:
        if len(layers := gpd.list_layers(path).dropna(subset="geometry_type").name) != 1:
            raise DataError(f"{path} has {len(layers)} layers ({', '.join(layers)}); export the right one on its own.")
        features = gpd.read_file(path, layer=layers.iloc[0])
    except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
        raise DataError(f"{path} cannot be read as GeoJSON, GeoPackage or Shapefile in UTF-8: {error}") from error
    features = features[features.geometry.notna() & ~features.is_empty]
    if not crs:
        return features
    if features.crs is None:
        raise DataError(f"{path} has no coordinate system. Keep its .prj file beside it, or assign one in QGIS.")
    features = features.to_crs(crs)
    if not np.isfinite(features.geometry.get_coordinates().to_numpy()).all():
        raise DataError(f"The coordinates of {path} do not fit its coordinate system. Assign the right one in QGIS.")
    return features


def read_polygons(path: Path, crs: str | None) -> np.ndarray:
    features = read_features(path, crs)
    others = sorted(set(features.geom_type) - set(_AREAS))
    if others or features.empty:
        raise DataError(f"{path} must hold polygons alone, but holds {', '.join(others) or 'nothing'}.")
    return features.make_valid(method="structure", keep_collapsed=False).explode().to_numpy()


class VectorLabels:
    """A field's labelled polygons, in its raster's pixels."""

    def __init__(self, path: Path, crs: str | None, to_pixels: list[float], column: str | None) -> None:
        features = read_features(path, crs)
        columns = {name.casefold(): name for name in features.columns if name != "geometry"}
        found = [columns[name] for name in ([column.casefold()] if column else CLASS_COLUMNS) if name in columns]
        if not found:
            raise DataError(f"Set `label_column` to the column of {path} that has the class: {', '.join(columns)}.")
        if unnamed := int(features[found[0]].isna().sum()):
            raise DataError(f"{unnamed} features of {path} have nothing in their `{found[0]}` column.")
        is_area = features.geom_type.isin(_AREAS)
        self.skipped = dict(Counter(features.geom_type[~is_area]))
        self.names: list[str] = features[found[0]][is_area].astype(str).tolist()
        self.areas = features[is_area].affine_transform(to_pixels).to_numpy()
        self.tree = shapely.STRtree(self.areas)

    def annotation(self, left: int, top: int, mask: np.ndarray, place: Place | None) -> Annotation:
        """The labels over a tile whose ignored pixels are marked in `mask`."""
        height, width = mask.shape
        shapes = []
        for index in sorted(self.tree.query(shapely.box(left, top, left + width, top + height), "intersects")):
            for part in shapely.get_parts(self.areas[index]):
                # Rounding undoes the noise of reprojection, which would move a corner into the next pixel.
                outline, *holes = (
                    np.floor(shapely.get_coordinates(r).round(2)) - (left, top) for r in shapely.get_rings(part)
                )
                shapes.append(Shape(self.names[index], "polygon", outline, tuple(holes), plant=int(index)))
        return Annotation((width, height), mask, tuple(shapes), place=place, is_tile=True)
