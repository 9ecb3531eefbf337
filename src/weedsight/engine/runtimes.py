"""This module picks the fastest runtime that this machine has for a model, and checks it against eager PyTorch."""

import logging
import platform
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np

from weedsight.core.card import BY_COLOUR, GRID, Quality, SavedModel
from weedsight.core.environment import __version__
from weedsight.core.files import fingerprint
from weedsight.core.hardware import best_device, cores, may_use_gpu
from weedsight.engine.colour_runtime import ColourRuntime
from weedsight.errors import first_line

COMPILE_FROM = 2e9
"""Compiling for a GPU takes minutes, which pays from about this many pixels."""
CONVERT_FROM, PIXELS_PER_SHAPE = 6e7, 2e6
"""Converting for OpenVINO takes seconds, which pays from about this many pixels, and this many more for each size."""
MOST_MEAN_ERROR = 0.03
NEEDS_FLOAT32 = "float32"
"""A file of this name marks a converted network whose outputs bf16 changes too much."""
Distance = Callable[[np.ndarray, np.ndarray], float]
log = logging.getLogger(__name__)


class Runtime(Protocol):
    name: str

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Run the network's `answer` on (N, H, W, bands) pixels."""


class OpenVinoRuntime:
    """This runs a converted network on the CPU, in bf16 where supported. Each thread gets its own request."""

    name = "OpenVINO on cpu"

    def __init__(self, path: Path, streams: int = 1) -> None:
        import openvino

        self._core, self._path, self._streams = openvino.Core(), path, streams
        self._core.set_property({"ENABLE_MMAP": False})  # Windows could neither rename nor delete a mapped file.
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


def fastest_runtime(
    model: SavedModel, quality: Quality, cache: Path, probe: np.ndarray, distance: Distance, pixels: float, streams: int
) -> Runtime:
    """Choose the fastest runtime whose answer to a `probe` batch agrees with PyTorch's. `pixels` is the work ahead.

    A checked conversion is kept in `cache`, and then needs no torch.
    """
    if model.card.networks[quality].architecture.kind == BY_COLOUR:
        return ColourRuntime(model.card)
    is_on_cpu = not may_use_gpu() or best_device().type == "cpu"
    if is_on_cpu and (kept := conversion_path(model, quality, cache)).exists():
        return OpenVinoRuntime(kept, streams)
    from weedsight.engine.torch_runtime import TorchRuntime
    from weedsight.models.networks import load

    device, network = best_device(), load(model, quality)
    exact, eager = TorchRuntime(network, model.card, device, exact=True), TorchRuntime(network, model.card, device)

    def agrees(runtime: Runtime, level: int = logging.WARNING) -> bool:
        try:
            error = distance(runtime(probe), exact(probe))
        except Exception as fault:  # A missing compiler raises one of many kinds.
            log.log(level, "%s does not run here (%s), and is not used.", runtime.name, first_line(fault))
            return False
        if error > MOST_MEAN_ERROR:
            log.log(level, "%s differs from the network by %.3f, and is not used.", runtime.name, error)
        return error <= MOST_MEAN_ERROR

    if device.type != "cpu":
        return next(filter(agrees, [eager.compiled(), eager] if pixels >= COMPILE_FROM else [eager]), exact)
    cache.mkdir(parents=True, exist_ok=True)
    converted = conversion_path(model, quality, cache)
    with TemporaryDirectory(dir=cache) as scratch:
        trial = Path(scratch, "converted", converted.name)
        try:
            _convert(exact.module, probe, bool(model.card.resize), trial)
        except Exception as fault:  # A user's network may have an operation that cannot be traced or converted.
            log.warning("OpenVINO cannot convert the network (%s), and is not used.", first_line(fault))
            return exact
        if not agrees(OpenVinoRuntime(trial), logging.DEBUG):
            trial.with_name(NEEDS_FLOAT32).touch()
            if not agrees(OpenVinoRuntime(trial)):
                return exact
        with suppress(OSError):  # Another run was first.
            trial.parent.rename(converted.parent)
    return OpenVinoRuntime(converted, streams)


def pays_to_convert(pixels: float, shapes: int) -> bool:
    """Tell whether OpenVINO would save time on so many `pixels`, in images of so many `shapes`."""
    is_enough = pixels >= CONVERT_FROM + shapes * PIXELS_PER_SHAPE
    return is_enough and best_device().type == "cpu" and find_spec("openvino") is not None


def conversion_path(model: SavedModel, quality: Quality, cache: Path) -> Path:
    """Return where a network is kept once it is converted and checked for such a machine."""
    machine = platform.machine(), version("openvino"), __version__
    architecture = model.card.networks[quality].architecture.model_dump()  # A card that is read has lists for tuples.
    network = model.fingerprint(quality), architecture, model.card.bands, model.card.resize
    return cache / f"openvino-{fingerprint(network, machine)}/network.xml"


def _convert(module: Any, probe: np.ndarray, one_size: bool, path: Path) -> None:
    import openvino
    import torch

    example = torch.tensor(probe).float()
    free: list[dict[int, Any]] = [{0: torch.export.Dim.DYNAMIC} if len(probe) > 1 else {}]
    if not one_size:  # Exporting takes a length of 1 for fixed, also that of the coarsest features.
        example = torch.zeros(2, 4 * GRID, 5 * GRID, probe.shape[3])
        free = [
            {0: torch.export.Dim.DYNAMIC, 1: GRID * torch.export.Dim("rows"), 2: GRID * torch.export.Dim("columns")}
        ]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        converted = openvino.convert_model(torch.export.export(module, (example,), dynamic_shapes=free))
    openvino.save_model(converted, path, compress_to_fp16=False)


def mean_error(errors: np.ndarray, on_plants: np.ndarray) -> float:
    """Average errors everywhere and on plants alone, and return the greater, since soil is easy."""
    return float(max(errors.mean(), errors[on_plants].mean() if on_plants.any() else 0))
