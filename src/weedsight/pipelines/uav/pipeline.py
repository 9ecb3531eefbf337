from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.nodes import cut_plants
from weedsight.pipelines.prepare.pipeline import augmenting, prepared
from weedsight.pipelines.uav import nodes


def create_pipeline() -> Pipeline:
    trained = ["classifier", "detector"]
    steps = [
        Node(cut_plants, "split", "plants", name="cut_plants"),
        augmenting("uav", "plants", "augmented_plants"),
        augmenting("uav"),
        Node(
            nodes.train_classifier, ["split", "augmented_plants", "parameters"], "classifier", name="train_classifier"
        ),
        Node(nodes.train_detector, ["augmented", "classifier", "parameters"], "detector", name="train_detector"),
        Node(nodes.evaluate, ["split", "plants", *trained], "evaluation", name="evaluate"),
        Node(
            nodes.register,
            ["augmented", "augmented_plants", *trained, "evaluation", "parameters"],
            "version",
            name="register",
        ),
        Node(
            nodes.report,
            ["split", *trained, "evaluation", "restoration", "version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("uav", steps)
