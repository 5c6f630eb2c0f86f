from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from pdembed import PdembedError, threshold_sweep

GRID = np.linspace(0.01, 0.99, 199)


def random_case(seed, gap):
    rng = np.random.default_rng(seed)
    y = np.r_[1, 1, 0, rng.integers(2, size=37)]
    sex = np.r_[["F", "M"], rng.choice(["F", "M", None], 38)]
    # Scores that lie on the grid, so that "at the threshold" matters.
    steps = np.clip(rng.normal(6 + gap * y, 3, (3, len(y))), 0, 14).astype(int)
    return y, GRID[14 * steps], sex


def test_the_table_equals_scikit_learn():
    y, scores, sex = random_case(0, 3)
    table = threshold_sweep(y, scores, sex).table
    assert len(table) == 199
    assert {0.2773, 0.3020, 0.3614} <= set(table["threshold"].round(4))
    for row in table[::7].itertuples():
        called = scores >= row.threshold
        female, male = (
            1 - np.array([recall_score(y[sex == code], own[sex == code]) for own in called])
            for code in "FM"
        )
        expected = [
            [recall_score(y, own) for own in called],
            [recall_score(1 - y, ~own) for own in called],
            *(female, male, female - male, abs(female - male)),
        ]
        assert row[2:] == pytest.approx(np.mean(expected, axis=1))


@pytest.mark.parametrize("gap", [-2, 1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_the_recommendation_equals_exact_arithmetic(seed, gap):
    y, scores, sex = random_case(seed, gap)

    def share(called):
        return Fraction(int(called.sum()), called.size)

    candidates = []
    for threshold in GRID:
        called = scores >= threshold
        sensitivity, specificity = share(called[:, y == 1]), share(~called[:, y == 0])
        women, men = (called[:, (y == 1) & (sex == code)] for code in "FM")
        difference = sum(abs(share(f) - share(m)) for f, m in zip(women, men, strict=True))
        short = {
            "sensitivity": max(Fraction(3, 5) - sensitivity, 0),
            "specificity": max(Fraction(1, 2) - specificity, 0),
        }
        failed = tuple(name for name, amount in short.items() if amount)
        candidates.append(
            (sum(short.values()), difference, -sensitivity, -specificity, threshold, failed)
        )
    choice = threshold_sweep(y, scores, sex).recommend()
    assert (choice.threshold, choice.failed_constraints) == min(candidates)[-2:]
    assert choice.failed_constraints or gap > 0


def test_without_female_patients_the_rest_of_the_sweep_remains():
    sweep = threshold_sweep([1, 1, 0], [0.9, 0.2, 0.1], pd.Series(["M", "male", "F"]))
    assert sweep.table["fnr_difference"].isna().all()
    assert sweep.table["fnr_male"][99] == 0.5
    assert "no female patient" in repr(sweep)
    with pytest.raises(PdembedError, match="no female patient"):
        sweep.recommend()


@pytest.mark.parametrize(
    ("y", "scores", "sex", "words"),
    [
        ([0, 1, 1], np.full((3, 2), 0.5), list("FMF"), "column 1"),
        ([0, 1], [-1.2, 3.0], list("FM"), "probabilities"),
        ([0, 1], [0.1, np.nan], list("FM"), "rows 1"),
        ([1, 2], [0.1, 0.9], list("FM"), "not 2"),
        (["HC", "PD"], [0.1, 0.9], list("FM"), "not HC, PD"),
        ([0, 1], [0.1, 0.9], [0, 1], "'F', 'M' or missing"),
    ],
)
def test_bad_input_is_named(y, scores, sex, words):
    with pytest.raises(PdembedError, match=words):
        threshold_sweep(y, scores, sex)
