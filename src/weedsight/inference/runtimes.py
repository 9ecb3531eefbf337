"""The fastest runtime that this machine has for a model, checked against the eager network."""

import logging
import platform
import shutil
import threading
import warnings
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from weedsight import __version__
from weedsight.errors import ModelError
from weedsight.files import file_fingerprint, fingerprint
from weedsight.hardware import best_device
from weedsight.imagery.photos import resized
from weedsight.inference.predictor import TILE, Predictor, Runtime, padded
from weedsight.models.card import Quality, SavedModel

COMPILE_FROM = 2e9
"""Compiling for a GPU takes minutes, which pays from about this many pixels."""
MOST_MEAN_ERROR = 0.03
log = logging.getLogger(__name__)


class OpenVino:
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
        return self._core.compile_model(steps.build(), "CPU", {"NUM_STREAMS": str(self._streams)})

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if getattr(self._local, "kind", None) != (kind := (pixels.shape, pixels.dtype.name)):
            with self._lock:
                self._local.request, self._local.kind = self._compiled(*kind).create_infer_request(), kind
        return self._local.request.infer(np.require(pixels, requirements=["C", "W"]), share_inputs=True)[0]


def eager_predictor(model: SavedModel, quality: Quality) -> Predictor:
    from weedsight.inference.eager import Eager
    from weedsight.models.networks import load

    return Predictor(Eager(load(model, quality), model.card, best_device()), model.card, quality)


def fastest_runtime(
    model: SavedModel, quality: Quality, cache: Path, sample: np.ndarray, pixels: float, streams: int = 1
) -> Runtime:
    """`sample` is a real image of the size to come, to check on, and `pixels` is the work ahead.

    A checked conversion is kept in `cache`, and then needs no torch.
    """
    if not model.weights(quality).exists():
        raise ModelError(f"{model.weights(quality)} is missing.")
    machine = platform.machine(), bool(shutil.which("nvidia-smi")), version("openvino"), __version__
    converted = (
        cache / f"openvino-{fingerprint(file_fingerprint(model.weights(quality)), model.card, machine)}/network.xml"
    )
    if converted.exists():
        return OpenVino(converted, streams)

    from weedsight.inference.eager import Eager
    from weedsight.models.networks import load

    device, network = best_device(), load(model, quality)
    exact, eager = Eager(network, model.card, device, exact=True), Eager(network, model.card, device)
    probe = (resized(sample, (model.card.resize,) * 2) if model.card.resize else padded(sample[:TILE, :TILE]))[None]
    if device.type != "cpu":
        candidates = [eager.compiled(), eager] if pixels >= COMPILE_FROM else [eager]
        return next((runtime for runtime in candidates if _agree(runtime, exact, probe)), exact)
    cache.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache) as scratch:
        trial = Path(scratch, "converted", converted.name)
        _convert(exact.module, probe, trial)
        if not _agree(OpenVino(trial), exact, probe):
            return exact
        with suppress(OSError):  # Another run was first.
            trial.parent.rename(converted.parent)
    return OpenVino(converted, streams)


def _convert(module: Any, probe: np.ndarray, path: Path) -> None:
    import openvino
    import torch

    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        converted = openvino.convert_model(
            module, example_input=torch.tensor(probe).float(), input=[-1, -1, -1, probe.shape[3]]
        )
    openvino.save_model(converted, path, compress_to_fp16=False)


def _agree(runtime: Runtime, exact: Runtime, probe: np.ndarray) -> bool:
    """Plants are judged on their own too, since soil is most of an image and easy to agree on."""
    try:
        ours, theirs = runtime(probe)[0], exact(probe)[0]
    except RuntimeError as error:
        log.warning("%s does not run here (%s), and is not used.", runtime.name, str(error).splitlines()[0])
        return False
    difference, plants = np.abs(ours.astype(np.int16) - theirs).max(0) / 255, np.minimum(ours[0], theirs[0]) < 128
    worst = max(difference.mean(), difference[plants].mean() if plants.any() else 0)
    if worst > MOST_MEAN_ERROR:
        log.warning("%s differs from the network by %.3f in probability, and is not used.", runtime.name, worst)
    return bool(worst <= MOST_MEAN_ERROR)
