from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare import nodes

PREPARE = [
    Node(nodes.ingest, "parameters", "images", name="ingest"),
    Node(nodes.split, ["images", "parameters"], "split", name="split_images"),
    Node(nodes.report_data, "split", "data_report", name="report_data"),
]


def prepared(namespace: str, nodes: list[Node]) -> Pipeline:
    """A pipeline whose `nodes` follow the shared ingest and split."""
    return Pipeline([*PREPARE, *nodes], namespace=namespace)
