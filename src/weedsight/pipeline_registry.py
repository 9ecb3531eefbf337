"""The pipelines that `kedro run --pipeline=` knows."""

from kedro.pipeline import Pipeline

from weedsight.pipelines.evaluate import pipeline as evaluate
from weedsight.pipelines.predict import pipeline as predict
from weedsight.pipelines.swnet import pipeline as swnet
from weedsight.pipelines.swnet_ablation import pipeline as swnet_ablation


def register_pipelines() -> dict[str, Pipeline]:
    return {
        "__default__": swnet.create_pipeline(),
        "swnet": swnet.create_pipeline(),
        "swnet_ablation": swnet_ablation.create_pipeline(),
        "evaluate": evaluate.create_pipeline(),
        "predict": predict.create_pipeline(),
    }
