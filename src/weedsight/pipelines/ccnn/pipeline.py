from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.ccnn import nodes
from weedsight.pipelines.prepare.pipeline import augmenting, prepared


def clean_plants(pipeline: str) -> list[Node]:
    """The steps up to training, which the comparison shares."""
    return [
        Node(nodes.clean, ["train_val_test_sets", "parameters"], ["clean_images", "images_left_out"], name="clean"),
        Node(nodes.cut_plants, "clean_images", "single_plants", name="cut_plants"),
        augmenting(pipeline, "single_plants", "training_plants"),
    ]


def create_pipeline() -> Pipeline:
    steps = [
        *clean_plants("ccnn"),
        augmenting("ccnn", "clean_images"),
        Node(nodes.train, ["clean_images", "training_plants", "parameters"], "full_network", name="train"),
        Node(nodes.train_dense, ["training_images", "full_network", "parameters"], "model", name="train_dense_form"),
        Node(nodes.evaluate, ["clean_images", "single_plants", "model"], "scores", name="evaluate"),
        Node(
            nodes.register,
            ["train_val_test_sets", "training_images", "training_plants", "model", "scores", "parameters"],
            "model_version",
            name="register",
        ),
        Node(
            nodes.report,
            ["train_val_test_sets", "model", "scores", "images_left_out", "sharpening_scores", "model_version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("ccnn", steps)
