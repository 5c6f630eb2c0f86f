"""The 88 measures of eGeMAPS (Eyben et al., 2016), from openSMILE."""

import warnings
from functools import cache
from typing import Any

import numpy as np

from pdembed.audio import SAMPLE_RATE
from pdembed.errors import import_extra


@cache
def library() -> Any:
    smile = import_extra("opensmile", "egemaps", "Measuring eGeMAPS")
    return smile.Smile(smile.FeatureSet.eGeMAPSv02, smile.FeatureLevel.Functionals)


def measure(samples: np.ndarray, *, vowel: bool) -> dict[str, float]:
    """Measure 16 kHz samples. What cannot be measured is NaN."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Segment too short")
        values = np.ravel(library()(samples.clip(-1, 0.9999), SAMPLE_RATE)).tolist()
    # openSMILE writes 0 for a statistic over voiced, or unvoiced, frames when there are none.
    named = zip(library().feature_names, values, strict=True)
    return {name: np.nan if value == 0 and "sma3nz" in name else value for name, value in named}
