"""`PaperHeadClassifier`: the calibration paper's recipe."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pdembed.errors import PdembedError
from pdembed.evaluation.metrics import auroc
from pdembed.heads import paper_steps
from pdembed.heads.base import Head
from pdembed.heads.rows import ROUTES, Rows
from pdembed.options import check_count, check_number, check_random_state

# Dropout masks are windows, at random places, into this many more draws than a batch needs.
MASK_WINDOWS = 1 << 16


class PaperHeadClassifier(Head):
    """The published head: LayerNorm, dropout and a linear map, trained briefly with Adam.

    Use it to reproduce the paper; `HeadClassifier` scores better. With ``validation``, training
    keeps the epoch with the best AUROC there. ``fit(..., init=base)`` starts from another fit's
    heads, and ``adapt`` has no effect.

    Parameters
    ----------
    random_state : int or None
        Seeds the start, the batches and dropout. The paper uses 1337, 2024 and 7777.
    layers : int or list of int, optional
        The layers to average. By default, the last.
    stats : str or list of str, optional
        The statistics to join. By default, the mean.
    learning_rate, batch_size, max_epochs, dropout : number
        As published.
    patience : int
        Stop after this many epochs without a better validation AUROC.

    References
    ----------
    Ganatra, "Limited Target Data Calibration Improves Cross-Dataset Transfer for Parkinson's
    Disease Detection from Speech", NHSJS, 2026.
    """

    def __init__(
        self,
        random_state: int | None = 1337,
        *,
        layers: Any = None,
        stats: Any = None,
        learning_rate: float = 0.001,
        batch_size: int = 64,
        max_epochs: int = 10,
        patience: int = 2,
        dropout: float = 0.2,
    ) -> None:
        self.random_state = random_state
        self.layers = layers
        self.stats = stats
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.dropout = dropout

    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        check_number("learning_rate", self.learning_rate, 1e-12)
        check_number("dropout", self.dropout, 0, 1)
        for name in ("batch_size", "max_epochs", "patience"):
            check_count(name, getattr(self, name))
        check_random_state(self.random_state)
        self.layers_ = train.choose_layers(self.layers, [train.last_layer])
        self.stats_ = train.choose_stats(self.stats, ["mean"])
        if init and (init.layers_, init.stats_) != (self.layers_, self.stats_):
            raise PdembedError(
                f"init reads layers {init.layers_} and stats {init.stats_}, but this head reads "
                f"{self.layers_} and {self.stats_}. Give both the same."
            )
        X = self._normalised(train)
        rng = np.random.default_rng(self.random_state)
        heads = paper_steps.fresh_heads(len(ROUTES), X.shape[1], rng)
        for route in init.routes_ if init else ():
            heads[ROUTES.index(route)] = init.weights_[route]
        epochs = self._epochs(heads, X, train, rng)
        if validation is None:
            *_, heads = epochs
        else:
            heads = self._best_epoch(epochs, validation)
        self.weights_ = {route: heads[ROUTES.index(route)] for route in self.routes_}

    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        return paper_steps.log_odds(self.weights_[route], self._normalised(rows))

    def _normalised(self, rows: Rows) -> np.ndarray:
        return paper_steps.normalise(rows.features(self.layers_, self.stats_))

    def _epochs(
        self, heads: np.ndarray, X: np.ndarray, train: Rows, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Train, yielding a copy of the heads after each epoch."""
        adam = paper_steps.Adam(heads, self.learning_rate)
        size, dim = min(self.batch_size, len(X)), X.shape[1]
        draws = rng.random(size * dim + MASK_WINDOWS, np.float32)
        masks = (draws >= self.dropout) / np.float32(1 - self.dropout)
        starts = range(0, len(X), size)
        batch_of = np.arange(len(X)) // size
        for _ in range(self.max_epochs):
            order = rng.permutation(len(X))
            order = order[np.argsort(2 * batch_of + train.route[order], kind="stable")]
            y = train.y[order].astype(np.float32)
            n_vowels = np.add.reduceat(1 - train.route[order], starts).tolist()
            windows = rng.integers(MASK_WINDOWS, size=len(starts)).tolist()
            for start, n_first, window in zip(starts, n_vowels, windows, strict=True):
                rows = X.take(order[start : start + size], axis=0)
                mask = masks[window : window + rows.size].reshape(rows.shape)
                adam.step(rows, y[start : start + size], n_first, mask)
            yield heads.copy()

    def _best_epoch(self, epochs: Iterator[np.ndarray], validation: Rows) -> np.ndarray:
        parts = [validation.on(route) for route in ROUTES]
        y = np.concatenate([part.y for part in parts])
        features = [self._normalised(part) for part in parts]
        best_auroc, best_epoch = -1.0, 0
        for epoch, heads in enumerate(epochs):
            reached = auroc(y, np.concatenate(list(map(paper_steps.log_odds, heads, features))))
            if reached > best_auroc:
                best, best_auroc, best_epoch = heads, reached, epoch
            elif epoch - best_epoch >= self.patience:
                break
        return best
