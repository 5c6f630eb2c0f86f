"""Wav2Vec2 and HuBERT on packed batches. No padding reaches the model.

Products run in the placement's precision. The residual stream, the norms and the pooling stay in
float32, because the upper layers magnify their rounding.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdembed.backbone.convolutions import FeatureEncoder, PositionEncoder
from pdembed.backbone.kernels import Linear
from pdembed.backbone.packing import Packing
from pdembed.backbone.weights import Weights

_SETTINGS = (
    "conv_kernel",
    "conv_stride",
    "do_stable_layer_norm",
    "feat_extract_norm",
    "layer_norm_eps",
    "num_attention_heads",
    "num_conv_pos_embedding_groups",
)


def can_pack(config: dict[str, Any]) -> bool:
    """Tell whether the packed path covers this architecture."""
    return (
        config["model_type"] in ("wav2vec2", "hubert")
        and all(setting in config for setting in _SETTINGS)
        and config.get("hidden_act") == config.get("feat_extract_activation") == "gelu"
        and not config.get("adapter_attn_dim")
        and not config.get("conv_pos_batch_norm")
    )


class PackedModel:
    """The backbone up to the highest layer that is asked for."""

    def __init__(self, weights: Weights, layers: Sequence[int]) -> None:
        config = weights.config
        self._layers, self._device = layers, weights.placement.device
        self._encoder = FeatureEncoder(weights)
        self._projection_norm = None
        if config.get("feat_proj_layer_norm", True) or config["model_type"] == "wav2vec2":
            self._projection_norm = weights.layer_norm("feature_projection.layer_norm")
        self._projection = weights.linear("feature_projection.projection")
        self._position = PositionEncoder(weights)
        self._norm_first = config["do_stable_layer_norm"]
        self._norm = weights.layer_norm("encoder.layer_norm")
        self._blocks = [_Block(weights, number) for number in range(max(layers))]

    def __call__(self, waveforms: Sequence[np.ndarray]) -> Tensor:
        """Pool each clip's layers into ``(layers, 2, clips, dim)``."""
        frames, lengths = self._encoder(waveforms)
        packing = Packing(lengths, self._device)
        states = enumerate(self._hidden_states(frames, packing))
        return torch.stack(
            [packing.pool(state) for layer, state in states if layer in self._layers]
        )

    def _hidden_states(self, frames: Tensor, packing: Packing) -> Iterator[Tensor]:
        frames = self._projection(
            self._projection_norm(frames) if self._projection_norm else frames
        )
        frames = frames.float() + self._position(frames, packing)
        frames = frames if self._norm_first else self._norm(frames)
        yield frames
        for block in self._blocks:
            frames = block(frames, packing)
            yield frames


class _Block:
    """One transformer block, with its norms before (XLS-R) or after (base) each half."""

    def __init__(self, weights: Weights, number: int) -> None:
        config, name = weights.config, f"encoder.layers.{number}"
        self._heads, self._norm_first = (
            config["num_attention_heads"],
            config["do_stable_layer_norm"],
        )
        scale = (config["hidden_size"] // self._heads) ** -0.5

        def query_and_value(part: str) -> Tensor:
            query, value = (weights[f"{name}.attention.{kind}_proj.{part}"] for kind in "qv")
            return torch.cat([query * scale, value])

        placement = weights.placement
        self._query_value = Linear(query_and_value("weight"), query_and_value("bias"), placement)
        self._key = Linear(weights[f"{name}.attention.k_proj.weight"], None, placement)
        self._mix = weights.linear(f"{name}.attention.out_proj")
        self._widen = weights.linear(f"{name}.feed_forward.intermediate_dense", gelu=True)
        self._narrow = Linear(weights[f"{name}.feed_forward.output_dense.weight"], None, placement)
        self._narrow_bias = weights[f"{name}.feed_forward.output_dense.bias"].to(placement.device)
        self._attention_norm = weights.layer_norm(f"{name}.layer_norm")
        self._final_norm = weights.layer_norm(f"{name}.final_layer_norm")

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
        return self._mix(packing.attend(query, key, value).flatten(1))
