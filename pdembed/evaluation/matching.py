"""AUROC among pairs of a patient and a control whom age, sex or task cannot tell apart."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored

MAX_AGE_GAP = 3


# Fewer patients or controls than this in all the pairs together make no finding.
FEWEST_MATCHED = 8


def age_alone(scored: Scored, age: np.ndarray) -> Scored:
    """Score the same rows by age, with no fit: older means patient."""
    return Scored.of(scored.y, age, scored.groups, corpus=scored.corpus, linear=True)[
        ~np.isnan(age)
    ]


def matched_columns(scored: Scored, meta: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, float]:
    """Measure the model, and age alone, among matched pairs.

    A pair is a patient's row and a control's row of one corpus and one sex, at most
    `MAX_AGE_GAP` whole years apart. A row without an age or a sex is in no pair. Pairs are so few
    that they are taken across folds too.
    """
    cells = list(_cells(scored.y, meta)) if len(scored) else []
    used = np.unique(np.concatenate([np.arange(0), *cells]))
    scored, cells = replace(scored[used], folds=None), [used.searchsorted(rows) for rows in cells]
    by_age = age_alone(scored, meta["age"].to_numpy(float)[used])
    return (
        bootstrap.estimate(scored, cells=cells).columns("auroc")
        | {"pairs": sum(int(scored.y[rows].sum() * (1 - scored.y[rows]).sum()) for rows in cells)}
        | {"speakers": min(len(np.unique(scored.groups[scored.y == label])) for label in (0, 1))}
        | bootstrap.estimate(by_age, cells=cells).columns("pair_age_auroc")
    )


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
