from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare import nodes


def bound(function: Callable[..., Any], pipeline: str) -> Callable[..., Any]:
    """A shared node's function, for one pipeline."""
    return update_wrapper(partial(function, pipeline=pipeline), function)


def augmenting(pipeline: str, images: str = "train_val_test_sets", result: str = "training_images") -> Node:
    return Node(
        bound(nodes.augment, pipeline),
        [images, "image_sharpener", "parameters"],
        result,
        name=f"add_copies_to_{result}",
    )


def prepared(pipeline: str, steps: list[Node]) -> Pipeline:
    """A pipeline whose `steps` follow the shared ingest, split and GAN."""
    shared = [
        Node(bound(nodes.ingest, pipeline), "parameters", "images", name="read_images"),
        Node(nodes.split, ["images", "parameters"], "train_val_test_sets", name="split_images"),
        Node(nodes.report_data, "train_val_test_sets", "data_report", name="report_data"),
        Node(
            bound(nodes.train_gan, pipeline),
            ["train_val_test_sets", "data_report", "parameters"],
            ["image_sharpener", "sharpening_scores"],
            name="train_gan",
        ),
    ]
    return Pipeline([*shared, *steps], namespace=pipeline)
