"""One task group's regressions: one that all corpora share, and one of each corpus's own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdembed.heads.base import FEWEST_SPEAKERS
from pdembed.heads.domains import Domain, spread
from pdembed.heads.logistic import Matrix, Stack, fit_logistic
from pdembed.heads.rows import speaker_shares

#: With this many labelled speakers, a corpus's own regression counts as much as the shared one.
HALF_LEAN_SPEAKERS = 24
#: What smoothing adds to a regression, as a share of the spread of its scores.
SMOOTHING = 0.5
#: A regression that can fit its heavy rows ends up learning from the light ones, which undoes the
#: balance of overlap weights. So with ``adjust`` the penalty is this many times as strong.
ADJUSTED_PENALTY = 20
#: The weight of all the copies' changes together, where a speaker weighs ``C``.
STEADINESS = 3.0
#: A robust head has less to learn from, so its penalty is this many times as strong.
ROBUST_PENALTY = 3


@dataclass(frozen=True, eq=False)
class Scorer:
    """Log-odds of ``(x - centre) @ coef + intercept``.

    ``size`` is the balanced number of labelled speakers behind it; ``unlabelled`` and ``validated``
    count those of ``adapt`` and ``validation``. ``lean`` is the corpus's own share of ``coef``.
    """

    coef: np.ndarray
    intercept: float
    centre: np.ndarray
    size: float = 0.0
    unlabelled: int = 0
    validated: int = 0
    lean: float = 0.0


@dataclass(frozen=True, eq=False)
class Regressions:
    """What one head learned from its labelled rows.

    Attributes
    ----------
    scorers : dict
        Each corpus's, and under None the shared one, which serves any other corpus.
    solutions : dict
        The regressions' coefficients before they were mixed, keyed alike: a refit's start.
    scale : ndarray
        Each column's spread within a corpus.
    joined : tuple of str
        The corpora that hold both classes only together.
    """

    scorers: dict[str | None, Scorer]
    solutions: dict[str | None, np.ndarray]
    scale: np.ndarray
    joined: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`HeadClassifier`'s options, with the width of one stat and where the rows came from."""

    C: float | None
    balance: bool
    rescale: bool
    lean: bool
    smooth: bool
    robust: bool
    adjusted: bool
    dim: int
    from_backbone: bool
    knows_speakers: bool

    def total_weight(self, domains: list[Domain], width: int) -> float:
        """Return ``C`` times the number of speakers, or of clips without ``balance``."""
        usual = max(0.01, 6 / width) / (
            ADJUSTED_PENALTY if self.adjusted else ROBUST_PENALTY if self.robust else 1
        )
        C = usual if self.C is None else self.C
        return C * sum(
            own.n_speakers.sum() if self.balance or not self.knows_speakers else len(own.y)
            for own in domains
        )


