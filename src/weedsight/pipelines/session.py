"""A session picks the graph that fits the run's parameters, and refuses a parameter that the graph would pass over."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import mlflow
from kedro.framework.context import KedroContext
from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.io import DatasetError

from weedsight.app.parameters import Parameters
from weedsight.core.workspace import Workspace
from weedsight.data import s3
from weedsight.errors import ParameterError, WeedsightError
from weedsight.pipelines.wiring import parameters_of

WITH_GAN, ON_FALLOW = "_with_gan", "_on_fallow"
"""A pipeline may have a second graph with such an ending, which runs where the GAN is on, or `crop` is `none`."""
_SECOND_GRAPHS = (WITH_GAN, ON_FALLOW)
_IDLE = {
    "rows": {"least_weed"},
    "marks": {"least_weed", "row_spacing"},
    "none": {"row_spacing", "base", "scout", "minutes"},
}
"""With each kind of `crop`, `scout` has no use for these parameters."""


class Context(KedroContext):
    """It checks all parameters together, in place of Kedro's check of each against a node's type hints."""

    @property
    def params(self) -> dict[str, Any]:
        return self.config_loader["parameters"]

    @cached_property
    def checked_params(self) -> Parameters:
        return Parameters.checked(self.params)


class Session(KedroSession):
    _context: Any = None

    def load_context(self) -> Context:
        self._context = self._context or super().load_context()
        return self._context

    def run(self, pipeline_name: str | None = None, pipeline_names: list[str] | None = None, **options: Any) -> Any:  # type: ignore[override]
        context, names = self.load_context(), [pipeline_name] if pipeline_name else pipeline_names or ["__default__"]
        parameters, typed = context.checked_params, context.config_loader.runtime_params
        if unknown := [name for name in names if name not in pipelines or name.endswith(_SECOND_GRAPHS)]:
            known = ", ".join(_plain_names())
            raise ParameterError(f"There is no pipeline `{unknown[0]}` to run, only {known}. `gan=1,2` adds the GAN.")
        given = [name for name, value in typed.items() if value is not None]
        if names == ["__default__"] and _needs_scouting(parameters, given):
            names = ["scout", "prescribe"]
        _refuse_unused(given, names)
        if (readers := {"plots", "compare"} & set(names)) and {"map", "scout", "__default__"} & set(names):
            raise ParameterError(f"`{min(readers)}` reads finished maps. Map in one run, and run it in the next.")
        if "scout" in names and (idle := sorted(_IDLE[parameters.crop].intersection(given))):
            raise ParameterError(f"crop={parameters.crop} does not use `{idle[0]}`. Leave one of the two out.")
        is_callers_run = mlflow.active_run() is not None
        try:
            return super().run(pipeline_names=[_graph(name, parameters) for name in names], **options)
        except KeyboardInterrupt:  # No hook hears of it, and a run left open would take in a notebook's next.
            if not is_callers_run:
                mlflow.end_run("KILLED")
            raise
        except DatasetError as error:  # Kedro wraps whatever a dataset raises.
            cause: BaseException | None = error
            while isinstance(cause, DatasetError):
                cause = cause.__cause__
            if isinstance(cause, WeedsightError):
                raise cause from None
            raise


def _graph(name: str, parameters: Parameters) -> str:
    has_gan = bool(parameters.uav.gan if name == "uav" else parameters.gan)
    endings = [WITH_GAN] * has_gan + [ON_FALLOW] * (parameters.crop == "none")
    return next((name + ending for ending in endings if name + ending in pipelines), name)


def _needs_scouting(parameters: Parameters, given: list[str]) -> bool:
    """Tell whether plain `kedro run` is given flights without labels, or is told how to scout them."""
    if parameters.marks or parameters.row_spacing or parameters.crop != "rows" or "crop" in given:
        return True
    if not parameters.source:
        return False
    from weedsight.data.sources.field_tiles import are_unlabelled_flights

    source = s3.local_path(parameters.source, Workspace(parameters.output).cache)
    s3.refresh(source, as_flights=False)
    return are_unlabelled_flights(source, [parameters.boundary, *(parameters.no_spray or ())])


def _plain_names() -> list[str]:
    return [name for name in pipelines if not name.endswith(("_", *_SECOND_GRAPHS))]


def _used_by(name: str) -> set[str]:
    graphs = (pipelines[name + ending] for ending in ("", *_SECOND_GRAPHS) if name + ending in pipelines)
    used = {"output", "seed", "device", *(one.partition(".")[0] for graph in graphs for one in parameters_of(graph))}
    return used | ({"gan"} if "uav" in used else set())  # It reaches `uav` as `uav.gan`.


def _refuse_unused(given: Iterable[str], names: list[str]) -> None:
    causes = [
        f"`{key}`, which is for {', '.join(name for name in _plain_names() if key in _used_by(name))}"
        for key in sorted(set(given).difference(*map(_used_by, names)))
    ]
    if causes:
        raise ParameterError(f"This run does not use {'; nor '.join(causes)}. Leave it out, or give it to such a run.")
