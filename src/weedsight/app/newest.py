"""Each field and each model has one plain folder, with copies of its newest results."""

import datetime
import re
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path, PurePath

from weedsight.core.files import atomic_write, file_fingerprint, fingerprint
from weedsight.spraying.names import field_title

STAMP = ".unchanged"


def field_folder(output: Path, source: str) -> Path:
    """Name a field's folder after its flight. A number tells apart flights that would get the same name."""
    name = re.sub(r"\W+", "_", field_title(source).removesuffix(PurePath(source).suffix)).strip("_")[:80]
    for number in count(1):
        note = output / "fields" / (name + f"_{number}" * (number > 1)) / "source.txt"
        if not note.exists():
            with atomic_write(note) as scratch:
                scratch.write_text(source, "utf-8")
        if note.read_text("utf-8") == source:
            break
    return note.parent


def replace_with_copy(target: Path, folder: Path | None, files: Iterable[Path]) -> None:
    """Make `target` a copy of a folder, with some more files in it."""
    with atomic_write(target) as scratch:
        shutil.copytree(folder, scratch) if folder else scratch.mkdir()
        for file in files:
            shutil.copy(file, scratch)
        (scratch / STAMP).write_text(_stamp(scratch))
        withdraw(target)


def withdraw(copy: Path) -> None:
    """Remove a copy that is outdated. One in which a user has changed or added a file is set aside instead."""
    if (copy / STAMP).exists() and (copy / STAMP).read_text() == _stamp(copy):
        shutil.rmtree(copy)
    elif copy.exists():
        copy.rename(copy.with_name(f"outdated {copy.name} {datetime.datetime.now():%Y-%m-%d %H.%M.%S.%f}"))


def _stamp(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return fingerprint([(path.relative_to(folder).as_posix(), file_fingerprint(path)) for path in files])
