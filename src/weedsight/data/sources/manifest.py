"""This module describes a source's decoded images by a table that nodes pass on. The cache holds the pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from weedsight.core.boxes import LabelledBoxes
from weedsight.core.card import TILE
from weedsight.core.classes import PlantClass
from weedsight.core.files import fingerprint
from weedsight.core.schema import Schema
from weedsight.data.labels.annotation import Place
from weedsight.data.labels.masks import component_boxes
from weedsight.data.sources.cache import Decoded
from weedsight.errors import DataError


class SourceInfo(Schema):
    """This metadata applies to a whole source."""

    source: str
    test: str | None = None
    tile: int = TILE
    classes: list[PlantClass]
    bands: list[str]
    depths: list[str]
    scales: list[float]
    stated_scale: float | None
    pixel_size: float | None
    synthetic: bool
    partly_labelled: bool = False
    taught_by: list[str] = []
    left_out: dict[str, str] = {}
    leaking: list[str] = []
    model_labelled: list[str] = []
    notes: list[str] = []
    warnings: list[str] = []


@dataclass(frozen=True)
class Manifest:
    """A manifest lists a source's decoded images, one per row. docs/architecture.md lists the columns."""

    table: pd.DataFrame
    about: SourceInfo
    cache: Path

    @classmethod
    def empty(cls, cache: Path) -> Self:
        """Return a manifest with no images, for a stage that a run does not need."""
        nothing: dict[str, Any] = {key: [] for key in ("classes", "bands", "depths", "scales")}
        about = SourceInfo(source="", stated_scale=None, pixel_size=None, synthetic=False, **nothing)
        return cls(pd.DataFrame(columns=["entry", "split"]), about, cache)

    @classmethod
    def read(cls, path: Path, cache: Path) -> Self:
        table = pd.read_parquet(path)
        return cls(table, SourceInfo.model_validate_json(table.attrs.pop("about")), cache)

    def write(self, path: Path) -> None:
        table = self.table.copy()
        table.attrs["about"] = self.about.model_dump_json()
        table.to_parquet(path)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.array(index, "pixels"), self.labels(index)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self[index] for index in range(len(self)))

    def array(self, index: int, name: str) -> np.ndarray:
        """Memory-map an image's `pixels`, `labels`, `plants` or `boxes`, so memory does not grow with the data."""
        return np.load(self.file(index, name), mmap_mode="r")

    def file(self, index: int, name: str) -> Path:
        return self.cache / self.table["entry"].iat[index] / f"{name}.npy"

    def decoded(self, index: int) -> Decoded:
        row = self.table.iloc[index]
        valid = ~self.array(index, "unseen") if row["has_unseen"] else None
        place = Place(row["crs"], tuple(row["transform"])) if isinstance(row["crs"], str) else None
        return Decoded(self.array(index, "pixels"), self.about.bands, valid=valid, place=place)

    @property
    def kind(self) -> str:
        """Return the coarsest label level among the images: `tag`, `boxes` or `areas`, as in `Annotation.kind`."""
        return next((kind for kind in ("tag", "boxes") if kind in set(self.table.get("kind", ()))), "areas")

    def outlined(self) -> Self:
        """Drop the images that have only bounding boxes: a box is mostly soil, and would mislead a segmenter."""
        if self.kind == "areas":
            return self
        usable = self.table["kind"] == "areas"
        if not self.stack("counts")[usable, 1:].any():
            cause = f"The labels of {self.about.source} give only boxes, but a segmenter needs masks or outlines."
            raise DataError(f"{cause} Use --pipeline=uav, or its models.")
        return self.where(usable).noting(left_out=dict.fromkeys(self.table["name"][~usable], "it has only boxes"))

    def labels(self, index: int) -> np.ndarray:
        if "kind" in self.table and self.table["kind"].iat[index] == "tag":
            size = self.table["height"].iat[index], self.table["width"].iat[index]
            return np.full(size, np.argmax(self.table["counts"].iat[index]), np.uint8)
        return self.array(index, "labels")

    def boxes(self, index: int) -> LabelledBoxes:
        """Return the bounding boxes of an image's plants. In a mask, each connected component is a plant."""
        if self.table["has_plants"].iat[index]:
            return LabelledBoxes.from_rows(self.array(index, "boxes"))
        return component_boxes(self.labels(index), np.flatnonzero(self.table["counts"].iat[index][1:]) + 1)

    def originals(self) -> Self:
        """Return the manifest without the copies that the GAN made."""
        return self.where(self.table["enlarged"] == 0) if "enlarged" in self.table else self

    def plants(self, index: int) -> np.ndarray | None:
        """Return an image's instance mask, or None if its labels do not tell plants apart."""
        return self.array(index, "plants") if self.table["has_plants"].iat[index] else None

    def stack(self, column: str) -> np.ndarray:
        """Stack a column of lists, such as each class's pixel count, into an (images, values) array."""
        return np.stack(self.table[column].tolist())

    def where(self, rows: np.ndarray | pd.Series) -> Self:
        return replace(self, table=self.table[rows].reset_index(drop=True))

    def joined(self, *others: Manifest) -> Self:
        """Add the images of manifests with the same bands and classes."""
        table = pd.concat([self.table, *(other.table for other in others)], ignore_index=True)
        return replace(self, table=table.fillna({"enlarged": 0}))

    @property
    def pixel_count(self) -> int:
        return int((self.table["width"] * self.table["height"]).sum())

    def part(self, split: str) -> Self:
        return self.where(self.table["split"] == split)

    def noting(self, *warnings: str, left_out: dict[str, str] | None = None) -> Self:
        """Return a copy with more `warnings`, which a reader of its scores must see, and more `left_out` entries."""
        update = {"warnings": [*self.about.warnings, *warnings], "left_out": self.about.left_out | (left_out or {})}
        return replace(self, about=self.about.model_copy(update=update))

    @property
    def by_model(self) -> pd.Series:
        """Tell which images have labels that a model wrote and nobody changed."""
        return self.table["digest"].isin(self.about.model_labelled)

    def fingerprint(self) -> str:
        return fingerprint(self.table[["entry", "split"]].to_numpy().tolist(), self.about.classes, self.about.scales)
