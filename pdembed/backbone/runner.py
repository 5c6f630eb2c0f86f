"""`Backbone`: a loaded checkpoint that turns waveforms into pooled vectors."""

import queue
import threading
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pdembed.backbone.checkpoint import Checkpoint
from pdembed.backbone.hardware import choose_device, exact_float32
from pdembed.backbone.int8 import CHECKED
from pdembed.backbone.kernels import Placement, cpu_has_bfloat16, cpu_has_int8
from pdembed.backbone.packed import PackedModel
from pdembed.backbone.wav2vec2 import Wav2Vec2
from pdembed.backbone.wavlm import WavLM
from pdembed.backbone.weights import Weights
from pdembed.backbone.whisper import Whisper
from pdembed.errors import PdembedError

FAMILIES: dict[str, type[PackedModel]] = {
    "wav2vec2": Wav2Vec2,
    "hubert": Wav2Vec2,
    "wavlm": WavLM,
    "whisper": Whisper,
}
LEAST_COSINE = {"auto": 0.99, "float32": 0.9999}


class Backbone:
    """A checkpoint ready to run. Several threads may call it at once.

    Attributes
    ----------
    precision : str
        That of the products: ``"float32"``, ``"bfloat16"``, ``"int8"`` or ``"float16"``.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        layers: Sequence[int],
        *,
        precision: str = "auto",
        device: str = "auto",
    ) -> None:
        self.layers, self.n_frames = layers, checkpoint.n_frames
        self._checkpoint, self._most_samples = checkpoint, np.inf
        self._place(choose_device(device), precision)

    def _place(self, device: torch.device, precision: str) -> None:
        """Load the model. We cannot test every GPU, so one must first agree with the CPU."""
        if device.type == "cuda":
            self._load(torch.device("cpu"), "float32")
            expected = self(_trial_clips())
            for attempt in dict.fromkeys([precision, "float32"]):
                fault = self._fault_on(device, attempt, expected)
                if not fault:
                    return
                then = "The CPU is used" if attempt == "float32" else "float32 is tried"
                warnings.warn(f"On a trial clip, the GPU {fault}. {then} instead.", stacklevel=3)
        self._load(torch.device("cpu"), precision)

    def _fault_on(self, device: torch.device, precision: str, expected: np.ndarray) -> str:
        try:
            self._load(device, precision)
            pooled = self(_trial_clips())
        except (RuntimeError, PdembedError, AssertionError) as error:
            return f"failed ({str(error).strip().partition(chr(10))[0]})"
        lengths = np.linalg.norm(pooled, axis=-1) * np.linalg.norm(expected, axis=-1)
        cosine = float((np.vecdot(pooled, expected) / lengths).min())
        return (
            ""
            if cosine >= LEAST_COSINE.get(precision, 0.99)
            else f"gave other vectors than the CPU (cosine {cosine:.4f})"
        )

    def _load(self, device: torch.device, precision: str) -> None:
        checkpoint, family = self._checkpoint, FAMILIES[self._checkpoint.config["model_type"]]
        self._model: Callable[[Sequence[np.ndarray]], Tensor]
        if family.covers(checkpoint.config):
            if precision == "auto":
                precision = "float16" if device.type == "cuda" else _fastest_on_cpu(checkpoint)
            int8 = precision == "int8"
            placement = Placement(device, getattr(torch, "float32" if int8 else precision), int8)
            self._model = family(Weights(checkpoint, placement), self.layers)
        elif family is Whisper:
            raise PdembedError(
                f"{checkpoint.identity.name} is a Whisper without GELU, which is not read."
            )
        else:
            from pdembed.backbone.unpacked import UnpackedModel

            self._model, precision = UnpackedModel(checkpoint, self.layers, device), "float32"
        self.device, self.precision = device, precision
        if device.type == "cuda":
            self._model = _OnStreams(self._model, device)

    def __call__(self, waveforms: Sequence[np.ndarray]) -> np.ndarray:
        """Pool 16 kHz waveforms into ``(layers, 2, clips, dim)``: means, then deviations."""
        if self._checkpoint.normalises:
            waveforms = [(w - w.mean()) / np.sqrt(w.var() + np.float32(1e-7)) for w in waveforms]
        with torch.inference_mode(), exact_float32:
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


def _fastest_on_cpu(checkpoint: Checkpoint) -> str:
    if cpu_has_bfloat16():
        return "bfloat16"
    return "int8" if cpu_has_int8() and checkpoint.identity.fingerprint in CHECKED else "float32"


def _trial_clips() -> list[np.ndarray]:
    """Make two short, swelling buzzes in noise: two, so that their packing is tried as well."""
    time = np.arange(12_000) / 16_000
    buzz = np.cumsum(110 + 60 * time) / 16_000 % 1 - 0.5
    sound = buzz * np.sin(9 * time) ** 2 + np.random.default_rng(0).normal(0, 0.02, len(time))
    return [0.3 * sound.astype(np.float32), 0.1 * sound[:3000:-1].astype(np.float32)]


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
                with self._launching:
                    pooled = self._model(waveforms)
                return pooled.cpu()
        finally:
            self._streams.put(stream)
