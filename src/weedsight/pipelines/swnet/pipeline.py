from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.pipeline import augmenting, prepared
from weedsight.pipelines.swnet import nodes


def create_pipeline() -> Pipeline:
    steps = [
        augmenting("swnet"),
        Node(nodes.train, ["augmented", "parameters"], "full_model", name="train"),
        Node(nodes.distil, ["augmented", "full_model", "parameters"], "model", name="distil"),
        Node(nodes.evaluate, ["split", "model"], "evaluation", name="evaluate"),
        Node(nodes.register, ["augmented", "model", "evaluation", "parameters"], "version", name="register"),
        Node(
            nodes.report,
            ["split", "model", "evaluation", "restoration", "version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("swnet", steps)
