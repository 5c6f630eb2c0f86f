"""Whisper's encoder, on each clip's own length and not padded to 30 s."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdembed.audio.mel import mel_filters
from pdembed.audio.recipe import SAMPLE_RATE
from pdembed.backbone.blocks import Block, BlockNames
from pdembed.backbone.kernels import StridedConvolution
from pdembed.backbone.packed import PackedModel
from pdembed.backbone.packing import Packing, spread, upload
from pdembed.backbone.weights import Weights
from pdembed.errors import PdembedError

_NAMES = BlockNames("self_attn", "self_attn_layer_norm", "fc1", "fc2")
_N_FFT, _HOP = 400, 160


class Whisper(PackedModel):
    def __init__(self, weights: Weights, layers: Sequence[int]) -> None:
        super().__init__(weights, layers)
        self._filters = torch.from_numpy(
            mel_filters(SAMPLE_RATE, _N_FFT, weights.config["num_mel_bins"])
        )
        self._first, self._second = (
            StridedConvolution(
                weights[f"encoder.conv{stride}.weight"],
                weights[f"encoder.conv{stride}.bias"],
                # The middle layers magnify any rounding here.
                replace(weights.placement, dtype=torch.float32),
                stride,
                gelu=True,
            )
            for stride in (1, 2)
        )
        self._positions = weights["encoder.embed_positions.weight"].to(self._device)
        self._last, self._norm = (
            weights.config["encoder_layers"],
            weights.layer_norm("encoder.layer_norm"),
        )

    @classmethod
    def covers(cls, config: dict[str, Any]) -> bool:
        return config.get("activation_function", "gelu") == "gelu"

    def _block(self, weights: Weights, number: int) -> Block:
        heads = weights.config["encoder_attention_heads"]
        return Block(weights, number, _NAMES, heads=heads, norm_first=True)

    def _layer_0(self, waveforms: Sequence[np.ndarray]) -> tuple[Tensor, Packing]:
        steps = np.array([len(waveform) // _HOP for waveform in waveforms])
        lengths = (steps + 1) // 2
        if lengths.max() > len(self._positions):
            raise PdembedError(
                f"Whisper hears at most {len(self._positions) / 50:g} s at once. Give the recipe "
                "shorter clips, and pass whole=True for all of a recording."
            )
        # Each clip starts on an even step, with zeros between clips as the convolutions' padding.
        room = 2 * lengths + 2
        places = upload(spread(steps, room), self._device)
        frames = torch.cat([self._log_mel(waveform) for waveform in waveforms]).to(self._device)
        for convolution in (self._first, self._second):
            apart = frames.new_zeros(int(room.sum()) + 2, frames.shape[1])
            frames = convolution(apart.index_copy_(0, places + 1, frames))
            frames = frames[places] if convolution is self._first else frames
        frames = frames[upload(spread(lengths, room // 2), self._device)].float()
        within = np.concatenate([np.arange(length) for length in lengths])
        return frames + self._positions[upload(within, self._device)], Packing(
            lengths, self._device
        )

    def _log_mel(self, waveform: np.ndarray) -> Tensor:
        window = torch.hann_window(_N_FFT)
        spectrum = torch.stft(
            torch.from_numpy(waveform), _N_FFT, _HOP, window=window, return_complex=True
        )
        power = torch.view_as_real(spectrum.T[:-1]).square()
        levels = ((power[..., 0] + power[..., 1]) @ self._filters.T).clamp_(min=1e-10).log10_()
        return levels.clamp_(min=levels.max() - 8).add_(4).div_(4)

    def _shown(self, layer: int, frames: Tensor) -> Tensor:
        return self._norm(frames) if layer == self._last else frames
