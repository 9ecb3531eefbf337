"""Training jobs from a run's parameters."""

from typing import TYPE_CHECKING, Any

from weedsight.app import registry
from weedsight.app.parameters import Parameters
from weedsight.core.card import SavedModel

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest
    from weedsight.engine.job import Job


def base_of(parameters: Parameters) -> SavedModel | None:
    return registry.fetch(parameters.base, parameters.output) if parameters.base else None


def job(
    images: "Manifest",
    recipe: Any,
    parameters: Parameters,
    minutes: float | None,
    base: SavedModel | None,
    prior: SavedModel | None = None,
) -> "Job[Any]":
    from weedsight.engine.job import Job

    return Job(images, recipe, parameters.seed, minutes, base, parameters.work / "checkpoints", prior)


def of_restorer(split: "Manifest", parameters: Parameters) -> "Job[Any]":
    minutes = parameters.minutes and parameters.minutes * parameters.restorer.share
    return job(split.part("train"), parameters.restorer, parameters, minutes, None)


def forget(split: "Manifest", parameters: Parameters, *finished: "Job[Any]") -> None:
    """Drop a run's checkpoints, once nothing is left to resume."""
    for one in (of_restorer(split, parameters), *finished):
        one.forget()
