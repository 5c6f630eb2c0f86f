"""`Scored`: one model's predictions, as the arrays that every metric reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows with their outcome, and their score in each run. A metric is a mean over the runs.

    Attributes
    ----------
    y : array of shape (n,)
        1 for a patient and 0 for a control; or a class's index; or a number.
    scores : array of shape (runs, n), or (runs, n, classes) for several classes
    thresholds : array of shape (runs, n)
        A score at its threshold is positive.
    groups : array of shape (n,)
        Each row's speaker: the unit that the bootstrap resamples.
    corpus, folds : arrays of shape (n,) and (runs, n), or None
        A ranking compares only rows of one corpus that one model scored.
    runs : tuple of (repeat, seed)
    dependence : float
        The share of the other folds' speakers whose labels trained each model.
    numeric : bool
        Whether the outcome is a number.
    linear : bool
        Whether the scores are on an open scale, and not probabilities.
    """

    y: np.ndarray
    scores: np.ndarray
    thresholds: np.ndarray
    groups: np.ndarray
    corpus: np.ndarray | None = None
    folds: np.ndarray | None = None
    runs: tuple[tuple[int, int | None], ...] = ((0, None),)
    dependence: float = 0.0
    numeric: bool = False
    linear: bool = False
    #: Bootstrap rounds that have been computed, so that a difference can reuse them.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        y: ArrayLike,
        scores: ArrayLike,
        groups: ArrayLike,
        threshold: ArrayLike = 0.5,
        **more: Any,
    ) -> "Scored":
        """Wrap ``(n,)`` or ``(runs, n)`` scores, with one threshold or one per row."""
        scores = np.atleast_2d(np.asarray(scores, float))
        thresholds = np.broadcast_to(np.asarray(threshold, float), scores.shape[:2])
        y = np.asarray(y).astype(float if more.get("numeric") else int)
        return cls(y, scores, thresholds, np.asarray(groups), **more)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def speaker(self) -> np.ndarray:
        """Each row's speaker, numbered from 0."""
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def positive(self) -> np.ndarray:
        """Whether each run calls each row a patient."""
        return self.scores >= self.thresholds

    @property
    def called(self) -> np.ndarray:
        """The class that each run gives each row."""
        return self.scores.argmax(axis=2) if self.scores.ndim == 3 else self.positive.astype(int)

    def __getitem__(self, rows: np.ndarray) -> "Scored":
        if not len(self) or (rows.dtype == bool and rows.all()):
            return self
        return replace(
            self,
            y=self.y[rows],
            scores=self.scores[:, rows],
            thresholds=self.thresholds[:, rows],
            groups=self.groups[rows],
            corpus=None if self.corpus is None else self.corpus[rows],
            folds=None if self.folds is None else self.folds[:, rows],
        )

    def at(self, threshold: ArrayLike) -> "Scored":
        """Return the same scores with another threshold."""
        return replace(
            self, thresholds=np.broadcast_to(np.asarray(threshold, float), self.thresholds.shape)
        )

    def each_run(self) -> list["Scored"]:
        return [
            replace(
                self,
                scores=self.scores[n : n + 1],
                thresholds=self.thresholds[n : n + 1],
                folds=None if self.folds is None else self.folds[n : n + 1],
            )
            for n in range(len(self.scores))
        ]

    def against(self, y: np.ndarray) -> "Scored":
        """Return the same scores with other outcomes."""
        return replace(self, y=y) if len(self) else self

    def per_visit(self, visits: np.ndarray) -> tuple["Scored", np.ndarray]:
        """Pool each visit's clips, and also return one row number of each visit."""
        if not len(self):
            return self, np.arange(0)
        if self.numeric or self.scores.ndim == 3:  # A visit's clips may differ in these outcomes.
            visits = pd.MultiIndex.from_arrays([visits, self.y]).factorize()[0]
        first, scores = pooled(self.scores, visits, linear=self.linear)
        if len(first) == len(self):
            return self, np.arange(len(self))
        return replace(self[first], scores=scores), first

    def mean_scores(self) -> np.ndarray:
        """Return one score for each row, pooled over the runs."""
        runs = np.zeros(len(self.scores), int)
        return pooled(np.swapaxes(self.scores, 0, 1), runs, linear=self.linear)[1][:, 0]

    def table(self, rows: np.ndarray, classes: Sequence[Any] = ()) -> pd.DataFrame:
        """Spell the predictions out: a line for each ``row`` in each ``repeat`` and ``seed``."""
        repeats, seeds = zip(*self.runs, strict=True)
        columns = {
            "repeat": np.repeat(repeats, len(self)),
            "fold": np.zeros(self.thresholds.size, int)
            if self.folds is None
            else self.folds.ravel(),
            "seed": pd.array(seeds, "Int64").repeat(len(self)),
            "row": np.tile(rows, len(repeats)),
        }
        if self.scores.ndim == 3:
            by_class = self.scores.reshape(-1, len(classes)).T
            return pd.DataFrame(
                columns | {f"score_{c}": own for c, own in zip(classes, by_class, strict=True)}
            )
        threshold = {} if self.numeric else {"threshold": self.thresholds.ravel()}
        return pd.DataFrame(columns | {"score": self.scores.ravel()} | threshold)


NOTHING = Scored.of([], [], [])


def stacked(parts: Sequence[Scored]) -> Scored:
    """Treat several models of the same rows as more runs, so that metrics are their mean."""
    if len(parts := [part for part in parts if len(part)]) < 2:
        return parts[0] if parts else NOTHING
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("scores", "thresholds", "folds")
        if getattr(parts[0], name) is not None
    }
    return replace(parts[0], runs=tuple(run for part in parts for run in part.runs), **arrays)


def pooled(
    scores: np.ndarray, units: np.ndarray, *, linear: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Average each unit's scores: probabilities as log-odds, and others as they are.

    The rows are the second axis, or the only one. Returns the first row of each unit, in the order
    of ``np.unique``, and its score.
    """
    axis, order = min(scores.ndim - 1, 1), np.argsort(units, kind="stable")
    _, starts, counts = np.unique(units[order], return_index=True, return_counts=True)
    scores = scores.take(order, axis)
    if linear or len(starts) == len(units):
        return order[starts], np.add.reduceat(scores, starts, axis) / counts.reshape(
            -1, *[1] * (scores.ndim == 3)
        )
    inside = np.clip(scores, 1e-15, 1 - 1e-15)
    if scores.ndim == 3:
        mean = np.exp(np.add.reduceat(np.log(inside), starts, axis) / counts[:, None])
        return order[starts], mean / mean.sum(axis=2, keepdims=True)
    mean = np.add.reduceat(np.log(inside) - np.log1p(-inside), starts, axis) / counts
    # Rounding must not move a visit's only clip across the threshold.
    least, most = (pick.reduceat(scores, starts, axis) for pick in (np.minimum, np.maximum))
    return order[starts], np.clip(1 / (1 + np.exp(-mean)), least, most)
