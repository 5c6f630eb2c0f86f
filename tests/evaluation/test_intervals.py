import numpy as np
import pytest
from scipy.stats import binomtest, norm

from benchmarks.coverage import coverage
from pdembed.evaluation.groups import Groups, fnr_columns
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored


@pytest.mark.parametrize("design", [(14, 40, 9, 0.76, 0.5), (20, 20, 4, 0.85, 0.7)])
def test_intervals_cover_the_truth_in_92_to_98_percent_of_runs(design):
    covered = coverage(*design, n_runs=800, n_rounds=100)
    assert all(92 <= percent <= 98 for percent in covered.values()), covered


@pytest.mark.parametrize("caught", [0, 3, 12])
def test_one_clip_a_speaker_gives_wilsons_interval(caught):
    scored = Scored.of(np.ones(12), np.arange(12) < caught, np.arange(12))
    estimate = Bootstrap().estimate(scored, "sensitivity")
    expected = binomtest(caught, 12).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_catching_everyone_still_leaves_doubt():
    speaker = np.arange(60) // 5
    y = (speaker < 6).astype(int)
    scored = Scored.of(y, y, speaker)
    assert 0.5 < Bootstrap().estimate(scored).low < 0.7
    by_sex = fnr_columns(scored, Groups("sex", ("F", "M"), speaker % 2), Bootstrap())
    assert by_sex["fnr_difference_low"] < -0.5 < 0.5 < by_sex["fnr_difference_high"]


def test_copies_of_clips_and_their_order_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    scored = Scored.of(y, norm.cdf(rng.normal(y)), np.arange(60))
    once, copied = (
        Bootstrap().estimate(own) for own in (scored, scored[rng.permutation(600) % 60])
    )
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high), abs=1e-5)


def test_pairing_sees_a_difference_that_separate_intervals_hide():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    noise = rng.normal(size=200)
    a, b = (Scored.of(y, norm.cdf(noise + gap * y), np.arange(200)) for gap in (1.2, 1))
    assert Bootstrap().estimate(a).low < Bootstrap().estimate(b).high
    assert Bootstrap().difference(a, b).low > 0
