from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.promote import nodes


def create_pipeline() -> Pipeline:
    steps = [
        Node(nodes.choose_models, "parameters", "rivals", name="choose_models"),
        Node(nodes.ingest, ["rivals", "parameters"], "images", name="read_images"),
        Node(nodes.compare, ["rivals", "images", "parameters"], "verdict", name="compare"),
        Node(nodes.decide, ["verdict", "images"], ["report", "metrics"], name="move_champion"),
    ]
    return Pipeline(steps, namespace="promote")
