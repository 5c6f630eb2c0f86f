"""How far apart corpora lie in a model's features."""

import numpy as np
from numpy.typing import ArrayLike

from pdembed.errors import PdembedError

_ROWS_AT_ONCE = 512


def kl_divergence(a: ArrayLike, b: ArrayLike, *, symmetric: bool = True) -> float:
    """Estimate the Kullback-Leibler divergence, in nats, from nearest neighbours.

    This is the estimator of Pérez-Cruz (2008). It is noisy, and can be negative, on few points.
    It has no finite value on repeated points, so repeats within a sample are dropped, and a point
    is never its own neighbour in the other sample.

    Parameters
    ----------
    a, b : arrays of shape (n, dim) and (m, dim)
        A sample from each distribution.
    symmetric : bool
        Average both directions, as the paper does. Otherwise return KL(a || b).

    Returns
    -------
    float
        NaN if either sample has fewer than two distinct points.
    """
    a, b = (np.unique(_points(sample), axis=0) for sample in (a, b))
    if a.shape[1] != b.shape[1]:
        raise PdembedError(f"The samples have {a.shape[1]} and {b.shape[1]} columns.")
    if min(len(a), len(b)) < 2:
        return np.nan
    return (_one_way(a, b) + _one_way(b, a)) / 2 if symmetric else _one_way(a, b)


def total_variance(features: ArrayLike, *, unit_length: bool = False) -> float:
    """Return the trace of the covariance matrix (the paper's TCM); NaN for under two rows.

    Parameters
    ----------
    features : array of shape (n, dim)
        One class's features, with the corpora pooled.
    unit_length : bool
        Scale each row to length 1 first. Adversarial training can change the features' scale,
        which moves the plain trace without moving the corpora together.
    """
    points = _points(features)
    if unit_length:
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        points = points / np.where(lengths > 0, lengths, 1)
    return float(points.var(axis=0, ddof=1).sum()) if len(points) > 1 else np.nan


def _points(sample: ArrayLike) -> np.ndarray:
    points = np.asarray(sample, float)
    if points.ndim != 2 or not np.isfinite(points).all():
        raise PdembedError(f"Features must be finite, of shape (n, dim); these are {points.shape}.")
    return points


def _one_way(a: np.ndarray, b: np.ndarray) -> float:
    ratios = _nearest(a, b) / _nearest(a, a)
    return float(a.shape[1] * np.log(ratios).mean() + np.log(len(b) / (len(a) - 1)))


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    nearest = []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        distances = cdist(points[start : start + _ROWS_AT_ONCE], others)
        nearest.append(distances.min(axis=1, where=distances > 0, initial=np.inf))
    return np.concatenate(nearest)
