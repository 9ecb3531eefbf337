"""What people say of a field in `review` lies in a folder of its own: marks, drawn areas and a spot check."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from weedsight.core.files import atomic_write, in_folder

if TYPE_CHECKING:
    import geopandas as gpd
    import shapely


@dataclass(frozen=True)
class FieldNotes:
    """Each change is on the disk when its method returns. Shapes are GeoPackages in WGS84, with a column `label`."""

    folder: Path
    marks, boundary, no_spray = in_folder("marks.gpkg"), in_folder("boundary.gpkg"), in_folder("no_spray.gpkg")
    spot_check = in_folder("spot_check.json")

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield

    def shapes(self, path: Path) -> gpd.GeoDataFrame:
        """Read one of the three files, which a user may also have edited in QGIS. One that is not there is empty."""
        import geopandas as gpd

        from weedsight.data.labels.projections import WGS84
        from weedsight.data.labels.vectors import read_features

        return read_features(path, WGS84) if path.exists() else gpd.GeoDataFrame({"label": []}, geometry=[], crs=WGS84)

    def add(self, path: Path, shape: shapely.Geometry, label: str) -> None:
        import pandas as pd

        with self._changing():
            old = self.shapes(path)
            new = type(old)({"label": [label]}, geometry=[shape], crs=old.crs)
            self._write(path, pd.concat([old, new], ignore_index=True) if len(old) else new)

    def remove(self, path: Path, shape: shapely.Geometry) -> None:
        """Remove the last feature with this shape, if another tab has not."""
        with self._changing():
            old = self.shapes(path)
            self._write(path, old.drop(old.index[old.geom_equals_exact(shape, 1e-11)][-1:]))

    def _write(self, path: Path, features: gpd.GeoDataFrame) -> None:
        if features.empty:
            path.unlink(missing_ok=True)
            return
        with atomic_write(path) as scratch:
            features.to_file(scratch, layer=path.stem, VERSION="1.2")

    def checks(self) -> dict[str, Any]:
        """Return each spot check by the key of the prescription that it is of."""
        return json.loads(self.spot_check.read_bytes()) if self.spot_check.exists() else {}

    @contextmanager
    def changing_checks(self) -> Iterator[dict[str, Any]]:
        with self._changing():
            yield (checks := self.checks())
            with atomic_write(self.spot_check) as scratch:
                scratch.write_text(json.dumps(checks), "utf-8")


def if_there(path: Path) -> Path | None:
    return path if path.exists() else None
