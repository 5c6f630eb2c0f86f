"""95% intervals from a bootstrap over speakers.

Percentiles of a bootstrap are too narrow with few speakers, and have no width when every patient
is caught. So the rounds give only a variance. It says how many independent trials the data are
worth, and the interval is Wilson's for that many.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import stdtrit

from pdembed.evaluation import metrics
from pdembed.evaluation.metrics import Statistic
from pdembed.evaluation.scored import Scored
from pdembed.options import check_count, check_random_state
from pdembed.report.text import with_interval

METRICS = ("auroc", "average_precision", "sensitivity", "specificity", "brier")
RATE_OF_CLASS = {"sensitivity": 1, "specificity": 0}
Z = 1.959963984540054
WEIGHTS_AT_ONCE = 1 << 20

Cells = Sequence[np.ndarray] | None


class Estimate(float):
    """A number that also carries its 95% interval, as ``low`` and ``high``."""

    low: float
    high: float

    def __new__(cls, value: float = np.nan, low: float = np.nan, high: float = np.nan) -> Self:
        estimate = super().__new__(cls, value)
        estimate.low, estimate.high = float(low), float(high)
        return estimate

    def __repr__(self) -> str:
        return with_interval(float(self), self.low, self.high)

    def columns(self, name: str) -> dict[str, float]:
        """Spread the estimate over three columns of a table."""
        return {name: float(self), f"{name}_low": self.low, f"{name}_high": self.high}

    def complement(self) -> "Estimate":
        """Return one minus the estimate."""
        return Estimate(1 - self, 1 - self.high, 1 - self.low)

    def minus(self, other: "Estimate") -> "Estimate":
        """Subtract an estimate from other speakers, with Newcombe's interval."""
        difference = self - other
        down = np.hypot(self - self.low, other.high - other)
        up = np.hypot(self.high - self, other - other.low)
        return Estimate(difference, difference - down, difference + up)


