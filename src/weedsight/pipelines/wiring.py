"""All pipelines share these ways of wiring nodes."""

from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any, Self

from kedro.pipeline import Node, Pipeline

from weedsight.core.card import SavedModel
from weedsight.mapping.notes import FieldNotes
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports.page import Section

SCORES, REPORT = ["scores", "score_sections"], ["report", "metrics"]
NAMED_BY = {"source_images": "source", "source_flight": "source", "test_images": "test", "leaf_photos": "leaves"}
NAMED_BY |= {"chosen_model": "model", "base_model": "base", "prior_model": "prior", "earlier_flight": "before"}
"""The catalog finds each of these inputs by a parameter."""
LABELLED = {"source": "source_images", "test": "test_images"}
Scored = tuple[dict[str, Any], list[Section]]
Reported = tuple[str, dict[str, Any]]
Models = dict[str, SavedModel]
Notes = Callable[[Path | str], FieldNotes]
NewestMap = Callable[[Path], WeedMap | None]


def params(*names: str) -> dict[str, str]:
    """Wire parameters to the arguments of the same names."""
    return {name: f"params:{name}" for name in names}


def bound(function: Callable[..., Any], **fixed: Any) -> Callable[..., Any]:
    """Fix some arguments of a node's function, and keep its name."""
    return update_wrapper(partial(function, **fixed), function)


class Graph:
    """It collects a pipeline's nodes. Their results lie under its name, and their inputs are shared by all."""

    def __init__(self, name: str) -> None:
        self.name, self._nodes = name, list[Node]()

    def add(self, function: Callable[..., Any], outputs: str | list[str], name: str = "", **inputs: str) -> Self:
        """Add a node, which by default has its function's name. `inputs` wire each argument to a dataset."""
        self._nodes.append(Node(function, inputs, outputs, name=name or function.__name__))
        return self

    def pipeline(self) -> Pipeline:
        inputs = (pipeline := Pipeline(self._nodes)).inputs()
        parameters = {one for one in inputs if one.startswith("params:")}
        return Pipeline(pipeline, namespace=self.name, inputs=inputs - parameters, parameters=parameters)


def parameters_of(pipeline: Pipeline) -> set[str]:
    """List the parameters that a pipeline's nodes and its inputs take."""
    names = {NAMED_BY[name] for name in pipeline.inputs() & NAMED_BY.keys()}
    return names | {name.removeprefix("params:") for name in pipeline.inputs() if name.startswith("params:")}
