"""Experiments that add a few of the target's speakers to the sources."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pdembed.embeddings.splits import PARTS
from pdembed.options import check_count
from pdembed.studies import measures, models
from pdembed.studies.setup import Fit, Setup

# The last step takes all that the balance of classes allows.
EXPOSURES = (0.05, 0.1, 0.15, 0.2, 0.25, 1.0)
N_REPEATS = 20


def pooled_transfer(setup: Setup, target: str) -> pd.DataFrame:
    """Pool every other corpus, and test on their test splits and on the target's.

    Since nothing of the target is used, all of its speakers can be scored too.
    """
    sources = setup.sources(target)
    (fit,) = setup.fit([models.plan_on(setup, sources)])
    tests = {"sources": setup.rows("test", sources), "target": setup.rows("test", target)}
    everyone = np.any([setup.rows(part, target) for part in PARTS], axis=0)
    tests["whole target"] = setup.unseen(fit.plan, everyone)
    return pd.DataFrame(
        {"target": target, "tested_on": name, "target_data": "none"}
        | measures.counts(setup, test)
        | measures.ranking(setup, setup.scored(fit, test), test)
        | measures.note(setup, test, setup.notes(fit, test))
        for name, test in tests.items()
    )


def calibrated_transfer(setup: Setup, target: str) -> pd.DataFrame:
    """Add each draw to the sources, and test on the target (Table 5).

    Rows: the pooled model; the same with the target's unlabelled audio, if the head uses any;
    each draw; their mean; and the model of the target's whole training split. ``gain`` is the
    paired rise in AUROC over the pooled model. Rates are at each model's Youden threshold.
    """
    test = setup.rows("test", target)
    fits = models.target_models(setup, target)
    groups = {name: [fit] for name, fit in fits.items()}
    groups[models.CALIBRATED] = models.draws_of(fits)
    groups[models.WITHIN] = setup.fit([models.plan_on(setup, target)])
    pooled = setup.scored(fits[models.POOLED], test)
    cells, table = measures.task_cells(setup, test), []
    for name, own in groups.items():
        scored = measures.stacked([setup.scored(fit, test) for fit in own])
        notes = [note for fit in own[:1] for note in _notes(setup, fit, test)]
        notes += ["No gain: there is no pooled model."] * bool(fits[models.POOLED].missing)
        notes += [models.draws_note(setup, target)] * (name == models.CALIBRATED)
        table.append(
            {"target": target, "model": name}
            | {"target_data": models.draws_data(setup, [fit.plan for fit in own], target)}
            | measures.counts(setup, test)
            | measures.ranking(setup, scored, test)
            | setup.bootstrap.difference(scored, pooled).columns("gain")
            | setup.bootstrap.estimate(scored, cells=cells).columns("same_task_auroc")
            | measures.matched(setup, scored, test)
            | measures.estimates(setup, scored, "average_precision", "brier")
            | {"threshold": np.mean([fit.threshold for fit in own] or np.nan)}
            | measures.estimates(setup, scored, "sensitivity", "specificity")
            | measures.fairness(setup, scored, test)
            | measures.confusion(scored)
            | measures.note(setup, test, notes, by_sex=True)
        )
    return pd.DataFrame(table)


def exposure_curve(
    setup: Setup,
    target: str,
    *,
    n_speakers: Sequence[int] | None = None,
    n_repeats: int | None = None,
) -> pd.DataFrame:
    """Add the target's speakers cumulatively, training each point afresh (Figure 7).

    ``auroc_min`` and ``auroc_max`` span the draws and seeds, and ``gain`` is the paired rise over
    no labelled speakers.

    Parameters
    ----------
    n_speakers : list of int, optional
        The sizes. By default 5, 10, 15, 20 and 25% of the training speakers, then all that a
        balance of classes allows.
    n_repeats : int, optional
        How many different orders of speakers to average. By default 20, or the paper's single
        order for a head that is already fitted once per seed.
    """
    if n_repeats is None:
        n_repeats = 1 if setup.seeded else N_REPEATS
    check_count("n_repeats", n_repeats)
    sizes = (
        [{"fraction": share} for share in EXPOSURES]
        if n_speakers is None
        else [{"n_speakers": n} for n in n_speakers]
    )
    test = setup.rows("test", target)
    (base,) = setup.fit([models.base_plan(setup, target)])
    # Afresh: the base serves as a start only where that cannot change the result.
    start = None if setup.head._inherits_init else base
    draws: dict[int, dict[bytes, np.ndarray]] = {}
    for size in sizes:
        for repeat in range(n_repeats):
            for draw in setup.draws(target, **size, repeat=repeat):
                draws.setdefault(setup.n_speakers_in(draw), {})[draw.tobytes()] = draw
    plans = {
        speakers: [replace(models.with_draw(base, draw), init=start) for draw in own.values()]
        for speakers, own in sorted(draws.items())
    }
    results = iter(setup.fit_and_score([(plan, test) for own in plans.values() for plan in own]))
    curve = {0: setup.scored(base, test)}
    curve |= {n: measures.stacked([next(results) for _ in own]) for n, own in plans.items()}
    available = max(setup.n_speakers_in(setup.rows("train", target)), 1)
    why = [] if plans else [models.draws_note(setup, target)]
    why += ["No gain: the sources alone give no model."] * bool(base.missing)
    return pd.DataFrame(
        {"target": target, "speakers": speakers, "percent": 100 * speakers / available}
        | {"draws": len(plans.get(speakers, ()))}
        | {"target_data": setup.target_data(plans.get(speakers, [base.plan])[0], target)}
        | measures.spread("auroc", measures.aurocs(scored))
        | setup.bootstrap.difference(scored, curve[0]).columns("gain")
        | measures.note(setup, test, [base.missing * (not len(scored.y)), *why])
        for speakers, scored in curve.items()
    )


def _notes(setup: Setup, fit: Fit, test: np.ndarray) -> list[str]:
    unvalidated = fit.models and setup.validation_of(fit.plan) is None
    why = "The threshold is 0.5, because validation lacks patients or controls."
    return setup.notes(fit, test) + [why] * bool(unvalidated)
