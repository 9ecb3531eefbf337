"""A version is written atomically, so half of one never loads. kedro-viz tells a preview by its type's name."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NewType

from kedro.io import AbstractVersionedDataset, Version

from weedsight.core.files import atomic_write
from weedsight.reports.page import cell

ImagePreview = NewType("ImagePreview", str)
TablePreview = NewType("TablePreview", dict)
ROWS = 60


class AtomicDataset(AbstractVersionedDataset[Any, Any]):
    def __init__(self, filepath: str, version: Version | None = None, metadata: dict[str, Any] | None = None) -> None:
        def versions(_pattern: str) -> list[str]:  # Kedro's pattern would misread brackets in `output`.
            return [str(path) for path in Path(filepath).glob(f"*/{Path(filepath).name}")]

        super().__init__(PurePosixPath(filepath), version, lambda path: Path(path).exists(), versions)
        self.metadata = metadata or {}

    @abstractmethod
    def _read(self, path: Path) -> Any: ...

    @abstractmethod
    def _write(self, data: Any, path: Path) -> None: ...

    @property
    def path(self) -> Path:
        return Path(self._get_load_path())

    @property
    def paths(self) -> list[Path]:
        """List the paths that a run prints."""
        return [self.path]

    def load(self) -> Any:
        return self._read(self.path)

    def save(self, data: Any) -> None:
        with atomic_write(Path(self._get_save_path())) as path:
            self._write(data, path)
        if self._version:  # This run goes on with what it saved, whatever another run saves meanwhile.
            self._version = Version(self.resolve_save_version(), self.resolve_save_version())

    def _exists(self) -> bool:
        return self.path.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath, "version": self._version}


def table_preview(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> TablePreview:
    data = [[cell(value) for value in row] for row in rows[:ROWS]]
    return TablePreview({"index": list(range(len(data))), "columns": list(columns), "data": data})


def image_preview(uri: str) -> ImagePreview:
    return ImagePreview(uri.partition(",")[2])
