"""A backbone on packed batches. No padding reaches the model.

Products run in the placement's precision. The residual stream, the norms and the pooling stay in
float32, because the upper layers magnify their rounding.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdembed.backbone.blocks import Block
from pdembed.backbone.packing import Packing
from pdembed.backbone.weights import Weights


class PackedModel(ABC):
    """The backbone up to the highest layer that is asked for. A family fills in three methods."""

    def __init__(self, weights: Weights, layers: Sequence[int]) -> None:
        self._layers, self._device = layers, weights.placement.device
        self._blocks = [self._block(weights, number) for number in range(max(layers))]

    @classmethod
    @abstractmethod
    def covers(cls, config: dict[str, Any]) -> bool:
        """Tell whether this variant of the family can be packed."""

    @abstractmethod
    def _block(self, weights: Weights, number: int) -> Block: ...

    @abstractmethod
    def _layer_0(self, waveforms: Sequence[np.ndarray]) -> tuple[Tensor, Packing]: ...

    def _shown(self, layer: int, frames: Tensor) -> Tensor:
        """Return a layer as transformers' ``hidden_states`` has it."""
        return frames

    def __call__(self, waveforms: Sequence[np.ndarray]) -> Tensor:
        """Pool each clip's layers into ``(layers, 2, clips, dim)``."""
        frames, packing = self._layer_0(waveforms)
        pooled = []
        for layer in range(len(self._blocks) + 1):
            frames = self._blocks[layer - 1](frames, packing) if layer else frames
            if layer in self._layers:
                pooled.append(packing.pool(self._shown(layer, frames)))
        return torch.stack(pooled)