def fit_regressions(
    domains: list[Domain], settings: Settings, starts: dict[str | None, np.ndarray]
) -> Regressions:
    """Fit the shared regression and, on the first stat, each domain's own.

    ``starts`` holds guesses at the ``solutions``.
    """
    blocks, variances = [domain.X for domain in domains], [domain.variance for domain in domains]
    shares, width = [domain.shares for domain in domains], blocks[0].shape[1]
    n_speakers = [domain.n_speakers.sum() for domain in domains]
    variance = np.average(variances, axis=0, weights=n_speakers)
    if sum(n_speakers) < FEWEST_SPEAKERS and settings.from_backbone:
        variance = variance.reshape(-1, settings.dim).mean(axis=1).repeat(settings.dim)
    scale = spread(variance)
    stretches = np.ones((len(domains), width), np.float32)
    if settings.rescale:
        stretches[:] = [_stretch(*own, scale) for own in zip(variances, n_speakers, strict=True)]
        blocks = list(map(np.divide, blocks, stretches))
    # A large corpus counts by the root of its size, so that it cannot drown the others; a tiny one
    # by its size, so that two or three speakers cannot rule.
    sizes = np.array([domain.size for domain in domains])
    votes = sizes / np.sqrt(sizes + HALF_LEAN_SPEAKERS)
    if not settings.balance:
        votes = np.array([len(domain.y) for domain in domains])
    votes = votes / votes.sum()
    weights = np.concatenate(list(map(np.multiply, votes, shares)))
    y = np.concatenate([domain.y for domain in domains])
    total = settings.total_weight(domains, width)
    changes = [domain.changes for domain in domains]
    coef, intercept = _regress(blocks, changes, scale, y, total * weights, starts.get(None))
    solutions: dict[str | None, np.ndarray] = {None: coef}
    if settings.smooth and settings.from_backbone:
        speaker = np.concatenate([domain.speaker for domain in domains])
        coef = _smoothed(coef, Stack(blocks), speaker, weights, scale, SMOOTHING)
    # Without speakers nothing can be held out, and the head is scikit-learn's own.
    # Without balance, a corpus's share of patients is meant to count.
    corrections = [
        own.correction if settings.knows_speakers and settings.balance else (own.centre, 1.0)
        for own in domains
    ]
    centres, real = (np.array(own) for own in zip(*corrections, strict=True))
    shared = Scorer(coef, intercept, votes @ centres)
    scorers: dict[str | None, Scorer] = {
        None: replace(shared, intercept=intercept * (votes @ real))
    }
    # Alone, a corpus's own regression differs only in its stats, and a robust one needs them all.
    differs = (settings.from_backbone or width > settings.dim) and not settings.robust
    lean = settings.lean and (len(domains) > 1 or differs)
    for domain, centre, share, stretch in zip(domains, centres, real, stretches, strict=True):
        scorer, name = replace(shared, centre=centre, size=domain.size), domain.corpora[0]
        if lean and domain.n_speakers.min() >= FEWEST_SPEAKERS / 2:
            solutions[name], intercept = _own_regression(domain, settings, starts.get(name))
            scorer = _leaning(scorer, solutions[name] * stretch[: settings.dim], intercept)
        scorer = replace(scorer, coef=scorer.coef / stretch, intercept=scorer.intercept * share)
        scorers.update((corpus, scorer) for corpus in domain.corpora)
    joined = domains[-1].corpora if len(domains[-1].corpora) > 1 else ()
    return Regressions(scorers, solutions, scale, joined)


def _regress(
    blocks: list[np.ndarray],
    changes: list[np.ndarray],
    scale: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None,
) -> tuple[np.ndarray, float]:
    """Fit the rows. A copy's change is a row of label one half, which asks for an equal score."""
    if n := sum(map(len, changes)):
        blocks, y = [*blocks, *changes], np.append(y, np.full(n, 0.5))
        weights = np.append(weights, np.full(n, STEADINESS / n))
    return fit_logistic(Stack(blocks) if len(blocks) > 1 else blocks[0], scale, y, weights, start)


def _own_regression(
    domain: Domain, settings: Settings, start: np.ndarray | None
) -> tuple[np.ndarray, float]:
    if "first stat" not in domain.own:
        dim = settings.dim
        weights = settings.total_weight([domain], dim) * domain.shares
        domain.own["first stat"] = _regress(
            [domain.X[:, :dim]],
            [domain.changes[:, :dim]],
            spread(domain.variance[:dim]),
            domain.y,
            weights,
            start,
        )
    return domain.own["first stat"]


class Unlabelled(NamedTuple):
    """A corpus's unlabelled rows less their ``mean``, with each one's speaker and share."""

    X: np.ndarray
    mean: np.ndarray
    speaker: np.ndarray
    shares: np.ndarray
    n_speakers: int

    @classmethod
    def of(cls, X: np.ndarray, speaker: np.ndarray) -> "Unlabelled":
        """Centre ``X``, which is overwritten."""
        shares = speaker_shares(speaker)
        n_speakers = round(shares.sum())
        X -= (mean := (shares / n_speakers).astype(np.float32) @ X)
        return cls(X, mean, speaker, shares / n_speakers, n_speakers)


