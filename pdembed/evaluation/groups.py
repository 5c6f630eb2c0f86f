"""Groups of clips, such as sexes or sites, and how often each one's patients are missed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pdembed.embeddings.tables import in_row_order
from pdembed.errors import PdembedError, listing
from pdembed.evaluation.estimates import Estimate
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.metrics import SENSITIVITY
from pdembed.evaluation.scored import Scored

SEXES = {"F": "female", "M": "male"}
MAX_GROUPS = 200
_MOST_NUMBERS, _BANDS = 12, 3


@dataclass(frozen=True, eq=False)
class Groups:
    """Each clip's index into ``names``, or -1 where its ``column`` has no value."""

    column: str
    names: tuple[Any, ...]
    codes: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, by: Any) -> "Groups":
        """Group by a column, or by a value for each clip. Many numbers become three bands."""
        if isinstance(by, str) and by not in table:
            raise PdembedError(
                f"There is no column {by!r} to group by. The columns are "
                f"{listing(table.columns, 40)}."
            )
        values = (
            table[by]
            if isinstance(by, str)
            else pd.Series(in_row_order(by, len(table), "the groups"))
        )
        if isinstance(by, str) and by == "sex":
            return cls(
                by, tuple(SEXES), pd.Index(list(SEXES)).get_indexer(pd.Index(values, dtype=object))
            )
        if isinstance(by, str) and values.dtype.kind in "iuf" and values.nunique() > _MOST_NUMBERS:
            values = _banded(values)
        codes, names = pd.factorize(values, sort=True)
        if len(values) != len(table) or len(names) > MAX_GROUPS:
            raise PdembedError(
                f"Groups need a value for each of the {len(table):,} clips and at most "
                f"{MAX_GROUPS} different ones, but {values.name!r} has {len(values):,} and "
                f"{len(names):,}. pd.cut makes bands of a number."
            )
        return cls(str(values.name or "group"), tuple(names), codes)

    def __getitem__(self, rows: np.ndarray) -> "Groups":
        return replace(self, codes=self.codes[rows])

    @property
    def words(self) -> list[str]:
        """The groups' names as tables spell them."""
        return [SEXES[name] if self.column == "sex" else str(name) for name in self.names]

    def masks(self) -> dict[Any, np.ndarray]:
        """Mark the rows of each group that has any, and then those without a value."""
        masks = {name: self.codes == code for code, name in enumerate(self.names)}
        return {
            name: own for name, own in (masks | {"missing": self.codes < 0}).items() if own.any()
        }

    def with_patients(self, y: np.ndarray) -> list[int]:
        return np.unique(self.codes[(y == 1) & (self.codes >= 0)]).tolist()

    def why_no_gap(self, y: np.ndarray) -> str:
        """Say why no two groups' patients can be compared; nothing if they can."""
        if (self.codes < 0).all():
            return f"no speaker's {self.column} is known"
        if len(present := self.with_patients(y)) > 1:
            return ""
        if self.column != "sex":
            return f"fewer than two groups of {self.column} have a patient"
        return (
            f"there is no {' or '.join(w for n, w in enumerate(self.words) if n not in present)} "
            "patient"
        )

    def spans(self, rates: np.ndarray) -> np.ndarray:
        """Turn the groups' rates, on the last axis, into first minus second, or their range."""
        if len(self.names) == 2:
            return rates[..., 0] - rates[..., 1]
        known = (
            rates[..., ~np.isnan(rates).reshape(-1, rates.shape[-1]).all(axis=0)]
            if rates.size
            else rates
        )
        return np.ptp(known, axis=-1) if known.shape[-1] > 1 else np.full(rates.shape[:-1], np.nan)


def _banded(values: pd.Series) -> pd.Series:
    band = pd.qcut(values, _BANDS, labels=False, duplicates="drop")
    ends = values.groupby(band).agg(["min", "max"]).to_numpy()
    names = [f"{low:.3g} to {high:.3g}" for low, high in ends]
    return pd.Series(
        pd.Categorical.from_codes(band.fillna(-1).astype(int), pd.Index(names)), name=values.name
    )


def fnr_columns(scored: Scored, groups: Groups, bootstrap: Bootstrap) -> dict[str, float]:
    """Return each group's false-negative rate and ``fnr_difference``, with intervals.

    Of two groups the difference is the first minus the second: for sex, female minus male. Of more
    it is the highest minus the lowest, with an interval that allows for that choice.
    """
    codes = groups.codes[: len(scored)]
    patients = [scored[(codes == code) & (scored.y == 1)] for code in range(len(groups.names))]
    rates = [bootstrap.estimate(own, SENSITIVITY).complement() for own in patients]
    present, difference = np.flatnonzero(~np.isnan(rates)), Estimate()
    if len(present) > 1:
        first, second = (
            (0, 1) if len(rates) == 2 else present[np.argsort(np.take(rates, present))[[-1, 0]]]
        )
        difference = bootstrap.gap(patients[second], patients[first], SENSITIVITY)
        if len(present) > 2:
            wide = difference.widened(len(present) * (len(present) - 1) // 2)
            difference = Estimate(wide, max(wide.low, -1), min(wide.high, 1))
    columns: dict[str, float] = {}
    for name, rate in zip([*groups.words, "difference"], [*rates, difference], strict=True):
        columns |= rate.columns(f"fnr_{name}")
    return columns


def fnr_differences(scored: Scored, groups: Groups) -> np.ndarray:
    """Return each run's ``fnr_difference``."""
    if not len(scored) or groups.why_no_gap(scored.y):
        return np.array([np.nan])
    missed = np.full((len(scored.scores), len(groups.names)), np.nan)
    for code in groups.with_patients(scored.y):
        missed[:, code] = 1 - scored.positive[:, (scored.y == 1) & (groups.codes == code)].mean(
            axis=1
        )
    return groups.spans(missed)
