"""Measures of how well scores separate patients (1) from controls (0)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

#: Takes row weights of shape (n, rounds), a column per bootstrap round; gives a value per round.
Statistic = Callable[[np.ndarray], np.ndarray]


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


def weighted_auroc(
    y: np.ndarray, scores: np.ndarray, cells: Sequence[np.ndarray | slice]
) -> Statistic:
    """Make the AUROC of ``(seeds, n)`` scores, over the pairs that lie within a cell of rows."""
    numbers, rankings = np.arange(len(y)), []
    for cell in cells:
        rows = numbers[cell]
        patients, controls = rows[y[rows] == 1], rows[y[rows] == 0]
        for own in scores:
            ranked = controls[np.argsort(own[controls])]
            left, right = (own[ranked].searchsorted(own[patients], s) for s in ("left", "right"))
            rankings.append((patients, ranked, left, None if (left == right).all() else right))

    def statistic(weights: np.ndarray) -> np.ndarray:
        wins, pairs = np.zeros((2, weights.shape[1]))
        for patients, ranked, left, right in rankings:
            below, of_patients = _running_sum(weights, ranked), weights.take(patients, axis=0)
            beaten = below.take(left, axis=0)
            if right is not None:  # Ties count half.
                beaten = (beaten + below.take(right, axis=0)) / 2
            wins += np.einsum("ij,ij->j", of_patients, beaten)
            pairs += of_patients.sum(axis=0) * below[-1]
        return wins / pairs

    return statistic


def weighted_average_precision(y: np.ndarray, scores: np.ndarray) -> Statistic:
    """Make the mean, over patients, of the precision at each one's score."""
    order = np.argsort(-scores)
    patients = order[y[order] == 1]
    reached = [
        (rows, (-scores[rows]).searchsorted(-scores[patients], "right"))
        for rows in (order, patients)
    ]

    def statistic(weights: np.ndarray) -> np.ndarray:
        called, caught = (_running_sum(weights, rows).take(at, axis=0) for rows, at in reached)
        precision = caught / np.maximum(called, np.finfo(weights.dtype).tiny)
        of_patients = weights.take(patients, axis=0)
        return np.einsum("ij,ij->j", of_patients, precision) / of_patients.sum(axis=0)

    return statistic


def weighted_mean(values: np.ndarray, rows: np.ndarray) -> Statistic:
    """Make the mean of the values in the rows that a mask marks."""
    terms = np.array([values * rows, rows])

    def statistic(weights: np.ndarray) -> np.ndarray:
        total, count = terms.astype(weights.dtype) @ weights
        return total / count

    return statistic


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
