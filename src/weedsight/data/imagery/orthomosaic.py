"""This module reads an orthomosaic of any size, from one file or a file per band, in windows and by band name."""

import math
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pyproj
import rasterio
import shapely
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from weedsight.core.bands import ALPHA, KNOWN, RGB, UNUSED, band_name, band_of_file, sort_by_wavelength
from weedsight.data import s3
from weedsight.data.imagery.nodata import nodata_of
from weedsight.data.imagery.photos import resized
from weedsight.data.labels.annotation import Place
from weedsight.errors import DataError

LEAST_CACHE, MOST_CACHE, CACHED_ROWS = 256 << 20, 1500 << 20, 3200
"""In bytes and rows. Each window of a raster in strips needs whole rows, so two rows of windows are kept."""
WIDE, SPOTS_IN_A_ROW, ROWS_AT_ONCE = 8192, 16, 6
_cache_sizes, _cache_lock = WeakKeyDictionary[Any, int](), threading.Lock()
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@dataclass(frozen=True)
class Grid:
    crs: str | None
    transform: rasterio.Affine
    width: int
    height: int

    def pixel_metres(self) -> tuple[float, float] | None:
        """Return the centre pixel's width and height on the ground in metres, or None without a georeference."""
        crs = self.crs and pyproj.CRS(self.crs)
        if not crs or crs.geodetic_crs is None:
            return None
        x, y = self.width / 2, self.height / 2
        corners = np.array([self.transform * at for at in ((x, y), (x + 100, y), (x, y + 100))])
        lon, lat = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*corners.T)
        across, down = pyproj.Geod(ellps="WGS84").inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])[2] / 100
        return float(across), float(down)

    def scaled(self, across: float, down: float) -> Grid:
        """Return a grid over the same ground, with `across` times the columns and `down` times the rows."""
        width, height = max(round(self.width * across), 1), max(round(self.height * down), 1)
        transform = self.transform * rasterio.Affine.scale(self.width / width, self.height / height)
        return Grid(self.crs, transform, width, height)

    def windows(self, size: int, shift: int = 0) -> Iterator[Window]:
        for top in range(-shift, self.height, size):
            for left in range(-shift, self.width, size):
                yield Window(left, top, size, size).crop(self.height, self.width)

    def part(self, window: Window) -> Grid:
        return Grid(self.crs, rasterio.windows.transform(window, self.transform), window.width, window.height)

    @property
    def place(self) -> Place | None:
        return Place(self.crs, tuple(self.transform)[:6]) if self.crs else None

    @property
    def profile(self) -> dict[str, object]:
        return {"crs": self.crs, "transform": self.transform, "width": self.width, "height": self.height}


def pixel_box(window: Window) -> shapely.Polygon:
    return shapely.box(window.col_off, window.row_off, window.col_off + window.width, window.row_off + window.height)


