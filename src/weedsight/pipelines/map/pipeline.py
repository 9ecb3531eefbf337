from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.map import nodes


def create_pipeline(trained: str | None = None) -> Pipeline:
    """`trained` is the dataset that names a model registered earlier in the same run."""
    earlier = ["trained"] if trained else []
    steps = [
        Node(nodes.choose_model, ["parameters", *earlier], "model_version", name="choose_model"),
        Node(nodes.map_fields, ["model_version", "parameters"], "weed_map", name="map_field"),
        Node(nodes.report, ["weed_map", "parameters"], ["report", "metrics"], name="write_report"),
    ]
    return Pipeline(steps, namespace="map", inputs={"trained": trained} if trained else None)
