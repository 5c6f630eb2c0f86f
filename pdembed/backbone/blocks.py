"""The transformer block that every family of backbones shares, on packed clips."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pdembed.backbone.kernels import Linear
from pdembed.backbone.packing import AttentionBias, Packing
from pdembed.backbone.weights import Weights


class BlockNames(NamedTuple):
    """What a family's checkpoints call the parts of a block."""

    attention: str
    attention_norm: str
    widen: str
    narrow: str


class Block:
    """One block, with its norms before (XLS-R, Whisper) or after (base) each half."""

    def __init__(
        self,
        weights: Weights,
        number: int,
        names: BlockNames,
        *,
        heads: int,
        norm_first: bool,
        bias: Callable[[Tensor], AttentionBias] | None = None,
    ) -> None:
        block = f"encoder.layers.{number}"
        self._heads, self._norm_first, self._bias = heads, norm_first, bias
        self._attention_norm = weights.layer_norm(f"{block}.{names.attention_norm}")
        self._final_norm = weights.layer_norm(f"{block}.final_layer_norm")
        self._load(weights, block, names)

    def _load(self, weights: Weights, block: str, names: BlockNames) -> None:
        attention, placement = f"{block}.{names.attention}", weights.placement

        def query_and_value(part: str) -> Tensor:
            query, value = (weights[f"{attention}.{kind}_proj.{part}"] for kind in "qv")
            return torch.cat([query * (len(query) // self._heads) ** -0.5, value])

        self._query_value = Linear(query_and_value("weight"), query_and_value("bias"), placement)
        self._key = Linear(weights[f"{attention}.k_proj.weight"], None, placement)
        self._mix = weights.linear(f"{attention}.out_proj")
        self._widen = weights.linear(f"{block}.{names.widen}", gelu=True)
        self._narrow = Linear(weights[f"{block}.{names.narrow}.weight"], None, placement)
        self._narrow_bias = weights[f"{block}.{names.narrow}.bias"].to(placement.device)

    def __call__(self, frames: Tensor, packing: Packing) -> Tensor:
        if self._norm_first:
            frames = frames + self._attend(self._attention_norm(frames), packing)
            return self._feed_forward(self._final_norm(frames), packing).add_(frames)
        frames = self._attention_norm(frames + self._attend(frames, packing))
        return self._final_norm(self._feed_forward(frames, packing).add_(frames))

    def _feed_forward(self, frames: Tensor, packing: Packing) -> Tensor:
        # A steady vowel's outputs are large and nearly equal, so rounding them would drown their
        # spread. Only each frame's difference from its clip's middle one is rounded.
        hidden = self._widen(frames)
        middle = self._narrow(packing.middle(hidden))
        difference = self._narrow.minus(hidden, packing.repeat(middle))
        return packing.repeat(middle + self._narrow_bias).add_(difference)

    def _attend(self, frames: Tensor, packing: Packing) -> Tensor:
        query, value = self._query_value(frames).view(len(frames), 2, self._heads, -1).unbind(1)
        # Softmax ignores what all of a clip's keys share. Without that part the scores are small
        # enough to survive half precision.
        key = self._key(packing.centre(frames)).view(query.shape)
        bias = self._bias and self._bias(frames)
        return self._mix(packing.attend(query, key, value, bias).flatten(1))
