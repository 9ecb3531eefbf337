"""The parameters that each pipeline uses. One that a run would pass over is a mistake of its user."""

from collections.abc import Iterable

from weedsight.errors import ParameterError
from weedsight.spraying.settings import PrescriptionSettings

_EVERY_RUN = {"output", "seed"}
_TRAINING = {"source", "test", "base", "minutes", "gan", "restorer", "split", "pixel_size"}
_METHODS = {"swnet": set(), "ccnn": set(), "uav": set(), "xpressweed": {"leaves", "prior"}}
USED = {
    **{method: {*_TRAINING, *own, method} for method, own in _METHODS.items()},
    **{f"{method}_ablation": {*_TRAINING, *own, method, f"{method}_ablation"} for method, own in _METHODS.items()},
    "evaluate": {"source", "test", "model", "quality", "pixel_size"},
    "predict": {"source", "model", "quality", "pixel_size", "overrule", "label_format", "pick", "tile_size"},
    "map": {"source", "model", "quality", "pixel_size", "overrule", "cluster", "boundary"},
    "prescribe": {"source", "overrule", *PrescriptionSettings.model_fields},
    "promote": {"source", "test", "model", "pixel_size", "margin"},
    "rollback": {"model"},
    "export": {"source", "test", "model", "quality", "export"},
    "tiles": {"source", "tile_size"},
    "fetch": {"repository"},
    "prune": {"keep"},
}


def refuse_unused(given: Iterable[str], pipelines: Iterable[str]) -> None:
    """Stop where a parameter was `given` for this run, but none of its `pipelines` uses it."""
    pipelines = sorted(pipelines)
    used = _EVERY_RUN.union(*(USED[pipeline] for pipeline in pipelines))
    if {"swnet", "map"} <= set(pipelines):  # It maps with the model that it trains.
        used.remove("model")
    causes = [
        f"`{name}`, which is for {', '.join(pipeline for pipeline, own in USED.items() if name in own)}"
        for name in given
        if name not in used
    ]
    if causes:
        raise ParameterError(
            f"This run ({', '.join(pipelines)}) does not use {'; nor '.join(causes)}. "
            "Leave it out, or give it to such a run."
        )
