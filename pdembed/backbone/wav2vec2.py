"""Wav2Vec2 and HuBERT."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from pdembed.backbone.blocks import Block, BlockNames
from pdembed.backbone.convolutions import FeatureEncoder, PositionEncoder
from pdembed.backbone.int8 import Int8Block
from pdembed.backbone.packed import PackedModel
from pdembed.backbone.packing import AttentionBias, Packing
from pdembed.backbone.weights import Weights

_NAMES = BlockNames(
    "attention", "layer_norm", "feed_forward.intermediate_dense", "feed_forward.output_dense"
)
_SETTINGS = (
    "conv_kernel",
    "conv_stride",
    "do_stable_layer_norm",
    "feat_extract_norm",
    "layer_norm_eps",
    "num_attention_heads",
    "num_conv_pos_embedding_groups",
)


class Wav2Vec2(PackedModel):
    def __init__(self, weights: Weights, layers: Sequence[int]) -> None:
        super().__init__(weights, layers)
        config = weights.config
        self._encoder = FeatureEncoder(weights)
        self._projection_norm = None
        if config.get("feat_proj_layer_norm", True) or config["model_type"] != "hubert":
            self._projection_norm = weights.layer_norm("feature_projection.layer_norm")
        self._projection = weights.linear("feature_projection.projection")
        self._position = PositionEncoder(weights)
        self._norm_first = config["do_stable_layer_norm"]
        self._norm = weights.layer_norm("encoder.layer_norm")

    @classmethod
    def covers(cls, config: dict[str, Any]) -> bool:
        return (
            all(setting in config for setting in _SETTINGS)
            and config.get("hidden_act") == config.get("feat_extract_activation") == "gelu"
            and not config.get("adapter_attn_dim")
            and not config.get("conv_pos_batch_norm")
        )

    def _block(self, weights: Weights, number: int) -> Block:
        heads, first = weights.config["num_attention_heads"], weights.config["do_stable_layer_norm"]
        bias = self._attention_bias(weights, number)
        kind = Int8Block if weights.placement.int8 else Block
        return kind(weights, number, _NAMES, heads=heads, norm_first=first, bias=bias)

    def _attention_bias(
        self, weights: Weights, number: int
    ) -> Callable[[Tensor], AttentionBias] | None:
        return None

    def _layer_0(self, waveforms: Sequence[np.ndarray]) -> tuple[Tensor, Packing]:
        frames, lengths = self._encoder(waveforms)
        packing = Packing(lengths, self._device)
        frames = self._projection(
            self._projection_norm(frames) if self._projection_norm else frames
        )
        frames = frames.float() + self._position(frames, packing)
        return frames if self._norm_first else self._norm(frames), packing
