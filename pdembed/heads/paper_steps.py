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
    X -= X.mean(axis=1, keepdims=True)
    X /= np.sqrt(np.vecdot(X, X) / X.shape[1] + NORM_EPS)[:, None]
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
    """One optimiser over all heads. As in PyTorch, a head with no row in a batch does not step."""

    def __init__(self, heads: np.ndarray, learning_rate: float) -> None:
        self.heads = heads
        self._dim = dim = heads.shape[1] // 3
        self._rates = np.repeat([learning_rate, 2 * learning_rate], [2 * dim, dim + 1])
        self._rates = self._rates.astype(heads.dtype)
        self._mean, self._square = np.zeros((2, *heads.shape), heads.dtype)
        self._steps = [0] * len(heads)

    def step(self, rows: np.ndarray, y: np.ndarray, route: np.ndarray, mask: np.ndarray) -> None:
        """Take one step on a batch, whose ``rows`` are normalised and are overwritten.

        ``route`` is each row's head, in rising order. ``mask`` is shaped like ``rows``, and holds
        0 or 1 / (1 - dropout).
        """
        rows *= mask
        start = 0
        for number, count in enumerate(np.bincount(route).tolist()):
            if count:
                own = slice(start, start := start + count)
                gradient = self._gradient(self.heads[number], rows[own], mask[own], y[own], len(y))
                self._update(number, gradient)

    def _gradient(
        self, head: np.ndarray, kept: np.ndarray, mask: np.ndarray, y: np.ndarray, size: int
    ) -> np.ndarray:
        scale, shift, weight = head[:-1].reshape(3, -1)
        error = (expit(kept @ (scale * weight) + mask @ (shift * weight) + head[-1]) - y) / size
        by_row, by_mask = error @ kept, error @ mask
        by_weight = by_row * scale + by_mask * shift
        return np.concatenate([by_row * weight, by_mask * weight, by_weight, [error.sum()]])

    def _update(self, number: int, gradient: np.ndarray) -> None:
        self._steps[number] += 1
        mean, square, steps = self._mean[number], self._square[number], self._steps[number]
        mean += (gradient - mean) * (1 - BETAS[0])
        square += (gradient * gradient - square) * (1 - BETAS[1])
        spread = np.sqrt(square / (1 - BETAS[1] ** steps)) + ADAM_EPS
        self.heads[number] -= self._rates / (1 - BETAS[0] ** steps) * mean / spread
