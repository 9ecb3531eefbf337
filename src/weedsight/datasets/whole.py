"""Kedro takes the newest path for the latest version, half-written or not. These write elsewhere, then rename."""

from abc import abstractmethod
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from kedro.io import AbstractDataset, AbstractVersionedDataset, Version

from weedsight.files import whole

if TYPE_CHECKING:
    from weedsight.sources.manifest import Manifest


class WholeDataset(AbstractVersionedDataset[Any, Any]):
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

    def load(self) -> Any:
        return self._read(self.path)

    def save(self, data: Any) -> None:
        with whole(Path(self._get_save_path())) as path:
            self._write(data, path)
        if self._version:  # This run goes on with what it saved, whatever another run saves meanwhile.
            self._version = Version(self.resolve_save_version(), self.resolve_save_version())

    def _exists(self) -> bool:
        return self.path.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath, "version": self._version}


class WholeFileDataset(WholeDataset):
    """Any single-file dataset of kedro-datasets, named by `dataset`."""

    def __init__(self, dataset: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self._dataset = dataset

    def _at(self, path: Path) -> AbstractDataset[Any, Any]:
        return AbstractDataset.from_config(path.name, {**self._dataset, "filepath": str(path)})

    def _read(self, path: Path) -> Any:
        return self._at(path).load()

    def _write(self, data: Any, path: Path) -> None:
        self._at(path).save(data)


class FolderDataset(WholeDataset):
    """Saving moves a finished folder into the catalog; loading gives its path."""

    def _read(self, path: Path) -> Path:
        return path

    def _write(self, data: Path, path: Path) -> None:
        data.rename(path)


class ManifestDataset(WholeDataset):
    """A manifest as Parquet. `cache` is where its pixels are."""

    def __init__(self, cache: str, **options: Any) -> None:
        super().__init__(**options)
        self._cache = Path(cache)

    def _read(self, path: Path) -> "Manifest":
        from weedsight.sources.manifest import Manifest

        return Manifest.read(path, self._cache)

    def _write(self, data: "Manifest", path: Path) -> None:
        data.write(path)
