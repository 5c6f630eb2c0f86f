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
                f"past the limit of {MOST_CATEGORIES} for a category. Make it a number, or group it."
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


def partial_slopes(
    X: np.ndarray, covariates: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return the features' covariance with each covariate, among rows of the same outcome.

    Scores that are blind to these directions do not follow the covariates. Regressing them out of
    the features instead would leave them in the residuals, with the opposite sign.
    """
    basis = np.column_stack([np.ones(len(y)), y]) * np.sqrt(shares)[:, None]
    known = np.where(np.isnan(covariates), pd.DataFrame(covariates).mean().fillna(0), covariates)
    rooted = known * np.sqrt(shares)[:, None]
    residuals = rooted - basis @ np.linalg.lstsq(basis, rooted)[0]
    residuals[:, np.abs(residuals).max(axis=0) <= 1e-9 * np.abs(rooted).max(axis=0)] = 0
    return (residuals * np.sqrt(shares)[:, None]).T.astype(np.float32) @ X
