"""Experiments that rescore the fitted models: thresholds, tasks, routes and histograms."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pdembed.evaluation.curves import score_histogram
from pdembed.evaluation.fairness import ThresholdSweep, threshold_sweep
from pdembed.evaluation.scored import Scored
from pdembed.heads.rows import ROUTES
from pdembed.studies import measures
from pdembed.studies.measures import Row
from pdembed.studies.models import target_models
from pdembed.studies.setup import NOTHING, Fit, Setup

YOUDEN = "Youden"
FAIR = "fair"
OPTIMISTIC = "fair, optimistic"


def threshold_sweeps(setup: Setup, target: str) -> pd.DataFrame:
    """Sweep 199 thresholds for each model, on the target's validation and test splits."""
    tables = [
        pd.DataFrame(row | {"split": part} | dict(sweep.table.items()))
        for row, fit in _each_model(setup, target)
        for part in ("validation", "test")
        if (sweep := _sweep(setup, fit, setup.rows(part, target)))
    ]
    return _joined(tables)


def fair_thresholds(
    setup: Setup, target: str, *, min_sensitivity: float = 0.6, min_specificity: float = 0.5
) -> pd.DataFrame:
    """Score three thresholds of each model on the target's test split (Table 6).

    ``Youden`` comes from the sources' validation splits. ``fair`` is `ThresholdSweep.recommend`
    on the target's validation split. The last is the paper's: chosen on the very speakers who
    score it. ``failed_constraints`` refers to the speakers who chose the threshold.
    """
    test = setup.rows("test", target)
    table = []
    for row, fit in _each_model(setup, target):
        scored = setup.scored(fit, test)
        for rule, part in {YOUDEN: "", FAIR: "validation", OPTIMISTIC: "test"}.items():
            threshold, failed, used, why = fit.threshold, "", row["target_data"], fit.missing
            chosen_on = "sources' validation"
            if part:
                rows = setup.rows(part, target)
                chosen_on = f"{setup.n_speakers_in(rows):,} {part} speakers"
                used = f"{used}; ".removeprefix("none; ") + f"threshold from {chosen_on}"
                sweep, threshold = _sweep(setup, fit, rows), np.nan
                if sweep and not sweep.missing:
                    choice = sweep.recommend(min_sensitivity, min_specificity)
                    threshold, failed = choice.threshold, ", ".join(choice.failed_constraints)
                elif not why:
                    cause = sweep.missing if sweep else "there are no speakers"
                    why = f"No fair threshold: in the target's {part} split, {cause}."
            at = NOTHING if np.isnan(threshold) else scored.at(threshold)
            gaps = measures.fnr_differences(at, setup.sex[test])
            table.append(
                row
                | {
                    "rule": rule,
                    "chosen_on": chosen_on,
                    "target_data": used,
                    "threshold": threshold,
                }
                | measures.estimates(setup, at, "sensitivity", "specificity")
                | measures.fairness(setup, at, test)
                | {"abs_fnr_difference": np.abs(gaps).mean(), "failed_constraints": failed}
                | measures.note(setup, test, [why], by_sex=not why)
            )
    return pd.DataFrame(table)


def task_breakdown(setup: Setup, target: str) -> pd.DataFrame:
    """Give each model's AUROC and FNR difference on each of the target's tasks (Figure 9)."""
    test = setup.rows("test", target)
    task = setup.data.meta["task"].to_numpy(str)
    everything = setup.rows("train", target) | setup.rows("validation", target) | test
    table = []
    for row, fit in _each_model(setup, target):
        for name in np.unique(task[everything]):
            rows = test & (task == name)
            scored = measures.subset(setup.scored(fit, test), rows[test])
            table.append(
                row
                | {"task": str(name)}
                | measures.counts(setup, rows)
                | measures.clip_auroc(setup, scored)
                | measures.fairness(setup, scored, rows)
                | measures.note(setup, rows, [fit.missing], by_sex=True)
            )
    return pd.DataFrame(table)


def forced_routing(setup: Setup, target: str) -> pd.DataFrame:
    """Send the target's clips through their own head, the vowel head and the other head."""
    table = []
    for row, rows, by_route, why in _each_routing(setup, target):
        for route, scored in by_route.items():
            table.append(
                row
                | {"route": route}
                | measures.spread("auroc", measures.aurocs(scored))
                | measures.spread(
                    "fnr_difference", measures.fnr_differences(scored, setup.sex[rows])
                )
                | measures.note(setup, rows, [why * (not len(scored.y))], by_sex=True)
            )
    return pd.DataFrame(table)


def head_sensitivity(setup: Setup, target: str) -> pd.DataFrame:
    """Give the AUROC through the vowel head minus that through the other head (Figure 10)."""
    table = []
    for row, rows, by_route, why in _each_routing(setup, target):
        vowel, other = (by_route[route] for route in ROUTES)
        table.append(
            row
            | setup.bootstrap.difference(vowel, other).columns("head_sensitivity")
            | measures.spread("head_sensitivity", measures.aurocs(vowel) - measures.aurocs(other))
            | measures.note(setup, rows, [why])
        )
    return pd.DataFrame(table)


def score_histograms(setup: Setup, target: str) -> pd.DataFrame:
    """Count the target's test clips by score, class and sex, for each model (Figure 11)."""
    test = setup.rows("test", target)
    tables = [
        pd.DataFrame(row | dict(score_histogram(scored, setup.sex[test]).items()))
        for row, fit in _each_model(setup, target)
        if len((scored := setup.scored(fit, test)).y)
    ]
    return _joined(tables)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return (
        pd.concat(tables, ignore_index=True)
        if tables
        else pd.DataFrame(columns=["target", "model"])
    )


def _each_model(setup: Setup, target: str) -> Iterator[tuple[Row, Fit]]:
    for name, fit in target_models(setup, target).items():
        used = setup.target_data(fit.plan, target)
        yield {"target": target, "model": name, "target_data": used}, fit


def _sweep(setup: Setup, fit: Fit, rows: np.ndarray) -> ThresholdSweep | None:
    rows = setup.unseen(fit.plan, rows)
    scored = setup.scored(fit, rows)
    return threshold_sweep(scored.y, scored.scores, setup.sex[rows]) if len(scored.y) else None


def _each_routing(
    setup: Setup, target: str
) -> Iterator[tuple[Row, np.ndarray, dict[str, Scored], str]]:
    """Yield each model's scores of each kind of clip by route, and why a route is missing."""
    test = setup.rows("test", target)
    kinds = {"all": test, "vowel": test & setup.vowel, "other": test & ~setup.vowel}
    if not (kinds["vowel"].any() and kinds["other"].any()):
        kinds = {"all": test}
    for row, fit in _each_model(setup, target):
        trained = fit.models[0].routes_ if fit.models else ()
        by_route = {"own": setup.scored(fit, test)}
        for route in ROUTES:
            by_route[route] = setup.scored(fit, test, route=route) if route in trained else NOTHING
        untrained = [route for route in ROUTES if route not in trained]
        why = fit.missing or "".join(
            f"No head for {route} tasks: training has none with both classes."
            for route in untrained
        )
        for kind, rows in kinds.items():
            own = {route: measures.subset(scored, rows[test]) for route, scored in by_route.items()}
            yield row | {"tasks": kind}, rows, own, why
