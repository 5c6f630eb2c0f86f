"""`HeadClassifier`: the best head that we have measured."""

from typing import Any

import numpy as np

from pdembed.heads.base import Head
from pdembed.heads.guards import check_number
from pdembed.heads.logistic import fit_logistic
from pdembed.heads.rows import Rows


class HeadClassifier(Head):
    """Standardised, converged logistic regression on early layers."""

    uses_adapt = True
    _inherits_init = False

    def __init__(self, *, layers: Any = None, stats: Any = None, C: float = 0.01) -> None:
        self.layers = layers
        self.stats = stats
        self.C = C

    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        check_number("C", self.C, 1e-12)
        early = [layer for layer in train.stored_layers if 1 <= layer <= 3]
        self.layers_ = train.choose_layers(self.layers, early or train.stored_layers[:1])
        self.stats_ = train.choose_stats(self.stats, train.stored_stats)
        self.weights_ = {}
        for route in self.routes_:
            rows = train.on(route)
            X = rows.features(self.layers_, self.stats_)
            centre, scale = X.mean(axis=0), X.std(axis=0) + 1e-9
            weights = self.C * len(X) / 2 / np.bincount(rows.y)[rows.y]
            coef, intercept = fit_logistic((X - centre) / scale, rows.y, weights)
            self.weights_[route] = np.append(coef / scale, intercept - centre @ (coef / scale))

    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        weights = self.weights_[route]
        return np.vecdot(rows.features(self.layers_, self.stats_), weights[:-1]) + weights[-1]
