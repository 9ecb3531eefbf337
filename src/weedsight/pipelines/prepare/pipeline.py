from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare import nodes


def bound(function: Callable[..., Any], pipeline: str) -> Callable[..., Any]:
    """A shared node's function, for one pipeline."""
    return update_wrapper(partial(function, pipeline=pipeline), function)


def augmenting(pipeline: str, images: str = "split", result: str = "augmented") -> Node:
    return Node(bound(nodes.augment, pipeline), [images, "restorer", "parameters"], result, name=f"augment_{images}")


def prepared(pipeline: str, steps: list[Node]) -> Pipeline:
    """A pipeline whose `steps` follow the shared ingest, split and GAN."""
    shared = [
        Node(bound(nodes.ingest, pipeline), "parameters", "images", name="ingest"),
        Node(nodes.split, ["images", "parameters"], "split", name="split_images"),
        Node(nodes.report_data, "split", "data_report", name="report_data"),
        Node(
            bound(nodes.train_gan, pipeline),
            ["split", "data_report", "parameters"],
            ["restorer", "restoration"],
            name="train_gan",
        ),
    ]
    return Pipeline([*shared, *steps], namespace=pipeline)
