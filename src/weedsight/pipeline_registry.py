"""`kedro run --pipeline=` knows these pipelines."""

from importlib import import_module

from kedro.pipeline import Pipeline

from weedsight.pipelines.session import ON_FALLOW, WITH_GAN

METHODS = ("swnet", "xpressweed", "ccnn", "uav")
OTHERS = ("evaluate", "predict", "scout", "map", "prescribe", "promote", "export", "tiles", "fetch", "prune")
TRIALS = ("plots", "compare")


def register_pipelines() -> dict[str, Pipeline]:
    modules = {name: import_module(f"weedsight.pipelines.{name}") for name in (*METHODS, *OTHERS, *TRIALS)}
    pipelines = {name: module.create_pipeline() for name, module in modules.items()}
    pipelines |= {f"{name}_ablation": modules[name].create_ablation() for name in METHODS}
    pipelines["rollback"] = modules["promote"].create_rollback()
    pipelines["scout" + ON_FALLOW] = modules["scout"].create_pipeline(fallow=True)
    for name in METHODS:
        pipelines[name + WITH_GAN] = modules[name].create_pipeline(with_gan=True)
        if name != "uav":  # Its ablation always has the GAN.
            pipelines[f"{name}_ablation{WITH_GAN}"] = modules[name].create_ablation(with_gan=True)
    spraying = modules["map"].create_pipeline("swnet.model_version") + pipelines["prescribe"]
    return {f"__default__{ending}": pipelines[f"swnet{ending}"] + spraying for ending in ("", WITH_GAN)} | pipelines