def adapted(scorer: Scorer, heard: Unlabelled, fitted: Regressions, settings: Settings) -> Scorer:
    """Move a scorer towards a corpus's unlabelled rows.

    Their mix of classes is unknown, so they tell no more about the centre than a few labelled
    speakers do.
    """
    centre = np.average([scorer.centre, heard.mean], axis=0, weights=[scorer.size, FEWEST_SPEAKERS])
    coef, scale = scorer.coef, fitted.scale
    if settings.rescale and not scorer.size:
        stretch = _stretch(heard.X.var(axis=0), heard.n_speakers, scale)
        coef, scale = coef / stretch, scale * stretch
    if settings.smooth:
        part = SMOOTHING * (1 - scorer.lean)
        coef = _smoothed(coef, heard.X, heard.speaker, heard.shares, scale, part)
    return replace(scorer, coef=coef, centre=centre, unlabelled=heard.n_speakers)


def recalibrated(scorer: Scorer, X: np.ndarray, speaker: np.ndarray, y: np.ndarray) -> Scorer:
    """Fit a positive slope and an offset to the log-odds of rows that were not learned from.

    Standard normal priors on the offset and the slope's logarithm keep a few speakers from
    moving them far.
    """
    from scipy.optimize import minimize

    log_odds, shares = (X - scorer.centre) @ scorer.coef + scorer.intercept, speaker_shares(speaker)

    def loss(change: np.ndarray) -> float:
        moved = np.exp(change[0]) * log_odds + change[1]
        return float(shares @ (np.logaddexp(0, moved) - y * moved) + change @ change / 2)

    log_slope, offset = minimize(loss, np.zeros(2), bounds=[(-10, 10), (None, None)]).x
    return replace(
        scorer,
        coef=np.exp(log_slope) * scorer.coef,
        intercept=np.exp(log_slope) * scorer.intercept + offset,
        validated=round(shares.sum()),
    )


def _stretch(variance: np.ndarray, n_speakers: int, scale: np.ndarray) -> np.ndarray:
    """Return a corpus's spread over the shared one, drawn towards 1 while its speakers are few."""
    return np.sqrt(
        (n_speakers * variance / scale**2 + FEWEST_SPEAKERS) / (n_speakers + FEWEST_SPEAKERS)
    )


def _leaning(scorer: Scorer, coef: np.ndarray, intercept: float) -> Scorer:
    lean = scorer.size / (scorer.size + HALF_LEAN_SPEAKERS)
    mixed = (1 - lean) * scorer.coef
    mixed[: len(coef)] += lean * coef
    intercept = (1 - lean) * scorer.intercept + lean * intercept
    return replace(scorer, coef=mixed, intercept=intercept, lean=lean)


def _smoothed(
    coef: np.ndarray,
    X: Matrix,
    speaker: np.ndarray,
    shares: np.ndarray,
    scale: np.ndarray,
    part: float,
) -> np.ndarray:
    """Add how the features of speakers who score high differ from those of speakers who score low.

    It is one step of self-training, and reads no label. ``X`` is centred under ``shares``. Going by
    speakers' mean scores keeps out what differs only from one vowel or sentence to the next.
    """
    scores = X @ coef.astype(np.float32)
    speaker = np.unique(speaker, return_inverse=True)[1]
    by_speaker = (np.bincount(speaker, scores) / np.bincount(speaker))[speaker]
    contrast = ((shares * by_speaker).astype(np.float32) @ X) / scale**2
    if not (size := np.std(X @ contrast.astype(np.float32))):
        return coef
    return (coef + part * scores.std() / size * contrast) / (1 + part)
