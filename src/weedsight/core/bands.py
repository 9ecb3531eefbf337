"""This module names and orders spectral bands."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from pydantic import PositiveFloat

from weedsight.core.schema import Schema

RGB = ("red", "green", "blue")
KNOWN = (*RGB, "rededge", "nir")
ALPHA, UNUSED = "alpha", "unused"
"""A band with one of these names is a mask, or is not read."""
_SPELLINGS = {"r": "red", "g": "green", "b": "blue", "re": "rededge", "nearinfrared": "nir", "nearir": "nir"}
_NAME_ENDING = re.compile(r"(?:^|[\W_])(red[ _-]?edge|near[ _-]?infrared|red|green|blue|nir|re|r|g|b)$", re.IGNORECASE)


class Band(Schema):
    """This is one input channel of a network. `mean` and `std` standardise it, as fractions of `scale`."""

    name: str
    scale: PositiveFloat = 255.0
    mean: float = 0.5
    std: PositiveFloat = 0.5


def band_name(text: str) -> str:
    """Return a band's canonical name, which is the same for `Red edge`, `red_edge` and `RE`."""
    name = re.sub(r"[\W_]", "", text).casefold()
    return _SPELLINGS.get(name, name)


def band_of_file(path: PurePath) -> str | None:
    """Return the band that a file name such as `result_NIR.tif` ends in, or None."""
    ending = _NAME_ENDING.search(path.stem)
    return band_name(ending[1]) if ending else None


def sort_by_wavelength(names: Iterable[str]) -> list[str]:
    """Sort band names by wavelength, with unknown bands last."""
    return sorted(names, key=lambda name: (KNOWN.index(name) if name in KNOWN else len(KNOWN), name))


def visible_first(bands: Sequence[str] | None) -> tuple[int, bool]:
    """Return a sort key for a capture's files: most bands first, then NIR last. No bands means a colour photo."""
    return -len(bands or RGB), "nir" in (bands or RGB)
