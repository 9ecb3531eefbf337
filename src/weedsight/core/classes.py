"""This module describes the plant classes of a source or a model: their indices, roles and colours."""

import json
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from weedsight.core.schema import Schema
from weedsight.errors import DataError

BACKGROUND, IGNORE = 0, 255
SOIL = "soil"
"""A classifier calls the background by this name."""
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
    """This is a class of plants. `includes` lists other labels that count as it, such as the species of a group."""

    name: str
    role: Role | None = None
    includes: tuple[str, ...] = ()


Classes = Sequence[PlantClass]
"""Classes are listed in index order, from 1. Index 0 is the background."""


@lru_cache(1024)
def class_key(label: str) -> str:
    """Normalise a label, so that `Weed`, `weed ` and `weed` match, as do accents in either Unicode form."""
    return unicodedata.normalize("NFC", label).strip().casefold()


def class_indices(classes: Classes) -> dict[str, int]:
    named = {class_key(name): index for index, plant in enumerate(classes, 1) for name in (plant.name, *plant.includes)}
    return {"_background_": BACKGROUND, "background": BACKGROUND, "__ignore__": IGNORE, **named}


def weed_indices(classes: Classes) -> list[int]:
    """Return the classes scored as weeds: those with that role or, if there are none, all but crop and soil."""
    weeds = [index for index, plant in enumerate(classes, 1) if plant.role == "weed"]
    others = [index for index, plant in enumerate(classes, 1) if plant.role != "crop"]
    return weeds or [index for index in others if class_key(classes[index - 1].name) != SOIL] or others


def palette(classes: Classes) -> list[Colour]:
    """Return a display colour for each index: black for the background, warm for weeds, and cool for the rest."""
    weeds = weed_indices(classes)
    colours = [(0, 0, 0)]
    for index in range(1, len(classes) + 1):
        earlier_weeds = sum(weed < index for weed in weeds)
        family, rank = (_WEED_COLOURS, earlier_weeds) if index in weeds else (_OTHER_COLOURS, index - 1 - earlier_weeds)
        colours.append(family[rank % len(family)])
    return colours


def require_roles(classes: Classes, source: str) -> None:
    """Raise a DataError if it is unclear which classes are weeds, since a crop would be scored and sprayed as one."""
    roles = [plant.role for plant in classes if plant.role or class_key(plant.name) != SOIL]
    if roles.count(None) > 1 or (None in roles and {"weed", "crop"} <= set(roles)):
        lines = (f"  {json.dumps(p.name, ensure_ascii=False)}: {{role: {p.role or '?'}}}" for p in classes)
        raise DataError(
            f"Which classes of {source} are weeds? Put these lines into its dataset.yml (for field.tif, field.yml), "
            "with weed or crop for each question mark. Whatever is not to be sprayed counts as crop.\nclasses:\n"
            + "\n".join(lines)
        )


def with_new_classes(known: list[PlantClass], labelled: list[PlantClass]) -> list[PlantClass]:
    """Return the known classes and then the new ones. `labelled` may set a known class's role, but not remove it."""
    roles = {class_key(plant.name): plant.role for plant in labelled if plant.role}
    kept = [plant.model_copy(update={"role": roles.get(class_key(plant.name), plant.role)}) for plant in known]
    return kept + [plant for plant in labelled if class_key(plant.name) not in class_indices(known)]


MIN_PLANT_PIXELS = 16
"""Where a mask does not tell plants apart, a connected component of fewer pixels than this is noise."""
