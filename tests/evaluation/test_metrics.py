import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from pdembed.evaluation import curves, metrics
from pdembed.evaluation.estimates import Estimate
from pdembed.evaluation.groups import Groups, fnr_columns
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.matching import MAX_AGE_GAP, matched_columns
from pdembed.evaluation.scored import Scored, pooled
from pdembed.evaluation.thresholds import youden_threshold


@pytest.fixture(params=range(8))
def tied(request):
    """Labels, and scores with many ties, some of them at 0, 0.5 and 1."""
    rng = np.random.default_rng(request.param)
    y = rng.permutation(np.r_[0, 0, 1, 1, rng.integers(2, size=rng.integers(5, 90))])
    return y, np.clip(rng.normal(0.4 + 0.2 * y, 0.3), 0, 1).round(1), rng


def test_every_metric_equals_scikit_learns(tied):
    y, scores, rng = tied
    scored = Scored.of(y, scores, 2 * rng.integers(9, size=len(y)) + y)
    expected = {
        "auroc": reference.roc_auc_score(y, scores),
        "average_precision": reference.average_precision_score(y, scores),
        "sensitivity": reference.recall_score(y, scores >= 0.5),
        "specificity": reference.recall_score(1 - y, scores < 0.5),
        "brier": reference.brier_score_loss(y, scores),
    }
    for metric, value in expected.items():
        estimate = Bootstrap(100).estimate(scored, metric)
        assert estimate == pytest.approx(value)
        assert 0 <= estimate.low <= estimate <= estimate.high <= 1
    assert metrics.auroc(y, scores) == pytest.approx(expected["auroc"])


def test_bootstrap_rounds_equal_weighted_scikit_learn(tied):
    y, scores, rng = tied
    weights = rng.integers(4, size=(len(y), 5)).astype(float)
    weights[[y.argmin(), y.argmax()]] += 1
    scored = Scored.of(y, scores, np.arange(len(y)))
    aurocs, precisions = (
        own.statistic(scored, None)(weights) for own in (metrics.AUROC, metrics.AVERAGE_PRECISION)
    )
    for own, auroc, precision in zip(weights.T, aurocs, precisions, strict=True):
        assert auroc == pytest.approx(reference.roc_auc_score(y, scores, sample_weight=own))
        assert precision == pytest.approx(
            reference.average_precision_score(y, scores, sample_weight=own)
        )


def test_youden_threshold_is_the_highest_best_point_of_the_roc_curve(tied):
    y, scores, _ = tied
    alarms, caught, thresholds = (
        own[1:] for own in reference.roc_curve(y, scores, drop_intermediate=False)
    )
    assert youden_threshold(y, scores) == thresholds[np.argmax((caught - alarms).round(12))]


def test_areas_under_the_curves_are_the_mean_metrics_of_the_seeds(tied):
    y, scores, rng = tied
    seeds = [scores, rng.random(len(y)).round(1)]
    scored = Scored.of(y, seeds, np.arange(len(y)))
    roc, recall = curves.roc_curve(scored), curves.precision_recall_curve(scored)
    assert np.trapezoid(roc["sensitivity"], roc["false_positive_rate"]) == pytest.approx(
        np.mean([reference.roc_auc_score(y, own) for own in seeds])
    )
    assert np.trapezoid(recall["precision"], recall["sensitivity"]) == pytest.approx(
        np.mean([reference.average_precision_score(y, own) for own in seeds])
    )
    bins = curves.reliability_curve(scored)
    assert bins["patients"] @ bins["clips"] == pytest.approx(y.sum())
    counts = curves.score_histogram(scored, rng.choice(["F", "M", ""], len(y)))
    assert counts.filter(like="patients").to_numpy().sum() == y.sum()


def test_matched_auroc_equals_a_loop_over_pairs(tied):
    y, scores, rng = tied
    meta = pd.DataFrame(
        {
            "corpus": rng.choice(["a", "b"], len(y)),
            "sex": rng.choice(["F", "M", None], len(y), p=[0.5, 0.4, 0.1]),
            "age": rng.choice([*range(60, 68), np.nan], len(y)),
        }
    )
    people = meta.assign(y=y, score=scores).dropna()
    pairs = people[people["y"] == 1].merge(people[people["y"] == 0], on=["corpus", "sex"])
    pairs = pairs[(pairs["age_x"] - pairs["age_y"]).abs() <= MAX_AGE_GAP]
    found = matched_columns(Scored.of(y, scores, np.arange(len(y))), meta, Bootstrap(100))
    assert found["pairs"] == len(pairs)
    for name, column in {"auroc": "score", "pair_age_auroc": "age"}.items():
        expected = (np.sign(pairs[f"{column}_x"] - pairs[f"{column}_y"]).mean() + 1) / 2
        assert found[name] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("n", [60, 1200])
def test_an_auroc_compares_within_corpus_and_fold_and_averages_over_runs(n):
    rng = np.random.default_rng(n)
    y, corpus, folds = np.arange(n) % 2, rng.integers(2, size=n), rng.integers(3, size=(2, n))
    scores = rng.normal(y + 3 * corpus + folds).round(1)
    wins = pairs = 0
    for own, fold in zip(scores, folds, strict=True):
        cell = 3 * corpus + fold
        compared = cell[y == 1, None] == cell[y == 0]
        wins += ((np.sign(own[y == 1, None] - own[y == 0]) + 1) / 2)[compared].sum()
        pairs += compared.sum()
    scored = Scored.of(y, scores, np.arange(n), corpus=corpus, folds=folds)
    assert metrics.AUROC.value(scored) == pytest.approx(wins / pairs)


def test_a_missing_class_gives_nan_and_never_zero():
    patients = Scored.of([1, 1], [0.2, 0.9], [0, 1])
    assert np.isnan([metrics.auroc([1, 1], [0, 1]), youden_threshold([0, 0], [0, 1])]).all()
    for metric in ("auroc", "average_precision", "specificity"):
        assert np.isnan(Bootstrap().estimate(patients, metric))
    by_sex = fnr_columns(patients, Groups("sex", ("F", "M"), np.ones(2, int)), Bootstrap())
    assert by_sex["fnr_male"] == 0.5
    assert np.isnan([by_sex["fnr_female"], by_sex["fnr_difference"]]).all()


def test_a_visits_score_is_its_mean_log_odds():
    first, scores = pooled(np.array([0.9, 0.3, 0.5, 1.0]), np.array([7, 2, 7, 9]))
    assert first.tolist() == [1, 0, 3]
    assert scores.tolist() == [0.3, pytest.approx(0.75), 1.0]


def test_an_estimate_is_a_float_that_keeps_its_interval():
    estimate = pickle.loads(pickle.dumps(Estimate(0.75, 0.5, 0.9)))
    assert (estimate + 0, f"{estimate}", f"{estimate:.1f}") == (0.75, "0.75 (0.50 to 0.90)", "0.8")
