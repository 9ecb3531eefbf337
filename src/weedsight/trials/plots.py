"""A trial's plots are polygons with columns of their own, which every result keeps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from weedsight.data.labels.projections import WGS84, local_crs, reprojected
from weedsight.data.labels.vectors import read_features, require_polygons
from weedsight.errors import DataError

MOST_PLOTS, MOST_OVERLAP = 100_000, 0.02
"""Neighbours that were drawn by hand may share this much of the smaller."""
NAME_COLUMNS = ("plot", "plot_id", "plotid", "name", "id")


@dataclass(frozen=True)
class Plots:
    """`columns` are the file's, and `shapes` the areas to measure, in metres. `names` are for messages and pictures."""

    path: Path
    columns: pd.DataFrame
    shapes: gpd.GeoSeries
    names: pd.Series
    file_crs: str

    @classmethod
    def read(cls, path: Path, margin: float) -> Self:
        """Read the plots, and shrink each by a `margin` in metres."""
        features = read_features(path, WGS84)
        require_polygons(features, path)
        if len(features) > MOST_PLOTS:
            raise DataError(f"{path} has {len(features):,} plots, and the limit is {MOST_PLOTS:,}.")
        columns = pd.DataFrame(features.drop(columns="geometry")).convert_dtypes()
        names, crs = _names(columns), local_crs(*shapely.box(*features.total_bounds).centroid.coords[0])
        shapes = reprojected(features.geometry, crs).make_valid(method="structure", keep_collapsed=False)
        shapes = shapes.buffer(-margin, join_style="mitre") if margin else shapes
        if shapes.is_empty.any():
            cause = f"plot_margin={margin:g} leaves nothing of" if margin else "There is no area in"
            raise DataError(f"{cause} {listed(names[shapes.is_empty])} in {path}.")
        plots = cls(path, columns, shapes, names, features.attrs["crs"])
        plots._refuse_overlaps()
        return plots

    def _refuse_overlaps(self) -> None:
        shapes, areas = self.shapes.to_numpy(), self.shapes.area.to_numpy()
        pairs = shapely.STRtree(shapes).query(shapes, "intersects")
        first, second = pairs[:, pairs[0] < pairs[1]]
        shares = shapely.area(shapely.intersection(shapes[first], shapes[second])) / areas[[first, second]].min(0)
        if count := (shares > MOST_OVERLAP).sum():
            one, other = self.names[first[shares.argmax()]], self.names[second[shares.argmax()]]
            raise DataError(
                f"Plots overlap in {self.path}, so the same ground would count twice. Plots {one} and {other} share "
                f"{shares.max():.0%}{f', and {count - 1} more pairs overlap' * bool(count > 1)}. Redraw them, or "
                "shrink all with `plot_margin`."
            )

    def treatments(self, column: str) -> pd.Series:
        """Return each plot's treatment, if it has one. Names that differ in case or outer spaces are the same."""
        known = {str(name).casefold(): name for name in self.columns}
        if column.casefold() not in known:
            raise DataError(
                f"treatment: {self.path} has no column '{column}', only {', '.join(known.values()) or 'shapes'}."
            )
        names = self.columns[known[column.casefold()]].astype("string").str.strip().replace("", pd.NA)
        return names.groupby(names.str.casefold()).transform("first")


def _names(columns: pd.DataFrame) -> pd.Series:
    """Take a column that tells the plots apart, or else number them from 1."""
    telling = [name for name in columns if columns[name].is_unique and columns[name].notna().all()]
    usual = [name for wanted in NAME_COLUMNS for name in telling if name.casefold() == wanted]
    return (columns[usual[0]] if usual else pd.Series(np.arange(len(columns)) + 1)).astype(str)


def listed(names: pd.Series) -> str:
    more = f" and {len(names) - 5:,} more" * (len(names) > 5)
    return f"plot{'s' * (len(names) > 1)} {', '.join(names[:5])}{more}"
