"""Metrics of repeated scores: a row is a speaker, and a run is one of their occasions."""

from itertools import combinations

import numpy as np

from pdembed.evaluation.estimates import Z
from pdembed.evaluation.metrics import Metric, ratio, weighted_sums
from pdembed.evaluation.ranking import Cells, Statistic
from pdembed.evaluation.scored import Scored


def _icc(scored: Scored, cells: Cells) -> Statistic | None:
    """Make ICC(A,1) of McGraw and Wong (1996), from the mean squares of a two-way table."""
    k, scores = len(scored.scores), scored.scores - scored.scores.mean()
    if not np.ptp(scores):
        return None
    own = scores.mean(axis=0)
    sums = weighted_sums(
        scored, [np.ones(len(own)), own**2, ((scores - own) ** 2).sum(axis=0), *scores]
    )

    def statistic(weights: np.ndarray) -> np.ndarray:
        n, squares, within, *totals = sums(weights.astype(float))
        means = np.array(totals) / n
        rows = k * (squares - n * means.mean(axis=0) ** 2) / (n - 1)
        occasions = n * means.var(axis=0, ddof=1)
        error = (within - (k - 1) * occasions) / ((n - 1) * (k - 1))
        return (rows - error) / (rows + (k - 1) * error + k * (occasions - error) / n)

    return statistic


def _smallest_change(scored: Scored, cells: Cells) -> Statistic:
    sums = weighted_sums(scored, [scored.scores.var(axis=0, ddof=1), np.ones(len(scored))])
    return lambda weights: Z * np.sqrt(2 * np.divide(*sums(weights)))


ICC = Metric("icc", _icc, "correlation")
SMALLEST_CHANGE = Metric("smallest_detectable_change", _smallest_change, "size")
DIFFERING = ratio(
    "decisions_differ",
    lambda s: (np.array([a != b for a, b in combinations(s.positive, 2)]), np.ones(len(s))),
    trials="unbounded",
)