@dataclass(frozen=True)
class Bootstrap:
    """Resamples speakers, patients and controls apart, each with all of their clips.

    Parameters
    ----------
    n_rounds : int
        The number of resamples.
    random_state : int
        Seeds them. They do not depend on the order of the rows.
    out_of_fold : bool
        Whether the scores come from cross-validation, which widens the intervals of AUROC and
        average precision.
    """

    n_rounds: int = 2000
    random_state: int | None = 1337
    out_of_fold: bool = False
    _drawn: dict[int, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_count("n_rounds", self.n_rounds, 50)
        check_random_state(self.random_state)

    def estimate(self, scored: Scored, metric: str = "auroc", *, cells: Cells = None) -> Estimate:
        """Estimate one of `METRICS`. It is NaN if a class that it needs is absent.

        With ``cells``, a list of arrays of row numbers, an AUROC counts only the pairs in a cell.
        """
        if not _defined(scored, metric, cells):
            return Estimate()
        return self.share(scored, _statistic(scored, metric, cells), metric)

    def gap(self, a: Scored, b: Scored, metric: str) -> Estimate:
        """Estimate a's metric minus b's, on different speakers."""
        if not (_defined(a, metric) and _defined(b, metric)):
            return Estimate()
        # As in a two-sample t test, both groups' speakers inform the variance.
        freedom = _information(a, metric)[2] + _information(b, metric)[2]
        one, two = (self.share(own, _statistic(own, metric), metric, freedom) for own in (a, b))
        return one.minus(two)

    def difference(
        self, a: Scored, b: Scored, metric: str = "auroc", *, cells: Cells = None
    ) -> Estimate:
        """Estimate a's metric minus b's, on the same rows in the same rounds."""
        if not (_defined(a, metric, cells) and _defined(b, metric)):
            return Estimate()
        if np.array_equal(a.scores, b.scores) and np.array_equal(a.thresholds, b.thresholds):
            return Estimate(0, 0, 0)
        first, second = _statistic(a, metric, cells), _statistic(b, metric, cells)
        value, variance = self._value_and_variance(a, lambda w: first(w) - second(w))
        least, most, freedom = _information(a, metric)
        # Half a disagreement each way (Agresti and Min): few trials may show none by luck.
        of_a = first(np.ones((len(a.y), 1)))[0]
        middle = of_a - value / 2
        inflation = self._inflation(metric, middle)
        spread = np.sqrt(variance * inflation + 1 / (least * most))
        reach = _quantile(freedom, middle) * spread if freedom else 2
        # With very few speakers t is huge, so the widest unpaired interval sets a bound.
        one, two = (wilson(min(max(own, 0), 1), least / inflation) for own in (of_a, of_a - value))
        widest = one.minus(two)
        return Estimate(value, max(value - reach, widest.low), min(value + reach, widest.high))

    def share(
        self, scored: Scored, statistic: Statistic, metric: str, freedom: float = 0
    ) -> Estimate:
        """Estimate a statistic of row weights that lies in [0, 1] and behaves like ``metric``."""
        value, variance = self._value_and_variance(scored, statistic)
        value = min(max(value, 0), 1)
        least, most, own_freedom = _information(scored, metric)
        trials, freedom = least, max(freedom, own_freedom)
        if freedom and variance > 1e-12:
            trials = value * (1 - value) / variance * (Z / _quantile(freedom, value)) ** 2
        return wilson(value, min(max(trials, least), most) / self._inflation(metric, value))

    def _inflation(self, metric: str, value: float) -> float:
        """Allow for what resampling finished scores cannot see: that the folds are dependent.

        Of two speakers who sound alike, each trains the other's model, so their luck counts twice.
        That doubles the variance at chance, and fades as a real signal takes over.
        """
        ranked = metric in ("auroc", "average_precision")
        return 1 + _relative_spread(value) if self.out_of_fold and ranked else 1

    def _value_and_variance(self, scored: Scored, statistic: Statistic) -> tuple[float, float]:
        distinct, speaker = np.unique(scored.groups, return_inverse=True)
        patient = np.bincount(speaker, scored.y, len(distinct)) > 0
        counts = np.empty((len(distinct), self.n_rounds), np.float32)
        for label in (0, 1):
            counts[patient == label] = self._counts(int((patient == label).sum()), label)
        step = max(WEIGHTS_AT_ONCE // len(speaker), 16)
        with np.errstate(invalid="ignore"):  # A round may hold no pair to compare.
            value = statistic(np.ones((len(speaker), 1)))[0]
            blocks = (counts[:, at : at + step] for at in range(0, self.n_rounds, step))
            rounds = np.concatenate([statistic(block.take(speaker, axis=0)) for block in blocks])
        return float(value), float(np.nanvar(rounds.astype(float)))

    def _counts(self, n_speakers: int, label: int) -> np.ndarray:
        if n_speakers < 2:
            return np.ones((n_speakers, self.n_rounds), np.float32)
        key = 2 * n_speakers + label
        if key not in self._drawn:
            rng = np.random.default_rng(
                None if self.random_state is None else [self.random_state, key]
            )
            counts = np.empty((n_speakers, self.n_rounds), np.uint8)
            step = max(WEIGHTS_AT_ONCE // n_speakers, 1)
            for at in range(0, self.n_rounds, step):
                width = min(step, self.n_rounds - at)
                # Drawing one fewer than there are (Rao and Wu) leaves the variance unbiased.
                cells = rng.integers(n_speakers, size=(n_speakers - 1, width)) * width
                drawn = np.bincount(
                    (cells + np.arange(width)).ravel(), minlength=n_speakers * width
                )
                counts[:, at : at + width] = drawn.reshape(n_speakers, width)
            self._drawn[key] = counts
        return self._drawn[key] * np.float32(n_speakers / (n_speakers - 1))


def wilson(share: float, trials: float) -> Estimate:
    """Return Wilson's interval for a share of independent trials."""
    pull = Z**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(share * (1 - share) * pull + pull**2 / 4) / (1 + pull)
    return Estimate(share, np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1))


def _relative_spread(share: float) -> float:
    """Return a trial's standard deviation, against its greatest: 1 at a half, 0 at either end."""
    return np.sqrt(max(4 * share * (1 - share), 0))


def _quantile(freedom: float, share: float) -> float:
    """Return Student's t. Near 0 or 1 few speakers make the variance, so it is less well known."""
    return stdtrit(max(freedom * _relative_spread(share), min(freedom, 5)), 0.975)


def _classes(metric: str) -> list[int]:
    return [RATE_OF_CLASS[metric]] if metric in RATE_OF_CLASS else [0, 1]


def _defined(scored: Scored, metric: str, cells: Cells = None) -> bool:
    if cells is not None and len(scored.y):
        return any(0 < scored.y[rows].sum() < len(rows) for rows in cells)
    present = [(scored.y == label).any() for label in _classes(metric)]
    return any(present) if metric == "brier" else all(present)


def _statistic(scored: Scored, metric: str, cells: Cells = None) -> Statistic:
    y = scored.y
    if metric == "auroc":
        return metrics.weighted_auroc(y, scored.scores, cells or [slice(None)])
    if metric == "average_precision":
        by_seed = [metrics.weighted_average_precision(y, own) for own in scored.scores]
        return lambda w: np.mean([statistic(w) for statistic in by_seed], axis=0)
    values = (scored.scores - y) ** 2 if metric == "brier" else scored.positive == y
    rows = np.isin(y, _classes(metric))
    return metrics.weighted_mean(values.mean(axis=0), rows)


def _information(scored: Scored, metric: str) -> tuple[float, float, float]:
    """Return the least and the most trials that the rows can be worth, and degrees of freedom."""
    labels = [1] if metric == "average_precision" else _classes(metric)  # A mean over patients.
    parts = [scored.groups[scored.y == label] for label in labels]
    clips = [np.unique(part, return_counts=True)[1] for part in parts if len(part)]
    speakers = np.array([own.sum() ** 2 / (own**2).sum() for own in clips])  # Kish's count.
    most = float(np.prod([own.sum() for own in clips], dtype=float))
    if metric == "average_precision":
        most = len(scored.y)
    if speakers.min() == 1:
        return 1, most, 0
    freedom = (1 / speakers).sum() ** 2 / (1 / (speakers**2 * (speakers - 1))).sum()  # Welch's.
    return speakers.min(), np.inf if metric == "brier" else most, freedom
