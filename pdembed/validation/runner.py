"""`Runner`: the only code that fits models for an experiment, and the only check for leaks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from pdembed.embeddings import Embeddings
from pdembed.embeddings.folds import deal
from pdembed.embeddings.namesakes import refuse_namesakes
from pdembed.embeddings.speakers import speaker_names
from pdembed.errors import LeakError, listing
from pdembed.evaluation.scored import NOTHING, Scored
from pdembed.heads import guards
from pdembed.heads.estimator import as_head, core_of
from pdembed.options import check_count, check_n_jobs, check_random_state
from pdembed.progress import progress_bar
from pdembed.validation.checkpoints import Checkpoints
from pdembed.validation.fitting import Fitter
from pdembed.validation.plans import Fit, Fold, Plan, Trial, packed

Job = tuple[Plan, np.ndarray | None]


class Runner:
    """Fits copies of one head on parts of one data set, and scores only speakers new to a fit.

    Attributes
    ----------
    outcome : Outcome
    y : ndarray
        Each row's class, or -1; or its number, or NaN.
    strata : ndarray
        What folds and draws balance: the class, or the lower and upper half of a number; or -1.
    groups : ndarray
        Each row's speaker.
    """

    def __init__(
        self,
        data: Embeddings,
        head: Any,
        *,
        seeds: Sequence[int | None] = (None,),
        n_jobs: int | None = None,
        checkpoints: Path | None = None,
        progress: bool = False,
    ) -> None:
        check_n_jobs(n_jobs)
        guards.refuse_parted_speakers(data)
        if "audio_id" in data.meta:
            refuse_namesakes(data.meta)
        self.data, self.head, self.seeds = data, clone(as_head(head)), list(seeds)
        self.outcome = core_of(self.head).outcome_in(data)
        self.groups, values = data.groups, self.outcome.values(data.meta)
        if self.outcome.classes:
            self.y = self.strata = np.nan_to_num(values, nan=-1).astype(int)
        else:
            ranks = pd.Series(values).groupby(data.people.corpus).rank(pct=True).to_numpy()
            self.y, self.strata = values, np.where(np.isnan(values), -1, ranks > 0.5)
        self._speaker = np.unique(self.groups, return_inverse=True)[1]
        self._fitter = Fitter(data, self.head, self.seeds, self.outcome, self.y)
        self._checkpoints = checkpoints and Checkpoints(checkpoints, self._fitter)
        self._n_jobs, self._progress = n_jobs, progress
        self._fits: dict[Any, Fit] = {}
        self._scores: dict[Any, Scored] = {}

    @cached_property
    def known(self) -> np.ndarray:
        """The rows that have an outcome."""
        return self.strata >= 0

    def with_speakers_of(self, rows: np.ndarray) -> np.ndarray:
        """Mark all the rows of the marked rows' speakers."""
        return (np.bincount(self._speaker[rows], minlength=len(rows)) > 0)[self._speaker]

    def n_speakers_in(self, rows: np.ndarray) -> int:
        """Count the speakers of the marked rows."""
        return int(np.count_nonzero(np.bincount(self._speaker[rows])))

    def has_both_classes(self, rows: np.ndarray) -> bool:
        """Say whether the marked rows hold every class."""
        return self._fitter.has_every_class(rows)

    def validation_of(self, plan: Plan) -> np.ndarray | None:
        """Return a plan's validation rows, unless they lack a class and so are of no use."""
        return self._fitter.validation_of(plan)

    def unseen(self, plan: Plan, rows: np.ndarray) -> np.ndarray:
        """Unmark speakers whom a plan learns from, as when two corpora share a recording."""
        return rows & ~self.with_speakers_of(plan.labelled)

    def why_missing(self, trial: Trial) -> str:
        """Say why a trial has no scores, if a fold of it cannot be trained."""
        return next(filter(None, map(self._fitter.why_no_model, trial.plans)), "")

    def folds(self, rows: np.ndarray, n_folds: int, n_repeats: int, seed: int | None) -> list[Fold]:
        """Deal the marked rows' speakers into folds, afresh for each repeat."""
        check_count("n_splits", n_folds, 2)
        check_count("n_repeats", n_repeats)
        check_random_state(seed)
        folds = []
        for repeat in range(n_repeats):
            fold_of, own = np.full(len(rows), -1), seed_of(seed, repeat) if repeat else seed
            fold_of[rows] = deal(
                self.groups[rows], self.strata[rows], self.data.people.corpus[rows], n_folds, own
            )
            for number in range(n_folds):
                others = rows & (fold_of != number)
                folds.append(Fold(fold_of == number, others, others, repeat, number))
        return folds

    def shuffled(self, blocks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return ``y`` with outcomes swapped between the speakers of each block.

        A speaker whose outcome changes between visits passes on the whole sequence.
        """
        rows = np.flatnonzero(self.known)
        rows = rows[np.argsort(self._speaker[rows], kind="stable")]
        _, starts, speaker, sizes = np.unique(self._speaker[rows], True, True, True)
        block, giver = blocks[rows[starts]], np.empty(len(starts), int)
        giver[np.argsort(block, kind="stable")] = np.lexsort((rng.random(len(block)), block))
        place = (np.arange(len(rows)) - starts[speaker]) * sizes[giver][speaker] // sizes[speaker]
        y = self.y.copy()
        y[rows] = self.y[rows[starts[giver][speaker] + place]]
        return y

    def fit(self, plans: Sequence[Plan]) -> list[Fit]:
        """Fit each plan that has not been fitted before."""
        new = {plan.key: plan for plan in plans if plan.key not in self._fits}
        if self._checkpoints:
            self._fits |= {
                key: fit for key, own in new.items() if (fit := self._checkpoints.read(own))
            }
        waiting = [plan for key, plan in new.items() if key not in self._fits]
        for number, models in self._work([(plan, None) for plan in waiting]):
            plan = waiting[number]
            self._fits[plan.key] = Fit(
                plan, models, "" if models else self._fitter.why_no_model(plan)
            )
            if self._checkpoints:
                self._checkpoints.write(self._fits[plan.key])
        return [self._fits[plan.key] for plan in plans]

    def scored(
        self,
        fit: Fit,
        rows: np.ndarray,
        *,
        route: str | None = None,
        data: Embeddings | None = None,
    ) -> Scored:
        """Score the marked rows with each seed's head. It is empty if the fit is missing.

        ``route`` forces one head, and ``data`` gives the same rows in another condition.

        Raises
        ------
        LeakError
            If the fit was trained or validated on one of these speakers.
        """
        if (key := (fit, packed(rows), route, data)) not in self._scores:
            self._refuse_leak(fit.plan.labelled, rows)
            self._scores[key] = self._fitter.score(fit, rows, route, data)
        return self._scores[key]

    def unfitted(self, rows: np.ndarray, scores: np.ndarray) -> Scored:
        """Wrap scores of the marked rows that took no fit, such as their ages."""
        return self._fitter.scored(rows, scores, linear=True)

    def fit_and_score(self, jobs: Sequence[tuple[Plan, np.ndarray]]) -> list[Scored]:
        """Fit each plan and score its rows, keeping no model: for the many fits of a curve."""
        new = [number for number, (plan, _) in enumerate(jobs) if plan.key not in self._fits]
        for number in new:
            self._refuse_leak(jobs[number][0].labelled, jobs[number][1])
        done = {new[number]: own for number, own in self._work([jobs[number] for number in new])}
        return [
            done[n] if n in done else self.scored(self._fits[plan.key], rows)
            for n, (plan, rows) in enumerate(jobs)
        ]

    def run(self, trials: Sequence[Trial], *, keep: bool = False, **how: Any) -> list[Scored]:
        """Score each trial's rows, fold by fold. With ``keep``, the models stay for later use.

        ``how`` is as for `scored`. A trial with a fold that cannot be trained gives no scores.
        """
        for trial in trials:
            for fold, plan in zip(trial.folds, trial.plans, strict=True):
                self._refuse_leak(plan.heard | fold.validation, fold.test)
        trials = list(map(_simplified, trials))
        jobs = [
            (plan, fold.test)
            for own in trials
            for fold, plan in zip(own.folds, own.plans, strict=True)
        ]
        if keep or how:
            fits = self.fit([plan for plan, _ in jobs])
            parts = iter(
                [self.scored(fit, rows, **how) for fit, (_, rows) in zip(fits, jobs, strict=True)]
            )
        else:
            parts = iter(self.fit_and_score(jobs))
        return [self._joined(trial, [next(parts) for _ in trial.folds]) for trial in trials]

    def notes(self, fit: Fit, rows: np.ndarray) -> list[str]:
        """Say why a fit is missing, or what is special in how it scores the marked rows."""
        if not fit.models or not rows.any():
            return [fit.missing]
        return fit.models[0].notes(self._fitter.view(fit.plan)[rows])

    def _refuse_leak(self, used: np.ndarray, rows: np.ndarray) -> None:
        if (shared := rows & self.with_speakers_of(used)).any():
            raise LeakError(
                "These rows hold speakers whom the fit has seen: "
                f"{listing(speaker_names(self.data.meta[shared]))}. Score test rows."
            )

    def _work(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        n_workers = joblib.effective_n_jobs(self._n_jobs) if len(jobs) > 1 else 1
        # Neighbours share their sources and audio, so a worker takes a run of them, unless each is
        # to be kept.
        size = 1 if self._checkpoints or n_workers == 1 else -(-len(jobs) // n_workers)
        numbered = [(number, *job) for number, job in enumerate(jobs)]
        numbered.sort(key=lambda job: packed(job[1].adapt) or b"")
        chunks = [numbered[start : start + size] for start in range(0, len(jobs), size)]
        results: Any = map(self._fitter.work, chunks)
        if n_workers > 1:
            parallel = joblib.Parallel(self._n_jobs, return_as="generator_unordered", batch_size=1)
            results = parallel(map(joblib.delayed(self._fitter.work), chunks))
        with progress_bar(
            self._progress, desc="Fitting", total=len(jobs), unit="fit", smoothing=0
        ) as bar:
            for chunk in results:
                bar.update(len(chunk))
                yield from chunk

    def _joined(self, trial: Trial, parts: list[Scored]) -> Scored:
        """Lay each repeat's folds side by side, with a run for each repeat and seed."""
        scoring = [(n, fold, parts[n]) for n, fold in enumerate(trial.folds) if fold.test.any()]
        if not scoring or not all(len(part) for *_, part in scoring):
            return NOTHING
        if len(parts) == 1:
            return parts[0] if trial.thresholds is None else parts[0].at(trial.thresholds[0])
        rows, repeats, runs = trial.rows, [], []
        for repeat, members in groupby(scoring, lambda member: member[1].repeat):
            own = list(members)
            first = own[0][2]
            scores = np.empty((len(first.runs), rows.sum(), *first.scores.shape[2:]))
            thresholds, folds = np.empty(scores.shape[:2]), np.empty(scores.shape[:2], int)
            for n, fold, part in own:
                at = fold.test[rows]
                scores[:, at], folds[:, at] = part.scores, fold.number
                thresholds[:, at] = (
                    part.thresholds if trial.thresholds is None else trial.thresholds[n]
                )
            repeats.append((scores, thresholds, folds))
            runs += [(repeat, seed) for _, seed in first.runs]
        scores, thresholds, folds = map(np.concatenate, zip(*repeats, strict=True))
        return self._fitter.scored(
            rows, scores, thresholds, folds=folds, runs=tuple(runs), dependence=trial.dependence
        )


def seed_of(seed: int | None, *keys: int) -> int | None:
    """Derive a seed that has nothing in common with those of a neighbouring ``seed``."""
    return None if seed is None else int(np.random.SeedSequence([seed, *keys]).generate_state(1)[0])


def _simplified(trial: Trial) -> Trial:
    """Let a model that every fold shares score all the rows at once."""
    if trial.thresholds is not None or len({plan.key for plan in trial.plans}) != 1:
        return trial
    return replace(trial, folds=[trial.folds[0]._replace(test=trial.rows)], plans=trial.plans[:1])
