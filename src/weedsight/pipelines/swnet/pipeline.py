from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.pipeline import augmenting, prepared
from weedsight.pipelines.swnet import nodes


def create_pipeline() -> Pipeline:
    steps = [
        augmenting("swnet"),
        Node(nodes.train, ["training_images", "parameters"], "full_network", name="train"),
        Node(nodes.distil, ["training_images", "full_network", "parameters"], "model", name="train_light_network"),
        Node(nodes.evaluate, ["train_val_test_sets", "model"], "scores", name="evaluate"),
        Node(nodes.register, ["training_images", "model", "scores", "parameters"], "model_version", name="register"),
        Node(
            nodes.report,
            ["train_val_test_sets", "model", "scores", "sharpening_scores", "model_version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("swnet", steps)
