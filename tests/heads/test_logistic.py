import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pdembed.heads import logistic


def problem(n, dim, seed):
    """Correlated columns in very different units, unequal classes and unequal weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8)) @ rng.normal(size=(8, dim)) + rng.normal(size=(n, dim))
    y = (X[:, 0] + rng.normal(0, 2, n) > 1).astype(int)
    y[:2] = 0, 1
    X = ((X - X.mean(axis=0)) * 10 ** rng.uniform(-4, 4, dim)).astype(np.float32)
    return X, X.std(axis=0).astype(float), y, rng.uniform(0.1, 2, n)


@pytest.mark.parametrize("C", [1e-5, 0.01, 1, 100])
@pytest.mark.parametrize(("n", "dim"), [(2, 30), (20, 300), (150, 150), (2000, 20), (50, 1)])
def test_it_reaches_scikit_learns_solution_from_any_start(n, dim, C):
    X, scale, y, weights = problem(n, dim, seed=n)
    reference = LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-11)
    reference.fit(X / scale, y, sample_weight=weights)
    expected = reference.coef_[0]
    for start in (None, expected / scale, -30 * expected / scale, 1 / scale):
        coef, intercept = logistic.fit_logistic(X, scale, y, C * weights, start)
        assert np.linalg.norm(coef * scale - expected) < 2e-3 * np.linalg.norm(expected)
        assert intercept == pytest.approx(reference.intercept_[0], rel=2e-3, abs=2e-3)


def test_with_nothing_to_learn_it_gives_the_share_of_patients():
    y = np.array([0, 0, 0, 1])
    coef, intercept = logistic.fit_logistic(
        np.zeros((4, 3), "f4"), np.full(3, np.inf), y, np.ones(4)
    )
    assert not coef.any()
    assert intercept == pytest.approx(np.log(1 / 3), abs=1e-3)


def test_a_good_start_needs_few_passes_and_running_out_of_them_warns(monkeypatch):
    X, scale, y, weights = problem(300, 100, seed=0)
    coef, _ = logistic.fit_logistic(X, scale, y, 0.01 * weights)
    monkeypatch.setattr(logistic, "MAX_PASSES", 4)
    again, _ = logistic.fit_logistic(X, scale, y, 0.01 * weights, coef)
    np.testing.assert_allclose(again * scale, coef * scale, atol=1e-3)
    with pytest.warns(ConvergenceWarning):
        logistic.fit_logistic(X, scale, y, 0.01 * weights)


def test_many_correlated_rows_need_few_passes(monkeypatch):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(100, 100)) / np.arange(1, 101)[:, None]
    X = (rng.normal(size=(8000, 100)) @ mixing).astype(np.float32)
    scale, y = X.std(axis=0), (X[:, 0] + rng.normal(size=8000) > 0).astype(int)
    expected = (
        LogisticRegression(alpha=10, solver="newton-cholesky", tol=1e-10)
        .fit(X / scale.astype(float), y)
        .coef_[0]
    )
    monkeypatch.setattr(logistic, "MAX_PASSES", 25)
    coef, _ = logistic.fit_logistic(X, scale, y, np.full(8000, 0.1))
    np.testing.assert_allclose(coef * scale, expected, atol=1e-3)
    monkeypatch.setattr(logistic, "ROWS_PER_SAMPLED", 8000)
    with pytest.warns(ConvergenceWarning):
        logistic.fit_logistic(X, scale, y, np.full(8000, 0.1))
