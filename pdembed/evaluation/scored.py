"""`Scored`: the arrays that every metric reads."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Scored:
    """Labelled rows with their scores. Metrics are means over the seeds.

    Attributes
    ----------
    y : array of shape (n,)
        1 for a patient, 0 for a control.
    scores, thresholds : arrays of shape (seeds, n)
        A score at its threshold is positive.
    groups : array of shape (n,)
        Each row's speaker: the unit that the bootstrap resamples.
    """

    y: np.ndarray
    scores: np.ndarray
    thresholds: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(
        cls, y: ArrayLike, scores: ArrayLike, groups: ArrayLike, threshold: ArrayLike = 0.5
    ) -> "Scored":
        """Wrap ``(n,)`` or ``(seeds, n)`` scores, with one threshold or one per row."""
        scores = np.atleast_2d(np.asarray(scores, float))
        thresholds = np.broadcast_to(np.asarray(threshold, float), scores.shape)
        return cls(np.asarray(y).astype(int), scores, thresholds, np.asarray(groups))

    @property
    def positive(self) -> np.ndarray:
        """Whether each seed calls each row a patient."""
        return self.scores >= self.thresholds

    def __getitem__(self, rows: np.ndarray) -> "Scored":
        return Scored(
            self.y[rows], self.scores[:, rows], self.thresholds[:, rows], self.groups[rows]
        )

    def at(self, threshold: float) -> "Scored":
        """Return the same scores with another threshold."""
        return Scored.of(self.y, self.scores, self.groups, threshold)

    def per_visit(self, visits: np.ndarray) -> tuple["Scored", np.ndarray]:
        """Pool each visit's clips, and also return one row number of each visit."""
        first, scores = mean_log_odds(self.scores, visits)
        return Scored(self.y[first], scores, self.thresholds[:, first], self.groups[first]), first


def mean_log_odds(scores: np.ndarray, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the probabilities of each visit as log-odds, along the last axis.

    Returns the first row of each visit, in the order of ``np.unique``, and its probability.
    """
    order = np.argsort(visits, kind="stable")
    _, starts, counts = np.unique(visits[order], return_index=True, return_counts=True)
    scores = scores[..., order]
    inside = np.clip(scores, 1e-15, 1 - 1e-15)
    mean = np.add.reduceat(np.log(inside) - np.log1p(-inside), starts, axis=-1) / counts
    # Rounding must not move a visit's only clip across the threshold.
    least, most = (pick.reduceat(scores, starts, axis=-1) for pick in (np.minimum, np.maximum))
    return order[starts], np.clip(1 / (1 + np.exp(-mean)), least, most)
