"""One task group's regressions: one that all corpora share, and one of each corpus's own."""

from dataclasses import dataclass, replace

import numpy as np

from pdembed.heads.domains import Domain, centre_in_place, speaker_shares, spread
from pdembed.heads.logistic import fit_logistic

#: With this many labelled speakers, a corpus's own regression counts as much as the shared one.
HALF_LEAN_SPEAKERS = 24
#: What smoothing adds to a regression, as a share of the spread of its scores.
SMOOTHING = 0.5
#: Statistics from fewer speakers are noise. Unlabelled audio, whose mix of classes is unknown,
#: also tells no more about the point between the classes than this many labelled speakers do.
FEWEST_SPEAKERS = 4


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
    """`HeadClassifier`'s options, with the width of one stat and whether a backbone made it."""

    C: float | None
    balance: bool
    rescale: bool
    lean: bool
    smooth: bool
    dim: int
    from_backbone: bool

    def total_weight(self, domains: list[Domain], width: int) -> float:
        """Return ``C`` times the number of speakers, or of clips without ``balance``."""
        C = max(0.01, 6 / width) if self.C is None else self.C
        return C * sum(own.n_speakers.sum() if self.balance else len(own.y) for own in domains)


def fit_regressions(
    X: np.ndarray, domains: list[Domain], settings: Settings, starts: dict[str | None, np.ndarray]
) -> Regressions:
    """Fit the shared regression and, on the first stat, each domain's own.

    ``X`` holds the domains' rows in order, and is overwritten. ``starts`` holds guesses at the
    ``solutions``.
    """
    blocks = np.split(X, np.cumsum([len(domain.y) for domain in domains])[:-1])
    shares = [domain.shares for domain in domains]
    centres, variances = zip(*map(centre_in_place, blocks, shares), strict=True)
    n_speakers = [domain.n_speakers.sum() for domain in domains]
    variance = np.average(variances, axis=0, weights=n_speakers)
    if sum(n_speakers) < FEWEST_SPEAKERS and settings.from_backbone:
        variance = variance.reshape(-1, settings.dim).mean(axis=1).repeat(settings.dim)
    scale = spread(variance)
    stretches = np.ones((len(domains), X.shape[1]), np.float32)
    if settings.rescale:
        for block, stretch, own, count in zip(
            blocks, stretches, variances, n_speakers, strict=True
        ):
            stretch[:] = _stretch(own, count, scale)
            block /= stretch

    # A large corpus counts by the root of its size, so that it cannot drown the others; a tiny one
    # by its size, so that two or three speakers cannot rule.
    sizes = np.array([domain.size for domain in domains])
    votes = sizes / np.sqrt(sizes + HALF_LEAN_SPEAKERS)
    if not settings.balance:
        votes = np.array([len(domain.y) for domain in domains])
    votes = votes / votes.sum()
    weights = np.concatenate(list(map(np.multiply, votes, shares)))
    y = np.concatenate([domain.y for domain in domains])
    total = settings.total_weight(domains, X.shape[1])
    coef, intercept = fit_logistic(X, scale, y, total * weights, starts.get(None))
    solutions: dict[str | None, np.ndarray] = {None: coef}
    if settings.smooth and settings.from_backbone:
        speaker = np.concatenate([domain.speaker for domain in domains])
        coef = _smoothed(coef, X, speaker, weights, scale, SMOOTHING)
    scorers: dict[str | None, Scorer] = {None: Scorer(coef, intercept, votes @ centres)}

    lean = settings.lean and (
        len(domains) > 1 or settings.from_backbone or X.shape[1] > settings.dim
    )
    parts = zip(
        domains, blocks, centres, np.divide(variances, stretches**2), stretches, strict=True
    )
    for domain, block, centre, variance, stretch in parts:
        scorer, name = replace(scorers[None], centre=centre, size=domain.size), domain.corpora[0]
        if lean and domain.n_speakers.min() >= FEWEST_SPEAKERS / 2:
            solutions[name], intercept = fit_logistic(
                block[:, : settings.dim],
                spread(variance[: settings.dim]),
                domain.y,
                settings.total_weight([domain], settings.dim) * domain.shares,
                starts.get(name),
            )
            scorer = _leaning(scorer, solutions[name], intercept)
        scorer = replace(scorer, coef=scorer.coef / stretch)
        scorers.update((corpus, scorer) for corpus in domain.corpora)
    joined = domains[-1].corpora if len(domains[-1].corpora) > 1 else ()
    return Regressions(scorers, solutions, scale, joined)


def adapted(
    scorer: Scorer, X: np.ndarray, speaker: np.ndarray, scale: np.ndarray, settings: Settings
) -> Scorer:
    """Move a scorer towards a corpus's unlabelled rows ``X``, which are overwritten."""
    shares = speaker_shares(speaker)
    n_speakers = round(shares.sum())
    shares /= n_speakers
    mean = shares.astype(np.float32) @ X
    centre = np.average([scorer.centre, mean], axis=0, weights=[scorer.size, FEWEST_SPEAKERS])
    coef = scorer.coef
    if settings.rescale and not scorer.size:
        stretch = _stretch(X.var(axis=0), n_speakers, scale)
        coef, scale = coef / stretch, scale * stretch
    if settings.smooth:
        X -= mean
        coef = _smoothed(coef, X, speaker, shares, scale, SMOOTHING * (1 - scorer.lean))
    return replace(scorer, coef=coef, centre=centre, unlabelled=n_speakers)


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
    X: np.ndarray,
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
