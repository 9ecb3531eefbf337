"""Each file here reads one format of label files, and names it as its `FORMAT`. A new format needs nothing else."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from weedsight.data.labels.drawing import Drawing


class Entry(NamedTuple):
    """This is one image in a file that labels many. The repr of its `content` holds all that `drawing` reads."""

    image: str
    drawing: Callable[[], Drawing]
    content: object
    subset: str = ""


@dataclass(frozen=True)
class LabelFormat:
    """Of several that label one image, the format of the lowest `rank` is used, since it is the most detailed.

    Its files each label one image, and it has `read`; or many, and it has `read_all`. Either returns None for a file
    of another kind. `context` gets a folder of its files and the source's root, and `read` gets its result too.
    Where it `omits_bare_images`, an image among its labelled ones that has no file holds no plants.
    """

    name: str
    suffix: str
    rank: float
    read: Callable[..., Drawing | None] | None = None
    read_all: Callable[[Path], Sequence[Entry] | None] | None = None
    context: Callable[[Path, Path], Any] | None = None
    omits_bare_images: bool = False


@cache
def label_formats() -> list[LabelFormat]:
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return sorted((module.FORMAT for module in modules), key=lambda one: one.rank)
