from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.nodes import cut_plants
from weedsight.pipelines.prepare.pipeline import augmenting, prepared
from weedsight.pipelines.uav import nodes


def create_pipeline() -> Pipeline:
    trained = ["classifier", "detector"]
    steps = [
        Node(cut_plants, "train_val_test_sets", "single_plants", name="cut_plants"),
        augmenting("uav", "single_plants", "training_plants"),
        augmenting("uav"),
        Node(
            nodes.train_classifier,
            ["train_val_test_sets", "training_plants", "parameters"],
            "classifier",
            name="train_classifier",
        ),
        Node(nodes.train_detector, ["training_images", "classifier", "parameters"], "detector", name="train_detector"),
        Node(nodes.evaluate, ["train_val_test_sets", "single_plants", *trained], "scores", name="evaluate"),
        Node(
            nodes.register,
            ["training_images", "training_plants", *trained, "scores", "parameters"],
            "model_version",
            name="register",
        ),
        Node(
            nodes.report,
            ["train_val_test_sets", *trained, "scores", "sharpening_scores", "model_version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("uav", steps)
