"""This module reads sources at `s3://` addresses. A mirror in the cache makes each an ordinary path.

Small files are copied into it. An orthomosaic gets only a placeholder file, and GDAL reads its windows from the bucket.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from weedsight.core.files import atomic_write, resolved
from weedsight.errors import DataError

SCHEME, MIRROR = "s3://", "s3-mirror"
RASTERS, PHOTOS = (".tif", ".tiff", ".vrt", ".jp2", ".img"), (".jpg", ".jpeg", ".png", ".bmp", ".webp")
DESCRIPTIONS = (".yml", ".yaml")
LABELS = (".json", ".xml", ".txt", ".names", ".labels", ".geojson", ".gpkg", ".shp", ".shx", ".dbf", ".prj", ".cpg")
LARGEST_COPY = 256_000_000
_GDAL_PREFIX = "/vsis3/"


def is_address(place: object) -> bool:
    return isinstance(place, str) and place.startswith(SCHEME)


def local_path(place: str | Path, cache: Path) -> Path:
    """Return the absolute local path of a path or an S3 address. An address maps to its path in the mirror."""
    if not is_address(place):
        return resolved(place)
    if not _is_safe_key(key := str(place).removeprefix(SCHEME).rstrip("/")):
        raise DataError(f"{place} is not of the form s3://bucket/folder/file.")
    return cache / MIRROR / key


def display_name(path: Path) -> str:
    """Return the path or S3 address by which the user knows a local path. This is the inverse of `local_path`."""
    return SCHEME + "/".join(path.parts[path.parts.index(MIRROR) + 1 :]) if MIRROR in path.parts else str(path)


def is_placeholder(path: Path) -> bool:
    """Tell whether a path is a placeholder file for a raster that stays in its bucket."""
    if MIRROR not in path.parts:
        return False
    with path.open("rb") as file:
        return file.read(len(SCHEME)) == SCHEME.encode()


class GdalAccess:
    """This holds the S3 endpoint and credentials that GDAL needs for some rasters, each a path or an address.

    GDAL finds neither by itself, and would turn to Amazon. It also opens masks and a VRT's sources only once they are
    read. So every use of such a raster, up to closing it, belongs inside `settings`.
    """

    def __init__(self, places: Iterable[str]) -> None:
        self._remote, self._options = next(filter(_reaches_s3, places), None), dict[str, Any]()
        if not self._remote:
            return
        with _connect(self._remote) as (self._session, client):
            server = urlsplit(client.meta.endpoint_url)
        self._options = {
            "AWS_S3_ENDPOINT": server.netloc + server.path.rstrip("/"),
            "AWS_HTTPS": server.scheme == "https",
            "AWS_VIRTUAL_HOSTING": server.netloc.endswith(".amazonaws.com"),
            "GDAL_HTTP_MAX_RETRY": 5,
            "CPL_VSIL_CURL_NON_CACHED": _GDAL_PREFIX,
            "VRT_NUM_THREADS": 1,  # These settings do not reach GDAL's own threads.
        }

    @contextmanager
    def settings(self) -> Iterator[object]:
        """Configure GDAL and yield the current credentials. An open raster keeps its old ones, even expired."""
        if not self._remote:
            yield None
            return
        import rasterio

        with _translate_aws_errors(self._remote):
            session = rasterio.session.AWSSession(self._session)
            credentials = session.credentials
        with rasterio.Env(session, **self._options):
            yield credentials


def gdal_name(place: str) -> str:
    return place.replace(SCHEME, _GDAL_PREFIX, 1) if is_address(place) else place


def raster_place(place: Path | str) -> str:
    """Return where a raster's pixels are: its S3 address if it has one or is a placeholder, else its path."""
    return display_name(Path(place)) if not is_address(place) and is_placeholder(Path(place)) else str(place)


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    """Open a local or S3 raster in rasterio for brief use."""
    import rasterio

    with GdalAccess([place := raster_place(path)]).settings(), rasterio.open(gdal_name(place)) as file:
        yield file


def _reaches_s3(place: str, depth: int = 8) -> bool:
    """Tell whether a raster lies in a bucket, or is a VRT that takes pixels from one."""
    if is_address(place) or "/vsis3" in place:
        return True
    if not (depth and place.lower().endswith(".vrt") and Path(place).is_file()):
        return False
    sources = re.findall(rb"<Source(?:Filename|Dataset)[^>]*>([^<]*)", Path(place).read_bytes())
    return any(_reaches_s3(str(Path(place).parent / os.fsdecode(name)), depth - 1) for name in set(sources))


