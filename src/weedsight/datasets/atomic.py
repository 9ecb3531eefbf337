"""A version is written atomically. With kedro-datasets' files, a half-written one would load as the latest."""

from abc import abstractmethod
from pathlib import Path, PurePosixPath
from typing import Any

from kedro.io import AbstractVersionedDataset, Version

from weedsight.core.files import atomic_write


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
