from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.ccnn import nodes
from weedsight.pipelines.prepare.pipeline import augmenting, prepared


def clean_plants(pipeline: str) -> list[Node]:
    """The steps up to training, which the comparison shares."""
    return [
        Node(nodes.clean, ["split", "parameters"], ["cleaned", "cleaning"], name="clean"),
        Node(nodes.cut_plants, "cleaned", "plants", name="cut_plants"),
        augmenting(pipeline, "plants", "augmented_plants"),
    ]


def create_pipeline() -> Pipeline:
    steps = [
        *clean_plants("ccnn"),
        augmenting("ccnn", "cleaned"),
        Node(nodes.train, ["cleaned", "augmented_plants", "parameters"], "full_model", name="train"),
        Node(nodes.train_dense, ["augmented", "full_model", "parameters"], "model", name="train_dense_form"),
        Node(nodes.evaluate, ["cleaned", "plants", "model"], "evaluation", name="evaluate"),
        Node(
            nodes.register,
            ["split", "augmented", "augmented_plants", "model", "evaluation", "parameters"],
            "version",
            name="register",
        ),
        Node(
            nodes.report,
            ["split", "model", "evaluation", "cleaning", "restoration", "version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("ccnn", steps)
