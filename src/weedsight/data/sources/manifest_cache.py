"""This module caches a folder's manifest, so that its files are not read again while nothing in it changes."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from weedsight.core.environment import __version__
from weedsight.core.files import atomic_write, fingerprint
from weedsight.data.labels.formats.yolo import names_classes
from weedsight.data.sources.cache import VERSION
from weedsight.data.sources.description import Description
from weedsight.data.sources.layout import walk
from weedsight.data.sources.manifest import Manifest

MIN_FILE_AGE = 2.5
"""Files must be this many seconds old. Some disks keep times to two seconds, so a newer one could change unnoticed."""


def cached_manifest(
    folder: Path, description: Description, options: object, cache: Path, read: Callable[[], Manifest]
) -> Manifest:
    """Return the folder's cached manifest if no file has changed, and otherwise call `read`.

    A file is identified by its size, inode, mtime and ctime. A program can set only the mtime back.
    """
    outside = [*filter(None, [description.labels]), *folder.parent.glob("*")]
    paths = [f"{parent}{os.sep}{name}" for parent, names in walk(folder) for name in names]
    paths += [str(path) for path in outside if path == description.labels or names_classes(path)]
    try:
        stats = [(stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(os.stat, paths)]
    except OSError:  # `read` reports which file is at fault.
        return read()
    settled = all(abs(time.time() - entry[3] / 1e9) > MIN_FILE_AGE for entry in stats)
    file = cache / f"{fingerprint(VERSION, __version__, description.model_dump(), options, paths, stats)}.parquet"
    if file.exists() and set((stored := Manifest.read(file, cache)).table["entry"]) <= set(os.listdir(cache)):  # noqa: PTH208
        return stored
    manifest = read()
    if settled:
        with atomic_write(file) as path:
            manifest.write(path)
    return manifest
