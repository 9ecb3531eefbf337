"""All pipelines share these ways of wiring nodes."""

from collections.abc import Callable, Iterable
from functools import partial, update_wrapper
from typing import Any

from kedro.pipeline import Node, Pipeline

SCORES, REPORT = ["scores", "score_sections"], ["report", "metrics"]
NAMED_BY = {
    "source_images": "source",
    "source_flight": "source",
    "test_images": "test",
    "leaf_photos": "leaves",
    "chosen_model": "model",
    "base_model": "base",
    "prior_model": "prior",
}
"""The catalog finds each of these inputs by a parameter."""


def params(*names: str) -> dict[str, str]:
    """Wire parameters to the arguments of the same names."""
    return {name: f"params:{name}" for name in names}


def bound(function: Callable[..., Any], **fixed: Any) -> Callable[..., Any]:
    """Fix some arguments of a node's function, and keep its name."""
    return update_wrapper(partial(function, **fixed), function)


def namespaced(name: str, nodes: Iterable[Node]) -> Pipeline:
    """Put nodes and their results under a name. Their inputs keep their own names, which all pipelines share."""
    inputs = (pipeline := Pipeline(nodes)).inputs()
    parameters = {one for one in inputs if one.startswith("params:")}
    return Pipeline(pipeline, namespace=name, inputs=inputs - parameters, parameters=parameters)


def parameters_of(pipeline: Pipeline) -> set[str]:
    """List the parameters that a pipeline's nodes and its inputs take."""
    names = {NAMED_BY[name] for name in pipeline.inputs() & NAMED_BY.keys()}
    return names | {name.removeprefix("params:") for name in pipeline.inputs() if name.startswith("params:")}
