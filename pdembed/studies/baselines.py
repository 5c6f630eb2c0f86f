"""What simpler predictors, and single layers, reach on the same speakers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from pdembed.evaluation.scored import Scored
from pdembed.report.text import count
from pdembed.studies import measures, models
from pdembed.studies.setup import NOTHING, Plan, Setup

AGE = "age alone"
DEMOGRAPHICS = "age and sex"
DRAW_ALONE = "draws alone"
MFCC = "MFCC + draws"

# Scores, the target data used, and a note.
Baseline = tuple[Scored, str, str]


def baseline_comparison(setup: Setup, target: str) -> pd.DataFrame:
    """Score four baselines on the target's test split.

    They are age with no fit (older means patient); a regression on age and sex, fitted on the
    target's training split; the head on each draw without the sources; and the head on MFCC
    statistics, calibrated as the embeddings are. ``model_lead`` is the paired AUROC of the
    calibrated models minus the baseline's.
    """
    test = setup.rows("test", target)
    draws = models.draws_of(models.target_models(setup, target))
    calibrated = measures.stacked([setup.scored(fit, test) for fit in draws])
    no_lead = "No lead: there is no calibrated model." * (not any(fit.models for fit in draws))
    baselines = _demographics(setup, target) | {
        DRAW_ALONE: _fitted(setup, target, [Plan(draw) for draw in setup.draws(target)]),
        MFCC: _mfcc(setup, target),
    }
    return pd.DataFrame(
        {"target": target, "baseline": name, "target_data": used}
        | measures.ranking(setup, scored, test)
        | setup.bootstrap.difference(calibrated, scored).columns("model_lead")
        | measures.note(setup, test, [why, no_lead])
        for name, (scored, used, why) in baselines.items()
    )


def layer_curve(setup: Setup, target: str | Sequence[str]) -> pd.DataFrame:
    """Fit the head on each stored layer alone, for one target or several.

    No test speaker is scored, so a layer may be chosen from this table. The pooled model scores
    the target's training and validation speakers, and the target's own model the latter.
    """
    labels, jobs = [], []
    # Layer by layer, so that each is read once.
    for layer in setup.data.layers:
        for name in setup.checked(target):
            train, validation = (setup.rows(part, name) for part in ("train", "validation"))
            pooled = replace(models.plan_on(setup, setup.sources(name)), layer=layer)
            for model, plan, rows in (
                (models.POOLED, pooled, setup.unseen(pooled, train | validation)),
                (models.WITHIN, Plan(train, layer=layer), validation),
            ):
                used = setup.target_data(plan, name)
                labels.append({"target": name, "model": model, "layer": layer, "target_data": used})
                jobs.append((plan, rows))
    table = pd.DataFrame(
        label
        | measures.counts(setup, rows)
        | setup.bootstrap.estimate(scored).columns("auroc")
        | measures.note(
            setup, rows, ["No model could be trained." * bool(rows.any() and not len(scored.y))]
        )
        for label, (_, rows), scored in zip(labels, jobs, setup.fit_and_score(jobs), strict=True)
    )
    return table.sort_values(["target", "model", "layer"], ignore_index=True)


def _fitted(setup: Setup, target: str, plans: list[Plan]) -> Baseline:
    test = setup.rows("test", target)
    scored = measures.stacked(setup.fit_and_score([(plan, test) for plan in plans]))
    why = "" if len(scored.y) or not test.any() else "No model could be trained."
    return scored, models.draws_data(setup, plans, target), models.draws_note(setup, target) or why


def _mfcc(setup: Setup, target: str) -> Baseline:
    if setup.data.audio_features("mfcc") is None:
        return NOTHING, "none", "No MFCC statistics: these features were wrapped from arrays."
    (base,) = setup.fit([replace(models.base_plan(setup, target), mfcc=True)])
    return _fitted(setup, target, [models.with_draw(base, draw) for draw in setup.draws(target)])


def _demographics(setup: Setup, target: str) -> dict[str, Baseline]:
    train, test = setup.rows("train", target), setup.rows("test", target)
    age = setup.data.meta["age"].to_numpy(float)
    known = ~np.isnan(age)
    has_age = (known & train).any() and (known & test).any()
    decades = (
        np.nan_to_num(age - np.median(age[known & train])) / 10 if has_age else np.zeros(len(age))
    )
    female = (setup.sex == "F") / 2 - (setup.sex == "M") / 2
    why = "No age is known."
    if has_age:
        unknown = setup.n_speakers_in(test & ~known)
        why = f"The median age stands in for {count(unknown, 'test speaker')}." * bool(unknown)

    def scored(scores: np.ndarray) -> Scored:
        return Scored.of(setup.y[test], scores, setup.groups[test])

    alone = scored(expit(decades[test])) if has_age else NOTHING
    both, used, more = NOTHING, "none", " No sex is known." * (not female[test].any())
    if not setup.has_both_classes(train):
        more += " No model: training lacks patients or controls."
    elif has_age or female[test].any():
        X = np.column_stack([decades, female])
        regression = LogisticRegression().fit(X[train], setup.y[train])
        both, used = (
            scored(regression.predict_proba(X[test])[:, 1]),
            setup.target_data(Plan(train), target),
        )
    return {AGE: (alone, "none", why), DEMOGRAPHICS: (both, used, (why + more).strip())}
