from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.predict import nodes


def create_pipeline() -> Pipeline:
    steps = [
        Node(nodes.ingest, "parameters", "images", name="read_images"),
        Node(
            nodes.predict,
            ["images", "parameters"],
            ["predictions", "labels_to_correct", "report", "metrics"],
            name="predict_photos",
        ),
    ]
    return Pipeline(steps, namespace="predict")
