"""What runs on a Dask worker: one model for the process, on a GPU of its own if there is one."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from pdembed.backbone.checkpoint import checkpoint_of
from pdembed.backbone.identity import BackboneIdentity
from pdembed.errors import PdembedError
from pdembed.extraction.jobs import Batch, Request, run_job

if TYPE_CHECKING:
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
    from pdembed.backbone.hardware import device_of_own
    from pdembed.backbone.runner import Backbone

    checkpoint, device = checkpoint_of(model.identity), device_of_own(model.device)
    return Backbone(checkpoint, model.layers, precision=model.precision, device=device)
