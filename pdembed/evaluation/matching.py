"""AUROC among pairs of a patient and a control whom age, sex or task cannot tell apart."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pdembed.evaluation.intervals import Bootstrap, Estimate
from pdembed.evaluation.scored import Scored

MAX_AGE_GAP = 3


def matched_auroc(scored: Scored, meta: pd.DataFrame, bootstrap: Bootstrap) -> tuple[Estimate, int]:
    """Return the AUROC among matched pairs, and the number of pairs.

    A pair is a patient's row and a control's row of one corpus and one sex, at most
    `MAX_AGE_GAP` whole years apart. A row without an age or a sex is in no pair.
    """
    cells = list(_cells(scored.y, meta))
    if not cells:
        return Estimate(), 0
    used = np.unique(np.concatenate(cells))
    scored, cells = scored[used], [used.searchsorted(rows) for rows in cells]

    n_pairs = sum(int(scored.y[rows].sum() * (1 - scored.y[rows]).sum()) for rows in cells)
    return bootstrap.estimate(scored, cells=cells), n_pairs


def same_task(meta: pd.DataFrame) -> list[np.ndarray]:
    """Return the rows of each task of each corpus: the cells of an AUROC that task cannot raise."""
    return [np.asarray(rows) for rows in meta.groupby(["corpus", "task"]).indices.values()]


def _cells(y: np.ndarray, meta: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield the rows of the patients of one age, with those of the controls who match them."""
    ages = np.floor(meta["age"].to_numpy(float))
    for rows in meta.groupby(["corpus", "sex"]).indices.values():
        patients, controls = (np.asarray(rows)[y[rows] == label] for label in (1, 0))
        for age in np.unique(ages[patients]):
            matches = controls[np.abs(ages[controls] - age) <= MAX_AGE_GAP]
            if len(matches):
                yield np.append(patients[ages[patients] == age], matches)
