"""What happens around every run: parameters are checked, the store is made, and results are pointed out."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog, MemoryDataset
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from weedsight.app import places, running, store
from weedsight.app.parameters import SOURCES, Parameters
from weedsight.data import s3
from weedsight.datasets import AtomicDataset
from weedsight.errors import DataError, ParameterError
from weedsight.pipelines import usage

with warnings.catch_warnings(record=True):  # MLflow finds fault with a class of this plugin, past every filter.
    import kedro_mlflow.mlflow  # noqa: F401

_DEFAULT: tuple[Any, ...] = (None, [], ["__default__"])
log = logging.getLogger(__name__)


class RunHooks:
    @hook_impl(wrapper=True)
    def after_context_created(self, context: KedroContext) -> Iterator[None]:
        """Runs around kedro-mlflow's hook, since two first runs at once would break a new SQLite store."""
        self.parameters = Parameters.checked(context.config_loader["parameters"])
        self.given = [name for name, value in context.config_loader.runtime_params.items() if value is not None]
        located = context.config_loader["globals"] | context.config_loader.runtime_params
        for name, place in self.parameters.model_dump(include={"source", "test", "output"}).items():
            if places.absolute(located[name]) != places.absolute(place):
                raise ParameterError(f"Set `{name}` with --params or in globals.yml, where the catalog sees it too.")
        (folder := self.parameters.output / places.STORE).mkdir(parents=True, exist_ok=True)
        with FileLock(folder / places.LOCK):
            store.make_ready(self.parameters.output)
            return (yield)

    @hook_impl
    def after_catalog_created(self, catalog: DataCatalog) -> None:
        catalog["parameters"] = MemoryDataset(self.parameters, copy_mode="assign")

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog) -> None:
        """Refuse now what would otherwise fail after hours of work."""
        source, namespaces = self.parameters.source, {node.namespace for node in pipeline.nodes}
        # A part of a pipeline is taken up with the parameters of the whole.
        whole = namespaces | ({"swnet", "map", "prescribe"} if run_params["pipeline_names"] in _DEFAULT else set())
        usage.refuse_unused(self.given, filter(None, whole))
        self._refresh_mirror(namespaces)
        if source and {"swnet", "map"} <= namespaces:
            from weedsight.data.sources.ingest import is_field

            if source.exists() and not is_field(source):
                raise ParameterError(
                    "Plain `kedro run` needs a labelled orthomosaic. For photos, add --pipeline=swnet."
                )
        if source and "prescribe" in namespaces:
            from weedsight.data.sources.description import describe

            self.parameters.rates(describe(source).synthetic)
        for name in sorted(pipeline.inputs()):
            if not catalog.exists(name):
                place = s3.named(source) if source else "the sample field"
                raise ParameterError(
                    f"{self.parameters.output} holds no {name} for {place}. "
                    f"Run --pipeline={name.partition('.')[0]} on it first."
                )
        with FileLock(self.parameters.output / places.STORE / places.LOCK):
            self.presence = running.announce(self.parameters)

    def _refresh_mirror(self, namespaces: set[str | None]) -> None:
        for source in filter(None, (getattr(self.parameters, name) for name in SOURCES)):
            try:
                s3.refresh(source, as_flights=namespaces <= {"map", "prescribe", "tiles"})
            except DataError as error:
                if namespaces != {"prescribe"}:
                    raise
                log.warning("The flight is not at hand, so it is not checked against its map. %s", error)

    @hook_impl
    def on_pipeline_error(self) -> None:
        self.presence.release()

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        log.info("%s", node.name)

    @hook_impl
    def after_pipeline_run(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self.presence.release()
        self.results: dict[str, list[Path]] = {}
        for name in (output for node in pipeline.nodes for output in node.outputs):
            if isinstance(dataset := catalog.get(name), AtomicDataset) and (title := dataset.metadata.get("announce")):
                for path in filter(_has_content, dataset.paths):
                    self.results.setdefault(title, []).append(path)
                    print(f"{title}: {path}")


def _has_content(path: Path) -> bool:
    return path.is_file() or any(path.iterdir())
