from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.ccnn.pipeline import clean_plants
from weedsight.pipelines.ccnn_ablation import nodes
from weedsight.pipelines.prepare.pipeline import prepared


def create_pipeline() -> Pipeline:
    steps = [
        *clean_plants("ccnn_ablation"),
        Node(nodes.train_arms, ["split", "augmented_plants", "parameters"], "evaluation", name="train_arms"),
        Node(nodes.report, ["split", "evaluation", "cleaning"], ["report", "metrics"], name="write_report"),
    ]
    return prepared("ccnn_ablation", steps)
