"""These hooks check a run before it starts, record it in MLflow, and point out its results."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path, PurePath
from typing import Any

import mlflow
from filelock import FileLock
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Node, Pipeline

from weedsight.app import places, store, tracking
from weedsight.core.hardware import best_device, choose_device
from weedsight.core.workspace import Workspace
from weedsight.datasets.atomic import AtomicDataset
from weedsight.errors import ParameterError
from weedsight.pipelines.copying import copy_newest
from weedsight.pipelines.session import Context
from weedsight.pipelines.wiring import parameters_of

with warnings.catch_warnings(record=True):  # MLflow finds fault with a class of this plugin, past every filter.
    import kedro_mlflow.mlflow  # noqa: F401

log = logging.getLogger(__name__)


class RunHooks:
    @hook_impl(wrapper=True)
    def after_context_created(self, context: Context) -> Iterator[None]:
        """Make the store around kedro-mlflow's hook, since two first runs at once would break a new SQLite file."""
        self.parameters = context.checked_params
        self.workspace = Workspace(self.parameters.output)
        choose_device(self.parameters.device)
        (folder := self.workspace.root / places.STORE).mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(folder / places.LOCK)
        with self.lock:
            store.make_ready(self.workspace.root)
            return (yield)

    @hook_impl(wrapper=True)
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> Iterator[None]:
        """Check the run. Once kedro-mlflow has started it, name it and log the parameters that its nodes take."""
        names, used = _names_in(pipeline), parameters_of(pipeline)
        self.outputs, self.catalog, self.newest = pipeline.all_outputs(), catalog, list[Path]()
        self._refuse_what_would_fail_later(names, pipeline, catalog)
        with self.lock:
            self.presence = self.workspace.announce_run()
        result = yield
        source = f" on {PurePath(self.parameters.source or 'the sample').name}" * ("source" in used)
        tracking.name_run("+".join(run_params["pipeline_names"]), "+".join(names) + source)
        values = tracking.flat(self.parameters.model_dump(mode="json", exclude={"model"}))
        prefixes = tuple(f"{name}." for name in (*used, "device"))
        tracking.log_parameters({key: value for key, value in values.items() if f"{key}.".startswith(prefixes)})
        return result

    def _refuse_what_would_fail_later(self, names: list[str], pipeline: Pipeline, catalog: DataCatalog) -> None:
        source, recipes = self.parameters.source, self.parameters.recipes()
        if self.parameters.device not in (None, "cpu"):
            best_device()
        if source and {"swnet", "map"} <= set(names):
            from weedsight.data.sources.ingest import is_field

            if (path := catalog.load("source_flight").path).exists() and not is_field(path):
                raise ParameterError("Plain `kedro run` needs an orthomosaic. For photos, add --pipeline=swnet.")
        if source and "prescribe" in names and not self.parameters.rate:
            self.parameters.rates(catalog.load("source_flight").is_synthetic)
        for name in sorted(name for name in pipeline.inputs() if not catalog.exists(name)):
            cause = f"{self.workspace.root} holds no {name} for {source or 'the sample field'}."
            raise ParameterError(f"{cause} Run --pipeline={name.partition('.')[0]} on it first.")
        for recipe in (recipe for name in names for recipe in recipes.get(name, ())):
            from weedsight.models.networks import checked

            for architecture in recipe.architectures:
                checked(architecture, recipe.task)

    @hook_impl(tryfirst=True)
    def before_node_run(self, node: Node, inputs: dict[str, Any]) -> dict[str, Any]:
        """Give a node its checked parameters. Hide them from kedro-mlflow, which would log each as a Python dump."""
        log.info("%s", node.name)
        names = [name for name in node.inputs if name.startswith("params:")]
        for name in names:
            inputs.pop(name, None)
        checked = {name: attrgetter(name.removeprefix("params:"))(self.parameters) for name in names}
        return checked | {name: self.workspace for name in names if name == "params:output"}

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, data: Any) -> None:
        pipeline, _, part = dataset_name.partition(".")
        if part in ("report", "data_report"):
            mlflow.log_text(data, f"{pipeline if part == 'report' else 'data'}.html")
        if part == "metrics":  # It is a pipeline's last result.
            with self.lock:
                self.newest += copy_newest(pipeline, self.outputs, self.catalog, self.workspace.root)

    @hook_impl
    def on_pipeline_error(self) -> None:
        self.presence.release()

    @hook_impl
    def after_pipeline_run(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self.results: dict[str, list[Path]] = {}
        for name in (output for node in pipeline.nodes for output in node.outputs):
            if isinstance(dataset := catalog.get(name), AtomicDataset) and (title := dataset.metadata.get("announce")):
                self._announce(title, filter(_has_content, dataset.paths))
        self._announce("Newest results", dict.fromkeys(self.newest))
        for cleanup in self.workspace.cleanups:
            cleanup()
        self.presence.release()

    def _announce(self, title: str, paths: Iterable[Path]) -> None:
        for path in paths:
            self.results.setdefault(title, []).append(path)
            print(f"{title}: {path}")


def _names_in(pipeline: Pipeline) -> list[str]:
    return list(dict.fromkeys(str(node.namespace) for node in pipeline.nodes))


def _has_content(path: Path) -> bool:
    return path.is_file() or any(path.iterdir())
