"""What to fit and what to score, as masks over one data set."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pdembed.embeddings import Embeddings


def packed(rows: np.ndarray | None) -> bytes | None:
    """Turn a mask into a key."""
    return None if rows is None else np.packbits(rows).tobytes()


@dataclass(frozen=True, eq=False)
class Plan:
    """What to fit on. The masks mark rows of ``Setup.data``.

    Attributes
    ----------
    train, validation, adapt : mask
        As in a head's ``fit``.
    init : Fit, optional
        A fit to start from, seed by seed.
    layer : int, optional
        In place of the head's layers. It is fitted with the first seed only.
    mfcc : bool
        Use MFCC statistics in place of the embeddings.
    data : Embeddings, optional
        The same rows with other features, from ``with_features``.
    head : Model, optional
        In place of the study's.
    y : array, optional
        Outcomes to learn in place of the true ones, such as shuffled labels.
    seeds : list of int, optional
        Which of the study's seeds to use, by their places in its list.
    """

    train: np.ndarray
    validation: np.ndarray | None = None
    adapt: np.ndarray | None = None
    init: "Fit | None" = None
    layer: int | None = None
    mfcc: bool = False
    _: KW_ONLY
    data: Embeddings | None = None
    head: Any = None
    y: np.ndarray | None = None
    seeds: Sequence[int] | None = None

    @cached_property
    def key(self) -> Hashable:
        """Equal for plans that give the same fit."""
        masks = map(packed, (self.train, self.validation, self.adapt))
        y, seeds = None if self.y is None else self.y.tobytes(), self.seeds and tuple(self.seeds)
        return (
            *masks,
            self.init and self.init.plan.key,
            self.layer,
            self.mfcc,
            self.data,
            self.head,
            y,
            seeds,
        )

    @cached_property
    def labelled(self) -> np.ndarray:
        """The rows whose outcomes reach the fit, or the fit that it starts from."""
        own = self.train if self.validation is None else self.train | self.validation
        return own | self.init.plan.labelled if self.init else own

    @cached_property
    def heard(self) -> np.ndarray:
        """The rows that reach it in any way."""
        own = self.labelled if self.adapt is None else self.labelled | self.adapt
        return own | self.init.plan.heard if self.init else own


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted head per seed; or none, and in ``missing`` the reason."""

    plan: Plan
    models: list[Any]
    missing: str = ""

    @property
    def threshold(self) -> float:
        """The mean of the seeds' thresholds."""
        return float(np.mean([getattr(own, "threshold_", np.nan) for own in self.models] or np.nan))


class Fold(NamedTuple):
    """The rows that one model scores, and those that may train it or choose its threshold."""

    test: np.ndarray
    train: np.ndarray
    validation: np.ndarray
    repeat: int = 0
    number: int = 0


@dataclass(frozen=True, eq=False)
class Trial:
    """A plan for each fold. The folds of every repeat score the same rows, each row once.

    ``dependence`` is as in `Scored`. ``thresholds`` replace the models' own, fold by fold.
    """

    folds: Sequence[Fold]
    plans: Sequence[Plan]
    dependence: float = 0.0
    thresholds: Sequence[float] | None = None

    @classmethod
    def of(
        cls, folds: Sequence[Fold], plan: Callable[[Fold], Plan], dependence: float = 0
    ) -> "Trial":
        return cls(folds, list(map(plan, folds)), dependence if len(folds) > 1 else 0)

    @classmethod
    def single(cls, plan: Plan, rows: np.ndarray) -> "Trial":
        return cls([Fold(rows, plan.train, np.zeros_like(rows))], [plan])

    @cached_property
    def rows(self) -> np.ndarray:
        """All the rows that it scores."""
        return np.any(
            [fold.test for fold in self.folds if fold.repeat == self.folds[0].repeat], axis=0
        )
