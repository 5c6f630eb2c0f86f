import numpy as np
import pytest

from pdembed import PdembedError, kl_divergence, total_variance


def gaussians(n, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 2)), 0.5 + 1.5 * rng.normal(size=(2 * n, 2))


def test_kl_approaches_the_closed_form_on_gaussians():
    exact = 2 * (np.log(1.5) + (1 + 0.5**2) / (2 * 1.5**2) - 0.5)

    def error(n):
        estimates = [kl_divergence(*gaussians(n, seed), symmetric=False) for seed in range(6)]
        return np.sqrt(np.mean((np.array(estimates) - exact) ** 2))

    assert error(2000) < min(0.05, error(50) / 3)


def test_kl_equals_a_sum_by_hand_and_averages_both_directions():
    a, b = [[0], [1], [3]], [[5], [9]]
    forth = np.log([5 / 1, 4 / 1, 2 / 2]).mean() + np.log(2 / 2)
    back = np.log([2 / 4, 6 / 4]).mean() + np.log(3 / 1)
    assert kl_divergence(a, b, symmetric=False) == pytest.approx(forth)
    assert kl_divergence(a, b) == pytest.approx((forth + back) / 2)


def test_kl_stays_finite_on_repeated_rows_and_ignores_scale():
    a, b = gaussians(100, 0)
    assert kl_divergence(np.tile(a, (2, 1)), b) == pytest.approx(kl_divergence(9 * a, 9 * b))
    assert abs(kl_divergence(a, a)) < 0.02
    assert np.isnan(kl_divergence(np.ones((5, 2)), b))


def test_total_variance_is_the_trace_and_its_unit_form_ignores_scale():
    _, b = gaussians(50, 1)
    assert total_variance(b) == pytest.approx(np.cov(b.T).trace())
    unit = b / np.linalg.norm(b, axis=1)[:, None]
    assert total_variance(15 * b, unit_length=True) == pytest.approx(np.cov(unit.T).trace())
    assert np.isnan(total_variance(b[:1]))


@pytest.mark.parametrize("bad", [np.zeros(3), np.full((3, 2), np.nan), np.eye(3)])
def test_bad_features_are_refused(bad):
    with pytest.raises(PdembedError):
        kl_divergence(bad, np.eye(2))
