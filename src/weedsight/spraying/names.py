"""This module names a field for people and terminals, since mapping programs give every flight the same file name."""

import re
from pathlib import PurePath

from anyascii import anyascii

from weedsight.core.files import fingerprint

MAX_NAME_LENGTH = 30
_GENERATED_FOLDERS = re.compile(
    r"3_dsm_ortho|2_mosaic|4_index|map|(odm_)?ortho\w*|exports?|outputs?|results?|assets|reflectance", re.I
)
"""This matches the folders that Pix4D, DJI Terra, ODM and similar programs make in every project."""


def field_title(source: str) -> str:
    """Return a field's title: the path of its file, starting at the nearest folder that the user named."""
    path = PurePath(source)
    return path.relative_to(_user_folder(path).parent).as_posix()


def terminal_file_name(source: str, synthetic: bool) -> str:
    """Return a short ASCII name that terminals can show. Its last four characters are a hash of the whole path."""
    path, prefix = PurePath(source), "SYNTHETIC_" * synthetic
    folder, stem = (re.sub(r"\W+", "_", anyascii(name)).strip("_") for name in (_user_folder(path).name, path.stem))
    room = MAX_NAME_LENGTH - len(prefix) - len("__1a2b")
    folder = folder[: max(room // 2, room - len(stem))]
    return prefix + "_".join(filter(None, [folder, stem[: room - len(folder)], fingerprint(source)[:4]]))


def _user_folder(path: PurePath) -> PurePath:
    named = (one for one in path.parents if one.name != path.stem and not _GENERATED_FOLDERS.fullmatch(one.name))
    return next(named, path.parent)
