from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.pipeline import augmenting, prepared
from weedsight.pipelines.swnet_ablation import nodes


def create_pipeline() -> Pipeline:
    steps = [
        augmenting("swnet_ablation"),
        Node(nodes.train_arms, ["training_images", "parameters"], "scores", name="train_arms"),
        Node(nodes.report, ["train_val_test_sets", "scores", "parameters"], ["report", "metrics"], name="write_report"),
    ]
    return prepared("swnet_ablation", steps)
