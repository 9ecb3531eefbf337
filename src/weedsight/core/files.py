"""This module writes files atomically, and hashes content."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import xxhash


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        if not path.is_dir():  # A folder that is there by now is the same work, finished first by another run.
            temporary.replace(path)
    finally:
        shutil.rmtree(temporary) if temporary.is_dir() else temporary.unlink(missing_ok=True)


def fingerprint(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, default=str).encode())


def file_fingerprint(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def in_folder(name: str) -> Path:
    """Declare a file of a class that has a `folder`."""
    return cast(Path, property(lambda self: self.folder / name))


def resolved(path: str | Path) -> Path:
    """Make a path that a user typed absolute. Unlike pathlib, it takes `~notes` for a name if there is no such user."""
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111
