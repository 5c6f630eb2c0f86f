"""The adversarial study's trials: for each task, within corpora, pooled, and with one left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdembed.errors import listing
from pdembed.report.text import count
from pdembed.validation import Fit, Fold, Plan, Runner, Trial

TWINS = ("pooled", "adversarial")
FOLDS, LEFT_OUT = "folds", "left out"


@dataclass(frozen=True, eq=False)
class Run:
    """One way of training, tested in one way on one task."""

    task: str
    test: str
    training: str
    trial: Trial
    pretrained: bool = False

    def starting_from(self, start: Fit) -> "Run":
        plans = [replace(plan, init=start) for plan in self.trial.plans]
        return replace(self, trial=replace(self.trial, plans=plans), pretrained=True)


def plan(
    runner: Runner, task: str, rows: np.ndarray, twins: dict[str, Any], n_splits: int, seed: int
) -> tuple[list[Run], list[str]]:
    """List a task's runs, with a note for each experiment that its data cannot support."""
    people, n_speakers, notes = runner.data.people, runner.n_speakers_in(rows), []
    corpora = {name: own for name in people.corpora if (own := rows & people.in_corpus(name)).any()}
    nobody = np.zeros_like(rows)
    if n_speakers < n_splits:
        notes.append(f"With {count(n_speakers, 'speaker')}, there are as many folds.")
    dealt = (
        runner.folds(rows, min(n_splits, n_speakers), 1, seed)
        if n_speakers > 1
        else [Fold(rows, nobody, nobody)]
    )

    def run(test: str, training: str, folds: list[Fold]) -> Run:
        head = twins.get(training, twins["pooled"])
        return Run(
            task, test, training, Trial.of(folds, lambda fold: Plan(fold.train, head=head), 1)
        )

    experiments = {}
    for name, own in corpora.items():
        folds = [fold._replace(test=fold.test & own, train=fold.train & own) for fold in dealt]
        experiments[f"training within {name}"] = [
            run(FOLDS, "within", [fold for fold in folds if fold.test.any()])
        ]
    if len(corpora) == 1:
        notes.append(
            f"Only {listing(corpora)} has this task. Pooling, the adversary, the distances and the "
            "left-out test need two or more corpora."
        )
    else:
        experiments["pooled training"] = [run(FOLDS, twin, dealt) for twin in TWINS]
        for name, own in corpora.items():
            fold = Fold(own, rows & ~runner.with_speakers_of(own), nobody, number=-1)
            experiments[f"leaving out {name}"] = [
                run(LEFT_OUT, twin, [fold]) for twin in TWINS[: len(corpora) - 1]
            ]
    if len(corpora) == 2:
        notes.append(
            "Leaving out one of two corpora leaves the adversary nothing to tell apart, so only "
            "the plain twin takes that test."
        )
    if lacking := [name for name, own in experiments.items() if runner.why_missing(own[0].trial)]:
        notes.append(f"There are too few patients or controls for {listing(lacking, 20)}.")
    runs = [each for name, own in experiments.items() if name not in lacking for each in own]
    return runs, [f"Task {task}: {note}" for note in notes]
