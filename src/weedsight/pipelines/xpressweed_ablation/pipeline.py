from kedro.pipeline import Node, Pipeline

from weedsight.pipelines.prepare.pipeline import prepared
from weedsight.pipelines.xpressweed.pipeline import few_labels
from weedsight.pipelines.xpressweed_ablation import nodes


def create_pipeline() -> Pipeline:
    steps = [
        *few_labels("xpressweed_ablation"),
        Node(
            nodes.train_arms, ["patches", "leaf_collages", "image_sharpener", "parameters"], "scores", name="train_arms"
        ),
        Node(nodes.report, ["patches", "scores"], ["report", "metrics"], name="write_report"),
    ]
    return prepared("xpressweed_ablation", steps)
