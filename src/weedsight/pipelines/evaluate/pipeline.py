from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.evaluate import nodes


def create_pipeline() -> Pipeline:
    steps = [
        Node(nodes.ingest, "parameters", "images", name="read_images"),
        Node(nodes.evaluate, ["images", "parameters"], "scores", name="score"),
        Node(nodes.report, ["images", "scores"], ["report", "metrics"], name="write_report"),
    ]
    return Pipeline(steps, namespace="evaluate")
