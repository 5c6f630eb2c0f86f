"""The files that a reader leaves out, which `extract` lists in ``skipped``."""

from collections.abc import Iterable
from typing import Any, Self

import pandas as pd

SKIPPED_COLUMNS = ("path", "reason", "corpus", "speaker", "task", "label")


class LeftOut(list[dict[str, Any]]):
    """Rows of `SKIPPED_COLUMNS`. They travel with a table, as its ``attrs["skipped"]``."""

    def add(self, paths: Iterable[object], reason: str) -> None:
        """Note files of which nothing else is known."""
        self.extend({"path": str(path), "reason": reason} for path in paths)

    def drop(self, table: pd.DataFrame, rows: Any, reason: str) -> pd.DataFrame:
        """Note the rows in a mask, and return the others."""
        records = table[rows].filter(SKIPPED_COLUMNS).to_dict("records")
        self.extend({str(k): v for k, v in own.items()} | {"reason": reason} for own in records)
        return table[~rows]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self, columns=list(SKIPPED_COLUMNS)).astype({"label": float})

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # pandas copies attrs at every step.
