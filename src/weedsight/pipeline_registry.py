"""The pipelines that `kedro run --pipeline=` knows."""

from kedro.pipeline import Pipeline

from weedsight.pipelines.ccnn import pipeline as ccnn
from weedsight.pipelines.ccnn_ablation import pipeline as ccnn_ablation
from weedsight.pipelines.evaluate import pipeline as evaluate
from weedsight.pipelines.export import pipeline as export
from weedsight.pipelines.map import pipeline as mapping
from weedsight.pipelines.predict import pipeline as predict
from weedsight.pipelines.prescribe import pipeline as prescribe
from weedsight.pipelines.prune import pipeline as prune
from weedsight.pipelines.swnet import pipeline as swnet
from weedsight.pipelines.swnet_ablation import pipeline as swnet_ablation
from weedsight.pipelines.tiles import pipeline as tiles
from weedsight.pipelines.uav import pipeline as uav
from weedsight.pipelines.uav_ablation import pipeline as uav_ablation
from weedsight.pipelines.xpressweed import pipeline as xpressweed
from weedsight.pipelines.xpressweed_ablation import pipeline as xpressweed_ablation


def register_pipelines() -> dict[str, Pipeline]:
    return {
        "__default__": swnet.create_pipeline() + mapping.create_pipeline("swnet.version") + prescribe.create_pipeline(),
        "swnet": swnet.create_pipeline(),
        "swnet_ablation": swnet_ablation.create_pipeline(),
        "xpressweed": xpressweed.create_pipeline(),
        "xpressweed_ablation": xpressweed_ablation.create_pipeline(),
        "ccnn": ccnn.create_pipeline(),
        "ccnn_ablation": ccnn_ablation.create_pipeline(),
        "uav": uav.create_pipeline(),
        "uav_ablation": uav_ablation.create_pipeline(),
        "evaluate": evaluate.create_pipeline(),
        "predict": predict.create_pipeline(),
        "export": export.create_pipeline(),
        "tiles": tiles.create_pipeline(),
        "map": mapping.create_pipeline(),
        "prescribe": prescribe.create_pipeline(),
        "prune": prune.create_pipeline(),
    }
