"""What runs on a Dask worker: one model for the process, on a GPU of its own if there is one."""

import getpass
import os
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from pdembed.backbone.checkpoint import checkpoint_of
from pdembed.backbone.identity import BackboneIdentity
from pdembed.errors import PdembedError
from pdembed.extraction.jobs import Batch, Request, run_job

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from pdembed.backbone.runner import Backbone

_loading = threading.Lock()


@dataclass(frozen=True)
class Model:
    """All that a worker needs to load the backbone for itself."""

    identity: BackboneIdentity
    layers: tuple[int, ...]
    precision: str
    device: str


def load_on_worker(model: Model, usable_file: str) -> str:
    """Check that the worker sees the recordings and the backbone; return its kind of device."""
    if not Path(usable_file).exists():
        raise PdembedError(
            "The cluster's workers cannot see the recordings. "
            "Put them on a file system that every worker mounts at the same path."
        )
    return _backbone(model).device.type


def run_on_worker(job: Sequence[Request], model: Model) -> Batch:
    return run_job(job, _backbone(model))


def _backbone(model: Model) -> "Backbone":
    with _loading:
        return _load(model)


@lru_cache(maxsize=1)
def _load(model: Model) -> "Backbone":
    import torch

    from pdembed.backbone.runner import Backbone

    device = model.device
    if device in ("auto", "cuda") and torch.cuda.device_count() > 1:
        gpus = range(torch.cuda.device_count())
        number, _ = claim_gpu(tuple(str(torch.cuda.get_device_properties(n).uuid) for n in gpus))
        device = f"cuda:{number}"
    return Backbone(
        checkpoint_of(model.identity), model.layers, precision=model.precision, device=device
    )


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
