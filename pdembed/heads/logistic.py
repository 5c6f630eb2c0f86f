"""Weighted L2 logistic regression, solved to convergence in few passes over the data."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def fit_logistic(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, start: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """Minimise ``sum(weights * log_loss) + |coef|^2 / 2``; return ``coef`` and the intercept."""

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        z = X @ w[:-1].astype(X.dtype) + w[-1]
        r = weights * (expit(z) - y)
        value = weights @ (np.logaddexp(0, z) - y * z) + w[:-1] @ w[:-1] / 2
        return value, np.append(r.astype(X.dtype) @ X + w[:-1], r.sum())

    w = minimize(loss, np.zeros(X.shape[1] + 1), jac=True, method="L-BFGS-B", tol=1e-6).x
    return w[:-1], float(w[-1])
