"""Models of columns such as age and sex, alone and with a voice's score beside them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from pdembed.embeddings import Embeddings
from pdembed.evaluation.scored import Scored
from pdembed.heads import Head, HeadRegressor, Rows
from pdembed.heads.covariates import design
from pdembed.heads.logistic import fit_logistic
from pdembed.validation.plans import Fold, Plan, Trial
from pdembed.validation.runner import Runner


class ColumnHead(Head):
    """A logistic regression on a few columns, in the units that they come in."""

    _several_classes = True

    def __init__(self, outcome: str = "label") -> None:
        self.outcome = outcome

    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        self.layers_, self.stats_ = (0,), ("mean",)
        X = train.features(self.layers_, self.stats_)
        centre = X.mean(axis=0)
        coef, intercept = fit_logistic(X - centre, np.ones(len(centre)), train.y, np.ones(len(X)))
        self.weights_ = {"coef": coef, "intercept": np.array(intercept - centre @ coef)}

    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        X = rows.features(self.layers_, self.stats_)
        return np.vecdot(X, self.weights_["coef"]) + self.weights_["intercept"]


class Covariates:
    """Plans regressions of a runner's outcome on some of its columns.

    With ``curved``, a number also enters as its square, so that a voice gets no credit for
    following a bend in it.
    """

    def __init__(
        self, runner: Runner, columns: pd.DataFrame, rows: np.ndarray, *, curved: bool = True
    ) -> None:
        meta, outcome = runner.data.meta, runner.outcome
        if len(np.unique(runner.data.people.corpus[rows])) > 1:
            columns = columns.assign(corpus=meta["corpus"])
        table = design(columns[rows], list(columns.columns))
        numbers = table.loc[:, table.nunique() > 2]
        units = numbers.std().mask(numbers.columns == "age", 10)
        table[numbers.columns] = (numbers - numbers.median()) / units
        squares = table[numbers.columns] ** 2 / 2 if curved else table[[]]
        self._X = np.full((len(meta), table.shape[1] + squares.shape[1]), np.nan)
        # Many columns are shrunk as the default head shrinks them, or they would only overfit.
        self._X[rows] = np.hstack([table, squares]) * min(1, np.sqrt(6 / self._X.shape[1]))
        # One task, since these columns say the same whatever was spoken.
        kept = meta[list(dict.fromkeys(["corpus", "speaker", "visit", outcome.column]))]
        self._blank = Embeddings(kept.assign(task="other"), runner.data.vectors)
        self._alone, self._runner = self._blank.with_features(self._X), runner
        self._head = (
            ColumnHead(outcome.column)
            if outcome.classes
            else HeadRegressor(outcome.column, alpha=1)
        )

    def alone(self, folds: Sequence[Fold]) -> Trial:
        return Trial.of(folds, lambda fold: Plan(fold.train, data=self._alone, head=self._head), 1)

    def with_voice(self, fold: Fold, voices: Sequence[tuple[np.ndarray, Scored]]) -> Plan:
        """Plan a fold's regression on the columns and a voice's scores.

        ``voices`` covers the fold's test rows and those to train on, each scored by a model that
        had not learned from it.
        """
        voices = [(rows, own) for rows, own in voices if len(own)]
        width = max((own.scores.shape[2] for _, own in voices if own.scores.ndim == 3), default=1)
        scores = np.full((len(self._X), width), np.nan)
        for rows, own in voices:
            mean = own.mean_scores().reshape(len(own), -1)
            scores[rows] = mean if own.linear else logit(mean.clip(1e-9, 1 - 1e-9))
        by_visit = (
            pd.DataFrame(scores)
            .groupby(self._runner.data.people.visit)
            .transform("mean")
            .to_numpy()
        )
        train = fold.train & ~np.isnan(scores[:, 0])
        spread = by_visit[train].std(axis=0) if train.any() else 1
        data = self._blank.with_features(np.hstack([self._X, by_visit / (spread + 1e-9)]))
        return Plan(train, data=data, head=self._head)
