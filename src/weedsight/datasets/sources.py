"""The user's images enter the graph through this dataset."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset

from weedsight.app.places import newest_map, notes_of
from weedsight.core.workspace import Workspace
from weedsight.data import s3, sample
from weedsight.data.sources.source import Source
from weedsight.mapping.notes import FieldNotes
from weedsight.mapping.weed_map import WeedMap

SAMPLES = {"photos": sample.sample_photos, "field": sample.sample_field, "leaves": sample.sample_leaves}


class InputDataset(AbstractDataset[None, Any]):
    """It is read-only. A missing input is named by the error when it is loaded."""

    def __init__(self, output: str, metadata: dict[str, Any] | None = None, **settings: Any) -> None:
        self.workspace, self.metadata, self.settings = Workspace(output), metadata, settings

    def save(self, data: None) -> None:
        raise NotImplementedError("An input is never written to.")

    def _exists(self) -> bool:
        return True

    def _describe(self) -> dict[str, Any]:
        return self.settings


class SourceDataset(InputDataset):
    """It loads the `Source` at a `place`. With none, it loads the `sample` of that name, or else None."""

    @cached_property
    def _source(self) -> Source | None:
        place, name = self.settings["place"], self.settings.get("sample")
        as_flights = name == "field" or self.settings.get("as_flights", False)
        write_sample = partial(SAMPLES[name or "photos"], self.workspace.raw, self.settings["seed"])
        return Source(place, self.workspace.cache, write_sample, as_flights) if place or name else None

    def load(self) -> Source | None:
        return self._source

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.settings["place"] or ("the synthetic sample" if "sample" in self.settings else "none")}


class NotesDataset(InputDataset):
    """It loads a function that gives a flight's notes: what people marked, drew and answered in `review`."""

    def load(self) -> Callable[[Path | str], FieldNotes]:
        return partial(notes_of, self.workspace.root)


class NewestMapsDataset(InputDataset):
    """It loads a function that gives the catalog's newest weed map of a flight, or None."""

    def load(self) -> Callable[[Path], WeedMap | None]:
        def map_of(flight: Path) -> WeedMap | None:
            is_sample = flight.is_relative_to(self.workspace.raw) and flight.match("sample-*/flight/*")
            for name in (s3.display_name(flight), *[None] * is_sample):
                if folder := newest_map(self.workspace.root, name):
                    return WeedMap(folder)
            return None

        return map_of
