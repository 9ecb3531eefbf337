"""`task_of` chooses a model's task, and the other functions make that model ready to run."""

from importlib import import_module
from pathlib import Path

import numpy as np

from weedsight.checks.familiarity import with_known_plants
from weedsight.checks.light import light_doubts
from weedsight.checks.misfit import stop_unless_overruled
from weedsight.core.card import GRID, Quality, SavedModel
from weedsight.core.hardware import best_device, cores
from weedsight.data.model_images import ModelImages
from weedsight.data.model_input import band_positions, unit_gains
from weedsight.data.sources.manifest import Manifest
from weedsight.engine import runtimes
from weedsight.errors import ModelError
from weedsight.tasks.base import Task

PACKAGES = {"segment": "segmentation", "classify": "classification", "detect": "detection"}
"""Each task is the `TASK` in the file `task.py` of its package."""
FLIPS = 8
"""With flips, a network sees each image up to this many times."""


def task_of(name: str) -> type[Task]:
    if name not in PACKAGES:
        raise ModelError(f"There are no models to {name}, only to {', '.join(PACKAGES)}. Upgrade weedsight.")
    return import_module(f"{__package__}.{PACKAGES[name]}.task").TASK


def in_pytorch(model: SavedModel, quality: Quality = "best") -> Task:
    """Load a model into PyTorch, which needs no conversion."""
    from weedsight.engine.torch_runtime import TorchRuntime
    from weedsight.models.networks import load

    task = task_of(model.card.task)
    return task(model, quality, lambda part: TorchRuntime(load(part, quality), part.card, best_device()))


def in_fastest_runtime(
    model: SavedModel, quality: Quality, cache: Path, sample: np.ndarray, pixels: float = 0, streams: int = 1
) -> Task:
    """Load a model into the fastest runtime that gives its answers on a `sample` image. `pixels` is the work ahead."""

    def runtime_of(part: SavedModel) -> runtimes.Runtime:
        own = task_of(part.card.task)
        probe = own.probe(part.card, sample)
        return runtimes.fastest_runtime(part, quality, cache, probe, own.disagreement, pixels, streams)

    return task_of(model.card.task)(model, quality, runtime_of)


def for_scoring(model: SavedModel, quality: Quality, images: Manifest) -> Task:
    """Load a model for one pass over some images: converted where that pays, and else into PyTorch."""
    card, sizes = model.card, images.table[["width", "height"]].to_numpy(float)
    sizes = np.full_like(sizes, card.resize) if card.resize else np.ceil(sizes / GRID) * GRID
    pixels = sizes.prod(1).sum() * (FLIPS if card.networks[quality].flips else 1)
    if not runtimes.pays_to_convert(pixels, len(np.unique(sizes, axis=0))):
        return in_pytorch(model, quality)
    return in_fastest_runtime(model, quality, images.cache, ModelImages(images, card).pixels(0))


def ready_for(
    model: SavedModel, quality: Quality, images: Manifest, overrule: bool, in_parallel: bool = False
) -> tuple[Task, ModelImages, list[str]]:
    """Check that a model suits the bands and light of some images, and load it. Also return overruled doubts."""
    about, card = images.about, model.card
    positions = band_positions(model, about.bands, about.synthetic)
    median, std = (images.stack(key)[:, positions] * unit_gains(card, about.stated_scale) for key in ("median", "std"))
    doubts = light_doubts(card, [about.depths[at] for at in positions], median, std, about.pixel_size)
    stop_unless_overruled(doubts, overrule, "The source")
    own, pixels = ModelImages(images, card), (images.table["width"] * images.table["height"]).sum()
    streams = cores() if in_parallel and task_of(card.task).batch == 1 and len(images) >= 2 * cores() else 1
    return in_fastest_runtime(model, quality, images.cache, own.pixels(0), pixels, streams), own, doubts


def for_fields(model: SavedModel) -> SavedModel:
    """Return the model, or the part of it, that finds plants on open ground."""
    if not task_of((model := model.dense_form or model).card.task).finds_plants:
        detector = "uav-detector, which can have a classifier as its second stage"
        advice = f"Use {detector}; a `ccnn` that learned from outlines; or a segmenter."
        raise ModelError(f"{model.name} takes an image whole, and cannot find plants in a field. {advice}")
    return model


def ready_for_checks(model: SavedModel, cache: Path) -> SavedModel:
    """Add to an older card what the check on an input needs."""
    return with_known_plants(model, cache) if task_of(model.card.task).finds_plants else model
