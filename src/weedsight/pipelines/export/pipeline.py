from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.export import nodes


def create_pipeline() -> Pipeline:
    return Pipeline(
        [Node(nodes.export, "parameters", ["onnx_files", "report", "metrics"], name="export")], namespace="export"
    )
