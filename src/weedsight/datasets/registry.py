"""These datasets read models from MLflow's registry, add versions to it, and move its aliases."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
from kedro.io import AbstractDataset

from weedsight.app import registry
from weedsight.app.champions import ChampionChange
from weedsight.core.card import SavedModel
from weedsight.datasets.atomic import AtomicDataset, TablePreview, table_preview
from weedsight.datasets.sources import InputDataset


class ModelReferenceDataset(InputDataset):
    """It loads the model that a `reference` names, as `name/version`, `name@alias` or a folder; with none, None."""

    def load(self) -> SavedModel | None:
        return registry.fetch(str(name), self.workspace.root) if (name := self.settings["reference"]) else None


class ModelChoiceDataset(InputDataset):
    """It loads a `ModelChoice`, since the model that stands in for a missing `reference` depends on the data."""

    def load(self) -> registry.ModelChoice:
        return registry.ModelChoice((name := self.settings["reference"]) and str(name), self.workspace.root)


class TaggedVersionsDataset(InputDataset):
    """It loads, by the value of a `tag`, a function that opens the newest version of `name` with that value."""

    def load(self) -> dict[str, Callable[[], SavedModel]]:
        versions, tag = mlflow.MlflowClient().search_model_versions, self.settings["tag"]
        found = versions(f"name LIKE '%{self.settings['name']}'", order_by=["version_number"])
        names = {one.tags[tag]: f"{one.name}/{one.version}" for one in found if tag in one.tags}
        return {value: partial(registry.fetch, name, self.workspace.root) for value, name in names.items()}


class ModelVersionDataset(AtomicDataset):
    """It holds models by their role. Saving registers those that are a `NewVersion`, and records each one's name."""

    def __init__(self, output: str, **options: Any) -> None:
        super().__init__(**options)
        self._output, self._opened = Path(output), dict[str, SavedModel]()

    def _read(self, path: Path) -> dict[str, SavedModel]:
        names = {role: name for role, name in json.loads(path.read_bytes()).items() if isinstance(name, str)}
        self._opened |= {name: registry.fetch(name, self._output) for name in set(names.values()) - set(self._opened)}
        return {role: self._opened[name] for role, name in names.items()}

    def _write(self, data: Mapping[str, SavedModel | registry.NewVersion], path: Path) -> None:
        new = {id(one): one for one in data.values() if isinstance(one, registry.NewVersion)}
        names = {key: registry.register(one) for key, one in new.items()}
        self._opened |= {one.name: one for one in data.values() if isinstance(one, SavedModel)}
        path.write_text(json.dumps({role: names.get(id(one), one.name) for role, one in data.items()}, indent=2))

    def preview(self) -> TablePreview:
        return table_preview(["Role", "Version"], list(json.loads(self.path.read_bytes()).items()))


class ChampionDataset(AbstractDataset[ChampionChange, None]):
    """Saving a change moves the alias `champion`."""

    def __init__(self, metadata: dict[str, Any] | None = None) -> None:
        self.metadata = metadata

    def load(self) -> None:
        raise NotImplementedError("A champion is loaded as a model.")

    def save(self, data: ChampionChange) -> None:
        data.apply()

    def _describe(self) -> dict[str, Any]:
        return {}
