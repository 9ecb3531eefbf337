"""This module picks the device, precision and number of threads that are fastest on this machine."""

import ctypes
import logging
import os
import platform
import shutil
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from weedsight.errors import ParameterError, first_line

if TYPE_CHECKING:
    import torch

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
_chosen: str | None = None
log = logging.getLogger(__name__)


def cores() -> int:
    """Return the number of cores that this process may use. A Ray worker gets its share from OMP_NUM_THREADS."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(given):
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `work` over the items with a thread per core. It runs only a little ahead, so results do not pile up."""
    with ThreadPoolExecutor(cores()) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > cores():
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def choose_device(name: str | None) -> None:
    """Have this process use a device, such as `cpu`, `cuda:1` or `mps`. None leaves the choice to `best_device`."""
    global _chosen
    _chosen = name


def chosen_device() -> str | None:
    return _chosen


def may_use_gpu() -> bool:
    """Tell, without the seconds that importing torch takes, whether `best_device` could be anything but the CPU."""
    if _chosen:
        return _chosen != "cpu"
    return platform.system() == "Darwin" or any(map(shutil.which, ("nvidia-smi", "rocm-smi", "xpu-smi")))


def best_device() -> torch.device:
    """Return the chosen device, else a GPU that this build of torch can run on, else the CPU."""
    return _working_device(_chosen)


@cache
def _working_device(name: str | None) -> torch.device:
    import torch

    if not (wanted := name or torch.accelerator.current_accelerator(check_available=True)):
        return torch.device("cpu")
    try:
        with warnings.catch_warnings(action="ignore"):  # An old card is found, but the wheel has no kernels for it.
            ones = torch.ones(1, 1, 3, 3, device=wanted)
            torch.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = f"PyTorch cannot run on {wanted} here ({first_line(error)})"
        if name:
            raise ParameterError(f"device: {cause}. Leave it out, or give device=cpu.") from error
        log.warning("%s, so the CPU is used.", cause)
        return torch.device("cpu")
    if ones.is_cuda:
        torch.cuda.set_device(ones.device)
    return ones.device


def half_precision(device: torch.device) -> torch.dtype | None:
    """Return bf16 where the hardware has it natively, float16 on an older card, and None where float32 is faster."""
    import torch

    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    has_bf16 = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.bfloat16 if has_bf16 else None


def autocast(device: torch.device, takes_gradients: bool = False) -> torch.autocast:
    """Compute in half precision where that is faster. Gradients that are taken inside would vanish in float16."""
    import torch

    half = half_precision(device)
    return torch.autocast(
        device.type, half, enabled=half is not None and not (takes_gradients and half == torch.float16)
    )


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Take the tiniest numbers for 0, since confident logits give gradients that are slow to compute with.

    It must not outlast training: SciPy's k-d trees, for one, then crash.
    """
    import torch

    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Mapping fresh pages for every tensor takes a third of a training step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def give_back_memory() -> None:
    """Undo `keep_freed_memory`, and return to the system what it kept."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 65_536)
        libc.mallopt(_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
