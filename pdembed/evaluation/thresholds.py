"""Decision thresholds. A score at the threshold is positive."""

import numpy as np
from numpy.typing import ArrayLike


def count_at_least(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Count the scores that each threshold calls positive."""
    return len(scores) - np.sort(scores).searchsorted(thresholds, "left")


def youden_threshold(y: ArrayLike, scores: ArrayLike) -> float:
    """Return the score that maximises sensitivity + specificity; the highest of equals.

    It is NaN unless both classes are present.
    """
    y, scores = np.asarray(y), np.asarray(scores, float)
    patients, controls = scores[y == 1], scores[y == 0]
    if not len(patients) or not len(controls):
        return np.nan
    candidates = np.unique(scores)[::-1]
    # Whole numbers, so that rounding never breaks a tie.
    caught = count_at_least(patients, candidates) * len(controls)
    false_alarms = count_at_least(controls, candidates) * len(patients)
    return float(candidates[np.argmax(caught - false_alarms)])
