"""Numbers, several classes, repeats and explanations, against independent references."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.metrics import confusion_matrix, mean_absolute_error, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pdembed
from pdembed import Embeddings, HeadClassifier, HeadRegressor, cross_evaluate, evaluate

QUICK = {"n_repeats": 1, "n_rounds": 100}


def people(n, X=None, **columns):
    meta = pd.DataFrame({"speaker": range(n)} | columns)
    return Embeddings.from_arrays(np.zeros((n, 1)) if X is None else X, meta)


def test_the_regressor_is_a_ridge_regression_and_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 6))
    y = 20 + 5 * X[:, 0] + rng.normal(size=50)
    data = people(50, X, updrs=np.where(np.arange(50) < 5, np.nan, y))
    HeadRegressor(alpha=3).fit(data[:40]).save(tmp_path / "model")
    expected = make_pipeline(StandardScaler(), Ridge(3)).fit(X[5:40], y[5:40]).predict(X[40:])
    found = pdembed.predict(tmp_path / "model", data[40:])["score"]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_numbers_metrics():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=60).astype(float)
    scores = 0.6 * y + rng.normal(1, 1, 60)
    result = evaluate(scores, people(60, stage=y, label=y > 0), outcome="stage")
    lin = 2 * np.cov(y, scores, ddof=0)[0, 1] / (y.var() + scores.var() + (y - scores).mean() ** 2)
    expected = [spearmanr(y, scores)[0], mean_absolute_error(y, scores), lin]
    assert [result.spearman, result.mae, result.concordance] == pytest.approx(expected, abs=1e-5)
    assert result.among_patients == pytest.approx(spearmanr(y[y > 0], scores[y > 0])[0], abs=1e-5)
    assert any("control" in sentence for sentence in result.findings)


def test_several_classes_metrics():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    scores = softmax(np.eye(3)[y] + rng.normal(size=(90, 3)), axis=1)
    result = evaluate(scores, people(90, kind=np.take(list("abc"), y)), outcome="kind")
    assert result.auroc == pytest.approx(roc_auc_score(y, scores, multi_class="ovo"))
    assert result.pairwise["auroc"].mean() == pytest.approx(result.auroc)
    np.testing.assert_array_equal(result.confusion, confusion_matrix(y, scores.argmax(1)))


def test_real_ages_and_diagnoses_stand_in_for_severity_and_disease(real_embeddings):
    data = real_embeddings.select(task="read")
    ages = cross_evaluate(HeadRegressor("age"), data, **QUICK)
    assert ages.spearman > 0.77
    assert ages.against_baselines["error_saved_low"][0] > 0
    common = data.select(diagnosis=data.meta["diagnosis"].value_counts().index[:3].tolist())
    assert cross_evaluate(HeadClassifier(outcome="diagnosis"), common, **QUICK).auroc > 0.7
    table = cross_evaluate(HeadClassifier(), common, **QUICK).by("diagnosis")
    assert (table.query("group != 'healthy'")["auroc"] > 0.8).all()


def test_the_icc_of_shrout_and_fleiss():
    """Their 1979 example has six targets and four judges, and an ICC(2,1) of 0.29."""
    ratings = np.array([9, 2, 5, 8, 6, 1, 3, 2, 8, 4, 6, 8, 7, 1, 2, 6, 10, 5, 6, 9, 6, 2, 4, 7.0])
    speaker = np.arange(6).repeat(4)
    data = people(24, speaker=speaker, visit=[1, 2, 3, 4] * 6, label=speaker % 2)
    found = pdembed.reliability(evaluate(ratings, data, threshold=4.5))
    table = ratings.reshape(6, 4)
    assert found.icc == pytest.approx(0.29, abs=0.005)
    within = table.var(axis=1, ddof=1).mean()
    assert found.smallest_detectable_change == pytest.approx(1.96 * np.sqrt(2 * within), rel=1e-3)
    above = (table >= 4.5).sum(axis=1)
    assert found.decisions_differ == pytest.approx((above * (4 - above)).mean() / 6)


def test_explain_names_the_cause_and_not_its_companions():
    rng, n = np.random.default_rng(0), 200
    label, (own, other, age) = np.arange(n) % 2, rng.normal(size=(3, n))
    measures = pd.DataFrame(
        {
            "cause": label + own,
            "goes with the cause": own + rng.normal(size=n),
            "differs in patients": 2 * label + other,
            "goes with age": age + 0.3 * rng.normal(size=n),
        }
    )
    X = np.column_stack([measures["cause"] + 0.3 * rng.normal(size=n), age])
    result = cross_evaluate(None, people(n, X, label=label, age=60 + 5 * age + 3 * label), **QUICK)
    found = pdembed.explain(result, measures)
    assert (found.named, len(found.findings)) == (["cause"], 3)
    assert found.explained > 0.7
    assert found.gain.low < 0.02
