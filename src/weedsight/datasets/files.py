"""Results of one file each."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro_datasets._typing import ImagePreview, TablePreview

from weedsight.datasets.atomic import AtomicDataset
from weedsight.reports.page import cell

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

PREVIEW_ROWS = 60


def table_preview(columns: list[str], rows: list[Any]) -> TablePreview:
    data = [[cell(value) for value in row] for row in rows[:PREVIEW_ROWS]]
    return TablePreview({"index": list(range(len(data))), "columns": columns, "data": data})


class JsonDataset(AtomicDataset):
    def _read(self, path: Path) -> Any:
        return json.loads(path.read_bytes())

    def _write(self, data: Any, path: Path) -> None:
        path.write_text(json.dumps(data, indent=2))

    def preview(self) -> TablePreview:
        """Its single figures and names."""
        import pandas as pd

        values = pd.json_normalize(self.load()).to_dict("list").items()
        rows = [(key, value) for key, (value,) in values if not isinstance(value, list) and len(str(value)) < 200]
        return table_preview(["What", "Value"], rows)


class PageDataset(AtomicDataset):
    def _read(self, path: Path) -> str:
        return path.read_text("utf-8")

    def _write(self, data: str, path: Path) -> None:
        path.write_text(data, "utf-8")

    def preview(self) -> ImagePreview:
        """Its first picture."""
        first = re.search(r'<img src="data:[^,]*,([^"]*)', self.load())
        return first and ImagePreview(first[1])


class ManifestDataset(AtomicDataset):
    """A manifest as Parquet. `cache` is where its pixels are."""

    def __init__(self, cache: str, **options: Any) -> None:
        super().__init__(**options)
        self._cache = Path(cache)

    def _read(self, path: Path) -> "Manifest":
        from weedsight.data.sources.manifest import Manifest

        return Manifest.read(path, self._cache)

    def _write(self, data: "Manifest", path: Path) -> None:
        data.write(path)

    def preview(self) -> TablePreview:
        """Its first images, with each class's cover."""
        images = self.load()
        names, rows = [plant.name for plant in images.about.classes], []
        for image in images.table[:PREVIEW_ROWS].to_dict("records"):
            cover = [f"{count / max(sum(image['counts']), 1):.1%}" for count in image.get("counts", ())[1:]]
            part = image["split"] if isinstance(image["split"], str) else None
            rows.append([image["name"], part, f"{image['width']}×{image['height']}", *cover])
        return table_preview(["Image", "Set", "Pixels", *names], rows)
