from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.fetch import nodes


def create_pipeline() -> Pipeline:
    step = Node(nodes.fetch, "parameters", ["report", "metrics"], name="download_potato_set")
    return Pipeline([step], namespace="fetch")
