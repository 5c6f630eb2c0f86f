"""AUROC and average precision under many weightings of the speakers at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from pdembed.evaluation.scored import Scored

#: Takes speaker weights of shape (speakers, rounds), and gives a value for each round.
Statistic = Callable[[np.ndarray], np.ndarray]
#: Arrays of row numbers, which may overlap. Only a patient and a control of one cell are compared.
Cells = Sequence[np.ndarray] | None

# Up to this many controls, a table of wins for each pair of speakers is the quicker way.
_MOST_CONTROLS_FOR_A_TABLE = 400


def pair_auroc(scored: Scored, cells: Cells = None) -> Statistic | None:
    """Make the AUROC over the pairs of one corpus, or cell, and one fold; None if there are none.

    Each fold's model has an offset of its own, which pairs across folds would count as error.
    """
    if cells is None:
        rows = np.arange(len(scored))
        cell = np.zeros_like(rows) if scored.corpus is None else scored.corpus
    else:
        rows = np.concatenate([np.arange(0), *cells])
        cell = np.repeat(np.arange(len(cells)), [len(own) for own in cells])
    if not len(rows):
        return None
    keys = np.arange(len(scored.scores))[:, None] * (cell.max() + 1) + cell
    if scored.folds is not None:
        keys = keys * (scored.folds.max() + 1) + scored.folds[:, rows]
    ranks = np.unique(scored.scores[:, rows], return_inverse=True)[1].reshape(keys.shape)
    step, ill = int(ranks.max()) + 1, scored.y[rows] == 1
    places, speaker = keys * step + ranks, np.broadcast_to(scored.speaker[rows], keys.shape)
    order = np.argsort(places[:, ~ill], axis=None)
    ranked, controls = places[:, ~ill].ravel()[order], speaker[:, ~ill].ravel()[order]
    own, floor = places[:, ill].ravel(), keys[:, ill].ravel() * step
    start, left, right, end = (
        ranked.searchsorted(at) for at in (floor, own, own + 1, floor + step)
    )
    if (start == end).all():  # As when each fold holds one speaker.
        return None if scored.folds is None else pair_auroc(replace(scored, folds=None), cells)
    patients, patient = np.unique(speaker[:, ill].ravel(), return_inverse=True)

    def summing(*terms: tuple[float, np.ndarray]) -> csr_array:
        factors = np.repeat(np.array([factor for factor, _ in terms], np.float32), len(patient))
        at = np.tile(patient, len(terms)), np.concatenate([place for _, place in terms])
        return csr_array((factors, at), shape=(len(patients), len(ranked) + 1))

    # From the running sum of the controls' weights to those under each patient; a tie counts half.
    wins, pairs = summing((0.5, left), (0.5, right), (-1, start)), summing((1, end), (-1, start))
    healthy, control = np.unique(controls, return_inverse=True)
    if len(healthy) <= _MOST_CONTROLS_FOR_A_TABLE:
        below = _running_sum(np.eye(len(healthy), dtype=np.float32), control)
        wins, pairs = wins @ below, pairs @ below

    def statistic(weights: np.ndarray) -> np.ndarray:
        theirs = (
            weights[healthy] if isinstance(wins, np.ndarray) else _running_sum(weights, controls)
        )
        won, played = (
            np.einsum("ij,ij->j", weights[patients], own @ theirs) for own in (wins, pairs)
        )
        return won / played

    return statistic


def two_classes(scored: Scored, first: int, second: int) -> list[tuple[np.ndarray, Scored]]:
    """Rank two of several classes against each other, by the score of each in turn."""
    rows = np.flatnonzero(np.isin(scored.y, [first, second]))
    own = scored[rows]
    return [
        (rows, replace(own, y=(own.y == label).astype(int), scores=own.scores[:, :, label]))
        for label in (first, second)
    ]


def macro_auroc(scored: Scored, cells: Cells = None) -> Statistic | None:
    """Make the mean AUROC over the pairs of classes that are present (Hand and Till, 2001)."""
    parts = []
    for pair in combinations(np.unique(scored.y).tolist(), 2):
        for rows, own in two_classes(scored, *pair):
            within = cells and [np.flatnonzero(np.isin(rows, cell)) for cell in cells]
            if statistic := pair_auroc(own, within):
                parts.append((np.unique(scored.speaker[rows]), statistic))
    if not parts:
        return None
    return lambda weights: np.mean([own(weights[speakers]) for speakers, own in parts], axis=0)


def average_precision(scored: Scored) -> Statistic:
    """Make the mean, over patients, of the precision at each one's score."""
    runs = []
    for scores in scored.scores:
        order = np.argsort(-scores)
        patients = order[scored.y[order] == 1]
        runs.append(
            [
                (scored.speaker[rows], (-scores[rows]).searchsorted(-scores[patients], "right"))
                for rows in (order, patients)
            ]
        )

    def of_run(weights: np.ndarray, reached: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        called, caught = (_running_sum(weights, rows).take(at, axis=0) for rows, at in reached)
        precision = caught / np.maximum(called, np.finfo(weights.dtype).tiny)
        of_patients = weights.take(reached[1][0], axis=0)
        return np.einsum("ij,ij->j", of_patients, precision) / of_patients.sum(axis=0)

    return lambda weights: np.mean([of_run(weights, reached) for reached in runs], axis=0)


def _running_sum(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the sums of the first 0, 1, 2... of these rows.

    ``np.cumsum`` adds one number at a time. Adding whole rows, block by block, is far faster.
    """
    side = math.isqrt(len(rows)) + 1
    sums = np.zeros((side * side, weights.shape[1]), weights.dtype)
    weights.take(rows, axis=0, out=sums[1 : len(rows) + 1], mode="clip")
    blocks = sums.reshape(side, side, -1)
    for step in range(1, side):
        blocks[:, step] += blocks[:, step - 1]
    blocks[1:] += np.cumsum(blocks[:-1, -1:], axis=0)
    return sums[: len(rows) + 1]
