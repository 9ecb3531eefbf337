from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.pipeline import prepared
from weedsight.pipelines.swnet import nodes


def create_pipeline() -> Pipeline:
    steps = [
        Node(nodes.train, ["split", "data_report", "parameters"], "full_model", name="train"),
        Node(nodes.distil, ["split", "full_model", "parameters"], "model", name="distil"),
        Node(nodes.evaluate, ["split", "model"], "evaluation", name="evaluate"),
        Node(nodes.register, ["split", "model", "evaluation", "parameters"], "version", name="register"),
        Node(nodes.report, ["split", "model", "evaluation", "version"], ["report", "metrics"], name="write_report"),
    ]
    return prepared("swnet", steps)
