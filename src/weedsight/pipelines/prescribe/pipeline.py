from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prescribe import nodes


def create_pipeline() -> Pipeline:
    step = Node(nodes.prescribe, ["weed_map", "parameters"], ["prescription", "report", "metrics"], name="zone_field")
    return Pipeline([step], namespace="prescribe", inputs={"weed_map": "map.weed_map"})
