"""Choosing a device, and sharing cores and GPUs between jobs."""

import getpass
import math
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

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
        device = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = torch.device(device)
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise PdembedError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Use device='auto', or install a CUDA build of torch."
        )
    return chosen


@contextmanager
def job_threads(device: torch.device, n_jobs: int) -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """Give a pool of threads that divide torch's cores between them, and their number."""
    cores = torch.get_num_threads()
    threads = min(cores // math.ceil(cores / _MOST_THREADS[device.type]), n_jobs)

    def share_cores() -> None:
        torch.get_num_threads()  # A thread's first call resets its count, so make it now.
        torch.set_num_threads(cores // threads)

    try:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads, "", share_cores) as pool:
            yield pool, threads
    finally:
        torch.set_num_threads(cores)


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
