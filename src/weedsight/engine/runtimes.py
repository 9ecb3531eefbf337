"""The fastest runtime that this machine has for a model, checked against the eager network."""

import logging
import platform
import shutil
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from weedsight.core.card import Card, Quality, SavedModel, TaskName
from weedsight.core.environment import __version__
from weedsight.core.files import fingerprint
from weedsight.core.hardware import best_device, cores
from weedsight.data.imagery.photos import resized
from weedsight.engine.tiling import TILE, padded
from weedsight.tasks.classification.predictor import BATCH, ClassificationPredictor
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.segmentation.predictor import Runtime, SegmentationPredictor

COMPILE_FROM = 2e9
"""Compiling for a GPU takes minutes, which pays from about this many pixels."""
MOST_MEAN_ERROR = 0.03
NEEDS_FLOAT32 = "float32"
"""A file beside a converted network whose answers bf16 changes too much."""
log = logging.getLogger(__name__)


class OpenVinoRuntime:
    """A converted network on the CPU, in bf16 where that has it. Each calling thread gets a request of its own."""

    name = "OpenVINO on cpu"

    def __init__(self, path: Path, streams: int = 1) -> None:
        import openvino

        self._core, self._path, self._streams = openvino.Core(), path, streams
        self._compiled, self._lock, self._local = lru_cache(8)(self._compile), threading.Lock(), threading.local()

    def _compile(self, shape: tuple[int, ...], depth: str) -> Any:
        import openvino

        model = self._core.read_model(self._path)
        model.reshape(list(shape))
        steps = openvino.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(openvino.Type(np.dtype(depth)))
        # Pinned threads of several processes would all crowd onto the first cores.
        threads = {"NUM_STREAMS": str(self._streams), "INFERENCE_NUM_THREADS": cores(), "ENABLE_CPU_PINNING": False}
        precision = {"INFERENCE_PRECISION_HINT": "f32"} if self._path.with_name(NEEDS_FLOAT32).exists() else {}
        return self._core.compile_model(steps.build(), "CPU", threads | precision)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if not hasattr(self._local, "request"):
            self._local.request = lru_cache(4)(self._request)
        request = self._local.request(pixels.shape, pixels.dtype.name)
        return request.infer(np.require(pixels, requirements=["C", "W"]), share_inputs=True)[0]

    def _request(self, shape: tuple[int, ...], depth: str) -> Any:
        with self._lock:
            return self._compiled(shape, depth).create_infer_request()


def predictor_of(model: SavedModel, quality: Quality, runtime_of: Callable[[SavedModel], Runtime]) -> Any:
    card = model.card
    if card.task == "segment":
        return SegmentationPredictor(runtime_of(model), card, quality)
    if card.task == "classify":
        return ClassificationPredictor(runtime_of(model), card)
    if not card.second_stage:
        return DetectionPredictor(runtime_of(model), card)
    second = SavedModel.open(model.second_stage_folder)
    return DetectionPredictor(
        runtime_of(model), card, ClassificationPredictor(runtime_of(second), second.card, flips=False)
    )


def eager_predictor(model: SavedModel, quality: Quality) -> Any:
    from weedsight.engine.torch_runtime import TorchRuntime
    from weedsight.models.networks import load

    return predictor_of(model, quality, lambda part: TorchRuntime(load(part, quality), part.card, best_device()))


def fastest_predictor(
    model: SavedModel, quality: Quality, cache: Path, sample: np.ndarray, pixels: float, streams: int = 1
) -> Any:
    return predictor_of(model, quality, lambda part: fastest_runtime(part, quality, cache, sample, pixels, streams))


def fastest_runtime(
    model: SavedModel, quality: Quality, cache: Path, sample: np.ndarray, pixels: float, streams: int = 1
) -> Runtime:
    """`sample` is a real image of the size to come, to check on, and `pixels` is the work ahead.

    A checked conversion is kept in `cache`, and then needs no torch.
    """
    if (converted := conversion(model, quality, cache)).exists():
        return OpenVinoRuntime(converted, streams)

    from weedsight.engine.torch_runtime import TorchRuntime
    from weedsight.models.networks import load

    device, network = best_device(), load(model, quality)
    exact, eager = TorchRuntime(network, model.card, device, exact=True), TorchRuntime(network, model.card, device)
    probe, task = probe_of(model.card, sample), model.card.task
    if device.type != "cpu":
        candidates = [eager.compiled(), eager] if pixels >= COMPILE_FROM else [eager]
        return next((runtime for runtime in candidates if _agree(runtime, exact, probe, task)), exact)
    cache.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache) as scratch:
        trial = Path(scratch, "converted", converted.name)
        _convert(exact.module, probe, bool(model.card.resize), trial)
        if not _agree(OpenVinoRuntime(trial), exact, probe, task, logging.DEBUG):
            trial.with_name(NEEDS_FLOAT32).touch()
            if not _agree(OpenVinoRuntime(trial), exact, probe, task):
                return exact
        with suppress(OSError):  # Another run was first.
            trial.parent.rename(converted.parent)
    return OpenVinoRuntime(converted, streams)


def conversion(model: SavedModel, quality: Quality, cache: Path) -> Path:
    """Where a network is kept once it is converted and checked for such a machine."""
    machine = platform.machine(), bool(shutil.which("nvidia-smi")), version("openvino"), __version__
    return cache / f"openvino-{fingerprint(model.fingerprint(quality), model.card, machine)}/network.xml"


def probe_of(card: Card, sample: np.ndarray) -> np.ndarray:
    """A batch that the network takes."""
    image = resized(sample, (card.resize,) * 2) if card.resize else padded(sample[:TILE, :TILE])
    return np.stack([np.rot90(image, turns) for turns in range(BATCH if card.task == "classify" else 1)])


def _convert(module: Any, probe: np.ndarray, one_size: bool, path: Path) -> None:
    import openvino
    import torch

    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        shape = list(probe.shape) if one_size else [-1, -1, -1, probe.shape[3]]
        converted = openvino.convert_model(module, example_input=torch.tensor(probe).float(), input=shape)
    openvino.save_model(converted, path, compress_to_fp16=False)


def _agree(runtime: Runtime, exact: Runtime, probe: np.ndarray, task: TaskName, level: int = logging.WARNING) -> bool:
    try:
        ours, theirs = runtime(probe), exact(probe)
    except RuntimeError as error:
        log.log(level, "%s does not run here (%s), and is not used.", runtime.name, str(error).splitlines()[0])
        return False
    if (error_size := disagreement(ours, theirs, task)) > MOST_MEAN_ERROR:
        log.log(level, "%s differs from the network by %.3f, and is not used.", runtime.name, error_size)
    return bool(error_size <= MOST_MEAN_ERROR)


def disagreement(ours: np.ndarray, theirs: np.ndarray, task: TaskName) -> float:
    """The mean difference in probability, or in a box's sides. Plants count on their own too: soil is easy."""
    if task == "classify":
        return float(np.abs(ours - theirs).max(1).mean())
    if task == "detect":
        sides = np.tile(theirs[..., 2:4] - theirs[..., :2], 2).clip(min=8)
        difference = (np.abs(ours - theirs) / np.dstack([sides, np.ones_like(theirs[..., 4:])])).max(2)
        plants = theirs[..., 4:].sum(2) > 0.25
    else:
        difference = np.abs(ours.astype(np.int16) - theirs).max(1) / 255
        plants = np.minimum(ours[:, 0], theirs[:, 0]) < 128
    return float(max(difference.mean(), difference[plants].mean() if plants.any() else 0))
