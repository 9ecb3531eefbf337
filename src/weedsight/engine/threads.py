"""Training gives up the cores that other programs use, and takes them back once they are free.

PyTorch's threads wait for each other after every operation, so one that shares its core holds up all the others.
"""

import logging
import os
import time
from typing import NamedTuple, Self

import psutil
import torch

WINDOW_SECONDS = 3
"""The load is averaged over this long, so that a brief disturbance changes nothing."""
TOLERATED_LOAD = 1 / 3
"""Others may use this much of a core that still counts as free. A busy program that shares one with us gets half."""
log = logging.getLogger(__name__)


class Load(NamedTuple):
    """By the `clock`'s time, `others` CPU seconds have gone to other programs on the `cores` that this one may use."""

    clock: float
    others: float
    cores: int


def read_load() -> Load:
    times = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):  # A container may list only its own cores, and number them from 0.
        allowed = os.sched_getaffinity(0)
        times = [times[core] for core in allowed] if max(allowed) < len(times) else times
    used = sum(core.user + core.system + getattr(core, "nice", 0) for core in times)
    return Load(time.perf_counter(), used - time.process_time(), len(times))


class SharedCores:
    """Within this context, `adjust` keeps PyTorch to a thread for each free core, and to no more than it began with.

    The number of threads decides the order of sums, and so the weights' last digits. It follows the load and not the
    times of steps, so it never changes on a quiet machine. OMP_DYNAMIC=false fixes it on a busy one too.
    """

    def __enter__(self) -> Self:
        self._most, self._before, self._has_told = torch.get_num_threads(), read_load(), False
        self._is_fixed = os.environ.get("OMP_DYNAMIC", "").lower() == "false"
        return self

    def __exit__(self, *_: object) -> None:
        self._use(self._most)

    def adjust(self) -> None:
        """Follow the load of the last seconds. Call it between steps."""
        if self._is_fixed or time.perf_counter() - self._before.clock < WINDOW_SECONDS:
            return
        before, now = self._before, read_load()
        free = now.cores - (now.others - before.others) / (now.clock - before.clock)
        self._before, threads = now, min(max(int(free + TOLERATED_LOAD), 1), self._most)
        if threads < self._most and not self._has_told:
            log.info("Other programs keep cores busy, so training uses fewer threads for as long as they do.")
            self._has_told = True
        self._use(threads)

    @staticmethod
    def _use(threads: int) -> None:
        if threads != torch.get_num_threads():  # Setting it also empties oneDNN's cache of kernels.
            torch.set_num_threads(threads)
