"""The four trunks, and the two detectors that sit on any of them.

A trunk takes a batch of inputs and, while training, a source of noise; it returns ``(n, width)``
features. The spectrogram trunks take ``(n, length, 65, 41)`` segments and an ``(n, length)`` mask.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Generator, Tensor, nn

from pdembed.adversarial.layers import Block, Dense, Detector, FirstBlock, MaskedBiLSTM
from pdembed.adversarial.segments import SEGMENT_SHAPE
from pdembed.errors import PdembedError


class Trunk(nn.Module):
    """What both detectors share."""

    width: int


class DenseTrunk(Trunk):
    """One layer on standardised embeddings."""

    def __init__(self, n_in: int, width: int, seed: Generator) -> None:
        super().__init__()
        self.width = width
        self.dense = Dense(n_in, width, seed)

    def forward(self, vectors: Tensor, noise: Generator | None = None) -> Tensor:
        return self.dense(vectors).tanh()


class Cnn2d(Trunk):
    """Two blocks with 3 x 3 pooling on one segment, flattened."""

    def __init__(
        self, channels: int, kernels: tuple[int, int], dropout: float, seed: Generator
    ) -> None:
        super().__init__()
        self.first = FirstBlock(1, channels, (kernels[0], kernels[0]), (3, 3), dropout, seed)
        self.second = Block(channels, channels, (kernels[1], kernels[1]), (3, 3), dropout, seed)
        size = self.second.output_size(self.first.output_size(SEGMENT_SHAPE))
        if min(size) < 1:
            raise PdembedError(
                f"Kernels of {kernels[0]} and {kernels[1]} leave nothing of a 65 x 41 segment. "
                "The paper's first_kernel is 4 to 8, and its second_kernel 5 to 9."
            )
        self.width = channels * math.prod(size)

    def forward(self, segments: Tensor, mask: Tensor, noise: Generator | None = None) -> Tensor:
        return self.second(self.first(segments, noise), noise).flatten(1)


class TimeCnnLstm(Cnn2d):
    """The same blocks on each segment of a sequence, then a bidirectional LSTM."""

    def __init__(
        self, channels: int, kernels: tuple[int, int], units: int, dropout: float, seed: Generator
    ) -> None:
        super().__init__(channels, kernels, dropout, seed)
        self.lstm = MaskedBiLSTM(self.width, units, seed)
        self.width = 2 * units

    def forward(self, segments: Tensor, mask: Tensor, noise: Generator | None = None) -> Tensor:
        # Padding never reaches the blocks, so it cannot move their batch statistics either.
        real = super().forward(segments[mask][:, None], mask, noise)
        steps = real.new_zeros(*mask.shape, real.shape[1])
        steps[mask] = real
        return self.lstm(steps, mask)


class Cnn1d(Trunk):
    """Three blocks along a segment's frames laid end to end, then convolutional attention."""

    def __init__(self, channels: int, dropout: float, seed: Generator) -> None:
        super().__init__()
        self.width = channels
        self.first = FirstBlock(1, channels, (1, 5), (1, 6), dropout, seed)
        self.second = Block(channels, channels, (1, 11), (1, 6), dropout, seed)
        self.third = Block(channels, 2 * channels, (1, 21), (1, 1), dropout, seed)

    def forward(self, segments: Tensor, mask: Tensor, noise: Generator | None = None) -> Tensor:
        maps = segments.mT.reshape(len(segments), 1, 1, -1)
        maps = self.third(self.second(self.first(maps, noise), noise), noise)
        values, attention = maps.permute(0, 2, 3, 1)[:, 0].chunk(2, dim=2)
        return (values * attention.softmax(1)).sum(1)


class Network(nn.Module):
    """A trunk and its disease detector: all that scoring needs, so all that is saved."""

    def __init__(
        self, trunk: Trunk, units: int, n_routes: int, dropout: float, seed: Generator
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.detector = Detector(trunk.width, units, n_routes, 2, dropout, seed)

    def adversary(self, n_corpora: int, seed: Generator) -> Detector:
        """Make a corpus detector of the disease detector's size, as the paper does."""
        own = self.detector
        units = len(own.hidden.bias)
        return Detector(self.trunk.width, units, own.n_routes, n_corpora, own.dropout, seed)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the weights as plain arrays."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Copy in the weights that `arrays` gave."""
        for name, value in self.state_dict().items():
            if name not in arrays or arrays[name].shape != value.shape:
                raise PdembedError(
                    f"The weights ({name}) are of another network or size. A model and its init "
                    "need the same network and sizes, and changing either needs a new fit."
                )
            value.copy_(torch.tensor(arrays[name]))

    def continue_from(self, arrays: Mapping[str, np.ndarray], routes: list[int]) -> None:
        """Start from another network, taking these of its routes, and freeze the first block."""
        outputs = (2 * np.array(routes)[:, None] + [0, 1]).ravel()
        names = ("detector.output.weight", "detector.output.bias")
        self.load({**arrays, **{name: arrays[name][outputs] for name in names}})
        for module in self.modules():
            if isinstance(module, FirstBlock):
                module.requires_grad_(False)
