"""Columns such as age and sex, as numbers that a regression can take or be kept from."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from pdembed.embeddings.tables import require_columns
from pdembed.errors import PdembedError, listing
from pdembed.heads.logistic import fit_logistic

MOST_CATEGORIES = 50


def design(meta: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Give a number its own column and a category one for each value, with NaN for gaps."""
    require_columns(meta, columns)
    parts = {}
    for name in columns:
        values = meta[name]
        if values.isna().all():
            raise PdembedError(f"No row has a value in the column {name!r}. Add them with join.")
        if values.dtype.kind in "biuf":
            parts[name] = values.to_numpy(float, na_value=np.nan)
            continue
        codes, found = pd.factorize(values, sort=True)
        if len(found) > MOST_CATEGORIES:
            raise PdembedError(
                f"The column {name!r} has {len(found):,} different values ({listing(found, 3)}), "
                f"past the limit of {MOST_CATEGORIES} for a category. Make it a number, or group "
                "it."
            )
        for code in range(len(found) == 2, len(found)):
            parts[f"{name}={found[code]}"] = np.where(codes < 0, np.nan, codes == code)
    return pd.DataFrame(parts, index=meta.index)


def standardised(covariates: np.ndarray) -> np.ndarray:
    """Give each column mean 0 and spread 1. A gap counts as the mean, and a constant as 0."""
    table = pd.DataFrame(covariates)
    return ((table - table.mean()) / table.std(ddof=0).replace(0, np.inf)).fillna(0).to_numpy()


def overlap_weights(covariates: np.ndarray, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weigh each row by its chance of being in the other class (Li, Morgan and Zaslavsky, 2018).

    Under these weights patients and controls have the same mean of every covariate.
    """
    X = standardised(covariates).astype(np.float32)
    coef, intercept = fit_logistic(X, np.ones(X.shape[1]), y, 10 * shares)
    return np.abs(y - expit(X @ coef + intercept)) + 1e-6
