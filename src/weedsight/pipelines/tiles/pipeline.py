from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.tiles import nodes


def create_pipeline() -> Pipeline:
    return Pipeline(
        [Node(nodes.cut, "parameters", ["tiles", "report", "metrics"], name="cut_tiles")], namespace="tiles"
    )
