"""The fastest runtime that this machine has for a model, checked against the eager network."""

import logging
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
from weedsight.inference.predictor import Predictor, Runtime
from weedsight.models.architectures import GRID
from weedsight.models.card import Quality, SavedModel

COMPILE_FROM = 2e9
"""Compiling for a GPU takes minutes, which pays from about this many pixels."""
MOST_MEAN_ERROR = 0.005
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
    """`sample` is a real image to check on, and `pixels` the work ahead. A checked conversion is kept in `cache`."""
    if not model.weights(quality).exists():
        raise ModelError(f"{model.weights(quality)} is missing.")
    key = fingerprint(file_fingerprint(model.weights(quality)), model.card, version("openvino"), __version__)
    converted = cache / f"openvino-{key}" / "network.xml"
    cache.mkdir(parents=True, exist_ok=True)
    if converted.exists():
        return OpenVino(converted, streams)

    from weedsight.inference.eager import Eager
    from weedsight.models.networks import load

    device, side = best_device(), model.card.resize or 6 * GRID
    network = load(model, quality)
    exact, eager = Eager(network, model.card, device, exact=True), Eager(network, model.card, device)
    probe = np.pad(sample[:side, :side], [(0, max(side - n, 0)) for n in sample.shape[:2]] + [(0, 0)], "symmetric")[
        None
    ]
    if device.type != "cpu":
        candidates = [eager.compiled(), eager] if pixels >= COMPILE_FROM else [eager]
        return next((runtime for runtime in candidates if _agree(runtime, exact, probe)), exact)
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
    error = np.abs(runtime(probe).astype(int) - exact(probe)).mean() / 255
    if error > MOST_MEAN_ERROR:
        log.warning("A fast runtime differs from the network by %.3f in probability, and is not used.", error)
    return bool(error <= MOST_MEAN_ERROR)
