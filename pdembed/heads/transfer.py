"""One task group's regressions: one that all corpora share, and one of each corpus's own."""

from dataclasses import dataclass, replace

import numpy as np

from pdembed.heads.domains import Domain, centre_in_place, speaker_shares, spread
from pdembed.heads.logistic import fit_logistic

# benchmarks/accuracy.py shows what these settings gain.
#: The default ``C``, times the number of features.
C_TIMES_WIDTH = 6.0
#: With this many labelled speakers, a corpus's own regression counts as much as the shared one.
HALF_LEAN_SPEAKERS = 24
#: The part that a target's unlabelled audio adds to the shared regression, by spread of scores.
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
    """The scorers of one head, and the parts from which a refit can start."""

    shared: Scorer
    by_corpus: dict[str, Scorer]
    own: dict[str, np.ndarray]
    scale: np.ndarray
    #: The corpora that hold both classes only together.
    joined: tuple[str, ...]


def fit_regressions(
    X: np.ndarray,
    domains: list[Domain],
    *,
    C: float | None,
    balance: bool,
    own_width: int,
    alike_columns: int,
    starts: dict[str | None, np.ndarray],
) -> Regressions:
    """Fit the shared regression and, on the first ``own_width`` columns, each domain's own.

    ``X`` holds the domains' rows in order, and is overwritten. Runs of ``alike_columns`` columns
    have one unit. ``starts`` holds guesses at each corpus's own coefficients, and under None at the
    shared ones.
    """
    blocks = np.split(X, np.cumsum([len(domain.y) for domain in domains])[:-1])
    centres, variances = zip(
        *map(centre_in_place, blocks, (d.shares for d in domains)), strict=True
    )
    speakers = np.array([domain.speakers.sum() for domain in domains])
    variance = np.average(variances, axis=0, weights=speakers)
    if speakers.sum() < FEWEST_SPEAKERS:
        variance = variance.reshape(-1, alike_columns).mean(axis=1).repeat(alike_columns)
    scale = spread(variance)
    # Between counting speakers and counting corpora: a small corpus is heard, but cannot rule.
    votes = np.array([np.sqrt(d.size) if balance else len(d.y) for d in domains])
    votes = votes / votes.sum()
    weights = np.concatenate([vote * d.shares for vote, d in zip(votes, domains, strict=True)])
    weights *= _strength(C, X.shape[1]) * (speakers.sum() if balance else len(X))
    y = np.concatenate([domain.y for domain in domains])
    shared = Scorer(*fit_logistic(X, scale, y, weights, starts.get(None)), votes @ centres)

    by_corpus, own = {}, {}
    distinct = own_width and (len(domains) > 1 or own_width < X.shape[1])
    for domain, block, centre, variance in zip(domains, blocks, centres, variances, strict=True):
        scorer = replace(shared, centre=centre, size=domain.size)
        if distinct and domain.speakers.min() >= FEWEST_SPEAKERS / 2:
            total = _strength(C, own_width) * (domain.speakers.sum() if balance else len(block))
            coef, intercept = fit_logistic(
                block[:, :own_width],
                spread(variance[:own_width]),
                domain.y,
                total * domain.shares,
                starts.get(domain.corpora[0]),
            )
            own[domain.corpora[0]] = coef
            lean = domain.size / (domain.size + HALF_LEAN_SPEAKERS)
            scorer = replace(
                scorer,
                coef=(1 - lean) * shared.coef + lean * np.pad(coef, (0, X.shape[1] - own_width)),
                intercept=(1 - lean) * shared.intercept + lean * intercept,
                lean=lean,
            )
        by_corpus |= dict.fromkeys(domain.corpora, scorer)
    joined = domains[-1].corpora if len(domains[-1].corpora) > 1 else ()
    return Regressions(shared, by_corpus, own, scale, joined)


def adapted(
    scorer: Scorer, X: np.ndarray, speakers: np.ndarray, scale: np.ndarray, smooth: bool
) -> Scorer:
    """Move a scorer towards a corpus's unlabelled rows ``X``, which are overwritten."""
    speaker = np.unique(speakers, return_inverse=True)[1]
    shares = speaker_shares(speaker)
    shares /= shares.sum()
    mean = shares.astype(np.float32) @ X
    centre = np.average([scorer.centre, mean], axis=0, weights=[scorer.size, FEWEST_SPEAKERS])
    scorer = replace(scorer, centre=centre, unlabelled=speaker.max() + 1)
    if not smooth:
        return scorer
    # One step of self-training: how the features of speakers who score high differ from the rest.
    X -= mean
    scores = X @ scorer.coef.astype(np.float32)
    by_speaker = (np.bincount(speaker, scores) / np.bincount(speaker))[speaker]
    contrast = ((shares * by_speaker).astype(np.float32) @ X) / scale**2
    if not (size := np.std(X @ contrast.astype(np.float32))):
        return scorer
    part = SMOOTHING * (1 - scorer.lean)
    return replace(scorer, coef=(scorer.coef + part * scores.std() / size * contrast) / (1 + part))


def recalibrated(scorer: Scorer, X: np.ndarray, speakers: np.ndarray, y: np.ndarray) -> Scorer:
    """Fit a positive slope and an offset to the log-odds of rows that were not learned from.

    Standard normal priors on the offset and the slope's logarithm keep a few speakers from
    moving them far.
    """
    from scipy.optimize import minimize

    log_odds, shares = (
        (X - scorer.centre) @ scorer.coef + scorer.intercept,
        speaker_shares(speakers),
    )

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


def _strength(C: float | None, width: int) -> float:
    return C_TIMES_WIDTH / width if C is None else C
