"""The backbone's convolutions, over several clips at once.

On a CPU they run in tiles of a few fixed sizes. That keeps the work in cache, and spares oneDNN
from compiling a kernel for each new length, which can take longer than the convolution.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pdembed.backbone.kernels import GroupedConvolution, HalvingConvolution, StridedConvolution
from pdembed.backbone.packing import Packing, spread, upload
from pdembed.backbone.weights import Weights

_NORM_EPS = 1e-5  # These norms ignore the configuration's value.
_TILE_FRAMES = {"cpu": 32, "cuda": 4096}
_TILE_STEP = 4
# Fewer tiles are summed in another order, so a clip would differ with its company.
_FEWEST_POSITION_TILES = 8
# The first layer's output is 128 kB a frame until it is rounded.
_FIRST_LAYER_FRAMES = {"cpu": 4, "cuda": 2048}


class FeatureEncoder:
    """Waveforms to frames. The first convolution and its norm are always in float32.

    Clips lie end to end, each starting on a multiple of the hop. No convolution pads, so a frame
    inside a clip sees nothing else; the few frames that straddle two clips are dropped.
    """

    def __init__(self, weights: Weights) -> None:
        config, placement = weights.config, weights.placement
        self._device, self._dtype = placement.device, placement.dtype
        kernels, strides = config["conv_kernel"], config["conv_stride"]
        self._kernel, self._stride, self.hop = kernels[0], strides[0], math.prod(strides)
        self._field = 1 + sum((k - 1) * math.prod(strides[:i]) for i, k in enumerate(kernels))
        names = [f"feature_extractor.conv_layers.{number}" for number in range(len(kernels))]
        by_layer = config["feat_extract_norm"] == "layer"
        self._norms = [
            weights.layer_norm(f"{name}.layer_norm", _NORM_EPS) for name in names if by_layer
        ]
        self._convolutions = [
            _convolution(weights, names[number], strides[number:], gelu=not by_layer)
            for number in range(1, len(names))
        ]
        first, bias = (
            weights[f"{names[0]}.conv.weight"][:, 0].T,
            weights.get(f"{names[0]}.conv.bias"),
        )
        bias = torch.zeros(first.shape[1]) if bias is None else bias
        self._first = torch.cat([first, bias[None]]).to(self._device)
        self._gain = weights[f"{names[0]}.layer_norm.weight"].to(self._device)
        self._shift = weights[f"{names[0]}.layer_norm.bias"].to(self._device)

    def __call__(self, waveforms: Sequence[np.ndarray]) -> tuple[Tensor, np.ndarray]:
        """Return all clips' frames end to end, and how many each clip has."""
        samples = np.array([len(waveform) for waveform in waveforms])
        lengths = (samples - self._field) // self.hop + 1
        hops = -(-samples // self.hop)
        overhang = -(-self._field // self.hop) - 1
        hops[-1] += -hops.sum() % _TILE_STEP + overhang
        windows = self._windows(waveforms, samples, hops)
        clip_of_hop = upload(np.repeat(np.arange(len(hops)), hops), self._device)
        first = self._first_weights(windows, clip_of_hop, len(hops))
        tile, tiles = _TILE_FRAMES[self._device.type], []
        for start in range(0, len(windows) - overhang, tile):
            span = slice(start, start + tile + overhang)
            frames = self._first_layer(windows[span], first[clip_of_hop[span]])
            needed = (len(frames) - overhang - 1) * self.hop + self._field
            frames = frames.flatten(0, 1)[: (needed - self._kernel) // self._stride + 1]
            tiles.append(self._after_first(frames))
        return torch.cat(tiles)[upload(spread(lengths, hops), self._device)], lengths

    def _windows(
        self, waveforms: Sequence[np.ndarray], samples: np.ndarray, hops: np.ndarray
    ) -> Tensor:
        """Cut the first layer's windows, ``(hops, windows, kernel + 1)``: samples, then a 1.

        A window that is not wholly inside a clip is all zeros.
        """
        joined = np.zeros(hops.sum() * self.hop + self._kernel - self._stride, np.float32)
        for waveform, start in zip(waveforms, (np.cumsum(hops) - hops) * self.hop, strict=True):
            joined[start : start + len(waveform)] = waveform
        per_hop = self.hop // self._stride
        counts = (samples - self._kernel) // self._stride + 1
        runs = np.column_stack([counts, hops * per_hop - counts]).ravel()
        inside = upload(np.repeat(np.tile([True, False], len(hops)), runs), self._device)
        windows = upload(joined, self._device).unfold(0, self._kernel, self._stride)
        windows = functional.pad(windows, (0, 1), value=1.0).mul_(inside[:, None])
        return windows.view(-1, per_hop, self._kernel + 1)

    def _first_weights(self, windows: Tensor, clip_of_hop: Tensor, n_clips: int) -> Tensor:
        """Give each clip the first layer's weights and bias, with its group norm folded in.

        A channel's mean and variance over time follow from those of the windows.
        """
        if self._norms:
            return self._first.expand(n_clips, -1, -1)
        precise = windows.double()
        by_hop = precise.transpose(1, 2) @ precise
        sums = by_hop.new_zeros(n_clips, *by_hop.shape[1:]).index_add_(0, clip_of_hop, by_hop)
        moments = sums / sums[:, -1:, -1:]
        mean = moments[:, -1:, :-1]
        covariance = moments[:, :-1, :-1] - mean.transpose(1, 2) * mean
        weight = self._first[:-1].double()
        variance = ((covariance @ weight) * weight).sum(1, keepdim=True)
        scaled = weight * (self._gain / (variance + _NORM_EPS).sqrt())
        return torch.cat([scaled, self._shift - mean @ scaled], 1).float()

    def _first_layer(self, windows: Tensor, weights: Tensor) -> Tensor:
        out = windows.new_empty((*windows.shape[:2], weights.shape[2]), dtype=self._dtype)
        step = _FIRST_LAYER_FRAMES[self._device.type]
        for some, own, result in zip(
            *(x.split(step) for x in (windows, weights, out)), strict=True
        ):
            frames = torch.bmm(some, own)
            result.copy_(self._norms[0](frames) if self._norms else frames)
        return torch.ops.aten.gelu_(out)

    def _after_first(self, frames: Tensor) -> Tensor:
        for number, convolution in enumerate(self._convolutions, 1):
            frames = convolution(frames)
            if self._norms:
                frames = functional.gelu(self._norms[number](frames))
        return frames


def _convolution(
    weights: Weights, name: str, strides: Sequence[int], *, gelu: bool
) -> Callable[[Tensor], Tensor]:
    """Make the convolution with the first of these strides."""
    weight, bias, placement = (
        weights[f"{name}.conv.weight"],
        weights.get(f"{name}.conv.bias"),
        weights.placement,
    )
    is_plain = (
        placement.device.type == "cpu" and placement.dtype == torch.float32 and not placement.fuses
    )
    # With enough outputs in each hop, a clip's are paired alike wherever it lies.
    if is_plain and (weight.shape[2], strides[0]) == (3, 2) and math.prod(strides[1:]) % 8 == 0:
        return HalvingConvolution(weight, bias, gelu=gelu)
    return StridedConvolution(weight, bias, placement, strides[0], gelu=gelu)


class PositionEncoder:
    """The wide convolution that tells each frame about its neighbours in the same clip."""

    def __init__(self, weights: Weights) -> None:
        direction = weights["encoder.pos_conv_embed.conv.weight_v"]
        length = weights["encoder.pos_conv_embed.conv.weight_g"]
        self._kernel = direction.shape[2]
        self._bias = weights["encoder.pos_conv_embed.conv.bias"].to(weights.placement.device)
        self._convolution = GroupedConvolution(
            direction * (length / direction.square().sum((0, 1), keepdim=True).sqrt()),
            weights.placement.device,
            groups=weights.config["num_conv_pos_embedding_groups"],
        )

    def __call__(self, frames: Tensor, packing: Packing) -> Tensor:
        # Each clip starts a tile, with zeros on both sides, so it is computed as if it were alone.
        tile, lengths = self._kernel, packing.lengths
        counts = -(-lengths // tile)
        apart = frames.new_zeros(
            int(counts.sum() + len(counts)) * tile, frames.shape[1], dtype=torch.float32
        )
        apart[upload(spread(lengths, (counts + 1) * tile) + tile // 2, packing.device)] = (
            frames.float()
        )
        starts = spread(counts, counts + 1)
        starts = np.resize(starts, max(len(starts), _FEWEST_POSITION_TILES))
        tiles = apart.unfold(0, 2 * tile, tile).transpose(1, 2)[upload(starts, packing.device)]
        out = self._convolution(tiles).flatten(0, 1)[
            upload(spread(lengths, counts * tile), packing.device)
        ]
        return torch.ops.aten.gelu_(out.add_(self._bias))
