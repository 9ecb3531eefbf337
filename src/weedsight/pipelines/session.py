"""A session picks the graph that fits the run's parameters, and refuses a parameter that the graph would pass over."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from kedro.framework.context import KedroContext
from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.io import DatasetError

from weedsight.app.parameters import Parameters
from weedsight.errors import ParameterError, WeedsightError
from weedsight.pipelines.wiring import parameters_of

WITH_GAN = "_with_gan"
"""A pipeline that trains has a second graph with this ending, which runs where the GAN is on."""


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
        parameters, given = context.checked_params, context.config_loader.runtime_params
        if unknown := [name for name in names if name not in pipelines or name.endswith(WITH_GAN)]:
            known = ", ".join(name for name in pipelines if not name.endswith(("_", WITH_GAN)))
            raise ParameterError(f"There is no pipeline `{unknown[0]}` to run, only {known}. `gan=1,2` adds the GAN.")
        _refuse_unused([name for name, value in given.items() if value is not None], names)
        has_gan = {name: bool(parameters.uav.gan if name == "uav" else parameters.gan) for name in names}
        graphs = [name + WITH_GAN * (on and name + WITH_GAN in pipelines) for name, on in has_gan.items()]
        try:
            return super().run(pipeline_names=graphs, **options)
        except DatasetError as error:  # Kedro wraps whatever a dataset raises.
            cause: BaseException | None = error
            while isinstance(cause, DatasetError):
                cause = cause.__cause__
            if isinstance(cause, WeedsightError):
                raise cause from None
            raise


def _used_by(name: str) -> set[str]:
    used = {"output", "seed", *["gan", "restorer"] * (name + WITH_GAN in pipelines)}
    return used | {one.partition(".")[0] for one in parameters_of(pipelines[name])}


def _refuse_unused(given: Iterable[str], names: list[str]) -> None:
    plain = [name for name in pipelines if not name.endswith(("_", WITH_GAN))]
    causes = [
        f"`{key}`, which is for {', '.join(name for name in plain if key in _used_by(name))}"
        for key in sorted(set(given).difference(*map(_used_by, names)))
    ]
    if causes:
        raise ParameterError(f"This run does not use {'; nor '.join(causes)}. Leave it out, or give it to such a run.")
