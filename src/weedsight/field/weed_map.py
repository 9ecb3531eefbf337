"""A weed map is a folder: two rasters, the plants, a picture, and a record of how it was made."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from weedsight.errors import DataError
from weedsight.labels.classes import PlantClass
from weedsight.models.card import Quality
from weedsight.schema import Schema

FORMAT = 1


class Stand(Schema):
    """One class in a field."""

    plants: int
    cover: float
    plants_per_m2: float | None


class MapRecord(Schema):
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


@dataclass(frozen=True)
class WeedMap:
    folder: Path

    @property
    def record_file(self) -> Path:
        return self.folder / "map.json"

    @property
    def classes(self) -> Path:
        return self.folder / "classes.tif"

    @property
    def probability(self) -> Path:
        return self.folder / "weed_probability.tif"

    @property
    def plants(self) -> Path:
        return self.folder / "plants.gpkg"

    @property
    def overview(self) -> Path:
        return self.folder / "overview.jpg"

    @property
    def holdout(self) -> Path:
        return self.folder / "holdout.parquet"

    def record(self) -> MapRecord:
        try:
            return MapRecord.model_validate_json(self.record_file.read_bytes())
        except (OSError, ValueError) as error:
            raise DataError(f"{self.record_file} is damaged, or from a newer weedsight. Run `map` again.") from error


def stamps(files: list[Path]) -> dict[str, tuple[int, int]]:
    """Size and time of change, which tell without reading a file that it is still the same."""
    return {str(path): (path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.exists()}
