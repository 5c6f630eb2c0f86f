"""`matched_cohort`: a control of the same age and sex for each patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.tables import require_columns
from pdembed.errors import PdembedError, listing
from pdembed.evaluation.matching import MAX_AGE_GAP
from pdembed.heads.covariates import design
from pdembed.options import as_list, check_number
from pdembed.report.text import Readable, Shown, count, joined
from pdembed.studies.crossing import labelled

MOST_PAIRS = 25_000_000
_USUAL_TOLERANCE = 0.2  # Standard deviations.


@dataclass(frozen=True, repr=False, eq=False)
class Cohort(Readable):
    """The result of `matched_cohort`.

    Attributes
    ----------
    data : Embeddings
        The clips of the matched speakers, with a ``pair`` column.
    balance : DataFrame
        For each column, ``before`` and ``after`` matching: the means of patients and of controls,
        and ``smd``, their difference in standard deviations. Under 0.1 is usually called balanced.
    """

    data: Embeddings
    balance: pd.DataFrame
    _sentence: str

    def _shown(self) -> Shown:
        return Shown("Matched cohort", [self._sentence], {"Balance": self.balance})


def matched_cohort(
    data: Embeddings,
    on: str | Sequence[str] = ("age", "sex"),
    *,
    within: Mapping[str, float] | None = None,
) -> Cohort:
    """Pair patients with controls of their own corpus: as many pairs as possible, and the closest.

    Parameters
    ----------
    data : Embeddings
    on : str or list of str
        Categories must be equal, and numbers close. A speaker with a gap in one is left out.
    within : mapping, optional
        How far apart a number may be. By default 3 for ``age``, and otherwise 0.2 standard
        deviations.

    Returns
    -------
    Cohort
        With ``.data``, for any study, and ``.balance``.

    Raises
    ------
    PdembedError
        If no pair can be made.
    """
    data, on = labelled(data)[0], as_list(on)
    require_columns(data.meta, [*on, *(within or {})])
    # Of someone who became a patient between visits, only those visits count.
    data = data[data.y == pd.Series(data.y).groupby(data.groups).transform("max").to_numpy()]
    numbers = [name for name in on if data.meta[name].dtype.kind in "iuf"]
    rules = dict.fromkeys(["corpus", "label", *on], "first") | dict.fromkeys(numbers, "mean")
    people = data.meta.groupby(data.groups).agg(rules)
    tolerances = {
        name: MAX_AGE_GAP if name == "age" else _USUAL_TOLERANCE * people[name].std()
        for name in numbers
    }
    for name, given in (within or {}).items():
        check_number(f"within[{name!r}]", given, 0)
        tolerances[name] = given
    reach = np.array([np.nan_to_num(tolerances[name]) + 1e-9 for name in numbers])
    pairs: list[tuple[int, int]] = []
    for _, cell in people.dropna().groupby(
        [name for name in rules if name not in (*numbers, "label")]
    ):
        patients, controls = (cell[cell["label"] == label] for label in (1, 0))
        found = _closest(*(own[numbers].to_numpy(float) / reach for own in (patients, controls)))
        pairs += zip(patients.index[found[0]], controls.index[found[1]], strict=True)
    if not pairs:
        raise PdembedError(
            f"No patient and control of one corpus match in {listing(on)}. Widen within=, or "
            "match on less."
        )
    members = np.array(pairs, np.uint64).ravel()
    pair_of = pd.Series(range(len(members)), pd.Index(members)) // 2
    kept = data[np.isin(data.groups, pair_of.index)]
    columns, after = design(people, on), people.index.isin(pair_of.index)
    spread = np.sqrt(columns.groupby(people["label"]).var().mean())
    tables = []
    for name, rows in {"before": np.ones_like(after), "after": after}.items():
        means = (
            columns[rows]
            .groupby(people["label"])
            .mean()
            .reindex([1, 0])
            .set_axis(["patients", "controls"])
            .T
        )
        tables.append(
            means.assign(smd=(means["patients"] - means["controls"]) / spread)
            .reset_index(names="column")
            .assign(matching=name)
        )
    balance = pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
    n_patients = (people["label"] == 1).sum()
    sentence = (
        f"{count(len(pairs), 'pair')} match in {joined(on)}, of {count(n_patients, 'patient')} "
        f"and {count(len(people) - n_patients, 'control')}."
    )
    return Cohort(
        kept.assign(pair=pair_of[kept.groups].to_numpy()),
        balance[["column", "matching", "patients", "controls", "smd"]],
        sentence,
    )


def _closest(patients: np.ndarray, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows that differ by at most 1 in every column."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if len(patients) * len(controls) > MOST_PAIRS:
        raise PdembedError(
            f"{len(patients):,} patients and {len(controls):,} controls are past the limit of "
            f"{MOST_PAIRS:,} possible pairs. Match on another category too, such as the site."
        )
    gaps = cdist(*(np.pad(own, ((0, 0), (0, 1))) for own in (patients, controls)), "chebyshev")
    first, second = linear_sum_assignment(np.where(gaps <= 1, gaps**2, len(patients) + 1))
    close = gaps[first, second] <= 1
    return first[close], second[close]
