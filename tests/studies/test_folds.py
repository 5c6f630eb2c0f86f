"""The default protocol: every target speaker is scored, by models that have not met them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import pdembed
from pdembed import HeadClassifier, LeakError, studies, transfer_study
from pdembed.studies.transfer.plans import Target
from pdembed.validation import Fold, Plan, Trial
from pdembed.validation.fitting import Fitter
from tests.studies.voices import embedded, speakers

META = speakers(n=30, tasks=("vowel", "read"))
DATA = embedded(META)
QUICK = {"fold_repeats": 1, "n_repeats": 1, "progress": False}


def test_no_scored_speaker_reaches_a_fit_in_any_plan(monkeypatch):
    score, calls = Fitter.score, []

    def spy(self, fit, rows, *more):
        if fit.models and rows.any():
            clips = self.view(fit.plan)[rows]
            calls.append(
                [(own.seen(clips).any(), own.adapted_on(clips).any()) for own in fit.models]
            )
        return score(self, fit, rows, *more)

    # What the heads themselves remember, apart from the runner's own check.
    monkeypatch.setattr(Fitter, "score", spy)
    setup = studies.Setup(DATA, HeadClassifier(), fold_repeats=1)
    for experiment in (studies.calibrated_transfer, studies.source_comparison):
        experiment(setup, "a")
    studies.exposure_curve(setup, "a", n_repeats=1)
    studies.within_corpus(setup)
    assert len(calls) > 50
    assert not np.any(np.concatenate(calls))


def test_a_folds_own_speakers_move_none_of_its_models_or_thresholds():
    setup = studies.Setup(DATA, fold_repeats=1)
    fold = Target.of(setup, "a").folds[0]
    X = np.stack([setup.data.features(layer) for layer in range(2)], 1)
    X[fold.test] = np.random.default_rng(0).normal(5, 3, X[fold.test].shape)
    changed = pdembed.Embeddings.from_arrays(X, setup.data.meta)
    learned = []
    for own in (setup, studies.Setup(changed, fold_repeats=1)):
        target = Target.of(own, "a")
        fits = own.fit([trial.plans[0] for trial in (*target.trials.values(), target.own)])
        learned.append([[*fit.models[0].scores(DATA), fit.threshold] for fit in fits])
    np.testing.assert_allclose(*learned, atol=1e-5)


@pytest.mark.parametrize("route", [None, "vowel"])
def test_the_runner_refuses_a_leak(route):
    setup = studies.Setup(DATA)
    a, b = setup.rows("all", "a"), setup.rows("all", "b")
    with pytest.raises(LeakError):
        setup.scored(setup.fit([Plan(a & setup.vowel)])[0], a & ~setup.vowel, route=route)
    with pytest.raises(LeakError):
        setup.run([Trial([Fold(a, b, b)], [Plan(b, adapt=a)])])


def test_every_speaker_is_scored_by_any_estimator_and_the_sources_are_compared():
    study = transfer_study(DATA, "a", head=SVC(), **QUICK)
    pooled = study.predictions.query("model == 'pooled'")
    assert len(pooled) == 60
    row = study.tables["calibration"].query("model == 'pooled'").iloc[0]
    assert row["auroc"] == pytest.approx(roc_auc_score(pooled["label"], pooled["score"]))
    sources = study.tables["sources"].set_index("sources")["auroc"]
    alone = study.tables["zero_shot"].query("source == 'c' and target == 'a'")["auroc"]
    assert sources["without b"] == pytest.approx(alone.iloc[0])
    assert sources["labels shuffled"] == pytest.approx(0.5, abs=0.08)
    assert sources["all"] > 0.6


def test_a_harmful_source_is_found():
    data = embedded(speakers(n=60, tasks=["vowel"]), 1.5)
    flipped = data.assign(label=np.where(data.meta["corpus"] == "c", 1 - data.y, data.y))
    table = studies.source_comparison(studies.Setup(flipped, fold_repeats=1), "a")
    rows = table.set_index("sources")
    assert rows["change_low"]["without c"] > 0 > rows["change_high"]["without b"]


@pytest.mark.parametrize("kind", ["number", "several"])
def test_other_outcomes_transfer_and_are_saved(kind, tmp_path):
    level = META["label"] * (1 + META["age"] % 2)
    data = embedded(META.assign(label=level), 1.5, labels=META["label"])
    data = data.assign(updrs=10.0 * level + META["age"] % 3, kind=np.take(["a", "b", "c"], level))
    head = pdembed.HeadRegressor() if kind == "number" else HeadClassifier(outcome="kind")
    study = transfer_study(data, "a", head=head, **QUICK)
    row = study.tables["calibration"].query("model == 'pooled'").iloc[0]
    assert row["spearman" if kind == "number" else "auroc"] > 0.65
    assert "thresholds" not in study.tables
    assert study.findings[0][:20] in study.save(tmp_path).read_text("utf-8")


def test_fairness_is_for_the_groups_of_any_column():
    data = DATA.assign(device=np.where(META["age"] % 2, "phone", "tablet"))
    setup = studies.Setup(data, by="device", fold_repeats=1)
    row = studies.calibrated_transfer(setup, "a").query("model == 'pooled'").iloc[0]
    target = data.select(corpus="a", label=1)
    missed = HeadClassifier().fit(data.exclude(corpus="a")).predict(target) == 0
    rates = pd.Series(missed).groupby(target.meta["device"]).mean()
    assert abs(row["fnr_difference"]) == pytest.approx(abs(rates["phone"] - rates["tablet"]))


def test_ah_as_the_target_gets_a_narrow_and_steady_answer(real_embeddings):
    vowels, found = real_embeddings.select(task="vowel"), []
    for seed in range(3):
        table = studies.calibrated_transfer(studies.Setup(vowels, random_state=seed), "ah")
        found.append(table.query("model == 'mean of draws'").iloc[0])
    found = pd.DataFrame(found)
    assert (found["auroc_high"] - found["auroc_low"]).max() <= 0.3
    assert np.ptp(found["auroc"]) <= 0.04
