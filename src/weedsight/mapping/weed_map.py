"""A weed map is a folder: two rasters, the plants, a picture, and a record of how it was made."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from weedsight.checks.verdict import Verdict, verdict_from_holdout
from weedsight.core.card import Quality
from weedsight.core.classes import PlantClass, weed_indices
from weedsight.core.files import in_folder
from weedsight.core.schema import Schema
from weedsight.errors import DataError
from weedsight.mapping.batches import in_batches

if TYPE_CHECKING:
    import geopandas as gpd
    import pandas as pd

FORMAT = 2


class Layer(StrEnum):
    """These are the layers of a map's GeoPackage. Format 1 has the first three. `scout` adds the last two."""

    PLANTS = "plants"
    FAINT = "faint_weeds"
    SEEN = "seen"
    NOT_SEEN = "not_seen"
    BOUNDARY = "boundary"
    ROWS = "rows"
    NO_ROWS = "no_rows"


class Stand(Schema):
    """This gives the count, cover and density of one class in a field."""

    plants: int
    cover: float
    plants_per_m2: float | None


class MapRecord(Schema):
    """This records how a map was made. `not_seen` counts each flaw's pixels. Format 1 lacks it and all later fields."""

    format: int = FORMAT
    source: str
    source_fingerprint: str
    source_stamps: dict[str, tuple[int, int]]
    synthetic: bool
    date: datetime.date
    run: str | None = None
    model: str
    model_run: str | None = None
    model_fingerprint: str | None = None
    model_data_fingerprint: str
    pure_plots: bool
    quality: Quality
    threshold: float
    classes: list[PlantClass]
    crs: str | None
    pixel_size: float | None
    native_pixel_size: float | None
    model_pixel_size: float | None
    overview_transform: tuple[float, ...]
    overruled: list[str]
    boxes: bool = False
    runtime: str
    megapixels: float
    seconds: float
    seen_m2: float | None
    stands: dict[str, Stand]
    not_seen: dict[str, float] = {}
    source_reading: str | None = None
    colour_gains: dict[str, float] = {}
    boundary: str | None = None
    verdict: Verdict | None = None
    taught_by: list[str] = []
    caveats: list[str] = []

    @property
    def weeds(self) -> list[str]:
        return [self.classes[index - 1].name for index in weed_indices(self.classes)]

    @property
    def crops(self) -> list[str]:
        """Return the names of the crops that the model knows."""
        return [plant.name for plant in self.classes if plant.role == "crop"]


@dataclass(frozen=True)
class WeedMap:
    folder: Path

    record_file, overview = in_folder("map.json"), in_folder("overview.jpg")
    classes, probability = in_folder("classes.tif"), in_folder("weed_probability.tif")
    plants, holdout = in_folder("plants.gpkg"), in_folder("holdout.parquet")

    def layer(self, name: Layer, columns: tuple[str, ...] = ()) -> gpd.GeoDataFrame:
        """Read a layer's outlines and some of its columns. A layer or column that this map lacks is empty."""
        import geopandas as gpd

        crs = self.record().crs  # The GeoPackage has the nearest EPSG code, which may be of another datum.
        if name not in set(gpd.list_layers(self.plants)["name"]):
            return gpd.GeoDataFrame(columns=columns, geometry=[], crs=crs)
        features = gpd.read_file(self.plants, layer=name, columns=list(columns)).set_crs(crs, allow_override=True)
        return features.reindex(columns=[*columns, "geometry"])

    def batches(self, name: Layer, columns: tuple[str, ...] = ()) -> Iterator[gpd.GeoDataFrame]:
        """Read a layer of plants as `layer` does, but a few megabytes at a time."""
        import geopandas as gpd
        import pyogrio

        crs = self.record().crs
        with pyogrio.open_arrow(self.plants, name, columns=columns, batch_size=64, use_pyarrow=True) as (about, reader):
            for table in in_batches(reader):
                shapes = gpd.GeoSeries.from_wkb(table.pop(about["geometry_name"]), crs=crs)
                yield gpd.GeoDataFrame(table.reindex(columns=columns), geometry=shapes)

    def plant_bounds(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Read the class, confidence and bounds of each weed, or each plant of the named classes, by feature number."""
        import pyogrio

        options = {"columns": ["class", "confidence"], "read_geometry": False, "fid_as_index": True}
        plants = pyogrio.read_dataframe(self.plants, layer=Layer.PLANTS, **options)
        bounds = pyogrio.read_bounds(self.plants, layer=Layer.PLANTS)[1].reshape(4, -1)
        plants = plants.assign(**dict(zip(("left", "bottom", "right", "top"), bounds, strict=True)))
        return plants[plants["class"].isin(names or self.record().weeds)]

    def verdict(self) -> Verdict:
        """Tell whether the network that made this map is fit to spray by."""
        record = self.record()
        return record.verdict or verdict_from_holdout(self.holdout, record.threshold)

    def record(self) -> MapRecord:
        try:
            return MapRecord.model_validate_json(self.record_file.read_bytes())
        except (OSError, ValueError) as error:
            raise DataError(f"{self.record_file} is damaged, or from a newer weedsight. Run `map` again.") from error


def stamps(files: list[Path]) -> dict[str, tuple[int, int]]:
    """Return each file's size and modification time, which show that it is unchanged without reading it."""
    return {str(path): (path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.exists()}
