"""`Backbone`: a loaded checkpoint that turns waveforms into pooled vectors."""

import queue
import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pdembed.backbone.checkpoint import Checkpoint
from pdembed.backbone.hardware import choose_device
from pdembed.backbone.kernels import Placement, cpu_has_bfloat16
from pdembed.backbone.packed import PackedModel, can_pack
from pdembed.backbone.weights import Weights
from pdembed.errors import PdembedError


class Backbone:
    """A checkpoint ready to run. Several threads may call it at once.

    Attributes
    ----------
    precision : str
        That of the products: ``"float32"``, ``"bfloat16"`` or ``"float16"``.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        layers: Sequence[int],
        *,
        precision: str = "auto",
        device: str = "auto",
    ) -> None:
        self.device, self._normalises = choose_device(device), checkpoint.normalises
        self._model: Callable[[Sequence[np.ndarray]], Tensor]
        if can_pack(checkpoint.config):
            if precision == "auto":
                on_cpu = "bfloat16" if cpu_has_bfloat16() else "float32"
                precision = "float16" if self.device.type == "cuda" else on_cpu
            placement = Placement(self.device, getattr(torch, precision))
            self._model = PackedModel(Weights(checkpoint, placement), layers)
        else:
            from pdembed.backbone.unpacked import UnpackedModel

            self._model, precision = UnpackedModel(checkpoint, layers, self.device), "float32"
        self.layers, self.precision = layers, precision
        if self.device.type == "cuda":
            self._model = _OnStreams(self._model, self.device)
        self._most_samples = np.inf

    def __call__(self, waveforms: Sequence[np.ndarray]) -> np.ndarray:
        """Pool 16 kHz waveforms into ``(layers, 2, clips, dim)``: means, then deviations."""
        if self._normalises:
            waveforms = [(w - w.mean()) / np.sqrt(w.var() + np.float32(1e-7)) for w in waveforms]
        with torch.inference_mode():
            pooled = self._within_memory(waveforms)
        if not np.isfinite(pooled).all():
            raise PdembedError(
                f"The backbone gave values that are not finite in {self.precision}. "
                "Try precision='float32'; if that fails too, its weights are damaged."
            )
        return pooled

    def _within_memory(self, waveforms: Sequence[np.ndarray]) -> np.ndarray:
        samples = sum(map(len, waveforms))
        if samples <= self._most_samples or len(waveforms) == 1:
            try:
                return self._model(waveforms).numpy()
            except torch.OutOfMemoryError:
                if len(waveforms) == 1:
                    raise PdembedError(
                        f"{self.device} has too little memory for one clip. Free some, ask for "
                        "fewer layers=, or pass device='cpu'."
                    ) from None
                self._most_samples = min(self._most_samples, 0.75 * samples)
        half = len(waveforms) // 2
        halves = self._within_memory(waveforms[:half]), self._within_memory(waveforms[half:])
        return np.concatenate(halves, axis=2)


class _OnStreams:
    """Runs batches on two CUDA streams, so that one's transfers hide behind the other's work."""

    def __init__(
        self, model: Callable[[Sequence[np.ndarray]], Tensor], device: torch.device
    ) -> None:
        torch.cuda.synchronize(device)  # The weights were copied on another stream.
        self._model, self._launching = model, threading.Lock()
        self._streams: queue.SimpleQueue[torch.cuda.Stream] = queue.SimpleQueue()
        for _ in range(2):
            self._streams.put(torch.cuda.Stream(device))

    def __call__(self, waveforms: Sequence[np.ndarray]) -> Tensor:
        stream = self._streams.get()
        try:
            with torch.cuda.stream(stream):
                # By default cuDNN would round float32 convolutions to 10 bits.
                with self._launching, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                    pooled = self._model(waveforms)
                return pooled.cpu()
        finally:
            self._streams.put(stream)
