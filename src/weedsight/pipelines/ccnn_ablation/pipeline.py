from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.ccnn.pipeline import clean_plants
from weedsight.pipelines.ccnn_ablation import nodes
from weedsight.pipelines.prepare.pipeline import prepared


def create_pipeline() -> Pipeline:
    steps = [
        *clean_plants("ccnn_ablation"),
        Node(nodes.train_arms, ["train_val_test_sets", "training_plants", "parameters"], "scores", name="train_arms"),
        Node(
            nodes.report,
            ["train_val_test_sets", "scores", "images_left_out"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("ccnn_ablation", steps)
