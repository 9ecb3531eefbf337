from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.map import nodes


def create_pipeline(trained: str | None = None) -> Pipeline:
    """`trained` is the dataset that names a model registered earlier in the same run."""
    earlier = ["version"] if trained else []
    steps = [
        Node(nodes.map_field, ["parameters", *earlier], "weed_map", name="map_field"),
        Node(nodes.report, "weed_map", ["report", "metrics"], name="write_report"),
    ]
    return Pipeline(steps, namespace="map", inputs={"version": trained} if trained else None)
