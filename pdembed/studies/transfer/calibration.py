"""Experiments that add a few of the target's speakers to the sources."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from pdembed.evaluation import metrics
from pdembed.evaluation.scored import Scored, stacked
from pdembed.options import check_count
from pdembed.studies.transfer import columns
from pdembed.studies.transfer.plans import CALIBRATED, POOLED, WITHIN, Target, enough
from pdembed.studies.transfer.setup import SPLIT, Setup
from pdembed.validation import Fold, Trial

# The last step takes all that the balance of classes allows.
EXPOSURES = (0.05, 0.1, 0.15, 0.2, 0.25, 1.0)
N_REPEATS = 20


def pooled_transfer(setup: Setup, target: str) -> pd.DataFrame:
    """Pool every other corpus, and test on new speakers of theirs and on the target.

    Since nothing of the target is used, all of its speakers can be scored under either protocol.
    """
    own = Target.of(setup, target)
    folds = enough(setup, setup.folds_of(setup.sources(target), 1))
    trials = {
        "sources": Trial.of(folds, lambda fold: setup.plan_in(fold, own.own_folds), 1),
        "target": own.pooled,
        "whole target": Trial.single(
            own.sources, setup.unseen(own.sources, setup.rows("all", target))
        ),
    }
    return pd.DataFrame(
        {"target": target, "tested_on": name, "target_data": "none"}
        | columns.counts(setup, trial.rows)
        | columns.ranking(setup, scored, trial.rows)
        | columns.note(setup, trial.rows, columns.model_notes(setup, trial))
        for (name, trial), scored in zip(
            trials.items(), setup.run(list(trials.values()), keep=True), strict=True
        )
    )


def calibrated_transfer(setup: Setup, target: str) -> pd.DataFrame:
    """Add each draw to the sources, and test on the target (the paper's Table 5).

    Rows: the pooled model; the same with the target's unlabelled audio, if the head uses any;
    each draw; their mean; and the target's own model. ``gain`` is the paired rise in AUROC over
    the pooled model. Rates are at each model's own threshold.
    """
    own = Target.of(setup, target)
    members = {name: [trial] for name, trial in own.trials.items()}
    members |= {CALIBRATED: [own.trials[name] for name in own.draw_names], WITHIN: [own.own]}
    table = []
    for name, trials in members.items():
        scored, notes = own.scores[name], columns.model_notes(setup, trials[0]) if trials else []
        if setup.why_missing(own.trials[POOLED]):
            notes.append("No gain: there is no pooled model.")
        if name == CALIBRATED:
            notes.append(own.draws_note)
        plan = trials[0].plans[0] if trials else own.sources
        row = (
            {"target": target, "model": name, "target_data": own.data_used(trials)}
            | columns.counts(setup, own.rows)
            | columns.ranking(setup, scored, own.rows)
            | columns.gain(setup, scored, own.scores[POOLED])
        )
        if two := setup.outcome.kind == "two":
            row |= _of_two_classes(own, scored)
            if len(scored) and plan.validation is not None and setup.validation_of(plan) is None:
                notes.append("The threshold is 0.5, because validation lacks patients or controls.")
        else:
            row |= columns.estimates(setup, scored, *metrics.BY_KIND[setup.outcome.kind])
        row["labelled_speakers"] = setup.n_speakers_in(plan.train & setup.rows("all", target))
        table.append(row | columns.note(setup, own.rows, notes, own.groups if two else None))
    return pd.DataFrame(table)


def _of_two_classes(target: Target, scored: Scored) -> columns.Row:
    setup, rows = target.setup, target.rows
    return (
        setup.bootstrap.estimate(scored, cells=columns.task_cells(setup, rows)).columns(
            "same_task_auroc"
        )
        | columns.matched(setup, scored, rows)
        | columns.estimates(setup, scored, metrics.AVERAGE_PRECISION, metrics.BRIER)
        | {"threshold": scored.thresholds.mean() if len(scored) else np.nan}
        | columns.estimates(setup, scored, metrics.SENSITIVITY, metrics.SPECIFICITY)
        | columns.fairness(setup, scored, target.groups[rows])
        | columns.confusion(scored)
    )


def exposure_curve(
    setup: Setup,
    target: str,
    *,
    n_speakers: Sequence[int] | None = None,
    n_repeats: int | None = None,
) -> pd.DataFrame:
    """Add the target's speakers cumulatively, training each point afresh (Figure 7).

    ``auroc_min`` and ``auroc_max`` span the repeats and seeds, and ``gain`` is the paired rise over
    no labelled speakers. ``accuracy_gain`` is the same for the balanced accuracy, which also shows
    whether the threshold fits.

    Parameters
    ----------
    n_speakers : list of int, optional
        The sizes. By default 5, 10, 15, 20 and 25% of the speakers at hand, then all that a
        balance of classes allows.
    n_repeats : int, optional
        How many different orders of speakers to average; every fold has its own. By default 20; 10
        for a large target in folds; and the least that the protocol allows for a head that has
        seeds.
    """
    own, name = Target.of(setup, target), setup.metric.name
    n_repeats = usual_repeats(own) if n_repeats is None else n_repeats
    check_count("n_repeats", n_repeats)
    orders = _orders(own, n_repeats)
    bases = [own.base(folds) for folds in orders]
    sizes = list(map(own.size_of, EXPOSURES)) if n_speakers is None else list(n_speakers)
    # No fold may draw more than the one with the fewest patients, or controls, can.
    most = min(
        sum(map(setup.n_speakers_in, own.draws_in(fold, own.pool_size * 20))) for fold in orders[0]
    )
    trials: dict[int, dict[bytes, Trial]] = {}
    for size in sizes if most else ():
        check_count("n_speakers", size, 1 if n_speakers is None else 2)
        for base in bases:
            draw = [own.draws_in(fold, min(size, most))[0] for fold in base.folds]
            trial = own.with_draw(base, draw, 0, len(setup.seeds), afresh=True)
            trials.setdefault(setup.n_speakers_in(draw[0]), {})[np.packbits(draw).tobytes()] = trial
    points = {0: bases[:1] if setup.protocol == SPLIT else bases} | {
        n: list(trials[n].values()) for n in sorted(trials)
    }
    results = iter(setup.run([trial for point in points.values() for trial in point]))
    curve = {n: stacked([next(results) for _ in point]) for n, point in points.items()}
    why = [] if trials else [own.draws_note]
    if missing := setup.why_missing(bases[0]):
        why.append("No gain: the sources alone give no model.")
    table = []
    for n, scored in curve.items():
        row = (
            {"target": target, "speakers": n, "percent": 100 * n / max(own.pool_size, 1)}
            | {
                "draws": len(points[n]) * len(orders[0]) if n else 0,
                "target_data": own.data_used(points[n][:1]),
            }
            | columns.spread(name, setup.metric.of_each_run(scored))
            | columns.gain(setup, scored, curve[0])
        )
        if setup.outcome.classes:
            row["balanced_accuracy"] = metrics.BALANCED_ACCURACY.value(scored)
            row |= setup.bootstrap.difference(scored, curve[0], metrics.BALANCED_ACCURACY).columns(
                "accuracy_gain"
            )
        table.append(row | columns.note(setup, own.rows, why if len(scored) else [missing, *why]))
    return pd.DataFrame(table)


def usual_repeats(target: Target, *, one_of_several: bool = False) -> int:
    """Say how many draws stand behind a point of the curve. Several targets multiply the fits."""
    is_large = target.setup.protocol != SPLIT and target.n_repeats <= 2
    return 1 if target.setup.seeded else N_REPEATS // (2 if is_large or one_of_several else 1)


def _orders(target: Target, n_orders: int) -> list[list[Fold]]:
    """Return sets of folds that score the target once each, until there are enough folds."""
    if target.setup.protocol == SPLIT:
        return [[target.folds[0]._replace(repeat=number)] for number in range(n_orders)]
    folds = target.setup.folds_of(target.name, math.ceil(n_orders / target.setup.n_splits))
    return [list(own) for _, own in groupby(folds, lambda fold: fold.repeat)]
