"""What simpler predictors, and single layers, reach on the same speakers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pdembed.acoustics import SETS, stored_features
from pdembed.evaluation.scored import NOTHING, Scored, stacked
from pdembed.options import as_list
from pdembed.report.text import count, joined
from pdembed.studies.crossing import demographics
from pdembed.studies.transfer import columns
from pdembed.studies.transfer.plans import CALIBRATED, POOLED, WITHIN, Target, enough
from pdembed.studies.transfer.setup import FOLDS, SPLIT, Setup
from pdembed.validation import Plan, Trial
from pdembed.validation.covariates import Covariates

AGE = "age alone"
DEMOGRAPHICS = "age and sex"
DRAW_ALONE = "draws alone"
MFCC = "MFCC + draws"

# Scores, the target data used, and a note.
Baseline = tuple[Scored, str, str]


def baseline_comparison(setup: Setup, target: str) -> pd.DataFrame:
    """Score the baselines on the same speakers as the models.

    They are age with no fit (older means patient); a regression on age and sex, fitted like the
    target's own model; the head on each draw without the sources; and the head on MFCC statistics,
    and on any stored `acoustic_features`, with sources and draws. ``model_lead`` is the paired
    AUROC of the models with draws minus the baseline's.
    """
    own = Target.of(setup, target)
    alone = [
        Trial(
            own.folds,
            [
                Plan(rows, seeds=setup.seeds_in(fold, own.folds, n, len(own.few_draws)))
                for fold, rows in zip(own.folds, draw, strict=True)
            ],
            own.dependence(draw),
        )
        for n, draw in enumerate(own.few_draws)
    ]
    baselines = {AGE: _age(own)} if setup.outcome.kind == "two" else {}
    baselines |= {DEMOGRAPHICS: _demographics(own), DRAW_ALONE: _fitted(own, alone)}
    baselines[MFCC] = (
        NOTHING,
        "none",
        "No MFCC statistics: these features were wrapped from arrays.",
    )
    if setup.data.audio_features("mfcc") is not None:
        baselines[MFCC] = _on_other_features(own, mfcc=True)
    for name, data in stored_features(setup.data).items():
        baselines[f"{SETS[name]} + draws"] = _on_other_features(own, data=data)
    no_lead = "" if len(own.scores[CALIBRATED]) else "No lead: there is no model with draws."
    return pd.DataFrame(
        {"target": target, "baseline": name, "target_data": used}
        | columns.ranking(setup, scored, own.rows)
        | columns.gain(setup, own.scores[CALIBRATED], scored, "model_lead")
        | columns.note(setup, own.rows, [why, no_lead])
        for name, (scored, used, why) in baselines.items()
    )


def added_value_of(
    setup: Setup, target: str, over: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Measure what the model with the first draw adds to some columns; by default, age and sex.

    A regression on the target's undrawn speakers joins the two. The figures are per speaker.
    """
    own, name = Target.of(setup, target), setup.metric.name
    over = demographics(setup, setup.rows("all", target)) if over is None else as_list(over)
    voice, alone, both = own.trials[(own.draw_names or [POOLED])[0]], NOTHING, NOTHING
    if over:
        covariates, plans = _covariates(own, over), []
        for fold, fit in zip(voice.folds, setup.fit(voice.plans), strict=True):
            plans.append(
                covariates.with_voice(
                    fold, [own.unseen_scores(fit, rows) for rows in (fold.train, fold.test)]
                )
            )
        trials = [covariates.alone(own.folds), Trial(own.folds, plans, 1 if len(plans) > 1 else 0)]
        alone, both = (
            columns.per_speaker(setup, scored, own.rows)[0] for scored in setup.run(trials)
        )
    why = "" if len(both) else "No model could be trained." if over else "No age or sex is known."
    row = (
        {"target": target, "over": joined(over) if over else ""}
        | setup.bootstrap.estimate(alone, setup.metric).columns(f"without_voice_{name}")
        | setup.bootstrap.estimate(both, setup.metric).columns(f"with_voice_{name}")
        | columns.gain(setup, both, alone)
    )
    return pd.DataFrame([row | columns.note(setup, own.rows, [why])])


def layer_curve(setup: Setup, target: str | Sequence[str]) -> pd.DataFrame:
    """Fit the head on each stored layer alone, for one target or several.

    With the paper's split no test speaker is scored, so a layer may be chosen from this table.
    With folds it scores the same speakers as every other table, so it only describes.
    """
    labels = []
    trials: list[Trial] = []
    # Layer by layer, so that each is read once.
    for layer in setup.data.layers:
        for own in (Target.of(setup, name) for name in setup.checked(target)):
            folds, rows = enough(setup, own.folds), own.rows
            if setup.protocol == SPLIT:
                rows = setup.unseen(own.sources, folds[0].train | folds[0].validation)
                folds = [folds[0]._replace(test=folds[0].validation, validation=folds[0].train)]
            models = {
                POOLED: Trial.single(replace(own.sources, layer=layer), rows),
                WITHIN: Trial(
                    folds,
                    [Plan(fold.train, layer=layer) for fold in folds],
                    setup.protocol == FOLDS,
                ),
            }
            trials += models.values()
            labels += [
                {
                    "target": own.name,
                    "model": model,
                    "layer": layer,
                    "target_data": own.data_used([trial]),
                }
                for model, trial in models.items()
            ]
    table = pd.DataFrame(
        label
        | columns.counts(setup, trial.rows)
        | columns.estimates(setup, scored, setup.metric)
        | columns.note(setup, trial.rows, [setup.why_missing(trial)])
        for label, trial, scored in zip(labels, trials, setup.run(trials), strict=True)
    )
    return table.sort_values(["target", "model", "layer"], ignore_index=True)


def _fitted(target: Target, trials: list[Trial]) -> Baseline:
    why = next(filter(None, map(target.setup.why_missing, trials)), "")
    return stacked(target.setup.run(trials)), target.data_used(trials), target.draws_note or why


def _on_other_features(target: Target, **features: Any) -> Baseline:
    base, draws = target.base(target.folds, **features), target.few_draws
    return _fitted(
        target, [target.with_draw(base, draw, n, len(draws)) for n, draw in enumerate(draws)]
    )


def _covariates(target: Target, over: Sequence[str]) -> Covariates:
    setup = target.setup
    return Covariates(
        setup,
        setup.data.meta[list(over)],
        setup.rows("all", target.name),
        curved=setup.protocol == FOLDS,
    )


def _age(target: Target) -> Baseline:
    setup, rows = target.setup, target.rows
    age = setup.data.meta["age"][rows]
    if age.isna().all():
        return NOTHING, "none", "No age is known."
    unknown = len(np.unique(setup.groups[rows][age.isna()]))
    why = f"The median age stands in for {count(unknown, 'test speaker')}." if unknown else ""
    return setup.unfitted(rows, age.fillna(age.median()).to_numpy(float)), "none", why


def _demographics(target: Target) -> Baseline:
    setup = target.setup
    over = demographics(setup, setup.rows("all", target.name))
    unknown = " ".join(
        f"No {name} is known."
        for name in ("age", "sex")
        if setup.data.meta[name][target.rows].isna().all()
    )
    if not over:
        return NOTHING, "none", unknown
    trial = _covariates(target, over).alone(target.folds)
    return (
        setup.run([trial])[0],
        target.data_used([trial]),
        f"{unknown} {setup.why_missing(trial)}".strip(),
    )
