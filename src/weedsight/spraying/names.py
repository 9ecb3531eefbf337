"""A field's name, for people and for terminals. Mapping programs give every flight the same file name."""

import re
from pathlib import PurePath

from anyascii import anyascii

from weedsight.core.files import fingerprint

LONGEST = 30
_PROGRAMS_FOLDERS = re.compile(
    r"3_dsm_ortho|2_mosaic|4_index|map|(odm_)?ortho\w*|exports?|outputs?|results?|assets|reflectance", re.I
)
"""Those that Pix4D, DJI Terra, ODM and their like make in every project."""


def field_title(source: str) -> str:
    """Name a field by its file, from the nearest folder on that its user named."""
    path = PurePath(source)
    folder = _own_folder(path)
    return path.relative_to(folder.parent).as_posix()


def name_on_stick(source: str, synthetic: bool) -> str:
    """Name a field in the few, plain characters that terminals show. The last four come from its whole path."""
    path, prefix = PurePath(source), "SYNTHETIC_" * synthetic
    folder, stem = (re.sub(r"\W+", "_", anyascii(name)).strip("_") for name in (_own_folder(path).name, path.stem))
    room = LONGEST - len(prefix) - len("__1a2b")
    folder = folder[: max(room // 2, room - len(stem))]
    return prefix + "_".join(filter(None, [folder, stem[: room - len(folder)], fingerprint(source)[:4]]))


def _own_folder(path: PurePath) -> PurePath:
    return next(
        (
            folder
            for folder in path.parents
            if folder.name != path.stem and not _PROGRAMS_FOLDERS.fullmatch(folder.name)
        ),
        path.parent,
    )
