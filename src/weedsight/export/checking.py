"""This module exports a model, and keeps only the files that score as the original does on held-out images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.runtimes import Runtime
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.export.graphs import depth_of, write_float
from weedsight.export.quantising import write_int8
from weedsight.models import networks
from weedsight.tasks.evaluation import held_out
from weedsight.tasks.loading import task_of

CALIBRATION_PIXELS, CALIBRATION_SIDE = 8e6, 512


class OnnxRuntime:
    """This runs an exported file, and answers as any other runtime does."""

    name, resizes_itself = "onnxruntime on cpu", True

    def __init__(self, path: Path, card: Card) -> None:
        self.session, self.card = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), card

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        outputs = self.session.run(None, {"pixels": np.ascontiguousarray(pixels, depth_of(self.card))})
        return task_of(self.card.task).from_onnx(outputs)


@dataclass(frozen=True)
class Export:
    """This reports on a file, which is gone unless `kept`. `lost` is the worse drop in main score or weeds found."""

    file: str
    score: str
    original: float | None
    exported: float | None
    lost: float
    megabytes: float
    kept: bool


def export(model: SavedModel, quality: Quality, images: Manifest, stem: Path, most_loss: float) -> list[Export]:
    """Write `stem`.onnx and `stem`.int8.onnx. Like is compared with like: one pass, no flips and no second stage."""
    card = model.card.with_network(quality, flips=False).model_copy(update={"second_stage": False})
    model, learned = SavedModel(model.folder, card, model.name), images.table["digest"].isin(card.learned_from)
    task = task_of(card.task)
    test = ModelImages(task.scorable(held_out(images, card), card), card)
    known = ModelImages(task.scorable(images.where(learned), card), card) if learned.any() else test
    paths = stem.with_name(f"{stem.name}.onnx"), stem.with_name(f"{stem.name}.int8.onnx")
    write_float(model, quality, paths[0])
    write_int8(paths[0], _calibration_images(known), paths[1])

    def scores(runtime: Runtime) -> dict[str, Any]:
        return task(model, quality, lambda _: runtime).score(test).scores

    original = scores(TorchRuntime(networks.load(model, quality), card, exact=True))
    main, results = task.main_scores[0], []
    for path in paths:
        ours = scores(OnnxRuntime(path, card))
        lost = max((original.get(key) or 0) - (ours.get(key) or 0) for key in (main, "weeds_found"))
        megabytes, kept = path.stat().st_size / 1e6, lost <= most_loss
        results.append(Export(path.name, main, original[main], ours[main], lost, megabytes, kept))
        if not kept:
            path.unlink()
    return results


def _calibration_images(images: ModelImages) -> list[np.ndarray]:
    side = images.card.resize or min(images.card.image_side, CALIBRATION_SIDE)
    chosen = np.random.default_rng(0).permutation(len(images))[: max(int(CALIBRATION_PIXELS / side**2), 4)]
    part = (slice(None if images.card.resize else CALIBRATION_SIDE),) * 2
    return [np.ascontiguousarray(images.pixels(index)[part], depth_of(images.card)) for index in chosen]
