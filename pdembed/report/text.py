"""Tables for people: in a terminal, a notebook, a page or a spreadsheet."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MISSING = "n/a"
NOTE_BREAK = " | "
WIDTH = 100
_DIGITS = {"threshold": 4, "p_value": 3, "percent": 0, "positives": 1, "negatives": 1}
_WORDS = {"auroc": "AUROC", "fnr": "FNR", "brier": "Brier", "f1": "F1", "kl": "KL", "tcm": "TCM"}


def number(value: float, digits: int = 2) -> str:
    """Round a number for reading, without a negative zero."""
    return MISSING if pd.isna(value) else f"{value:z.{digits}f}"


def with_interval(value: float, low: float, high: float) -> str:
    """Write a value with its interval: ``0.76 (0.65 to 0.85)``."""
    return number(value) + (f" ({number(low)} to {number(high)})" if low < high else "")


def count(n: float, noun: str) -> str:
    """Write ``1 speaker`` or ``1,200 speakers``."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def heading(column: object) -> str:
    """Turn a column's name into words."""
    return " ".join(_WORDS.get(word, word) for word in str(column).split("_"))


def rows_with(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """Keep the rows that hold these values."""
    matches = [table[name].to_numpy() == value for name, value in wanted.items()]
    return table[np.all(matches, axis=0)]


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a table into text, without its index.

    ``x_low`` and ``x_high`` join ``x`` as its interval, and ``x_min`` and ``x_max`` become its
    range. Missing numbers read "n/a"; text columns and ranges that are wholly empty are dropped.
    """
    text = {}
    for name, values in table.items():
        stem, _, end = str(name).rpartition("_")
        if stem in table and end in ("low", "high", "max"):
            continue
        if stem in table and end == "min":
            spans = zip(values, table[f"{stem}_max"], strict=True)
            cells = ["" if pd.isna(a) else f"{number(a)} to {number(b)}" for a, b in spans]
            name = f"{stem}_range"
        elif f"{name}_low" in table:
            cells = list(map(with_interval, values, table[f"{name}_low"], table[f"{name}_high"]))
        else:
            cells = [_cell(value, str(name), values.dtype.kind in "iuf") for value in values]
        if any(cells) or table.empty:
            text[heading(name)] = cells
    return pd.DataFrame(text, dtype=object)


def with_footnotes(table: pd.DataFrame, marks: dict[str, str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the `readable` table with its ``note`` column as numbers, and the notes that are new.

    ``marks`` holds the notes that earlier tables have numbered, and gains this table's.
    """
    text, known = readable(table), len(marks)
    if "note" in text:
        text["note"] = [
            " ".join(
                marks.setdefault(note, f"[{len(marks) + 1}]")
                for note in cell.split(NOTE_BREAK)
                if note
            )
            for cell in text["note"]
        ]
    return text, [f"{mark} {note}" for note, mark in marks.items()][known:]


def _cell(value: Any, column: str, numeric: bool) -> str:
    if pd.isna(value):
        return MISSING if numeric else ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return number(value, next((n for end, n in _DIGITS.items() if column.endswith(end)), 2))
    return f"{value:,}" if numeric else str(value)


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table without its index. Text that a spreadsheet would run gains an apostrophe."""

    def defused(value: Any) -> Any:
        runs = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return f"'{value}" if runs else value

    safe = table.copy()
    for name, values in table.items():
        if values.dtype.kind == "O" and any(defused(own) is not own for own in values.unique()):
            safe[name] = values.astype(object).map(defused)
    safe.rename(columns=defused).to_csv(path, index=False)


class Shown(NamedTuple):
    """What a result prints: a title, sentences, and tables by their titles."""

    title: str
    sentences: Sequence[str]
    tables: Mapping[str, pd.DataFrame]


class Readable:
    """Gives a result its forms for the terminal and the notebook, from one `_shown`."""

    def _shown(self) -> Shown:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, sentences, tables = self._shown()
        blocks = [title]
        for name, table in tables.items():
            if len(table):
                text, notes = with_footnotes(table, {})
                lines = [name, _aligned(text), *(textwrap.fill(note, WIDTH) for note in notes)]
                blocks.append("\n".join(filter(None, lines)))
        bullets = [textwrap.fill(f"- {line}", WIDTH, subsequent_indent="  ") for line in sentences]
        return "\n\n".join([*blocks, "\n".join(bullets)]).rstrip()

    def _repr_html_(self) -> str:
        title, sentences, tables = self._shown()
        blocks = [f"<p><b>{html.escape(title)}</b></p>"]
        for name, table in tables.items():
            if len(table):
                blocks += [f"<p>{html.escape(name)}</p>", readable(table).to_html(index=False)]
        bullets = "".join(f"<li>{html.escape(line)}</li>" for line in sentences)
        return "".join([*blocks, f"<ul>{bullets}</ul>"])


def _aligned(table: pd.DataFrame) -> str:
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
