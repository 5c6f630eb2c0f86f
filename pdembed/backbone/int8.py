"""The transformer block with its products in int8, for CPUs that have no bfloat16.

Three things keep it faithful. Each clip's mean frame is multiplied in float32, and only the
frames' differences from it are rounded. Those are first mixed, so that no single channel sets the
scale. And each frame has a scale of its own, so that a clip is rounded alike in any company.
"""

import torch
from torch import Tensor

from pdembed.backbone.blocks import Block, BlockNames
from pdembed.backbone.kernels import ByteProduct, Linear, Placement, largest_of
from pdembed.backbone.packing import Packing
from pdembed.backbone.weights import Weights

#: The fingerprints of the checkpoints whose fidelity in int8 has been measured. Whisper's falls
#: short.
CHECKED = {
    "f4fb82bf0ee1d59535d5e0142c883104",  # facebook/wav2vec2-base-960h
}
_SIGNS = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
#: Hadamard's rotation, which spreads each of 32 channels evenly over them all.
_MIXING = _SIGNS.kron(_SIGNS).kron(_SIGNS).kron(_SIGNS).kron(_SIGNS)


class Int8Linear:
    """``(frames, inputs) -> (frames, outputs)`` for packed clips."""

    def __init__(self, weight: Tensor, bias: Tensor, placement: Placement, *, mixed: bool) -> None:
        self._exact, self._is_mixed = Linear(weight, bias, placement), mixed
        self._product = ByteProduct(self._mixed(weight))

    def _mixed(self, rows: Tensor) -> Tensor:
        return (rows.view(-1, len(_MIXING)) @ _MIXING).view(rows.shape) if self._is_mixed else rows

    def __call__(self, frames: Tensor, packing: Packing) -> Tensor:
        means, lengths = packing.mean(frames), packing.lengths.tolist()
        rounded, steps = torch.empty(frames.shape, dtype=torch.uint8), []
        # Clip by clip, the passes stay in cache.
        for own, mean, result in zip(
            frames.split(lengths), means, rounded.split(lengths), strict=True
        ):
            differences = self._mixed(own - mean)
            steps.append(largest_of(differences) / 127)
            result.copy_(differences.div_(steps[-1]).add_(128.5).to(torch.int16))
        out = self._product(rounded)
        for own, step, exact in zip(out.split(lengths), steps, self._exact(means), strict=True):
            own.mul_(step).add_(exact)
        return out


class Int8Block(Block):
    def _load(self, weights: Weights, block: str, names: BlockNames) -> None:
        def linear(name: str, *, mixed: bool) -> Int8Linear:
            name = f"{block}.{name}"
            return Int8Linear(
                weights[f"{name}.weight"], weights[f"{name}.bias"], weights.placement, mixed=mixed
            )

        query, key, value = (
            weights[f"{block}.{names.attention}.{kind}_proj.weight"] for kind in "qkv"
        )
        query_bias, value_bias = (
            weights[f"{block}.{names.attention}.{kind}_proj.bias"] for kind in "qv"
        )
        scale = (len(query) // self._heads) ** -0.5
        self._all_three = Int8Linear(
            torch.cat([query * scale, key, value]),
            torch.cat([query_bias * scale, 0 * value_bias, value_bias]),
            weights.placement,
            mixed=True,
        )
        self._out = linear(f"{names.attention}.out_proj", mixed=False)
        self._up, self._down = (linear(name, mixed=True) for name in (names.widen, names.narrow))

    def _feed_forward(self, frames: Tensor, packing: Packing) -> Tensor:
        return self._down(torch.ops.aten.gelu_(self._up(frames, packing)), packing)

    def _attend(self, frames: Tensor, packing: Packing) -> Tensor:
        parts = self._all_three(frames, packing).view(len(frames), 3, self._heads, -1)
        query, key, value = parts.unbind(1)
        return self._out(packing.attend(query, key, value).flatten(1), packing)
