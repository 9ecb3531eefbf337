from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.nodes import cut_plants
from weedsight.pipelines.prepare.pipeline import prepared
from weedsight.pipelines.uav_ablation import nodes


def create_pipeline() -> Pipeline:
    steps = [
        Node(cut_plants, "split", "plants", name="cut_plants"),
        Node(nodes.train_arms, ["split", "plants", "restorer", "parameters"], "evaluation", name="train_arms"),
        Node(nodes.report, ["split", "evaluation", "restoration"], ["report", "metrics"], name="write_report"),
    ]
    return prepared("uav_ablation", steps)
