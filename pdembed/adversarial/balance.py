"""Row weights that make unequal groups count equally."""

import numpy as np


def balanced(*columns: np.ndarray) -> np.ndarray:
    """Weight rows to mean 1 so that each column's values count equally within those before it."""
    weights = np.ones(len(columns[0]))
    group = np.zeros(len(weights), int)
    for column in (*columns, np.arange(len(weights))):
        codes = np.unique(column, return_inverse=True)[1]
        _, first, part = np.unique(
            group * (codes.max() + 1) + codes, return_index=True, return_inverse=True
        )
        weights /= np.bincount(group[first])[group]
        group = part
    return weights * len(weights)
