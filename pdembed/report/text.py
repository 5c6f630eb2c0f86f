"""Tables for people: in a terminal, a notebook, a page or a spreadsheet."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pdembed.errors import listing

MISSING = "n/a"
NOTE_BREAK = " | "
WIDTH = 100
_DIGITS = {
    "threshold": 4,
    "p_value": 3,
    "percent": 0,
    "positives": 1,
    "negatives": 1,
    "age": 1,
    "age_sd": 1,
}
_WORDS = (
    {"auroc": "AUROC", "fnr": "FNR", "brier": "Brier", "f1": "F1", "kl": "KL", "tcm": "TCM"}
    | {word: word.upper() for word in ("mae", "ppv", "npv", "icc", "sd", "smd")}
    | {"spearman": "rank correlation"}
)
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


def number(value: float, digits: int = 2) -> str:
    """Round a number for reading, without a negative zero."""
    return MISSING if pd.isna(value) else f"{value:z.{digits}f}"


def with_interval(value: float, low: float, high: float) -> str:
    """Write a value with its interval: ``0.76 (0.65 to 0.85)``."""
    return number(value) + (f" ({number(low)} to {number(high)})" if low < high else "")


def count(n: Any, noun: str) -> str:
    """Write ``1 speaker`` or ``1,200 speakers``."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def joined(names: Sequence[object], word: str = "and") -> str:
    """Write ``a, b and c``."""
    return f"{', '.join(map(str, names[:-1]))} {word} {names[-1]}".removeprefix(f" {word} ")


def heading(column: object) -> str:
    """Turn a column's name into words."""
    return " ".join(_WORDS.get(word, word) for word in str(column).split("_"))


def rows_with(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """Keep the rows that hold these values."""
    matches = [table[name].to_numpy() == value for name, value in wanted.items()]
    return table[np.all(matches, axis=0)]


def pick(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Keep those of the named columns that a table has, each with its interval."""
    return table.filter([name + end for name in names for end in ("", "_low", "_high")])


def _blank_rows(table: pd.DataFrame) -> np.ndarray:
    """Mark the rows in which every estimate is missing."""
    estimates = [name for name in table if f"{name}_low" in table or f"{name}_min" in table]
    described = "age_sd" in table  # Participants are worth listing without their ages.
    return table[estimates].isna().all(axis=1).to_numpy() & bool(estimates) & (not described)


def has_results(table: pd.DataFrame) -> bool:
    """Tell whether a table has a row that is more than "n/a"."""
    return not _blank_rows(table).all()


def readable(table: pd.DataFrame, *, only_results: bool = False) -> pd.DataFrame:
    """Turn a table into text, without its index.

    ``x_low`` and ``x_high`` join ``x`` as its interval, and ``x_min`` and ``x_max`` become its
    range. Missing numbers read "n/a"; text columns and ranges that are wholly empty are dropped,
    and with ``only_results`` so are the rows and columns that hold nothing but "n/a".
    """
    table = table[~_blank_rows(table)] if only_results else table
    text = {}
    for name, values in table.items():
        stem, _, end = str(name).rpartition("_")
        if stem in table and end in ("low", "high", "max"):
            continue
        if stem in table and end == "min":
            digits = 0 if stem == "age" else 2
            spans = zip(values, table[f"{stem}_max"], strict=True)
            cells = [
                "" if pd.isna(a) else f"{number(a, digits)} to {number(b, digits)}"
                for a, b in spans
            ]
            name = f"{stem}_range"
        elif f"{name}_low" in table:
            cells = list(map(with_interval, values, table[f"{name}_low"], table[f"{name}_high"]))
        else:
            cells = [_cell(value, str(name), values.dtype.kind in "iuf") for value in values]
        if set(cells) - {"", MISSING if only_results else ""} or table.empty:
            text[heading(name)] = cells
    return pd.DataFrame(text, dtype=object)


def with_footnotes(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the `readable` results with their ``note`` column as numbers, and the notes.

    The reasons why rows were dropped follow without a number.
    """
    text = readable(table, only_results=True)
    marks: dict[str, Any] = {}
    if "note" in text:
        text["note"] = [
            " ".join(
                marks.setdefault(note, f"[{len(marks) + 1}]")
                for note in cell.split(NOTE_BREAK)
                if note
            )
            for cell in text["note"]
        ]
    dropped: dict[str, list[Any]] = {}
    if "note" in table:
        rows = table[_blank_rows(table)].dropna(subset="note")
        label = next((n for n in rows if n != "head" and rows[n].dtype.kind == "O"), "note")
        for name, cell in zip(rows[label], rows["note"], strict=True):
            for note in cell.split(NOTE_BREAK):
                if note and note not in marks:
                    dropped.setdefault(note, []).append(name)
    return text, [f"{mark} {note}" for note, mark in marks.items()] + [
        f"Not shown ({listing(dict.fromkeys(names))}): {why}" for why, names in dropped.items()
    ]


def as_latex(table: pd.DataFrame, caption: str) -> str:
    """Write the `readable` results as a LaTeX table, which needs the booktabs package."""

    def line(cells: Any) -> str:
        return " & ".join(
            " ".join(str(cell).split()).translate(str.maketrans(_LATEX)) for cell in cells
        )

    text = readable(table.drop(columns="note", errors="ignore"), only_results=True)
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{line([caption])}}}",
        rf"\begin{{tabular}}{{{'l' * text.shape[1]}}}",
        r"\toprule",
        rf"{line(text.columns)} \\",
        r"\midrule",
        *(rf"{line(row)} \\" for row in text.to_numpy()),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _cell(value: Any, column: str, numeric: bool) -> str:
    if pd.isna(value):
        return MISSING if numeric else ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if column.endswith("p_value") and value < 0.001:
        return "<0.001"
    if isinstance(value, float):
        return number(value, next((n for end, n in _DIGITS.items() if column.endswith(end)), 2))
    return f"{value:,}" if numeric else str(value)


