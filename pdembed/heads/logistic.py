"""Weighted L2 logistic regression, solved to convergence in few passes over the data.

Passes over the features are the cost, so each is used to the full: every gradient joins a growing
subspace, and Newton's method finds the best point of that subspace from remembered products.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

# The penalty makes the gradient's length a bound on the distance to the optimum. The solver stops
# when that is this share of the coefficients' length.
TOLERANCE = 1e-3
MAX_DIRECTIONS = 64
MAX_PASSES = 5000
ROWS_PER_SAMPLED, MAX_SAMPLED = 24, 1024


class Stack:
    """Blocks of rows that multiply as one matrix, so that fits can share them without copying."""

    __array_ufunc__ = None  # So that NumPy leaves `vector @ stack` to this class.

    def __init__(self, blocks: Sequence[np.ndarray]) -> None:
        self._blocks, self._ends = blocks, np.cumsum([len(block) for block in blocks])
        self.dtype = blocks[0].dtype
        self.shape = int(self._ends[-1]), blocks[0].shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        return np.concatenate([block @ vector for block in self._blocks])

    def __rmatmul__(self, vector: np.ndarray) -> np.ndarray:
        pairs = zip(self._blocks, self._ends.tolist(), strict=True)
        return np.sum([vector[end - len(block) : end] @ block for block, end in pairs], axis=0)

    def __getitem__(self, rising: np.ndarray) -> np.ndarray:
        parts = zip(
            self._blocks,
            self._ends,
            np.split(rising, rising.searchsorted(self._ends)),
            strict=False,
        )
        return np.concatenate([block[rows - end + len(block)] for block, end, rows in parts])


Matrix = np.ndarray | Stack


def fit_logistic(
    X: Matrix,
    scale: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """Minimise ``sum(weights * log_loss) + |coef * scale|^2 / 2``.

    That is a regression on ``X / scale``, without the division. The intercept has no penalty.

    Parameters
    ----------
    X : array of shape (n, dim)
        Roughly centred features.
    scale : array of shape (dim,)
        Each column's spread; infinite for one to ignore.
    y, weights : arrays of shape (n,)
        Labels, 0 or 1, and each row's weight times ``C``.
    start : array of shape (dim,), optional
        A guess at ``coef``, which only saves time.


    Returns
    -------
    coef : array of shape (dim,)
        In the units of ``X``.
    intercept : float
    """
    shrink = (1 / scale).astype(X.dtype)
    # Row 0 stands for the intercept. The other rows of `basis` are orthonormal.
    basis = np.zeros((MAX_DIRECTIONS, X.shape[1]))
    products = np.ones((MAX_DIRECTIONS, len(X)))
    position, size = np.zeros(MAX_DIRECTIONS), 1
    direction = np.zeros(X.shape[1]) if start is None else start * np.where(shrink, scale, 0)
    guess = float(np.linalg.norm(direction))
    # Rounding in float32 hides any gradient shorter than this.
    floor = 1e-7 * np.sqrt(X.shape[1]) * np.linalg.norm(weights)
    precondition = None
    for passes in range(MAX_PASSES):
        direction -= (basis[:size] @ direction) @ basis[:size]
        if (length := np.linalg.norm(direction)) > floor:
            basis[size] = direction / length
            products[size] = X @ (basis[size].astype(X.dtype) * shrink)
            position[size], guess, size = guess, 0.0, size + 1
        errors, settled = _newton_step(position[:size], products[:size], y, weights)
        coef = position[:size] @ basis[:size]
        direction = (errors.astype(X.dtype) @ X) * shrink + coef
        length, distance = np.linalg.norm(coef), np.linalg.norm(direction)
        if settled and distance <= TOLERANCE * length + 10 * floor:
            break
        # Correlated columns slow the descent, and more so as rows grow.
        if passes == 4 and distance > length / 2 and len(X) >= 64 * ROWS_PER_SAMPLED:
            precondition = _preconditioner(X, shrink, errors, weights)
        if precondition:
            direction = precondition(direction)
        if size == MAX_DIRECTIONS:
            products[1] = position[1:] @ products[1:] / length
            basis[1], position[1], size = coef / length, length, 2
    else:
        warnings.warn("The regression did not converge. Lower C.", ConvergenceWarning, stacklevel=2)
    return coef * shrink, float(position[0])


def _preconditioner(
    X: Matrix, shrink: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Invert the Hessian of a few rows, which are sampled evenly by their curvature."""
    curvature = np.cumsum(np.abs(errors) * (1 - np.abs(errors) / weights))
    count = min(len(X) // ROWS_PER_SAMPLED, MAX_SAMPLED)
    step = curvature[-1] / count
    sample = X[curvature.searchsorted((np.arange(count) + 0.5) * step)]
    sample *= shrink * np.float32(np.sqrt(step))
    gram = sample @ sample.T
    # The damping hides the directions that so few rows measure badly.
    inverse = np.linalg.inv(gram + (1 + 0.3 * gram.trace() / count) * np.eye(count, dtype="f4"))

    def precondition(gradient: np.ndarray) -> np.ndarray:
        turned = gradient - (inverse @ (sample @ gradient.astype(np.float32))) @ sample
        return turned * (np.linalg.norm(gradient) / np.linalg.norm(turned))

    return precondition


def _newton_step(
    position: np.ndarray, products: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Improve ``position`` in place. Return the weighted errors, and if the intercept is right."""
    penalised = np.arange(len(position)) > 0
    margins = position @ products
    scores = expit(margins)
    gradient = products @ (weights * (scores - y)) + penalised * position
    curvature = weights * (scores * (1 - scores) + 1e-9)
    rooted = products * np.sqrt(curvature)
    step = -np.linalg.solve(rooted @ rooted.T + np.diag(penalised), gradient)
    moves = step @ products

    def loss(share: float) -> float:
        moved, coordinates = margins + share * moves, (position + share * step)[1:]
        return float(weights @ (np.logaddexp(0, moved) - y * moved) + coordinates @ coordinates / 2)

    share, furthest = 1.0, np.abs(moves).max()
    # The curvature changes so slowly that a step which moves no margin by over 1 always descends.
    while share * furthest > 1 and loss(share) > loss(0) + 0.25 * share * (gradient @ step):
        share /= 2
    position += share * step
    errors = weights * (expit(margins + share * moves) - y)
    return errors, bool(abs(errors.sum()) <= TOLERANCE * curvature.sum())
