"""These datasets hold a folder each. Saving moves a finished folder into the catalog; loading gives its path."""

import json
from pathlib import Path

from weedsight.core.card import SavedModel
from weedsight.core.files import atomic_write
from weedsight.datasets.atomic import AtomicDataset, ImagePreview, TablePreview, image_preview, table_preview
from weedsight.errors import DataError
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports import pictures
from weedsight.reports.training import training_section


class FolderDataset(AtomicDataset):
    def _read(self, path: Path) -> Path:
        return path

    def _write(self, data: Path, path: Path) -> None:
        data.rename(path)

    def preview(self) -> TablePreview:
        files = sorted(path for path in self.path.rglob("*") if path.is_file())
        return table_preview(["File", "kB"], [(f.relative_to(self.path), f.stat().st_size // 1000) for f in files])


class ModelDataset(FolderDataset):
    def preview(self) -> ImagePreview:  # type: ignore[override]
        """Chart how its validation score rose."""
        return image_preview(training_section(SavedModel.open(self.path)).pictures[1][0])


class WeedMapDataset(AtomicDataset):
    """It loads as a list: one field's map, or the newest of each field in a folder.

    Maps of several fields are saved from a folder that holds each under its source's key. Each becomes a version of
    its own field's entry, as if it had been mapped alone, and this entry lists their keys.
    """

    FIELDS = "fields.json"

    @property
    def paths(self) -> list[Path]:
        return [weed_map.folder for weed_map in self.load()]

    def _entry(self, key: str) -> Path:
        return Path(self._filepath).parents[1] / key / self._filepath.name

    def _read(self, path: Path) -> list[WeedMap]:
        if not (path / self.FIELDS).exists():
            return [WeedMap(path)]
        keys = json.loads((path / self.FIELDS).read_bytes())
        versions = {key: [*self._entry(key).glob(f"*/{path.name}")] for key in keys}
        if gone := [key for key, folders in versions.items() if not folders]:
            raise DataError(f"The map of {gone[0]} was deleted. Run `map` again.")
        return [WeedMap(max(folders)) for folders in versions.values()]

    def _write(self, data: Path, path: Path) -> None:
        if not WeedMap(data).record_file.exists():
            fields = sorted(data.iterdir())
            for field in fields:
                with atomic_write(
                    self._entry(field.name) / str(self.resolve_save_version()) / self._filepath.name
                ) as own:
                    field.rename(own)
            (data / self.FIELDS).write_text(json.dumps([field.name for field in fields]))
        data.rename(path)

    def preview(self) -> ImagePreview:
        from weedsight.reports.maps import weeds_picture

        return image_preview(pictures.encoded(weeds_picture(self.load()[0])))
