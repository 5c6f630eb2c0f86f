"""Experiments that rescore the fitted models: thresholds, tasks, routes and histograms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pdembed.errors import PdembedError
from pdembed.evaluation.curves import score_histogram
from pdembed.evaluation.fairness import ThresholdSweep, sweep_of
from pdembed.evaluation.groups import fnr_differences
from pdembed.evaluation.metrics import SENSITIVITY, SPECIFICITY
from pdembed.evaluation.scored import NOTHING, Scored
from pdembed.evaluation.thresholds import youden_threshold
from pdembed.heads.rows import ROUTES
from pdembed.studies.transfer import columns
from pdembed.studies.transfer.columns import Row
from pdembed.studies.transfer.plans import Target
from pdembed.studies.transfer.setup import SPLIT, Setup
from pdembed.validation import Trial

YOUDEN = "Youden"
FAIR = "fair"
OPTIMISTIC = "fair, optimistic"

Scores = tuple[np.ndarray, Scored]


def threshold_sweeps(setup: Setup, target: str) -> pd.DataFrame:
    """Sweep each model's 199 thresholds, on the speakers who choose one and on the scored ones.

    With folds, ``validation`` is the mean over the folds of the other folds' undrawn speakers.
    """
    own, tables = _two_classes(setup, target), []
    for row, trial in _each_model(own):
        parts = {
            "validation": _choosers(own, trial),
            "test": [(own.rows, own.scores[row["model"]])],
        }
        for part, scores in parts.items():
            if sweeps := [sweep.table for each in scores if (sweep := _sweep(own, each))]:
                mean = pd.DataFrame(np.mean(sweeps, axis=0), columns=sweeps[0].columns)
                tables.append(pd.DataFrame(row | {"split": part} | dict(mean.items())))
    return _joined(tables)


def fair_thresholds(
    setup: Setup, target: str, *, min_sensitivity: float = 0.6, min_specificity: float = 0.5
) -> pd.DataFrame:
    """Score three thresholds of each model (the paper's Table 6).

    ``Youden`` and ``fair`` (`ThresholdSweep.recommend`) are chosen on the other folds' undrawn
    speakers; with the paper's split, on the sources' and the target's validation splits. The last
    is the paper's own: chosen on the very speakers who score it, and so too good.
    ``failed_constraints`` refers to the speakers who chose the threshold, in any fold.
    """
    own, table = _two_classes(setup, target), []
    split, groups = setup.protocol == SPLIT, own.groups[own.rows]
    for row, trial in _each_model(own):
        scored, choosers = own.scores[row["model"]], _choosers(own, trial)
        for rule in (YOUDEN, FAIR, OPTIMISTIC):
            scores = [(own.rows, scored)] if rule == OPTIMISTIC else choosers
            who = (
                "test speakers"
                if rule == OPTIMISTIC
                else "validation speakers"
                if split
                else "speakers of other folds"
            )
            chosen_on, why, failed = (
                f"{setup.n_speakers_in(scores[0][0]):,} {who}",
                setup.why_missing(trial),
                "",
            )
            used = f"{row['target_data']}; ".removeprefix("none; ") + f"threshold from {chosen_on}"
            if rule == YOUDEN and split:
                chosen_on, used, thresholds = (
                    "sources' validation",
                    row["target_data"],
                    [setup.fit(trial.plans)[0].threshold],
                )
            elif rule == YOUDEN:
                thresholds = [
                    float(np.mean([youden_threshold(each.y, run) for run in each.scores]))
                    for _, each in scores
                ]
                why = why or (
                    ""
                    if np.isfinite(thresholds).all()
                    else f"No threshold: the {who} lack patients or controls."
                )
            else:
                thresholds, failed, cause = _fair(own, scores, min_sensitivity, min_specificity)
                why = why or (cause and f"No fair threshold: among the {who}, {cause}.")
            at = NOTHING
            if np.isfinite(thresholds).all() and len(scored):
                at = (
                    scored.at(thresholds[0])
                    if len(thresholds) == 1
                    else setup.run([replace(trial, thresholds=thresholds)], keep=True)[0]
                )
            table.append(
                row
                | {
                    "rule": rule,
                    "chosen_on": chosen_on,
                    "target_data": used,
                    "threshold": np.mean(thresholds),
                }
                | columns.estimates(setup, at, SENSITIVITY, SPECIFICITY)
                | columns.fairness(setup, at, groups)
                | {
                    "abs_fnr_difference": np.abs(fnr_differences(at, groups)).mean(),
                    "failed_constraints": failed,
                }
                | columns.note(setup, own.rows, [why], None if why else own.groups)
            )
    return pd.DataFrame(table)


def task_breakdown(setup: Setup, target: str) -> pd.DataFrame:
    """Give each model's AUROC and FNR difference on each of the target's tasks (Figure 9)."""
    own, task, table = Target.of(setup, target), setup.data.meta["task"].to_numpy(str), []
    groups = own.groups if setup.outcome.kind == "two" else None
    for row, trial in _each_model(own):
        for name in np.unique(task[setup.rows("all", target)]):
            rows = own.rows & (task == name)
            scored = own.scores[row["model"]][rows[own.rows]]
            table.append(
                row
                | {"task": str(name)}
                | columns.counts(setup, rows)
                | columns.estimates(setup, scored, setup.metric)
                | columns.of_clips(setup, scored)
                | (columns.fairness(setup, scored, groups[rows]) if groups else {})
                | columns.note(setup, rows, [setup.why_missing(trial)], groups)
            )
    return pd.DataFrame(table)


def forced_routing(setup: Setup, target: str) -> pd.DataFrame:
    """Send the target's clips through their own head, the vowel head and the other head."""
    own = _two_classes(setup, target)
    return pd.DataFrame(
        row
        | {"route": route}
        | columns.spread("auroc", setup.metric.of_each_run(scored))
        | columns.spread("fnr_difference", fnr_differences(scored, own.groups[rows]))
        | columns.note(setup, rows, [] if len(scored) else [why], own.groups)
        for row, rows, by_route, why in _each_routing(own)
        for route, scored in by_route.items()
    )


def head_sensitivity(setup: Setup, target: str) -> pd.DataFrame:
    """Give the AUROC through the vowel head minus that through the other head (Figure 10)."""
    table = []
    for row, rows, by_route, why in _each_routing(_two_classes(setup, target)):
        vowel, other = (by_route[route] for route in ROUTES)
        differences = setup.metric.of_each_run(vowel) - setup.metric.of_each_run(other)
        table.append(
            row
            | columns.gain(setup, vowel, other, "head_sensitivity")
            | columns.spread("head_sensitivity", differences)
            | columns.note(setup, rows, [why])
        )
    return pd.DataFrame(table)


def score_histograms(setup: Setup, target: str) -> pd.DataFrame:
    """Count the target's scored clips by score, class and sex, for each model (Figure 11)."""
    own = _two_classes(setup, target)
    return _joined(
        [
            pd.DataFrame(row | dict(score_histogram(scored, setup.sex[own.rows]).items()))
            for row, _ in _each_model(own)
            if len(scored := own.scores[row["model"]])
        ]
    )


def _two_classes(setup: Setup, target: str) -> Target:
    if setup.outcome.kind != "two":
        raise PdembedError(
            f"This experiment needs two classes, which {setup.outcome.column} does not have."
        )
    return Target.of(setup, target)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return (
        pd.concat(tables, ignore_index=True)
        if tables
        else pd.DataFrame(columns=["target", "model"])
    )


def _each_model(target: Target) -> Iterator[tuple[Row, Trial]]:
    for name, trial in target.trials.items():
        yield (
            {"target": target.name, "model": name, "target_data": target.data_used([trial])},
            trial,
        )


def _choosers(target: Target, trial: Trial) -> list[Scores]:
    """Score, with each fold's model, the speakers who may choose its threshold."""
    fits = target.setup.fit(trial.plans)
    return [
        target.unseen_scores(fit, fold.validation)
        for fold, fit in zip(trial.folds, fits, strict=True)
    ]


def _sweep(target: Target, scores: Scores) -> ThresholdSweep | None:
    rows, scored = scores
    if len(scored) and "sweep" not in scored.memo:
        scored.memo["sweep"] = sweep_of(scored.y, scored.scores, target.groups[rows])
    return scored.memo.get("sweep")


def _fair(target: Target, scores: list[Scores], *minimums: float) -> tuple[list[float], str, str]:
    """Return each fold's fair threshold, the constraints that failed, and why there is none."""
    thresholds, failed = [], set[str]()
    for sweep in (_sweep(target, each) for each in scores):
        if sweep is None or sweep.missing:
            return [np.nan], "", sweep.missing if sweep else "there are no speakers"
        choice = sweep.recommend(*minimums)
        thresholds.append(choice.threshold)
        failed.update(choice.failed_constraints)
    return thresholds, ", ".join(sorted(failed)), ""


def _each_routing(target: Target) -> Iterator[tuple[Row, np.ndarray, dict[str, Scored], str]]:
    """Yield each model's scores of each kind of clip by route, and why a route is missing."""
    setup, test = target.setup, target.rows
    kinds = {"all": test, "vowel": test & setup.vowel, "other": test & ~setup.vowel}
    if not (kinds["vowel"].any() and kinds["other"].any()):
        kinds = {"all": test}
    for row, trial in _each_model(target):
        by_route = {route: setup.run([trial], route=route)[0] for route in ROUTES}
        untrained = (
            f"No head for {route} tasks: training has none with both classes."
            for route in ROUTES
            if not len(by_route[route])
        )
        why = setup.why_missing(trial) or ("".join(untrained) if test.any() else "")
        by_route = {"own": target.scores[row["model"]]} | by_route
        for kind, rows in kinds.items():
            yield (
                row | {"tasks": kind},
                rows,
                {route: own[rows[test]] for route, own in by_route.items()},
                why,
            )
