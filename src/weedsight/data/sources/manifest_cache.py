"""The manifest of a folder in which nothing has changed, without reading its files again."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from weedsight.core.environment import __version__
from weedsight.core.files import atomic_write, fingerprint
from weedsight.data.labels.yolo import NAME_FILES
from weedsight.data.sources.cache import VERSION
from weedsight.data.sources.description import Description
from weedsight.data.sources.layout import walk
from weedsight.data.sources.manifest import Manifest

SETTLING = 2.5
"""Some disks keep times to two seconds, so a younger file could change again unseen."""


def cached_manifest(
    folder: Path, description: Description, options: object, cache: Path, read: Callable[[], Manifest]
) -> Manifest:
    """A file is known by its size, its inode and both its times. A program can set only one of those times back."""
    outside = [*filter(None, [description.labels]), *folder.parent.glob("*")]
    paths = [f"{parent}{os.sep}{name}" for parent, names in walk(folder) for name in names]
    paths += [str(path) for path in outside if path == description.labels or path.name.casefold() in NAME_FILES]
    try:
        stamps = [(one.st_size, one.st_ino, one.st_mtime_ns, one.st_ctime_ns) for one in map(os.stat, paths)]
    except OSError:  # Reading names the file.
        return read()
    settled = all(abs(time.time() - stamp[3] / 1e9) > SETTLING for stamp in stamps)
    memo = cache / f"{fingerprint(VERSION, __version__, description.model_dump(), options, paths, stamps)}.parquet"
    if memo.exists() and set((kept := Manifest.read(memo, cache)).table["entry"]) <= set(os.listdir(cache)):  # noqa: PTH208
        return kept
    manifest = read()
    if settled:
        with atomic_write(memo) as path:
            manifest.write(path)
    return manifest
