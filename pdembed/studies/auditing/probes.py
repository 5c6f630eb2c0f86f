"""Permutation tests of whether a speaker's label follows from one fact about them.

Every statistic is a matrix product with the labels, so all permutations are tested at once.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import solve
from scipy.sparse import csr_array

N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Probe:
    """A score per speaker (NaN if unknown), and a statistic per column of the labels."""

    scores: np.ndarray
    statistics: np.ndarray
    direction: int = 0
    out_of_fold: bool = False

    @property
    def p_value(self) -> float:
        """The share of labellings, the true one included, that do as well as the true one."""
        return float(np.mean(self.standardised >= self.standardised[0] - 1e-4))

    @property
    def standardised(self) -> np.ndarray:
        """The statistics on a scale that all probes share."""
        return (self.statistics - self.statistics.mean()) / (self.statistics.std() + 1e-12)


def permuted_labels(y: np.ndarray, n_permutations: int, rng: np.random.Generator) -> np.ndarray:
    """Return centred labels in the first column, and a permutation of them in each other."""
    labels = np.tile((y - y.mean()).astype(np.float32), (n_permutations + 1, 1))
    rng.permuted(labels[1:], axis=1, out=labels[1:])
    return labels.T


def speaker_means(
    values: np.ndarray, speaker: np.ndarray, task: np.ndarray | None = None
) -> np.ndarray:
    """Average the rows of each speaker, skipping NaN; given tasks, after centring each task."""
    values = np.array(values, np.float32).reshape(len(speaker), -1)
    if task is not None:
        values -= speaker_means(values, task)[task]
    known = ~np.isnan(values[:, 0])
    members = csr_array(
        (np.ones(known.sum(), np.float32), (speaker[known], np.flatnonzero(known))),
        shape=(speaker.max() + 1, len(speaker)),
    )
    counts = members.sum(axis=1)[:, None]
    return (members @ values) / np.where(counts > 0, counts, np.nan)


def number_probe(values: np.ndarray, labels: np.ndarray) -> Probe:
    """Test one number by its ranks, in whichever direction marks patients."""
    ranks = pd.Series(values).rank()
    sums = (ranks - ranks.mean()).fillna(0).to_numpy(np.float32) @ labels
    direction = 1 if sums[0] >= 0 else -1
    return Probe(direction * values, np.abs(sums), direction)


def category_probe(codes: np.ndarray, labels: np.ndarray) -> Probe:
    """Test a category, coded from 0 with -1 for unknown. Its share of patients is the score."""
    members = (codes == np.unique(codes[codes >= 0])[:, None]).astype(np.float32)
    sizes = members.sum(axis=1, keepdims=True)
    sums = members @ labels
    means = sums / sizes - sums.sum(axis=0) / sizes.sum()
    scores = np.where(codes >= 0, means[:, 0].round(5) @ members, np.nan)
    return Probe(scores, np.sqrt((sizes * means**2).sum(axis=0)))


def vector_probe(X: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Probe:
    """Test a vector by how well a regression's out-of-fold scores correlate with the labels."""
    known = ~np.isnan(X[:, 0])
    labels = labels[known] - labels[known].mean(axis=0)
    scores = out_of_fold(X[known], labels, rng)
    agreement = np.einsum("ij,ij->j", scores, labels) / (np.linalg.norm(scores, axis=0) + 1e-12)
    own = np.full(len(X), np.nan)
    own[known] = scores[:, 0]
    return Probe(own, agreement, out_of_fold=True)


def out_of_fold(X: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Predict each column of the targets by ridge regression on the other folds' rows."""
    folds = rng.permutation(len(X)) % N_FOLDS
    scores = np.zeros(targets.shape, np.float32)
    for fold in np.unique(folds):
        train, test = X[folds != fold], X[folds == fold]
        centre, scale = train.mean(axis=0), train.std(axis=0)
        scale[scale < 1e-6] = np.inf
        train, test = (train - centre) / scale, (test - centre) / scale
        # Centred rows ignore the targets' mean, which differs by fold and would leak.
        wide = train.shape[1] > len(train)
        gram = (train @ train.T if wide else train.T @ train).astype(float)
        gram[np.diag_indices_from(gram)] += X.shape[1]
        known = targets[folds != fold]
        if wide:
            scores[folds == fold] = (
                solve(gram, train @ test.T, assume_a="pos").T.astype(np.float32) @ known
            )
        else:
            scores[folds == fold] = solve(gram, test.T, assume_a="pos").T.astype(np.float32) @ (
                train.T @ known
            )
    return scores
