"""Sources at `s3://` addresses. A mirror in the cache makes each an ordinary path.

Small files are copied into it. An orthomosaic is not: a stand-in names it, and GDAL reads its windows from the bucket.
"""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from weedsight.errors import DataError
from weedsight.files import whole

SCHEME, MIRROR = "s3://", "s3-mirror"
RASTERS, PHOTOS = (".tif", ".tiff", ".vrt"), (".jpg", ".jpeg", ".png", ".bmp", ".webp")
DESCRIPTIONS = (".yml", ".yaml")
LABELS = (".json", ".xml", ".txt", ".names", ".labels", ".geojson", ".gpkg", ".shp", ".shx", ".dbf", ".prj", ".cpg")
LARGEST_COPY = 256_000_000
_GDAL = "/vsis3/"


def is_address(place: object) -> bool:
    return isinstance(place, str) and place.startswith(SCHEME)


def located(place: str | Path, cache: Path) -> Path:
    """An absolute path, which for an address is its place in the mirror."""
    if not is_address(place):
        return Path(place).expanduser().resolve()
    if not _is_plain(key := str(place).removeprefix(SCHEME).rstrip("/")):
        raise DataError(f"{place} is not of the form s3://bucket/folder/file.")
    return cache / MIRROR / key


def named(path: Path) -> str:
    """As its user knows it: the inverse of `located`."""
    return SCHEME + "/".join(path.parts[path.parts.index(MIRROR) + 1 :]) if MIRROR in path.parts else str(path)


def is_stand_in(path: Path) -> bool:
    if MIRROR not in path.parts:
        return False
    with path.open("rb") as file:
        return file.read(len(SCHEME)) == SCHEME.encode()


def open_raster(place: str) -> Any:
    """A path or an address, in rasterio."""
    import rasterio

    if not is_address(place):
        return rasterio.open(place)
    with _connected(place) as (session, client):
        options: dict[str, Any] = {"GDAL_HTTP_MAX_RETRY": 5, "CPL_VSIL_CURL_NON_CACHED": _GDAL}
        if not (server := urlsplit(client.meta.endpoint_url)).netloc.endswith(".amazonaws.com"):
            options |= {"AWS_S3_ENDPOINT": server.netloc, "AWS_HTTPS": server.scheme == "https"}
            options["AWS_VIRTUAL_HOSTING"] = False
        with rasterio.Env(rasterio.session.AWSSession(session), **options):
            return rasterio.open(place.replace(SCHEME, _GDAL, 1))


def refresh(path: Path, as_flights: bool) -> None:
    """Bring a source's part of the mirror up to date. `as_flights`, it needs no photos and no labels."""
    if not is_address(address := named(path)):
        return
    root, suffix = Path(*path.parts[: path.parts.index(MIRROR) + 2]), path.suffix.lower()
    folder = path.parent if path != root and suffix in (*RASTERS, *PHOTOS, ".json") else path
    root.mkdir(parents=True, exist_ok=True)
    with _connected(address) as (_, client), FileLock(root.with_name(f".{root.name}.lock")):
        tags = _listed(client, root, folder, deep=folder == path or suffix == ".json")
        if not tags or (folder != path and path not in tags):
            raise DataError(f"{address} does not exist.")
        rasters = [file for file in tags if file.suffix.lower() in RASTERS]
        stand_ins = [f for f in rasters if as_flights or f == path or int(tags[f].split()[0]) >= LARGEST_COPY]
        wanted = DESCRIPTIONS + LABELS * (not as_flights)
        wanted += (*PHOTOS, *RASTERS) * (not as_flights and suffix not in RASTERS)
        copies = {file: tag for file, tag in tags.items() if file.suffix.lower() in wanted and file not in stand_ins}
        if suffix in PHOTOS:  # Of the other images, only its bands and its mask.
            stem = re.sub(r"[ _.-][A-Za-z]+$", "", path.stem)
            copies = {f: tag for f, tag in copies.items() if stem in f.name or f.suffix.lower() not in PHOTOS + RASTERS}
        if folder != root:
            with suppress(client.exceptions.ClientError):  # A user may have the right to one folder alone.
                above = _listed(client, root, folder.parent, deep=False)
                copies |= {file: tag for file, tag in above.items() if file.suffix.lower() in (*DESCRIPTIONS, ".txt")}

        for file in stand_ins:  # Each changes with the files that GDAL may read along with it.
            own = (tag for one, tag in tags.items() if file.suffix.lower() == ".vrt" or one.name.startswith(file.name))
            _keep(file, text := "\n".join([named(file), *own]), text.encode)

        def copy(file: Path) -> None:
            key = file.relative_to(root).as_posix()
            _keep(file, copies[file], lambda: client.get_object(Bucket=root.name, Key=key)["Body"].read())

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(copy, copies))


def _listed(client: Any, root: Path, folder: Path, deep: bool) -> dict[Path, str]:
    """Each object's size and tag, by its place in the mirror. What the bucket has lost, the mirror loses."""
    prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
    options = {"Bucket": root.name, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
    pages = client.get_paginator("list_objects_v2").paginate(**options)
    tags = {
        root / one["Key"]: f"{one['Size']} {one['ETag']}"
        for page in pages
        for one in page.get("Contents", ())
        if _is_plain(one["Key"])
    }
    for gone in set(folder.glob("**/[!.]*" if deep else "[!.]*")) - tags.keys():
        if gone.is_file():
            gone.unlink()
    return tags


def _keep(file: Path, tag: str, content: Callable[[], bytes]) -> None:
    note = file.with_name(f".{file.name}.tag")
    if not (file.exists() and note.exists() and note.read_bytes() == tag.encode()):
        note.unlink(missing_ok=True)
        with whole(file) as scratch:
            scratch.write_bytes(content())
        note.write_bytes(tag.encode())


def _is_plain(key: str) -> bool:
    """Whether it names a file, and one that stays inside the mirror."""
    return not {"", ".", ".."} & set(re.split(r"[/\\]", key)) and not (os.name == "nt" and ":" in key)


@contextmanager
def _connected(address: str) -> Iterator[tuple[Any, Any]]:
    """A session and a client, from the credentials and the endpoint that every AWS tool reads."""
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError as error:
        raise DataError(f"{address} needs the extra `s3` or `ray`: see docs/scaling.md.") from error
    try:
        yield (session := boto3.Session()), session.client("s3")
    except (BotoCoreError, ClientError) as error:
        raise DataError(f"{address} cannot be read ({error}). Check the address and your AWS credentials.") from error
