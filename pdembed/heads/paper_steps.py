"""Adam on the paper's heads, with the gradients written out.

A head is LayerNorm, dropout and a linear map to two logits. Only the logits' difference reaches
the loss, and Adam moves the two rows by opposite steps, so the difference alone is kept and moved
twice as far. A head's parameters are one row: scale, shift and weight (``dim`` each), then bias.
"""

import numpy as np
from scipy.special import expit

BETAS = (0.9, 0.999)
ADAM_EPS = 1e-8
NORM_EPS = 1e-5


def normalise(X: np.ndarray) -> np.ndarray:
    """Apply LayerNorm's fixed part to each row, in place."""
    dim = X.shape[1]
    X -= (np.vecdot(X, np.ones(dim, X.dtype)) / dim)[:, None]  # Several times faster than `mean`.
    X *= (np.vecdot(X, X) / dim + NORM_EPS)[:, None] ** -0.5
    return X


def fresh_heads(n_heads: int, dim: int, rng: np.random.Generator) -> np.ndarray:
    """Start heads as PyTorch starts ``LayerNorm`` and ``Linear``."""
    linear = rng.uniform(-(dim**-0.5), dim**-0.5, (2, n_heads, dim + 1))
    norm = np.tile(np.repeat([1.0, 0.0], dim), (n_heads, 1))
    return np.hstack([norm, linear[1] - linear[0]]).astype(np.float32)


def log_odds(head: np.ndarray, normalised: np.ndarray) -> np.ndarray:
    """Score normalised rows with one head, without dropout."""
    scale, shift, weight = head[:-1].reshape(3, -1)
    return np.vecdot(normalised, scale * weight) + np.float64(shift @ weight + head[-1])


class Adam:
    """One optimiser over both heads. As in PyTorch, a head with no row in a batch does not step.

    A step's arithmetic is so small that calls and allocations dominate, hence the kept buffers.
    """

    def __init__(self, heads: np.ndarray, learning_rate: float) -> None:
        self.heads = heads
        self._learning_rate = learning_rate
        self._steps = [0, 0]
        dim = heads.shape[1] // 3
        self._pace = np.tile(np.repeat([1, 2], [2 * dim, dim + 1]), (2, 1)).astype(heads.dtype)
        self._mean, self._square, self._gradient, self._move = np.zeros(
            (4, *heads.shape), heads.dtype
        )
        self._parts = [(*head[:-1].reshape(3, dim), head[-1:]) for head in heads]
        self._slopes = [(*own[:-1].reshape(3, dim), own[-1:]) for own in self._gradient]

    def step(self, rows: np.ndarray, y: np.ndarray, n_first: int, mask: np.ndarray) -> None:
        """Take one step on a batch, whose ``rows`` are normalised and are overwritten.

        The first ``n_first`` rows belong to the first head, and the rest to the second. ``mask``
        is shaped like ``rows``, and holds 0 or 1 / (1 - dropout).
        """
        rows *= mask
        size = len(rows)
        if n_first:
            self._differentiate(0, rows[:n_first], mask[:n_first], y[:n_first])
        if n_first < size:
            self._differentiate(1, rows[n_first:], mask[n_first:], y[n_first:])
        self._update(range(0 if n_first else 1, 2 if n_first < size else 1), size)

    def _differentiate(self, head: int, kept: np.ndarray, mask: np.ndarray, y: np.ndarray) -> None:
        """Write one head's gradient of the loss, summed over its rows."""
        scale, shift, weight, bias = self._parts[head]
        by_scale, by_shift, by_weight, by_bias = self._slopes[head]
        error = expit(kept.dot(scale * weight) + mask.dot(shift * weight) + bias) - y
        error.dot(kept, by_scale)
        error.dot(mask, by_shift)
        np.add(by_scale * scale, by_shift * shift, by_weight)
        by_scale *= weight
        by_shift *= weight
        by_bias[0] = sum(error.tolist())

    def _update(self, active: range, size: int) -> None:
        own = slice(active.start, active.stop)
        gradient, move = self._gradient[own], self._move[own]
        # Both moments are kept without their factors 1 - beta, which join the bias corrections.
        mean, square = self._mean[own], self._square[own]
        gradient *= 1 / size
        mean *= BETAS[0]
        mean += gradient
        gradient *= gradient
        square *= BETAS[1]
        square += gradient
        np.sqrt(square, move)
        for head, spread in zip(active, move, strict=True):
            self._steps[head] += 1
            first, second = ((1 - beta) / (1 - beta ** self._steps[head]) for beta in BETAS)
            spread += ADAM_EPS / second**0.5
            spread *= second**0.5 / (first * self._learning_rate)
        np.divide(mean, move, move)
        move *= self._pace[own]
        self.heads[own] -= move
