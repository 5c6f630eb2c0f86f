"""Age, a corpus's share of patients, and luck must not pass for a result."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import pdembed
from benchmarks.simulations import aged, corpora
from pdembed import HeadClassifier, cross_evaluate

QUICK = {"n_repeats": 1, "n_rounds": 200}


def test_a_share_of_patients_is_no_signal_for_any_head():
    rng, pooled, headlines = np.random.default_rng(0), [], []
    for _ in range(15):
        data = corpora({"a": (36, 4), "b": (4, 36)}, rng, {}, 256)
        data = data.with_features(data.features() + (data.meta[["corpus"]] == "a").to_numpy())
        scores = cross_evaluate(HeadClassifier(), data, **QUICK).predictions["score"]
        pooled.append(roc_auc_score(data.y, scores))
        headlines.append(cross_evaluate(LogisticRegression(), data, **QUICK).auroc)
    assert [np.mean(pooled), np.mean(headlines)] == pytest.approx([0.5, 0.5], abs=0.07)


def test_few_patients_do_not_tilt_the_threshold():
    rng = np.random.default_rng(0)
    results = [
        cross_evaluate(HeadClassifier(), corpora({"a": (14, 81)}, rng, {"a": [4]}, 256), **QUICK)
        for _ in range(10)
    ]
    assert abs(np.mean([own.sensitivity - own.specificity for own in results])) < 0.15


@pytest.mark.parametrize("disease", [0, 1])
def test_only_a_disease_survives_adjustment_and_adds_to_age(disease):
    data = aged(400, np.random.default_rng(0), disease)
    plain, adjusted = (
        cross_evaluate(HeadClassifier(adjust=own), data, **QUICK).auroc
        for own in (None, ["age", "sex"])
    )
    assert plain > 0.7
    assert adjusted > 0.8 if disease else adjusted == pytest.approx(0.5, abs=0.1)
    assert (pdembed.added_value(data, **QUICK).gain.low > 0) == bool(disease)


def test_an_adjusted_head_scores_without_those_columns(tmp_path):
    data = aged(80, np.random.default_rng(0), 1)
    head = HeadClassifier(adjust=["age", "sex"]).fit(data[:60])
    head.save(tmp_path / "model")
    unknown = data[60:].assign(age=None, sex=None)
    scores = pdembed.load_model(tmp_path / "model").scores(unknown)
    np.testing.assert_array_equal(scores, head.scores(data[60:]))


def test_adjusting_on_real_speech_weakens_age_and_keeps_the_disorder(real_embeddings):
    data, found = real_embeddings.select(task="read"), []
    for adjust in (None, ["age", "sex"]):
        result = cross_evaluate(HeadClassifier(adjust=adjust), data, n_repeats=3, n_rounds=50)
        controls = result.predictions.query("label == 0")
        found.append([controls["score"].corr(controls["age"]), result.matched["auroc"]])
    assert found[1][0] < 0.6 * found[0][0]
    assert found[1][1] > found[0][1] - 0.04


def test_a_matched_cohort_is_matched_and_its_balance_adds_up():
    data = aged(200, np.random.default_rng(0))
    cohort = pdembed.matched_cohort(data)
    pairs = cohort.data.meta.groupby("pair")
    assert (pairs["label"].sum() == 1).all()
    assert (pairs["sex"].nunique() == 1).all()
    assert pairs["age"].agg(np.ptp).max() <= 3
    ages = data.meta.groupby("label")["age"]
    smd = cohort.balance.query("column == 'age'").set_index("matching")["smd"]
    assert smd["before"] == pytest.approx(ages.mean().diff()[1] / np.sqrt(ages.var().mean()))
    assert abs(smd["after"]) < 0.25 < 1 < smd["before"]


@pytest.mark.parametrize(
    "estimator", [SVC(), LinearSVC(), make_pipeline(StandardScaler(), LogisticRegression())]
)
def test_any_classifier_ranks_as_it_does_by_hand(estimator):
    data = aged(60, np.random.default_rng(0), 1)
    predictions = cross_evaluate(estimator, data, **QUICK).predictions
    test = (predictions["fold"] == 0).to_numpy()
    model = make_pipeline(StandardScaler(), estimator).fit(data.features()[~test], data.y[~test])
    expected = 1 / (1 + np.exp(-model.decision_function(data.features()[test])))
    np.testing.assert_allclose(predictions["score"][test], expected, atol=1e-3)


def test_plain_scores_get_metrics_and_predictive_values():
    data = aged(100, np.random.default_rng(0))
    scores = pd.Series(data.features()[:, 0])
    result = pdembed.evaluate(scores.sort_values(), data, threshold=0.2)
    sensitivity, alarms = ((scores[data.y == label] >= 0.2).mean() for label in (1, 0))
    assert result.auroc == pytest.approx(roc_auc_score(data.y, scores))
    ppv = 0.05 * sensitivity / (0.05 * sensitivity + 0.95 * alarms)
    assert result.predictive_values(0.05)["ppv"][0] == pytest.approx(ppv)


def test_labels_are_shuffled_between_speakers():
    rng, options = np.random.default_rng(0), {"n_permutations": 19, "progress": False}
    real, noise = (corpora({"a": (15, 15)}, rng, {"a": [gap]}, 4) for gap in (3, 0))
    found = pdembed.permutation_test(None, real, **options)
    assert (found.p_value, found.null.mean()) == (0.05, pytest.approx(0.5, abs=0.1))
    assert pdembed.permutation_test(None, noise, **options).p_value > 0.05
