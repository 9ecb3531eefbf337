from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prune import nodes


def create_pipeline() -> Pipeline:
    return Pipeline([Node(nodes.prune, "parameters", ["report", "metrics"], name="prune")], namespace="prune")
