"""The networks' parts. Each draws from a generator it is handed, never from torch's global one."""

import math
from functools import reduce
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.1
# The first convolution's output for this many segments stays in a CPU's cache until it is pooled.
SEGMENTS_IN_CACHE = 8


class _Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, strength: float) -> Tensor:
        ctx.strength = strength
        return features.view_as(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -ctx.strength * gradient, None


def reverse_gradient(features: Tensor, strength: float) -> Tensor:
    """Pass features on unchanged, and multiply their gradient by ``-strength``."""
    return _Reversal.apply(features, strength)


def drop(values: Tensor, rate: float, noise: Generator | None) -> Tensor:
    """Apply dropout while training, which is whenever there is a source of noise."""
    if noise is None or not rate:
        return values
    # One 64-bit draw decides four values, which is several times faster than `bernoulli_`.
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64, device=values.device)
    draws = draws.random_(-(2**63), None, generator=noise).view(torch.int16)
    draws = draws.as_strided(values.shape, torch.empty_like(values).stride())
    return values * draws.to(values.dtype).ge_(rate * 2**16 - 2**15).div_(1 - rate)


def _uniform(shape: tuple[int, ...], fan_in: int, seed: Generator) -> nn.Parameter:
    bound = 1 / math.sqrt(fan_in)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=seed))


class Dense(nn.Module):
    """A fully connected layer."""

    def __init__(self, n_in: int, n_out: int, seed: Generator) -> None:
        super().__init__()
        self.weight = _uniform((n_out, n_in), n_in, seed)
        self.bias = _uniform((n_out,), n_in, seed)

    def forward(self, values: Tensor) -> Tensor:
        return functional.linear(values, self.weight, self.bias)


class Detector(nn.Module):
    """Dense, ReLU, dropout, dense: the paper's form for both detectors, with outputs per route."""

    def __init__(
        self, n_in: int, units: int, n_routes: int, n_classes: int, dropout: float, seed: Generator
    ) -> None:
        super().__init__()
        self.n_routes, self.dropout = n_routes, dropout
        self.hidden = Dense(n_in, units, seed)
        self.output = Dense(units, n_routes * n_classes, seed)

    def forward(self, features: Tensor, route: Tensor, noise: Generator | None = None) -> Tensor:
        logits = self.output(drop(self.hidden(features).relu(), self.dropout, noise))
        if self.n_routes == 1:
            return logits
        rows = torch.arange(len(route), device=route.device)
        return logits.unflatten(1, (self.n_routes, -1))[rows, route]


class Block(nn.Module):
    """Convolution without padding, batch norm, ReLU, max-pooling and dropout."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self,
        n_in: int,
        n_out: int,
        kernel: tuple[int, int],
        pool: tuple[int, int],
        dropout: float,
        seed: Generator,
    ) -> None:
        super().__init__()
        self.kernel, self.pool, self.dropout = kernel, pool, dropout
        # The convolution has no bias, because the norm would remove it.
        self.weight = _uniform((n_out, n_in, *kernel), n_in * math.prod(kernel), seed)
        self.weight.data = self.weight.data.to(memory_format=torch.channels_last)
        self.scale = nn.Parameter(torch.ones(n_out))
        self.shift = nn.Parameter(torch.zeros(n_out))
        self.register_buffer("running_mean", torch.zeros(n_out))
        self.register_buffer("running_var", torch.ones(n_out))

    def output_size(self, size: tuple[int, ...]) -> tuple[int, ...]:
        """Return the height and width that an input of this size shrinks to."""
        sides = zip(size, self.kernel, self.pool, strict=True)
        return tuple((side - kernel + 1) // pool for side, kernel, pool in sides)

    def forward(self, maps: Tensor, noise: Generator | None = None) -> Tensor:
        # ReLU and max-pooling commute, and pooling first leaves less to rectify.
        return drop(self._pooled(maps, noise is not None).relu_(), self.dropout, noise)

    def _pooled(self, maps: Tensor, training: bool) -> Tensor:
        maps = functional.batch_norm(
            functional.conv2d(maps, self.weight),
            self.running_mean,
            self.running_var,
            self.scale,
            self.shift,
            training,
            NORM_MOMENTUM,
            NORM_EPSILON,
        )
        return maps if self.pool == (1, 1) else functional.max_pool2d(maps, self.pool)


class _FilterAndPool(torch.autograd.Function):
    """Passes a few inputs at a time through one buffer, which so stays in the CPU's cache."""

    @staticmethod
    def forward(
        ctx: Any, patches: Tensor, filters: Tensor, pool: tuple[int, int], scratch: Tensor
    ) -> Tensor:
        ctx.parts, ctx.scratch, ctx.peaks, pooled = patches.split(len(scratch)), scratch, [], []
        for part in ctx.parts:
            full = scratch[: len(part)]
            torch.bmm(part.mT, filters.expand(len(part), -1, -1), out=full.flatten(1, 2))
            values, peaks = functional.max_pool2d_with_indices(full.permute(0, 3, 1, 2), pool)
            pooled.append(values)
            ctx.peaks.append(peaks)
        return torch.cat(pooled)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None, None]:
        shares = []
        own = gradient.split(len(ctx.scratch))
        for part, peaks, values in zip(ctx.parts, ctx.peaks, own, strict=True):
            full = ctx.scratch[: len(part)].flatten(1, 2).zero_()
            full.scatter_(1, peaks.flatten(2).mT, values.flatten(2).mT)
            shares.append(part.bmm(full).sum(0))
        return None, reduce(torch.add, reversed(shares)), None, None


