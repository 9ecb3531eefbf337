"""A source is where a user's images lie: a folder, a file or an `s3://` address."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from weedsight.core.card import Card
from weedsight.data import s3
from weedsight.data.sources.description import describe
from weedsight.data.sources.ingest import ingest
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import WeedsightError


class Source:
    """Where no `place` is given, the function `sample` writes synthetic data in its stead, once that is needed.

    A source that is read `as_flights` needs no photos and no labels from its bucket.
    """

    def __init__(self, place: str | None, cache: Path, sample: Callable[[], Path], as_flights: bool = False) -> None:
        self.is_given, self.cache, self._as_flights = place is not None, cache, as_flights
        self._locate = sample if place is None else partial(s3.local_path, place, cache)

    @cached_property
    def location(self) -> Path:
        """Give its path, without bringing the mirror of a bucket up to date."""
        return self._locate()

    @cached_property
    def path(self) -> Path:
        s3.refresh(self.location, self._as_flights)
        return self.location

    @property
    def is_synthetic(self) -> bool:
        return not self.is_given or describe(self.path).synthetic

    def read(self, **options: Any) -> Manifest:
        """Decode its images. The options are those of `ingest`."""
        return ingest(self.path, self.cache, **options)

    def read_for(self, card: Card, pixel_size: float | None = None) -> Manifest:
        """Decode its labelled images as a model's own were decoded, so that the model knows those again."""
        return self.read(whole_images=True, tile=card.tile, pixel_size=pixel_size)


def training_sources(card: Card, cache: Path) -> list[Manifest]:
    """Read a model's source and its separate test set, or nothing if either is gone.

    An address is looked for in the mirror alone, so that a stranger's card leads to no bucket.
    """
    try:
        paths = [s3.local_path(place, cache) for place in card.sources if place]
        return [ingest(path, cache, known=card.classes, whole_images=True, tile=card.tile) for path in paths]
    except WeedsightError:
        return []
