"""Measures of how well scores separate patients (1) from controls (0)."""

import numpy as np
from numpy.typing import ArrayLike


def auroc(y: ArrayLike, scores: ArrayLike) -> float:
    """Return the chance that a patient outscores a control, a tie counting half.

    It is NaN unless both classes are present.
    """
    y, scores = np.asarray(y), np.asarray(scores)
    patients, controls = scores[y == 1], np.sort(scores[y == 0])
    if not len(patients) or not len(controls):
        return np.nan
    below = controls.searchsorted(patients, "left") + controls.searchsorted(patients, "right")
    return float(below.sum() / (2 * len(patients) * len(controls)))