class FirstBlock(Block):
    """A `Block` on one input channel, with the same values and gradients at a fraction of the cost.

    The batch's mean and variance follow from the covariance of the input's small patches. So the
    norm folds into the filters, and the largest array in the network never has to be whole.
    """

    _scratch: Tensor | None = None

    def _pooled(self, maps: Tensor, training: bool) -> Tensor:
        windows = maps[:, 0].unfold(1, self.kernel[0], 1).unfold(2, self.kernel[1], 1)
        patches = windows.permute(0, 3, 4, 1, 2).contiguous().flatten(3).flatten(1, 2)
        mean, variance = self.running_mean, self.running_var
        if training and self.weight.requires_grad:
            mean, variance = self._batch_statistics(patches)
        gain = self.scale * (variance + NORM_EPSILON).rsqrt()
        filters = self.weight.flatten(1).T * gain
        n_at_once = len(maps) if maps.is_cuda else SEGMENTS_IN_CACHE
        shape = (n_at_once, *windows.shape[1:3], len(gain))
        if self._scratch is None or self._scratch.shape != shape:
            self._scratch = maps.new_empty(shape)
        pooled = _FilterAndPool.apply(patches, filters, self.pool, self._scratch)
        return pooled.add_((self.shift - gain * mean)[:, None, None])

    def _batch_statistics(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        count = len(patches) * patches.shape[2]
        centre = patches.mean((0, 2))
        covariance = (patches @ patches.mT).sum(0) / count - centre.outer(centre)
        filters = self.weight.flatten(1)
        mean, variance = filters @ centre, (filters @ covariance * filters).sum(1).clamp(min=0)
        self.running_mean.lerp_(mean.detach(), NORM_MOMENTUM)
        self.running_var.lerp_(variance.detach() * count / (count - 1), NORM_MOMENTUM)
        return mean, variance


class MaskedBiLSTM(nn.Module):
    """A bidirectional LSTM whose state passes over masked steps untouched."""

    def __init__(self, n_in: int, units: int, seed: Generator) -> None:
        super().__init__()
        self.input_weight = _uniform((2, n_in, 4 * units), units, seed)
        self.state_weight = _uniform((2, units, 4 * units), units, seed)
        self.bias = _uniform((2, 1, 4 * units), units, seed)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        """Turn ``(n, length, n_in)`` steps into both directions' last states, ``(n, 2 units)``."""
        steps = torch.stack([steps, steps.flip(1)])
        mask = torch.stack([mask, mask.flip(1)])[..., None]
        inputs = self.bias.baddbmm(steps.flatten(1, 2), self.input_weight)
        inputs = inputs.unflatten(1, steps.shape[1:3])
        state = cell = steps.new_zeros(2, steps.shape[1], self.state_weight.shape[1])
        for given, real in zip(inputs.unbind(2), mask.unbind(2), strict=True):
            write, forget, candidate, read = given.baddbmm(state, self.state_weight).chunk(4, 2)
            cell = (forget.sigmoid() * cell + write.sigmoid() * candidate.tanh()).where(real, cell)
            state = (read.sigmoid() * cell.tanh()).where(real, state)
        return state.transpose(0, 1).flatten(1)
