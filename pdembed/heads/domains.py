"""Groups of training rows that are centred and weighted on their own: usually the corpora."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdembed.errors import PdembedError, listing
from pdembed.heads.covariates import overlap_weights
from pdembed.heads.rows import Rows, speaker_means, speaker_shares

# A column that varies by less than this share of its size holds only float32's rounding.
_ROUNDING = 1e-6
# Classes that are this even need no correction of their centre.
_EVEN = 0.8
_INNER_FOLDS, _MOST_SPEAKERS_OF_A_CLASS = 4, 200


def find_domains(rows: Rows, *, by_corpus: bool) -> list[np.ndarray]:
    """List the rows of each corpus with both classes, and then of all the other corpora together.

    Centring a corpus of one class on its own would erase its label, so those are kept together.
    If they all hold the same class, they are left out: nothing tells its traits from theirs.
    """
    counts = np.bincount(2 * rows.corpus + rows.y, minlength=2 * len(rows.corpora)).reshape(-1, 2)
    alone = counts.all(axis=1) & by_corpus
    groups = [*np.flatnonzero(alone)[:, None], np.flatnonzero(counts.any(axis=1) & ~alone)]
    return [
        np.flatnonzero(np.isin(rows.corpus, members))
        for members in groups
        if counts[members].sum(axis=0).all()
    ]


@dataclass(frozen=True, eq=False)
class Domain:
    """Rows of one head, with both classes, that share a centre.

    Attributes
    ----------
    corpora : tuple of str
        One corpus, or several that hold both classes only together.
    X, centre, variance : ndarray
        The features less their centre, which lies between the classes; and their variance.
    speaker, y, shares : ndarray
        Each row's speaker, label, and share of the domain's weight.
    n_speakers : ndarray of shape (2,)
        The number of controls and of patients.
    changes : ndarray
        How each degraded copy differs from its original, with alternating signs.
    own : dict
        Room for the regression on these rows alone, so that many fits can share it.
    """

    corpora: tuple[str, ...]
    X: np.ndarray
    centre: np.ndarray
    variance: np.ndarray
    speaker: np.ndarray
    y: np.ndarray
    shares: np.ndarray
    n_speakers: np.ndarray
    changes: np.ndarray
    own: dict[str, tuple[np.ndarray, float]]

    @classmethod
    def of(
        cls,
        rows: Rows,
        X: np.ndarray,
        covariates: np.ndarray | None,
        changes: np.ndarray,
        *,
        balance: bool,
    ) -> "Domain":
        """Weigh and centre the rows' features ``X``, which are overwritten."""
        y, shares, n_speakers = rows.y, np.empty(len(rows)), np.zeros(2)
        for label in (0, 1):
            shares[y == label] = speaker_shares(rows.speaker[y == label])
        # In a plain array, a weight of two is the same as a row given twice.
        counted = shares * rows.weight if rows.source is None else shares
        n_speakers[:] = np.bincount(y, counted, 2).round(9)
        weights = rows.weight * (shares if balance else 1)
        if covariates is not None:
            weights = weights * overlap_weights(covariates, y, weights)
        weights = weights / (2 * np.bincount(y, weights)[y] if balance else weights.sum())
        centre, variance = centre_in_place(X, weights, rows.weight)
        changes[::2] *= -1  # So that the intercept cannot absorb what they have in common.
        names = tuple(rows.corpora[own] for own in np.unique(rows.corpus))
        return cls(names, X, centre, variance, rows.speaker, y, weights, n_speakers, changes, {})

    @property
    def size(self) -> float:
        """The number of speakers, half of each class, that would tell as much as these do."""
        return float(4 / np.sum(1 / self.n_speakers))

    @cached_property
    def correction(self) -> tuple[np.ndarray, float]:
        """Return the centre as new speakers need it, and how much of the classes' gap is real.

        The smaller class's mean holds more of its speakers' own quirks, and a regression learns
        those. New speakers lack them, so from the midpoint they all look like the larger class.
        The mean of all speakers has no such bias. The centre moves from there to the midpoint as
        far as the gap between the classes holds up out of fold.
        """
        _, first, person = np.unique(
            np.unique(self.speaker, return_inverse=True)[1] * 2 + self.y,
            return_index=True,
            return_inverse=True,
        )
        y, weights = self.y[first], np.bincount(person, self.shares)
        sizes = np.bincount(y, weights) ** 2 / np.bincount(y, weights**2)  # Kish's counts.
        if sizes.min() >= _EVEN * sizes.max():
            return self.centre, 1.0
        means = speaker_means(self.X, person)
        real = _real_share(means / spread(self.variance).astype(np.float32), y, weights)
        return self.centre + (1 - real) * means.mean(axis=0), real


def _real_share(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return a ridge regression's gap between the classes out of fold, over its gap in fold."""
    by_class = [np.flatnonzero(y == label) for label in (0, 1)]
    kept = np.concatenate([own[:: -(-len(own) // _MOST_SPEAKERS_OF_A_CLASS)] for own in by_class])
    X, y, weights = X[kept], y[kept], weights[kept]
    if (n_folds := min(_INNER_FOLDS, *np.bincount(y))) < 2:
        return 0.0
    gram, fold = (X @ X.T).astype(float), np.arange(len(y)) % n_folds
    # The logistic regression's own penalty, at its usual curvature.
    total = 0.15 * max(0.01, 6 / X.shape[1]) * sum(map(len, by_class))
    gaps = np.zeros(2)
    for number in range(n_folds):
        train = fold != number
        shares = weights[train] / (2 * np.bincount(y[train], weights[train])[y[train]])
        kernel = gram[:, train] - (gram[:, train] @ shares)[:, None]
        kernel -= shares @ kernel[train]
        scores = kernel @ np.linalg.solve(
            kernel[train] + np.diag(1 / (total * shares)), y[train] - 0.5
        )
        for side, rows in enumerate((~train, train)):
            means = np.bincount(y[rows], (weights * scores)[rows]) / np.bincount(
                y[rows], weights[rows]
            )
            gaps[side] += means[1] - means[0]
    return float(np.clip(gaps[0] / gaps[1], -1, 1)) if gaps[1] > 0 else 0.0


def centre_in_place(
    X: np.ndarray, shares: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract the mean under ``shares``. Return it, and the variances under ``weights``."""
    centre = shares.astype(X.dtype) @ X
    X -= centre
    even, weights = (weights == weights[0]).all(), (weights / weights.sum()).astype(X.dtype)
    squares = (
        np.einsum("ij,ij->j", X, X) / len(X) if even else np.einsum("i,ij,ij->j", weights, X, X)
    )
    variance = squares.astype(float) - (weights @ X).astype(float) ** 2
    if len(columns := np.flatnonzero(~(np.abs(variance) < np.finfo(np.float32).max))):
        raise PdembedError(
            f"The features' columns {listing(columns)} are too large for float32. Rescale them to "
            "under 1e15."
        )
    return centre, np.where(variance > (_ROUNDING * centre.astype(float)) ** 2, variance, 0)


def spread(variance: np.ndarray) -> np.ndarray:
    """Return the standard deviation, but infinity for a constant column, which is then ignored."""
    return np.where(variance > 0, np.sqrt(variance), np.inf)
