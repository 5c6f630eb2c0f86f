"""WavLM: Wav2Vec2 with a gated bias, by the distance between frames, on its attention scores."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pdembed.backbone.packing import AttentionBias
from pdembed.backbone.wav2vec2 import Wav2Vec2
from pdembed.backbone.weights import Weights


class WavLM(Wav2Vec2):
    def _attention_bias(self, weights: Weights, number: int) -> Callable[[Tensor], AttentionBias]:
        name, device = f"encoder.layers.{number}.attention", weights.placement.device
        # The gate's eight outputs are only ever added up in two fours.
        weight, offset = (
            weights[f"{name}.gru_rel_pos_linear.{part}"].unflatten(0, (2, 4)).sum(1).to(device)
            for part in ("weight", "bias")
        )
        constant = weights[f"{name}.gru_rel_pos_const"].flatten().to(device)
        by_distance = _by_distance(weights).to(device)

        def bias(frames: Tensor) -> AttentionBias:
            by_head = frames.unflatten(1, (len(constant), -1))
            first, second = functional.linear(by_head, weight, offset).sigmoid().unbind(2)
            return AttentionBias(first * (second * constant - 1) + 2, by_distance)

        return bias


def _by_distance(weights: Weights) -> Tensor:
    """Return each head's bias for each distance from query to key, the most negative first."""
    buckets, farthest = weights.config["num_buckets"] // 2, weights.config["max_bucket_distance"]
    distance, exact = torch.arange(-farthest, farthest + 1), buckets // 2
    far = torch.log(distance.abs().float() / exact) / math.log(farthest / exact) * (buckets - exact)
    far = (exact + far.clamp(min=0)).long().clamp(max=buckets - 1)
    bucket = (distance > 0) * buckets + torch.where(distance.abs() < exact, distance.abs(), far)
    return weights["encoder.layers.0.attention.rel_attn_embed.weight"][bucket].T.contiguous()
