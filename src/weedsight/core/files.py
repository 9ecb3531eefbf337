"""Writes that are whole or absent, and fingerprints of content."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` in one step if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        if not path.is_dir():  # A folder that is there by now is the same work, finished first by another run.
            scratch.replace(path)
    finally:
        shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink(missing_ok=True)


def fingerprint(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, default=str).encode())


def file_fingerprint(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
