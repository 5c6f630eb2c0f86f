"""Measures of how well scores separate patients (1) from controls (0)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def auroc(y: ArrayLike, scores: ArrayLike) -> float:
    """Return the chance that a patient outscores a control, a tie counting half.

    It is NaN unless both classes are present.
    """
    y, scores = np.asarray(y), np.asarray(scores)
    patients, controls = scores[y == 1], np.sort(scores[y == 0])
    if not len(patients) or not len(controls):
        return np.nan
    below = controls.searchsorted(patients, "left") + controls.searchsorted(patients, "right")
    return float(below.sum() / (2 * len(patients) * len(controls)))


# The functions below take ``weights`` of shape (n, rounds), a column per bootstrap round, and
# return a value per round.


def weighted_auroc(
    y: np.ndarray, scores: np.ndarray, weights: np.ndarray, cells: Sequence[np.ndarray | slice]
) -> np.ndarray:
    """Return the AUROC of ``(seeds, n)`` scores, over the pairs that lie within a cell of rows."""
    wins, pairs = np.zeros((2, weights.shape[1]))
    for cell in cells:
        rows = np.arange(len(y))[cell]
        patients, controls = rows[y[rows] == 1], rows[y[rows] == 0]
        of_patients = weights[patients]
        for own in scores:
            ranked = controls[np.argsort(own[controls])]
            below = _running_sum(weights, ranked)
            left, right = (own[ranked].searchsorted(own[patients], s) for s in ("left", "right"))
            wins += np.einsum("ij,ij->j", of_patients, below[left] + below[right]) / 2
        pairs += of_patients.sum(axis=0) * below[-1] * len(scores)
    return wins / pairs


def weighted_average_precision(
    y: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the mean, over patients, of the precision at each one's score."""
    order = np.argsort(-scores)
    patients = order[y[order] == 1]
    called, caught = (
        _running_sum(weights, rows)[(-scores[rows]).searchsorted(-scores[patients], "right")]
        for rows in (order, patients)
    )
    precision = caught / np.maximum(called, np.finfo(weights.dtype).tiny)
    return np.einsum("ij,ij->j", weights[patients], precision) / weights[patients].sum(axis=0)


def weighted_mean(values: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean of the values in the rows that a mask marks."""
    total, count = np.array([values * rows, rows], weights.dtype) @ weights
    return total / count


def _running_sum(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the sums of the first 0, 1, 2... of these rows.

    ``np.cumsum`` adds one number at a time. Adding whole rows, block by block, is far faster.
    """
    side = math.isqrt(len(rows)) + 1
    sums = np.zeros((side * side, weights.shape[1]), weights.dtype)
    weights.take(rows, axis=0, out=sums[1 : len(rows) + 1], mode="clip")
    blocks = sums.reshape(side, side, -1)
    for step in range(1, side):
        blocks[:, step] += blocks[:, step - 1]
    blocks[1:] += np.cumsum(blocks[:-1, -1:], axis=0)
    return sums[: len(rows) + 1]
