from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.nodes import cut_plants
from weedsight.pipelines.prepare.pipeline import prepared
from weedsight.pipelines.uav_ablation import nodes


def create_pipeline() -> Pipeline:
    steps = [
        Node(cut_plants, "train_val_test_sets", "single_plants", name="cut_plants"),
        Node(
            nodes.train_arms,
            ["train_val_test_sets", "single_plants", "image_sharpener", "parameters"],
            "scores",
            name="train_arms",
        ),
        Node(
            nodes.report,
            ["train_val_test_sets", "scores", "sharpening_scores"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("uav_ablation", steps)
