"""Gather all that is wrong with a table into one message."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pdembed.errors import PdembedError, listing


def quoted(values: Iterable[object]) -> str:
    """List values for a message, with their blanks showing and long ones cut short."""
    return listing(repr(str(value)[:120]) for value in values)


class Problems:
    """The faults of one table, whose rows are named as its user sees them."""

    def __init__(self, source: str, rows: pd.Index, naming: str = "") -> None:
        self.source = source
        self.rows = rows
        self.naming = naming  # a format for the parts of a MultiIndex
        self.found: list[str] = []

    def add(self, what: str, where: np.ndarray | pd.Series, advice: str) -> None:
        """Note a fault of the rows in the mask ``where``, if there are any."""
        rows = self.rows[np.asarray(where, bool)]
        if len(rows):
            names = (self.naming.format(*row) for row in rows) if self.naming else rows
            self.found.append(f"{what} in row{'s' * (len(rows) > 1)} {listing(names)}. {advice}")

    def raise_any(self) -> None:
        """Raise one error for all the faults so far."""
        if len(self.found) == 1:
            raise PdembedError(f"{self.source}: {self.found[0]}")
        if self.found:
            lines = "".join(f"\n- {fault}" for fault in self.found)
            raise PdembedError(f"{self.source} has {len(self.found)} problems:{lines}")
