from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.rollback import nodes


def create_pipeline() -> Pipeline:
    step = Node(nodes.roll_back, "parameters", ["report", "metrics"], name="move_champion_back")
    return Pipeline([step], namespace="rollback")