class Orthomosaic:
    """An orthomosaic reads its `files` as one raster. Each maps to its band names, or to None if the file must say.

    `reading` holds everything, besides the files' bytes, that decides what is read from them.
    """

    def __init__(self, files: Mapping[Any, Sequence[str] | None]) -> None:
        self._locations = {s3.raster_place(path): names for path, names in files.items()}
        self._access, self._exit_stack, self._lock = s3.GdalAccess(self._locations), ExitStack(), threading.Lock()
        with self._access.settings() as self._credentials:
            opened = self._open_files()
            self._names = [_band_names(file, names) for file, names in zip(opened, files.values(), strict=True)]
            self._nodata = [nodata_of(file) for file in self._datasets]
            self.reading = self._names, self._nodata, [file.mask_flag_enums[0] for file in opened], self.grid
            local = [file for place, file in zip(self._locations, opened, strict=True) if not s3.is_address(place)]
            read = [Path(name) for file in local for name in file.files if not name.endswith(".aux.xml")]
            strips = [file for file in opened if file.block_shapes[0][1] >= file.width > WIDE]
            self._has_wide_strips = bool(strips)
            row_bytes = sum(file.width * file.count * np.dtype(file.dtypes[0]).itemsize for file in strips)
        _keep_cache_for(self, min(max(CACHED_ROWS * row_bytes, LEAST_CACHE), MOST_CACHE))
        named = [name for names in self._names for name in names if name not in (ALPHA, UNUSED)]
        if len(named) != len(set(named)):
            raise DataError(f"A band is there twice ({', '.join(named)}); name each file's under `bands` in field.yml.")
        self.bands = sort_by_wavelength(named)
        self.files = [Path(path) for path in files if s3.is_placeholder(Path(path))] + list(filter(Path.exists, read))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the files' locations and band names, so that another machine opens them for itself."""
        return Orthomosaic, (self._locations,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._access.settings():
            self._exit_stack.close()

    def shuffled(self, windows: Sequence[Window]) -> Iterator[Window]:
        """Yield windows in a random order. In wide strips, several come from each row, and rows from the top down."""
        mixed = [windows[index] for index in np.random.default_rng(0).permutation(len(windows))]
        if not self._has_wide_strips:
            yield from mixed
            return
        by_row = defaultdict(list)
        for window in mixed:
            by_row[window.row_off].append(window)
        tops = list(by_row)
        for start in range(0, max(map(len, by_row.values()), default=0), SPOTS_IN_A_ROW):
            for first in range(0, len(tops), ROWS_AT_ONCE):
                for top in sorted(tops[first : first + ROWS_AT_ONCE]):
                    yield from by_row[top][start : start + SPOTS_IN_A_ROW]

    def band_names(self) -> list[list[str]]:
        """Return the names of each file's bands, in the file's order."""
        return self._names

    def _open_files(self) -> list[rasterio.DatasetReader]:
        self._exit_stack.close()
        try:
            opened = [rasterio.open(s3.gdal_name(place)) for place in self._locations]
        except RasterioIOError as error:
            raise DataError(f"The raster cannot be opened: {error}") from error
        for file in opened:
            self._exit_stack.callback(file.close)
        self.grid = _grid(max(opened, key=lambda file: file.width * file.height))
        self._datasets = [file if _grid(file) == self.grid else self._warped(file) for file in opened]
        return opened

    @contextmanager
    def _locked_dataset(self, index: int) -> Iterator[rasterio.DatasetReader]:
        """Yield one dataset under the lock, reopened if the bucket's credentials were renewed."""
        with self._lock, self._access.settings() as credentials:
            if credentials != self._credentials:
                self._open_files()
                self._credentials = credentials
            source = self._datasets[index]
            try:
                yield source
            except RasterioIOError as error:
                raise DataError(f"{source.name} is truncated or damaged: {error.__cause__ or error}") from error

    def _warped(self, file: rasterio.DatasetReader) -> WarpedVRT:
        if not ((crs := crs_of(file)) and self.grid.crs):
            raise DataError(f"{file.name} has another size than the other bands, and no coordinate system to align it.")
        alpha = file.nodata is None and ColorInterp.alpha not in file.colorinterp
        warped = WarpedVRT(file, crs, resampling=Resampling.bilinear, add_alpha=alpha, **self.grid.profile)
        self._exit_stack.callback(warped.close)
        return warped

    def read(self, window: Window, grid: Grid | None = None) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Read the bands in a window of `grid` (by default the raster's own), and the mask of valid pixels."""
        if grid is None or grid == self.grid:
            return self._read(window)
        across, down = self.grid.width / grid.width, self.grid.height / grid.height
        left, top = round(window.col_off * across), round(window.row_off * down)
        right, bottom = round((window.col_off + window.width) * across), round((window.row_off + window.height) * down)
        corner = min(left, self.grid.width - 1), min(top, self.grid.height - 1)
        covered = Window(*corner, right - left or 1, bottom - top or 1)
        size = window.width, window.height
        # GDAL decimates a much finer raster as it reads, which bounds memory; averaging does the rest.
        bands, valid = self._read(covered, max(math.floor(min(across, down) / 2), 1))
        seen = resized(valid[..., None].astype(np.uint8) * 255, size)[..., 0] > 250
        return {name: resized(band[..., None], size)[..., 0] for name, band in bands.items()}, seen

    def _read(self, window: Window, stride: int = 1) -> tuple[dict[str, np.ndarray], np.ndarray]:
        shape = math.ceil(window.height / stride), math.ceil(window.width / stride)
        bands: dict[str, np.ndarray] = {}
        valid = np.ones(shape, bool)
        for index, names in enumerate(self._names):
            with self._locked_dataset(index) as source:
                pixels = source.read(window=window, out_shape=(source.count, *shape))
                if source.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                    valid &= source.read_masks(1, window=window, out_shape=shape) > 0
            layers = list(zip([*names, ALPHA], pixels, strict=False))  # Warping may have added an alpha band.
            data = {at: layer for at, (name, layer) in enumerate(layers) if name != ALPHA}
            for alpha in (layer for name, layer in layers if name == ALPHA):
                valid &= alpha > 0
            if (has_data := self._nodata[index].valid_mask(data)) is not True:
                valid &= has_data
            bands |= {names[at]: layer for at, layer in data.items() if names[at] != UNUSED}
        if not valid.all():
            bands = {name: np.where(valid, band, 0) for name, band in bands.items()}
        kept = ("uint8", "uint16")
        return {name: b if b.dtype.name in kept else b.astype(np.float32) for name, b in bands.items()}, valid


def _keep_cache_for(raster: Orthomosaic, size: int) -> None:
    """Give GDAL the cache that the neediest raster in use asks for. Its default grows with the machine's memory."""
    with _cache_lock:
        _cache_sizes[raster] = size
        rasterio.env.set_gdal_config("GDAL_CACHEMAX", max(_cache_sizes.values()))


def _grid(file: rasterio.DatasetReader) -> Grid:
    return Grid(crs_of(file), file.transform, file.width, file.height)


def crs_of(file: rasterio.DatasetReader) -> str | None:
    """Return a raster's coordinate system as WKT. Beside a world file it may be in a .prj, which GDAL leaves unread."""
    if file.crs or file.transform.is_identity:
        return file.crs.to_wkt() if file.crs else None
    for path in filter(Path.exists, map(Path(file.name).with_suffix, (".prj", ".PRJ"))):
        try:
            return pyproj.CRS(path.read_text("utf-8-sig", "replace")).to_wkt()
        except pyproj.exceptions.CRSError as error:
            raise DataError(f"{path} holds no coordinate system. Assign one to the raster in QGIS.") from error
    return None


def _band_names(file: rasterio.DatasetReader, given: Sequence[str] | None) -> list[str]:
    """Return the given band names, else those from the file's descriptions, name or tags. Never guess a fourth."""
    tags = [tag.name for tag in file.colorinterp]
    if given:
        names = [*given, ALPHA] if len(given) == file.count - 1 and tags[-1] == ALPHA else list(given)
        if len(names) != file.count:
            raise DataError(f"{file.name} has {file.count} bands, but {len(given)} are named ({', '.join(given)}).")
        return names
    names = [band_name(description or "") for description in file.descriptions]
    if not set(names) & set(KNOWN):
        tagged = [tag if tag in KNOWN else "" for tag in tags]
        if len(set(tagged) - {""}) > 1:
            names = tagged
        elif file.count == 1 or tags[1:] == [ALPHA]:
            names = [band_of_file(Path(file.name)) or tagged[0] or "grey", ""][: file.count]
        elif file.count == 3:
            names = list(RGB)
        else:
            names = [""] * file.count
    if all(names[:-1]) and not names[-1] and _is_mask(file, tagged=tags[-1] == ALPHA):
        names[-1] = ALPHA
    if not all(names):
        raise DataError(
            f"{file.name} does not say what its {file.count} bands are. Name them in order in "
            f"{Path(file.name).with_suffix('.yml').name}, such as `bands: [blue, green, red, nir, rededge, alpha]`."
        )
    return names


def _is_mask(file: rasterio.DatasetReader, tagged: bool) -> bool:
    """Tell whether the last band is binary, and so a mask. GDAL tags any fourth 8-bit band as alpha, NIR too."""
    size = min(64, file.width, file.height)
    corners = [(x * (file.width - size) // 6, y * (file.height - size) // 6) for x in range(7) for y in range(7)]
    values = np.array([file.read(file.count, window=Window(x, y, size, size)) for x, y in corners])
    return bool(((values == 0) | (values == values.max())).mean() > (0.9 if tagged else 0.99))
