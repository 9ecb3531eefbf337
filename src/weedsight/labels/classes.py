"""The classes of a source or a model."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from weedsight.schema import Schema

BACKGROUND, IGNORE = 0, 255
SOIL = "soil"
"""What a classifier calls the background."""
Channel = Annotated[int, Field(ge=0, le=255)]
Colour = tuple[Channel, Channel, Channel]
Role = Literal["weed", "crop"]
COLOUR_NAMES = {
    (230, 40, 40): "red",
    (255, 150, 0): "orange",
    (220, 60, 220): "magenta",
    (255, 230, 0): "yellow",
    (140, 80, 255): "violet",
    (255, 140, 160): "pink",
    (40, 190, 70): "green",
    (0, 190, 220): "cyan",
    (60, 110, 255): "blue",
    (170, 230, 130): "lime",
}
_WEED_COLOURS, _OTHER_COLOURS = list(COLOUR_NAMES)[:6], list(COLOUR_NAMES)[6:]


class PlantClass(Schema):
    """`includes` are other labels that count as this class, such as the species of a group."""

    name: str
    role: Role | None = None
    includes: tuple[str, ...] = ()


Classes = Sequence[PlantClass]
"""In index order, from 1; 0 is the background."""


@lru_cache(1024)
def class_key(label: str) -> str:
    """The same for `Weed`, `weed ` and `weed`, and for accents in either Unicode form."""
    return unicodedata.normalize("NFC", label).strip().casefold()


def class_indices(classes: Classes) -> dict[str, int]:
    named = {class_key(name): index for index, plant in enumerate(classes, 1) for name in (plant.name, *plant.includes)}
    return {"_background_": BACKGROUND, "background": BACKGROUND, "__ignore__": IGNORE, **named}


def weed_indices(classes: Classes) -> list[int]:
    """The classes that are scored as weeds: those with that role or, if there are none, all but crop and soil."""
    weeds = [index for index, plant in enumerate(classes, 1) if plant.role == "weed"]
    others = [index for index, plant in enumerate(classes, 1) if plant.role != "crop"]
    return weeds or [index for index in others if class_key(classes[index - 1].name) != SOIL] or others


def palette(classes: Classes) -> list[Colour]:
    """Display colours by index: black for the background, warm for weeds, cool for the rest."""
    weeds = weed_indices(classes)
    colours = [(0, 0, 0)]
    for index in range(1, len(classes) + 1):
        earlier_weeds = sum(weed < index for weed in weeds)
        family, rank = (_WEED_COLOURS, earlier_weeds) if index in weeds else (_OTHER_COLOURS, index - 1 - earlier_weeds)
        colours.append(family[rank % len(family)])
    return colours
