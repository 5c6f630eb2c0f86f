"""The metrics. Each says how to compute itself under the bootstrap's weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from pdembed.evaluation.ranking import Cells, Statistic, average_precision, macro_auroc, pair_auroc
from pdembed.evaluation.scored import Scored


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


@dataclass(frozen=True)
class Metric:
    """A statistic of scored rows, and what its interval must know about it.

    Attributes
    ----------
    statistic : callable
        Makes the statistic for some rows and cells, or None where it has no value.
    scale : {"share", "correlation", "size"}
        Whether it lies from 0 to 1, from -1 to 1, or above 0.
    over : tuple of int, or None
        The classes whose speakers it averages over; None for all.
    trials : {"rows", "all rows", "unbounded"}
        The most independent trials that it can be worth: the product of those classes' rows, ...
    ranked : bool
        Whether it compares speakers with each other, which makes folds depend on each other.
    """

    name: str
    statistic: Callable[[Scored, Cells], Statistic | None]
    scale: Literal["share", "correlation", "size"] = "share"
    over: tuple[int, ...] | None = None
    trials: Literal["rows", "all rows", "unbounded"] = "rows"
    ranked: bool = False

    def value(self, scored: Scored, cells: Cells = None) -> float:
        """Compute it on the rows as they are."""
        statistic = self.statistic(scored, cells) if len(scored) else None
        with np.errstate(invalid="ignore", divide="ignore"):
            return (
                float(statistic(np.ones((scored.speaker.max() + 1, 1)))[0]) if statistic else np.nan
            )

    def of_each_run(self, scored: Scored) -> np.ndarray:
        """Compute it for each run apart."""
        is_plain = scored.folds is None and scored.scores.ndim == 2
        if (
            self is AUROC
            and is_plain
            and (scored.corpus is None or not len(scored) or not np.ptp(scored.corpus))
        ):
            return np.array([auroc(scored.y, scores) for scores in scored.scores])
        return np.array([self.value(own) for own in scored.each_run()])


def weighted_sums(scored: Scored, terms: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Make the weighted sums of some values of each row, from their sums for each speaker."""
    rows = np.arange(len(scored))
    by_speaker = (
        csr_array((np.ones(len(rows)), (scored.speaker, rows))) @ np.array(terms, float).T
    ).T
    return lambda weights: by_speaker.astype(weights.dtype) @ weights


def ratio(
    name: str, terms: Callable[[Scored], tuple[np.ndarray, np.ndarray]], **kind: object
) -> Metric:
    """Make the metric that divides one sum over rows by another, such as a rate or a mean."""

    def statistic(scored: Scored, cells: Cells) -> Statistic | None:
        above, below = (np.atleast_2d(own).mean(axis=0) for own in terms(scored))
        if not below.any():
            return None
        sums = weighted_sums(scored, [above, below])
        return lambda weights: np.divide(*sums(weights))

    return Metric(name, statistic, **kind)  # type: ignore[arg-type]


def recall(name: str, label: int) -> Metric:
    """Make the share of one class's rows that are called right."""
    return ratio(
        name, lambda s: ((s.called == label) & (s.y == label), s.y == label), over=(label,)
    )


def _balanced_accuracy(scored: Scored, cells: Cells) -> Statistic | None:
    parts = [recall("", label).statistic(scored, None) for label in np.unique(scored.y)]
    if len(parts) < 2:
        return None
    return lambda weights: np.mean([own(weights) for own in parts if own], axis=0)


def _agreement(scored: Scored, *, by_rank: bool) -> Statistic | None:
    """Make Spearman's correlation, by ranks within each corpus; or else Lin's concordance."""
    values = np.vstack([scored.y, scored.scores])
    if by_rank:
        within = pd.DataFrame(values.T).groupby(
            np.zeros(len(scored)) if scored.corpus is None else scored.corpus
        )
        values = ((within.rank() - 0.5) / within.transform("count") - 0.5).to_numpy().T
    y, runs = values[0] - values[0].mean(), values[1:] - values[0].mean()
    if not np.ptp(y) or (by_rank and not np.ptp(runs, axis=1).all()):
        return None
    sums = weighted_sums(scored, [np.ones_like(y), y, y * y, *runs, *runs**2, *runs * y])

    def statistic(weights: np.ndarray) -> np.ndarray:
        count, *totals = sums(weights)
        means = np.array(totals) / count
        (mean_y, square_y), (mean, square, product) = means[:2], np.split(means[2:], 3)
        spread, spread_y = square - mean**2, square_y - mean_y**2
        scale = (
            np.sqrt(spread * spread_y)
            if by_rank
            else (spread + spread_y + (mean - mean_y) ** 2) / 2
        )
        return ((product - mean * mean_y) / scale).mean(axis=0)

    return statistic


def _ones(scored: Scored) -> np.ndarray:
    return np.ones(len(scored))


AUROC = Metric(
    "auroc",
    lambda s, cells: (macro_auroc if s.scores.ndim == 3 else pair_auroc)(s, cells),
    ranked=True,
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    lambda s, cells: average_precision(s) if 0 < s.y.sum() < len(s) else None,
    over=(1,),
    trials="all rows",
    ranked=True,
)
SENSITIVITY, SPECIFICITY = recall("sensitivity", 1), recall("specificity", 0)
BRIER = ratio(
    "brier", lambda s: ((s.scores - s.y) ** 2, _ones(s) * (not s.linear)), trials="unbounded"
)
ACCURACY = ratio("accuracy", lambda s: (s.called == s.y, _ones(s)), trials="unbounded")
BALANCED_ACCURACY = Metric("balanced_accuracy", _balanced_accuracy)
F1 = ratio("f1", lambda s: (2 * s.y * s.called, (s.y + s.called) * s.y.any()), trials="unbounded")
SPEARMAN = Metric(
    "spearman", lambda s, cells: _agreement(s, by_rank=True), "correlation", ranked=True
)
CONCORDANCE = Metric(
    "concordance", lambda s, cells: _agreement(s, by_rank=False), "correlation", ranked=True
)
MAE = ratio("mae", lambda s: (np.abs(s.scores - s.y), _ones(s)), scale="size")

#: What is reported for each kind of outcome. The first is the headline.
BY_KIND = {
    "two": (AUROC, AVERAGE_PRECISION, SENSITIVITY, SPECIFICITY, BRIER),
    "several": (AUROC, BALANCED_ACCURACY, ACCURACY),
    "number": (SPEARMAN, MAE, CONCORDANCE),
}
BY_NAME = {metric.name: metric for own in (*BY_KIND.values(), [F1]) for metric in own}
