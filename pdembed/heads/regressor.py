"""`HeadRegressor`: a number, such as a severity score, from the voice."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.errors import PdembedError
from pdembed.heads import guards
from pdembed.heads.covariates import standardised
from pdembed.heads.domains import centre_in_place, spread
from pdembed.heads.model import Weighing
from pdembed.heads.rows import ROUTES, Rows, speaker_means, speaker_shares
from pdembed.options import check_number

# Penalties to choose from, per feature, and how many speakers it takes to choose.
_PENALTIES = np.logspace(-2.5, 2, 10)
_INNER_FOLDS, _MOST_CHOOSING = 5, 400


class HeadRegressor(RegressorMixin, Weighing):
    """Ridge regression from the default features to any number, such as UPDRS or Hoehn and Yahr.

    It learns from each visit's mean vector, so the outcome may change between visits. Rows without
    a value are passed over. Each corpus is centred on its own, and speakers weigh alike.

    Parameters
    ----------
    outcome : str
        The column to predict.
    layers, stats, adjust
        As in `HeadClassifier`.
    alpha : float, optional
        The L2 penalty on standardised features. By default, folds over the training speakers
        choose it.
    """

    _inherits_init = False

    def __init__(
        self,
        outcome: str = "updrs",
        layers: Any = None,
        stats: Any = None,
        *,
        alpha: float | None = None,
        adjust: Any = None,
    ) -> None:
        self.outcome = outcome
        self.layers = layers
        self.stats = stats
        self.alpha = alpha
        self.adjust = adjust

    def outcome_in(self, data: Embeddings) -> Outcome:
        return Outcome.of(data.meta, self.outcome, numeric=True)

    def predict(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return each row's estimate, in the outcome's units."""
        return self._each_route(self._routed(self._rows(X, "X"), route), self._estimates)

    def scores(self, X: Any, *, route: str | None = None) -> np.ndarray:
        return self.predict(X, route=route)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R squared. `pdembed.evaluate` says much more."""
        values = guards.outcomes_of(X, y, self.outcome_, "X") if isinstance(X, Embeddings) else y
        return float(super().score(X, values, sample_weight))

    def _targets(self, X: Any, y: Any) -> np.ndarray:
        self.outcome_ = Outcome(self.outcome, ())
        if isinstance(X, Embeddings) and y is None:
            return self.outcome_in(X).values(X.meta)
        return np.asarray(
            guards.outcomes_of(X, y, self.outcome_, "X") if isinstance(X, Embeddings) else y, float
        )

    def _learn(
        self, train: Rows, validation: Any, adapt: Rows | None, init: Any, prevalence: Any
    ) -> None:
        if prevalence is not None:
            raise PdembedError("prevalence= is a share of patients, and a number has none.")
        if self.alpha is not None:
            check_number("alpha", self.alpha, 1e-12)
        train = train[~np.isnan(train.y)]
        self._meet(train, None, None, None)
        fewest = 1 if train.source is None else 2
        self.routes_ = tuple(r for r in ROUTES if len(np.unique(train.on(r).y)) >= fewest)
        if not self.routes_:
            raise PdembedError(
                f"The training rows need at least two different values of {self.outcome}."
            )
        self.layers_ = train.choose_layers(self.layers, train.default_layers())
        self.stats_ = train.choose_stats(self.stats, train.stored_stats)
        self.weights_ = {}
        for route in self.routes_:
            self.weights_ |= {f"{route}/{k}": v for k, v in self._regress(train.on(route)).items()}

    def _regress(self, clips: Rows) -> dict[str, np.ndarray]:
        visit = (
            clips.speaker if clips.source is None else clips.source.people.visit[clips.positions]
        )
        units = np.column_stack(
            [visit, np.unique(clips.y, return_inverse=True)[1].astype(np.uint64)]
        )
        _, first, unit = np.unique(units, axis=0, return_index=True, return_inverse=True)
        X = speaker_means(clips.features(self.layers_, self.stats_, log_std=True), unit)
        rows = replace(clips[first], weight=np.bincount(unit, clips.weight) / np.bincount(unit))
        weights, y = rows.weight * speaker_shares(rows.speaker), rows.y.copy()
        present = np.unique(rows.corpus)
        sizes = np.bincount(rows.corpus, weights)[present]
        centres, means, variances = [], [], []
        for corpus in present:
            own = rows.corpus == corpus
            block, shares = X[own], weights[own] / weights[own].sum()
            centre, variance = centre_in_place(block, shares, shares)
            X[own] = block
            centres.append(centre)
            means.append(shares @ y[own])
            variances.append(variance)
            y[own] -= means[-1]
        scale = spread(np.average(variances, axis=0, weights=sizes))
        Z = X / scale
        if (covariates := rows.covariates(self.adjust)) is not None:
            # As if they were in the regression too, unpenalised; scoring then leaves them out.
            basis = np.column_stack([standardised(covariates), rows.corpus[:, None] == present])
            root = np.sqrt(weights)[:, None]
            both = np.column_stack([y, Z])
            both -= basis @ np.linalg.lstsq(basis * root, both * root)[0]
            y, Z = both[:, 0], both[:, 1:]
        alpha = self.alpha or _chosen_penalty(
            Z, y, weights, rows.speaker if rows.source is not None else None
        )
        return {
            "coef": _ridge(Z, y, weights, np.array([alpha]))[:, 0] / scale,
            "corpora": np.take(rows.corpora, present),
            # The last of each stands for any other corpus.
            "centre": np.array([*centres, np.average(centres, axis=0, weights=sizes)]),
            "mean": np.append(means, np.average(means, weights=sizes)),
        }

    def _estimates(self, rows: Rows, route: str) -> np.ndarray:
        known = self.weights_[f"{route}/corpora"].tolist()
        own = np.array([known.index(name) if name in known else -1 for name in rows.corpora])[
            rows.corpus
        ]
        X = (
            rows.features(self.layers_, self.stats_, log_std=True)
            - self.weights_[f"{route}/centre"][own]
        )
        return np.vecdot(X, self.weights_[f"{route}/coef"]) + self.weights_[f"{route}/mean"][own]

    def _notes(self, rows: Rows, route: str) -> list[str]:
        return [
            f"The head has no {self.outcome} from {name}, so its estimates there may all be too "
            "high or too low. Their order is unaffected."
            for name, _ in rows.by_corpus()
            if name not in self.weights_[f"{route}/corpora"]
        ]


def _ridge(X: np.ndarray, y: np.ndarray, weights: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """Return a column of coefficients for each penalty, for rows that are already centred."""
    X, y = X * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    wide = X.shape[1] > len(X)
    gram, target = (X @ X.T, y) if wide else (X.T @ X, X.T @ y)
    if len(alphas) == 1:
        solution = np.linalg.solve(gram + alphas[0] * np.eye(len(gram)), target)[:, None]
    else:
        values, vectors = np.linalg.eigh(gram)
        solution = vectors @ ((vectors.T @ target)[:, None] / (values[:, None] + alphas))
    return X.T @ solution if wide else solution


def _chosen_penalty(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, speaker: np.ndarray | None
) -> float:
    """Choose by folds over speakers. Rows of a plain array that are equal count as one speaker."""
    if speaker is None:
        speaker = np.unique(y, return_inverse=True)[1]
    speaker = np.unique(speaker, return_inverse=True)[1]
    alphas = _PENALTIES * X.shape[1]
    if speaker.max() + 1 < _INNER_FOLDS:
        return float(X.shape[1])
    errors, choosing = np.zeros(len(alphas)), speaker < _MOST_CHOOSING
    for fold in range(_INNER_FOLDS):
        train, test = (
            choosing & ((speaker % _INNER_FOLDS == fold) == side) for side in (False, True)
        )
        centre, mean = (np.average(own[train], axis=0, weights=weights[train]) for own in (X, y))
        coef = _ridge(X[train] - centre, y[train] - mean, weights[train], alphas)
        errors += weights[test] @ ((X[test] - centre) @ coef + mean - y[test, None]) ** 2
    return float(alphas[errors.argmin()])