def refresh(path: Path, as_flights: bool) -> None:
    """Bring a source's part of the mirror up to date. With `as_flights`, copy no photos and no labels."""
    if not is_address(address := display_name(path)):
        return
    root, suffix = Path(*path.parts[: path.parts.index(MIRROR) + 2]), path.suffix.lower()
    folder = path.parent if path != root and suffix in (*RASTERS, *PHOTOS, ".json") else path
    root.mkdir(parents=True, exist_ok=True)
    with _connect(address) as (_, client), FileLock(root.with_name(f".{root.name}.lock")):
        tags = _list_objects(client, root, folder, deep=folder == path or suffix == ".json")
        if not tags or (folder != path and path not in tags):
            raise DataError(f"{address} does not exist.")
        rasters = [file for file in tags if file.suffix.lower() in RASTERS]
        stand_ins = [f for f in rasters if as_flights or f == path or int(tags[f].split()[0]) >= LARGEST_COPY]
        wanted = DESCRIPTIONS + LABELS * (not as_flights)
        wanted += (*PHOTOS, *RASTERS) * (not as_flights and suffix not in RASTERS)
        copies = {file: tag for file, tag in tags.items() if file.suffix.lower() in wanted and file not in stand_ins}
        if suffix in PHOTOS:  # Of the other images, copy only this photo's bands and its mask.
            stem = re.sub(r"[ _.-][A-Za-z]+$", "", path.stem)
            copies = {f: tag for f, tag in copies.items() if stem in f.name or f.suffix.lower() not in PHOTOS + RASTERS}
        if folder != root:
            with suppress(client.exceptions.ClientError):  # A user may have the right to one folder alone.
                above = _list_objects(client, root, folder.parent, deep=False)
                copies |= {file: tag for file, tag in above.items() if file.suffix.lower() in (*DESCRIPTIONS, ".txt")}

        for file in stand_ins:  # A placeholder changes with any file that GDAL may read along with its raster.
            etags = (tag for f, tag in tags.items() if file.suffix.lower() == ".vrt" or f.name.startswith(file.name))
            _write_if_stale(file, text := "\n".join([display_name(file), *etags]), text.encode)

        def copy(file: Path) -> None:
            key = file.relative_to(root).as_posix()
            _write_if_stale(file, copies[file], lambda: client.get_object(Bucket=root.name, Key=key)["Body"].read())

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(copy, copies))


def _list_objects(client: Any, root: Path, folder: Path, deep: bool) -> dict[Path, str]:
    """Return each object's size and ETag by its mirror path, and delete mirrored files that the bucket lacks."""
    prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
    options = {"Bucket": root.name, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
    pages = client.get_paginator("list_objects_v2").paginate(**options)
    entries = (entry for page in pages for entry in page.get("Contents", ()) if _is_safe_key(entry["Key"]))
    tags = {root / entry["Key"]: f"{entry['Size']} {entry['ETag']}" for entry in entries}
    for gone in filter(Path.is_file, set(folder.glob("**/[!.]*" if deep else "[!.]*")) - tags.keys()):
        gone.unlink()
    return tags


def _write_if_stale(file: Path, tag: str, content: Callable[[], bytes]) -> None:
    """Write a mirrored file unless the tag stored beside it shows that it is up to date."""
    tag_file = file.with_name(f".{file.name}.tag")
    if not (file.exists() and tag_file.exists() and tag_file.read_bytes() == tag.encode()):
        tag_file.unlink(missing_ok=True)
        with atomic_write(file) as scratch:
            scratch.write_bytes(content())
        tag_file.write_bytes(tag.encode())


def _is_safe_key(key: str) -> bool:
    """Tell whether an object key names a file that stays inside the mirror."""
    return not {"", ".", ".."} & set(re.split(r"[/\\]", key)) and not (os.name == "nt" and ":" in key)


@contextmanager
def _connect(address: str) -> Iterator[tuple[Any, Any]]:
    """Yield a boto3 session and an S3 client, with the credentials and the endpoint that every AWS tool reads."""
    with _translate_aws_errors(address):
        import boto3

        yield (session := boto3.Session()), session.client("s3")


@contextmanager
def _translate_aws_errors(address: str) -> Iterator[None]:
    try:
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError as error:
        raise DataError(f"{address} needs the extra `s3` or `ray`: see docs/scaling.md.") from error
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise DataError(f"{address} cannot be read ({error}). Check the address and your AWS credentials.") from error
