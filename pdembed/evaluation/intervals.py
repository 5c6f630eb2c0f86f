"""95% intervals from a bootstrap over speakers.

Percentiles of a bootstrap are too narrow with few speakers, and have no width when every patient
is caught. So the rounds give only a variance. For a share it says how many independent trials the
data are worth, and the interval is Wilson's for that many.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from pdembed.evaluation.estimates import Estimate, Z, wilson
from pdembed.evaluation.metrics import AUROC, BY_NAME, Metric
from pdembed.evaluation.ranking import Cells
from pdembed.evaluation.scored import Scored
from pdembed.options import check_choice, check_count, check_random_state

WEIGHTS_AT_ONCE = 1 << 21
_FEWEST_ROUNDS_AT_ONCE = 64
_FEWEST_SPEAKERS_FOR_A_NUMBER = 5


@dataclass(frozen=True)
class Bootstrap:
    """Resamples speakers, each class apart, and each speaker with all of their clips.

    Parameters
    ----------
    n_rounds : int
        The number of resamples.
    random_state : int
        Seeds them. They do not depend on the order of the rows.
    """

    n_rounds: int = 2000
    random_state: int | None = 1337
    _drawn: dict[tuple[int, int], np.ndarray] = field(
        default_factory=dict, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        check_count("n_rounds", self.n_rounds, 50)
        check_random_state(self.random_state)

    def estimate(
        self,
        scored: Scored,
        metric: Metric | str = AUROC,
        *,
        cells: Cells = None,
        freedom: float = 0,
    ) -> Estimate:
        """Estimate a metric. It is NaN if a class that it needs is absent.

        With ``cells``, a list of arrays of row numbers, an AUROC counts only the pairs in a cell.
        """
        metric = _named(metric)
        value, rounds = self.rounds(scored, metric, cells)
        if np.isnan(value):
            return Estimate()
        variance, inflation = np.nanvar(rounds), _inflation(metric, value, scored.dependence)
        least, most, own_freedom = _information(scored, metric)
        freedom = max(freedom, own_freedom)
        if metric.scale == "share":
            value, trials = min(max(value, 0), 1), least
            if freedom and variance > 1e-12:
                trials = value * (1 - value) / variance * (Z / _quantile(freedom, value)) ** 2
            return wilson(value, min(max(trials, least), most) / inflation)
        if least < _FEWEST_SPEAKERS_FOR_A_NUMBER:
            return Estimate(value)
        # The interval is symmetric on Fisher's scale for a correlation, and on the log's for a
        # size.
        size = metric.scale == "size"
        there, back = (np.log, np.exp) if size else (np.arctanh, np.tanh)
        bounds = (1e-12, np.inf) if size else (-1 + 1e-6, 1 - 1e-6)
        spread = np.sqrt(np.nanvar(there(np.clip(rounds, *bounds))) * inflation)
        centre, reach = there(np.clip(value, *bounds)), stdtrit(freedom, 0.975) * spread
        return Estimate(value, min(back(centre - reach), value), max(back(centre + reach), value))

    def gap(self, a: Scored, b: Scored, metric: Metric) -> Estimate:
        """Estimate a's metric minus b's, on different speakers."""
        if any(np.isnan(self.rounds(own, metric)[0]) for own in (a, b)):
            return Estimate()
        # As in a two-sample t test, both groups' speakers inform the variance.
        freedom = _information(a, metric)[2] + _information(b, metric)[2]
        one, two = (self.estimate(own, metric, freedom=freedom) for own in (a, b))
        return one.minus(two)

    def difference(
        self, a: Scored, b: Scored, metric: Metric | str = AUROC, *, cells: Cells = None
    ) -> Estimate:
        """Estimate a's metric minus b's, on the same rows in the same rounds."""
        metric = _named(metric)
        (of_a, first), (of_b, second) = (self.rounds(own, metric, cells) for own in (a, b))
        if np.isnan(value := of_a - of_b):
            return Estimate()
        if np.array_equal(a.scores, b.scores) and np.array_equal(a.thresholds, b.thresholds):
            return Estimate(0, 0, 0)
        least, most, freedom = _information(a, metric)
        middle = (of_a + of_b) / 2
        inflation = _inflation(metric, middle, max(a.dependence, b.dependence))
        variance = np.nanvar(first - second) * inflation
        if metric.scale != "share":
            reach = stdtrit(freedom, 0.975) * np.sqrt(variance)
            return Estimate(value, value - reach, value + reach)
        # Half a disagreement each way (Agresti and Min): few trials may show none by luck.
        spread = np.sqrt(variance + 1 / (least * most))
        reach = _quantile(freedom, middle) * spread if freedom else 2
        # With very few speakers t is huge, so the widest unpaired interval sets a bound.
        one, two = (wilson(min(max(own, 0), 1), least / inflation) for own in (of_a, of_b))
        widest = one.minus(two)
        return Estimate(value, max(value - reach, widest.low), min(value + reach, widest.high))

    def rounds(
        self, scored: Scored, metric: Metric, cells: Cells = None
    ) -> tuple[float, np.ndarray]:
        """Return a metric's value, and its value in each round."""
        key = self, metric, None if cells is None else tuple(own.tobytes() for own in cells)
        if key not in scored.memo:
            scored.memo[key] = np.nan, np.empty(0)
            if len(scored) and (statistic := metric.statistic(scored, cells)):
                classes = np.zeros(scored.speaker.max() + 1, int)
                np.maximum.at(classes, scored.speaker, 0 if scored.numeric else scored.y)
                step = max(WEIGHTS_AT_ONCE // scored.thresholds.size, _FEWEST_ROUNDS_AT_ONCE)
                with np.errstate(invalid="ignore", divide="ignore"):  # A round may hold no pair.
                    value = float(statistic(np.ones((len(classes), 1)))[0])
                    spans = (slice(at, at + step) for at in range(0, self.n_rounds, step))
                    rounds = np.concatenate(
                        [statistic(self._weights(classes, own)) for own in spans]
                    )
                scored.memo[key] = (
                    value,
                    np.where(np.isfinite(rounds), rounds, np.nan).astype(float),
                )
        return scored.memo[key]

    def _weights(self, classes: np.ndarray, span: slice) -> np.ndarray:
        weights = np.ones((len(classes), len(range(self.n_rounds)[span])), np.float32)
        for label, size in enumerate(np.bincount(classes).tolist()):
            if size > 1:
                weights[classes == label] = self._counts(size, label)[:, span] * np.float32(
                    size / (size - 1)
                )
        return weights

    def _counts(self, n_speakers: int, label: int) -> np.ndarray:
        if (n_speakers, label) not in self._drawn:
            seed: Any = [
                self.random_state,
                2 * n_speakers + label % 2,
                *([label] if label > 1 else []),
            ]
            rng = np.random.default_rng(None if self.random_state is None else seed)
            counts = np.empty((n_speakers, self.n_rounds), np.uint8)
            step = max((1 << 20) // n_speakers, 1)
            for at in range(0, self.n_rounds, step):
                width = min(step, self.n_rounds - at)
                # Drawing one fewer than there are (Rao and Wu) leaves the variance unbiased.
                cells = rng.integers(n_speakers, size=(n_speakers - 1, width)) * width
                drawn = np.bincount(
                    (cells + np.arange(width)).ravel(), minlength=n_speakers * width
                )
                counts[:, at : at + width] = drawn.reshape(n_speakers, width)
            self._drawn[n_speakers, label] = counts
        return self._drawn[n_speakers, label]


def _named(metric: Metric | str) -> Metric:
    if isinstance(metric, Metric):
        return metric
    check_choice("metric", metric, BY_NAME)
    return BY_NAME[metric]


def _inflation(metric: Metric, value: float, dependence: float) -> float:
    """Allow for what resampling finished scores cannot see: that the folds are dependent.

    Of two speakers who sound alike, each trains the other's model, so their luck counts twice.
    That doubles the variance at chance, and fades as a real signal takes over.
    """
    share = value if metric.scale == "share" else (1 + value) / 2
    return 1 + dependence * _relative_spread(share) if metric.ranked else 1


def _relative_spread(share: float) -> float:
    """Return a trial's standard deviation, against its greatest: 1 at a half, 0 at either end."""
    return np.sqrt(max(4 * share * (1 - share), 0))


def _quantile(freedom: float, share: float) -> float:
    """Return Student's t. Near 0 or 1 few speakers make the variance, so it is less well known."""
    return stdtrit(max(freedom * _relative_spread(share), min(freedom, 5)), 0.975)


def _information(scored: Scored, metric: Metric) -> tuple[float, float, float]:
    """Return the least and the most trials that the rows can be worth, and degrees of freedom."""
    y = np.zeros(len(scored), int) if scored.numeric else scored.y
    counts = (np.bincount(scored.speaker[y == label]) for label in metric.over or np.unique(y))
    clips = [own for own in counts if own.any()]
    weights = clips
    if metric is AUROC and scored.corpus is not None and np.ptp(scored.corpus):
        # The rare class of a lopsided corpus is in most of its pairs.
        cell = scored.corpus * (y.max() + 1) + y
        pairs = np.bincount(scored.corpus)[scored.corpus] - np.bincount(cell)[cell]
        by_class = (np.bincount(scored.speaker, pairs * (y == label)) for label in np.unique(y))
        weights = [own for own in by_class if own.any()]
    speakers = np.array([own.sum() ** 2 / (own**2).sum() for own in weights])  # Kish's count.
    most = (
        len(y)
        if metric.trials == "all rows"
        else float(np.prod([own.sum() for own in clips], dtype=float))
    )
    if speakers.min() == 1:
        return 1, most, 0
    freedom = (1 / speakers).sum() ** 2 / (1 / (speakers**2 * (speakers - 1))).sum()  # Welch's.
    return speakers.min(), np.inf if metric.trials == "unbounded" else most, freedom
