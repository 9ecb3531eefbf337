from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.evaluate import nodes


def create_pipeline() -> Pipeline:
    steps = [
        Node(nodes.ingest, "parameters", "images", name="ingest"),
        Node(nodes.evaluate, ["images", "parameters"], "evaluation", name="score"),
        Node(nodes.report, ["images", "evaluation"], ["report", "metrics"], name="write_report"),
    ]
    return Pipeline(steps, namespace="evaluate")
