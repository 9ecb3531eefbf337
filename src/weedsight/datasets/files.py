"""These datasets hold one file each."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from weedsight.data.sources.manifest import Manifest
from weedsight.datasets.atomic import ROWS, AtomicDataset, TablePreview, table_preview
from weedsight.reports.page import Section


class JsonDataset(AtomicDataset):
    def _read(self, path: Path) -> Any:
        return json.loads(path.read_bytes())

    def _write(self, data: Any, path: Path) -> None:
        path.write_text(json.dumps(data, indent=2))

    def preview(self) -> TablePreview:
        """List its single figures and names."""
        data = self.load()
        values = pd.json_normalize(data if isinstance(data, dict) else {"value": data}).to_dict("list").items()
        rows = [(key, value) for key, (value,) in values if not isinstance(value, list) and len(str(value)) < 200]
        return table_preview(["What", "Value"], rows)


class SectionsDataset(JsonDataset):
    """It keeps sections of a report, until the node that writes that report."""

    def _read(self, path: Path) -> list[Section]:
        return [Section(**fields) for fields in super()._read(path)]

    def _write(self, data: list[Section], path: Path) -> None:
        super()._write([asdict(section) for section in data], path)

    def preview(self) -> TablePreview:
        """Show its first table."""
        return table_preview((first := self.load()[0]).header, first.rows)


class PageDataset(AtomicDataset):
    def _read(self, path: Path) -> str:
        return path.read_text("utf-8")

    def _write(self, data: str, path: Path) -> None:
        path.write_text(data, "utf-8")


class ManifestDataset(AtomicDataset):
    """It keeps a manifest as Parquet. `cache` is where its pixels are."""

    def __init__(self, cache: str, **options: Any) -> None:
        super().__init__(**options)
        self._cache = Path(cache)

    def _read(self, path: Path) -> Manifest:
        return Manifest.read(path, self._cache)

    def _write(self, data: Manifest, path: Path) -> None:
        data.write(path)

    def preview(self) -> TablePreview:
        """List its first images, with each class's cover."""
        images = self.load()
        names, rows = [plant.name for plant in images.about.classes], []
        for image in images.table[:ROWS].to_dict("records"):
            cover = [f"{count / max(sum(image['counts']), 1):.1%}" for count in image.get("counts", ())[1:]]
            part = image["split"] if isinstance(image["split"], str) else None
            rows.append([image["name"], part, f"{image['width']}×{image['height']}", *cover])
        return table_preview(["Image", "Set", "Pixels", *names], rows)
