"""The data that a model learned from, where that still lies."""

from pathlib import Path

from weedsight.core.card import Card
from weedsight.data import s3
from weedsight.data.sources.ingest import ingest
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import WeedsightError


def read_for(card: Card, source: Path, cache: Path) -> Manifest:
    """Labelled images, as a model's own were read."""
    return ingest(source, cache, known=card.classes, whole_images=True, tile=card.tile)


def training_sources(card: Card, cache: Path) -> list[Manifest]:
    """Its source and its separate test set, or nothing if either is gone.

    An address is looked for in the mirror alone, so that a stranger's card leads to no bucket.
    """
    try:
        return [read_for(card, s3.located(place, cache), cache) for place in card.sources if place]
    except WeedsightError:
        return []
