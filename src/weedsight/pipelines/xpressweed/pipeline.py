from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.pipeline import augmenting, bound, prepared
from weedsight.pipelines.xpressweed import nodes


def few_labels(pipeline: str) -> list[Node]:
    """The steps up to training, which the comparison shares."""
    return [
        Node(bound(nodes.make_collages, pipeline), "parameters", "leaf_collages", name="make_collages"),
        Node(nodes.cut_patches, ["train_val_test_sets", "parameters"], "patches", name="cut_patches"),
    ]


def create_pipeline() -> Pipeline:
    steps = [
        *few_labels("xpressweed"),
        augmenting("xpressweed", "patches"),
        Node(
            nodes.train_prior,
            ["leaf_collages", "data_report", "parameters"],
            "leaf_texture_model",
            name="learn_leaf_textures",
        ),
        Node(nodes.adapt, ["training_images", "leaf_texture_model", "parameters"], "model", name="learn_field_weeds"),
        Node(nodes.evaluate, ["patches", "model"], "scores", name="evaluate"),
        Node(
            nodes.register,
            ["train_val_test_sets", "training_images", "leaf_texture_model", "model", "scores", "parameters"],
            "model_version",
            name="register",
        ),
        Node(
            nodes.report,
            ["patches", "leaf_texture_model", "model", "scores", "sharpening_scores", "model_version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("xpressweed", steps)
