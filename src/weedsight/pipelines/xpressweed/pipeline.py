from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.pipeline import augmenting, bound, prepared
from weedsight.pipelines.xpressweed import nodes


def few_labels(pipeline: str) -> list[Node]:
    """The steps up to training, which the comparison shares."""
    return [
        Node(bound(nodes.make_collages, pipeline), "parameters", "collages", name="make_collages"),
        Node(nodes.cut_patches, ["split", "parameters"], "patches", name="cut_patches"),
    ]


def create_pipeline() -> Pipeline:
    steps = [
        *few_labels("xpressweed"),
        augmenting("xpressweed", "patches"),
        Node(nodes.train_prior, ["collages", "data_report", "parameters"], "prior", name="train_prior"),
        Node(nodes.adapt, ["augmented", "prior", "parameters"], "model", name="adapt"),
        Node(nodes.evaluate, ["patches", "model"], "evaluation", name="evaluate"),
        Node(
            nodes.register,
            ["split", "augmented", "prior", "model", "evaluation", "parameters"],
            "version",
            name="register",
        ),
        Node(
            nodes.report,
            ["patches", "prior", "model", "evaluation", "restoration", "version"],
            ["report", "metrics"],
            name="write_report",
        ),
    ]
    return prepared("xpressweed", steps)
