"""This module picks the device, precision and number of threads that are fastest on this machine."""

import ctypes
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4


def cores() -> int:
    """Return the number of cores that this process may use. A Ray worker gets its share from OMP_NUM_THREADS."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(given):
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `work` over the items with a thread per core. It runs only a little ahead, so results do not pile up."""
    with ThreadPoolExecutor(cores()) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > cores():
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def best_device() -> "torch.device":
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def autocast(device: "torch.device") -> "torch.autocast":
    """Return a context that uses bf16 only where the hardware has it natively. Elsewhere float32 is faster."""
    import torch

    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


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
