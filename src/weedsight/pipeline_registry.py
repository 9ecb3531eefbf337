"""The pipelines that `kedro run --pipeline=` knows: one for each folder of `pipelines` but `prepare`."""

from importlib import import_module

from kedro.pipeline import Pipeline

METHODS = ("swnet", "xpressweed", "ccnn", "uav")
OTHERS = ("evaluate", "predict", "map", "prescribe", "promote", "rollback", "export", "tiles", "fetch", "prune")


def register_pipelines() -> dict[str, Pipeline]:
    names = (*METHODS, *(f"{method}_ablation" for method in METHODS), *OTHERS)
    makers = {name: import_module(f"weedsight.pipelines.{name}.pipeline").create_pipeline for name in names}
    default = makers["swnet"]() + makers["map"]("swnet.model_version") + makers["prescribe"]()
    return {"__default__": default} | {name: make() for name, make in makers.items()}
