"""`Outcome`: the column that a model predicts, and its kind."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pdembed.corpora.cells import cell_text, word_of
from pdembed.corpora.values import LABEL_WORDS
from pdembed.embeddings.tables import require_columns
from pdembed.errors import PdembedError, listing

MOST_CLASSES = 20


@dataclass(frozen=True)
class Outcome:
    """A column that holds two classes, several, or (without ``classes``) a number.

    Of two classes, the second is the one to detect.
    """

    column: str = "label"
    classes: tuple[Any, ...] = (0, 1)

    @classmethod
    def of(cls, meta: pd.DataFrame, column: str, *, numeric: bool = False) -> "Outcome":
        """Find the classes that a column holds, with the controls' first if they can be told."""
        require_columns(meta, [column])
        if numeric or column == "label":
            return cls(column, () if numeric else (0, 1))
        found = sorted(meta[column].dropna().unique().tolist(), key=_controls_first)
        if not 2 <= len(found) <= MOST_CLASSES:
            raise PdembedError(
                f"outcome={column!r} has {len(found):,} different values ({listing(found)}), but a "
                f"classifier needs 2 to {MOST_CLASSES}. For a number, use HeadRegressor."
            )
        spellings = pd.Series(found).groupby([cell_text(own).casefold() for own in found]).agg(list)
        if twice := next((own for own in spellings if len(own) > 1), None):
            raise PdembedError(f"The column {column!r} spells one class as {listing(twice)}.")
        return cls(column, tuple(found))

    @property
    def kind(self) -> str:
        return "number" if not self.classes else "two" if len(self.classes) == 2 else "several"

    def values(self, meta: pd.DataFrame) -> np.ndarray:
        """Return each row's number, or the index of its class; NaN where there is none."""
        require_columns(meta, [self.column])
        column = meta[self.column]
        if self.classes and self.column != "label":
            values = pd.Index(self.classes).get_indexer(pd.Index(column)).astype(float)
            values[values < 0] = np.nan
            expected = f"one of the classes {listing(self.classes, MOST_CLASSES)}"
        else:
            values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
            expected = "a number"
        if (wrong := ~np.isfinite(values) & column.notna().to_numpy()).any():
            raise PdembedError(
                f"The column {self.column!r} holds {listing(map(repr, column[wrong].unique()))} in "
                f"rows {listing(np.flatnonzero(wrong))}, which is not {expected}."
            )
        return values


def _controls_first(value: Any) -> tuple[Any, ...]:
    number = isinstance(value, int | float)
    return not number and LABEL_WORDS.get(word_of(value)) != 0, not number, value