def write_csv(table: pd.DataFrame, path: Any) -> None:
    """Write a table without its index. Text that a spreadsheet would run gains an apostrophe."""

    def defused(value: Any) -> Any:
        runs = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return f"'{value}" if runs else value

    safe = table.copy()
    for name, values in table.items():
        if values.dtype.kind == "O" and any(defused(own) is not own for own in values.unique()):
            safe[name] = values.astype(object).map(defused)
    safe.rename(columns=defused).to_csv(path, index=False, lineterminator="\n")


class Shown(NamedTuple):
    """What a result prints: a title, sentences, tables by their titles, and notes."""

    title: str
    sentences: Sequence[str]
    tables: Mapping[str, pd.DataFrame]
    notes: Sequence[str] = ()


class Readable:
    """Gives a result its forms for the terminal and the notebook, from one `_shown`."""

    def _shown(self) -> Shown:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, sentences, tables, notes = self._shown()
        bullets = (textwrap.fill(f"- {line}", WIDTH, subsequent_indent="  ") for line in sentences)
        blocks = [title, "\n".join(bullets)]
        for name, table in tables.items():
            if has_results(table):
                blocks.append(f"{name}\n{_aligned(readable(table, only_results=True))}".strip())
        blocks.append("\n".join(textwrap.fill(f"Note: {note}", WIDTH) for note in notes))
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        title, sentences, tables, notes = self._shown()
        bullets = "".join(f"<li>{html.escape(line)}</li>" for line in sentences)
        blocks = [f"<p><b>{html.escape(title)}</b></p><ul>{bullets}</ul>"]
        for name, table in tables.items():
            if has_results(table):
                blocks += [
                    f"<p>{html.escape(name)}</p>",
                    readable(table, only_results=True).to_html(index=False),
                ]
        return "".join([*blocks, *(f"<p>Note: {html.escape(note)}</p>" for note in notes)])


def _aligned(table: pd.DataFrame) -> str:
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
