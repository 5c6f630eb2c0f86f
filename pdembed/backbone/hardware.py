"""Choosing a device, and sharing cores and GPUs between jobs."""

import getpass
import math
import os
import re
import tempfile
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from threadpoolctl import threadpool_limits

from pdembed.errors import PdembedError
from pdembed.options import check_device

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Each thread holds a job's activations, so past this many, cores share a job instead.
_MOST_THREADS = {"cpu": 8, "cuda": 16}


def choose_device(device: str) -> torch.device:
    """Resolve ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``."""
    check_device(device)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() and _has_kernels() else "cpu"
    chosen = torch.device(device)
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise PdembedError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Use device='auto', or install a CUDA build of torch."
        )
    return chosen


def _has_kernels() -> bool:
    """Tell whether this build of torch can run on the first GPU, and say so if it cannot."""
    built = [re.match(r"(sm|compute)_(\d+)", name) for name in torch.cuda.get_arch_list()]
    if torch.version.hip or not any(built):
        return True
    major, minor = torch.cuda.get_device_capability()
    # Machine code runs on later cards of its generation, and PTX on all later cards.
    if any(
        int(own[2]) <= 10 * major + minor and (own[1] == "compute" or int(own[2]) // 10 == major)
        for own in filter(None, built)
    ):
        return True
    warnings.warn(
        f"This build of torch has no code for the GPU (capability {major}.{minor}), so the CPU is "
        "used. Install a build for an older CUDA to use the GPU.",
        stacklevel=2,
    )
    return False


@contextmanager
def job_threads(
    device: torch.device, n_jobs: int
) -> Iterator[tuple[ThreadPoolExecutor, ThreadPoolExecutor, int]]:
    """Give two pools, in each of which the threads divide torch's cores, and a pool's size."""
    cores = torch.get_num_threads()
    threads = min(cores // math.ceil(cores / _MOST_THREADS[device.type]), n_jobs)

    def share_cores() -> None:
        torch.get_num_threads()  # A thread's first call resets its count, so make it now.
        torch.set_num_threads(cores // threads)

    try:
        first, second = (ThreadPoolExecutor(threads, "", share_cores) for _ in range(2))
        with threadpool_limits(1, "blas"), second, first:
            yield first, second, threads
    finally:
        torch.set_num_threads(cores)


class _ExactFloat32:
    """Keeps torch from rounding float32 products, whatever the user has set, while any call runs.

    It goes through ``fp32_precision`` alone: the older switches raise once those have been set.
    """

    def __init__(self) -> None:
        self._lock, self._calls = threading.Lock(), 0
        backends: Any = torch.backends
        self._switches = (
            backends.cuda.matmul,
            backends.cudnn.conv,
            backends.mkldnn.matmul,
            backends.mkldnn.conv,
        )

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._before = [switch.fp32_precision for switch in self._switches]
                for switch in self._switches:
                    switch.fp32_precision = "ieee"
            self._calls += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                for switch, setting in zip(self._switches, self._before, strict=True):
                    switch.fp32_precision = "none"  # To follow its parent again, if it did.
                    if switch.fp32_precision != setting:
                        switch.fp32_precision = setting


exact_float32 = _ExactFloat32()


def device_of_own(device: str) -> str:
    """Narrow a choice among several GPUs to one that no other process of pdembed has claimed."""
    if device not in ("auto", "cuda") or torch.cuda.device_count() < 2:
        return device
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return f"cuda:{claim_gpu(tuple(str(gpu.uuid) for gpu in gpus))[0]}"


@cache  # Which also keeps the lock until the process ends.
def claim_gpu(names: tuple[str, ...]) -> "tuple[int, BaseFileLock | None]":
    """Take the first GPU that no other worker on this computer holds, or else share one."""
    from filelock import FileLock, Timeout

    for number, name in enumerate(names):
        file = Path(tempfile.gettempdir(), f"pdembed-{getpass.getuser()}-gpu-{name}.lock")
        lock = FileLock(file, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        return number, lock
    return os.getpid() % len(names), None
