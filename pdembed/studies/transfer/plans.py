"""`Target`: the trials that the experiments on one corpus share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pdembed.evaluation.groups import Groups
from pdembed.evaluation.scored import Scored, stacked
from pdembed.studies.transfer.setup import SPLIT, Setup
from pdembed.validation import Fit, Fold, Plan, Trial
from pdembed.validation.runner import seed_of

POOLED = "pooled"
ADAPTED = "pooled + audio"
CALIBRATED = "mean of draws"
WITHIN = "target's own"
# Models with sources vary less from one dealing to the next, and take longer to fit.
_SCORED_SPEAKERS, _FITTED_CLIPS = 480, 8000


class Target:
    """One corpus as the target of all the others.

    Attributes
    ----------
    rows : mask
        What is scored.
    own_folds, folds : list of Fold
        Those of the target's own model, and of the models that have sources.
    """

    def __init__(self, setup: Setup, name: str) -> None:
        self.setup, self.name, self.rows = setup, name, setup.tested(name)
        self.own_folds = setup.folds_of(name)
        self.sources = setup.plan_on(setup.sources(name), name)
        n_speakers, n_clips = setup.n_speakers_in(self.rows), self.sources.train.sum()
        needed = min(_SCORED_SPEAKERS / max(n_speakers, 1), _FITTED_CLIPS / max(n_clips, 1))
        self.folds = [fold for fold in self.own_folds if setup.fold_repeats or fold.repeat < needed]
        self.n_repeats = self.folds[-1].repeat + 1
        self.pool_size = min(setup.n_speakers_in(fold.train) for fold in self.folds)

    @classmethod
    def of(cls, setup: Setup, name: str) -> "Target":
        if name not in setup.targets:
            setup.targets[name] = cls(setup, name)
        return setup.targets[name]

    @cached_property
    def groups(self) -> Groups:
        """The groups whose misses are compared. A number's bands are the target's own."""
        rows = self.setup.rows("all", self.name)
        own, codes = Groups.of(self.setup.data.meta[rows], self.setup.by), np.full(len(rows), -1)
        codes[rows] = own.codes
        return replace(own, codes=codes)

    def size_of(self, fraction: float) -> int:
        return math.ceil(round(fraction * self.pool_size, 9))

    def draws_in(self, fold: Fold, n_speakers: int, n_draws: int = 1) -> list[np.ndarray]:
        """Draw from the speakers whom a fold does not score. Draws of rising size are nested."""
        seed = self.setup.random_state
        own = (
            seed + fold.repeat
            if self.setup.protocol == SPLIT
            else seed_of(seed, fold.repeat, fold.number)
        )
        return self.setup.drawn(fold.train, 1, n_draws, n_speakers, own)

    @cached_property
    def draws(self) -> list[Sequence[np.ndarray]]:
        """For each draw, its rows in each fold."""
        size = self.setup.n_speakers or self.size_of(self.setup.fraction)
        return list(
            zip(
                *(self.draws_in(fold, size, self.setup.n_draws) for fold in self.folds),
                strict=False,
            )
        )

    @property
    def few_draws(self) -> list[Sequence[np.ndarray]]:
        """Enough draws for a baseline, since each repeat of the folds draws afresh."""
        return self.draws[: math.ceil(self.setup.n_draws / self.n_repeats)]

    def base(self, folds: Sequence[Fold], **options: Any) -> Trial:
        """Plan what draws are added to: the sources, with any use of the other folds' audio."""
        setup, sources = self.setup, replace(self.sources, **options)
        audio = setup.rows(
            "train" if setup.protocol == SPLIT else "all", self.name, unlabelled=True
        )

        def plan(fold: Fold) -> Plan:
            adapt = audio & ~setup.with_speakers_of(fold.test)
            if not (setup.core.uses_adapt and adapt.any()):
                return sources
            return replace(sources, adapt=adapt, seeds=setup.seeds_in(fold, folds))

        return Trial.of(folds, plan)

    def with_draw(
        self,
        base: Trial,
        draw: Sequence[np.ndarray],
        variant: int = 0,
        n_variants: int = 1,
        *,
        afresh: bool = False,
    ) -> Trial:
        """Plan fits on the base's rows and a draw, which start from the base."""
        setup = self.setup
        # Afresh, the base serves as a start only where that cannot change the result.
        starts = (
            [None] * len(draw) if afresh and setup.core._inherits_init else setup.fit(base.plans)
        )
        plans = [
            replace(
                plan,
                train=plan.train | rows,
                init=start,
                seeds=setup.seeds_in(fold, base.folds, variant, n_variants),
            )
            for fold, plan, rows, start in zip(base.folds, base.plans, draw, starts, strict=True)
        ]
        return Trial(base.folds, plans, self.dependence(draw))

    def dependence(self, draw: Sequence[np.ndarray]) -> float:
        return self.setup.n_speakers_in(draw[0]) / self.pool_size if len(draw) > 1 else 0

    @cached_property
    def own(self) -> Trial:
        return Trial.of(self.own_folds, lambda fold: self.setup.plan_in(fold, self.own_folds), 1)

    @cached_property
    def pooled(self) -> Trial:
        return Trial.of(self.folds, lambda fold: self.sources)

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The pooled model, its twin with unlabelled audio if the head uses any, and the draws."""
        base = self.base(self.folds)
        trials = {POOLED: self.pooled}
        trials |= {} if base.plans[0].adapt is None else {ADAPTED: base}
        return trials | {
            f"draw {n + 1}": self.with_draw(base, own, n, len(self.draws))
            for n, own in enumerate(self.draws)
        }

    @property
    def draw_names(self) -> list[str]:
        return [name for name in self.trials if name not in (POOLED, ADAPTED)]

    @cached_property
    def scores(self) -> dict[str, Scored]:
        """The scores of each of `trials`, of the draws together, and of the target's own model."""
        scores = dict(
            zip(self.trials, self.setup.run(list(self.trials.values()), keep=True), strict=True)
        )
        scores[CALIBRATED] = stacked([scores[name] for name in self.draw_names])
        return scores | {WITHIN: self.setup.run([self.own], keep=True)[0]}

    def unseen_scores(self, fit: Fit, rows: np.ndarray) -> tuple[np.ndarray, Scored]:
        """Score those of some rows that a fit has not learned from, to choose something on them."""
        rows = self.setup.unseen(fit.plan, rows)
        return rows, self.setup.scored(fit, rows)

    def data_used(self, trials: Sequence[Trial]) -> str:
        """Say what each of several draws uses of the target, in the first fold."""
        uses = list(
            dict.fromkeys(self.setup.target_data(own.plans[0], self.name) for own in trials)
        )
        return (
            "none"
            if not uses
            else uses[0]
            if len(uses) == 1
            else f"{uses[0]} (fewer in the last draw)"
        )

    @property
    def draws_note(self) -> str:
        """Explain why there are fewer draws than were asked for."""
        if not self.draws:
            return "No draw: the target's training speakers lack patients or controls."
        short = (
            f"Only {len(self.draws)} of {self.setup.n_draws} draws: the target's patients or "
            "controls ran out."
        )
        return short if len(self.draws) < self.setup.n_draws else ""


def enough(setup: Setup, folds: Sequence[Fold]) -> list[Fold]:
    """Keep enough of the first repeat's folds to score a hundred speakers, for a side result."""
    first = [fold for fold in folds if not fold.repeat]
    return first[: math.ceil(100 / max(setup.n_speakers_in(first[0].test), 1))]
