"""Read a CSV, TSV or Excel table as text, as people save them."""

import csv
import io
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from pdembed.corpora.cells import cell_text, word_of
from pdembed.corpora.problems import quoted
from pdembed.errors import PdembedError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
MAX_BYTES = 2 << 30
HEADER_ROWS = 50

_DELIMITERS = ",;\t|"


def read_sheet(
    path: Path,
    words: Collection[str],
    *,
    sheet: str | int | None = None,
    first_sheet: bool = False,
) -> pd.DataFrame:
    """Read the table whose header holds the most of ``words`` (spelt as `word_of` does).

    Cells are text, with "" for a blank. The index is the row number that an editor shows.
    Of several sheets with such a header, none is chosen unless ``sheet`` or ``first_sheet`` says.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise PdembedError(f"{path} is past the limit of {MAX_BYTES >> 30} GiB for a table.")
        if path.suffix.lower() in WORKBOOKS:
            header, body = _read_workbook(path, words, sheet, first_sheet)
        else:
            header, body = _read_text(path, words)
    except OSError as error:
        raise PdembedError(f"{path} cannot be read: {error.strerror or error}.") from error
    return _tidied(header, body)


def _header_at(rows: Sequence[Sequence[object]], words: Collection[str]) -> tuple[int, int]:
    """Return how many of the words the likeliest header holds, and its place."""
    scores = [len({word_of(cell) for cell in row}.intersection(words)) for row in rows]
    if not any(scores):  # then the first full row, so that a message can show what it holds
        widths = [sum(cell != "" for cell in row) for row in rows]
        return 0, widths.index(max(widths)) if widths else 0
    return max(scores), scores.index(max(scores))


def _read_text(path: Path, words: Collection[str]) -> tuple[list[str], pd.DataFrame]:
    from charset_normalizer import from_bytes

    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    if (best := decoded.best()) is None or "\0" in (text := str(best)):
        raise PdembedError(f"{path} is not a text table. Save it as CSV (UTF-8) or as .xlsx.")
    lines = io.StringIO(text, newline=None)

    def top(delimiter: str) -> list[list[str]]:
        lines.seek(0)
        return list(
            islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), HEADER_ROWS)
        )

    try:
        tops = {delimiter: top(delimiter) for delimiter in _DELIMITERS}
        if not any(tops[","]):
            raise PdembedError(f"{path} is empty.")
        found = {delimiter: _header_at(rows, words) for delimiter, rows in tops.items()}
        delimiter = max(found, key=lambda d: (found[d][0], len(tops[d][found[d][1]])))
        lines.seek(0)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        header, *rows = islice(reader, found[delimiter][1], None)
    except csv.Error as error:
        raise PdembedError(
            f"{path} is not a table ({error}). Look for an unclosed quote."
        ) from error
    first = found[delimiter][1] + 2
    for number, row in enumerate(rows, first):
        if len(row) > len(header) and any(map(cell_text, row[len(header) :])):
            raise PdembedError(
                f"{path}: row {number} has {len(row)} cells, and the header {len(header)}. "
                f"Put quotes around any value that holds {delimiter!r}."
            )
        if len(row) != len(header):
            row[:] = (row + [""] * len(header))[: len(header)]
    index = pd.RangeIndex(first, first + len(rows))
    return header, pd.DataFrame(rows, index, range(len(header)), dtype=object)


def _read_workbook(
    path: Path, words: Collection[str], sheet: str | int | None, first_sheet: bool
) -> tuple[list[str], pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = [n for i, n in enumerate(names) if sheet in (None, i) or _same(n, sheet)]
            if not chosen:
                raise PdembedError(f"{path} has no sheet {sheet!r}. It has {quoted(names)}.")
            merged = path.suffix.lower() != ".ods"
            sheets = {n: book.get_sheet_by_name(n, load_merged_cells=merged) for n in chosen}
    except CalamineError as error:
        raise PdembedError(
            f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV, "
            "without a password."
        ) from error
    cells = {name: each.to_python(skip_empty_area=False) for name, each in sheets.items()}
    found = {name: _header_at(rows[:HEADER_ROWS], words) for name, rows in cells.items() if rows}
    if not found:
        raise PdembedError(f"{path} is empty.")
    most = max(score for score, _ in found.values())
    name, *rivals = [name for name, (score, _) in found.items() if score == most]
    if rivals and most and not first_sheet:
        raise PdembedError(
            f"{path} has a table on each of the sheets {quoted([name, *rivals])}. Choose one, "
            f"as in sheet={name!r}."
        )
    grid = np.array([[cell_text(cell) for cell in row] for row in cells[name]], object)
    # A cell merged down several rows speaks for each of them.
    for (top, left), (bottom, _) in sheets[name].merged_cell_ranges or ():
        if found[name][1] < top < len(grid) and left < grid.shape[1]:
            grid[top : bottom + 1, left] = grid[top, left]
    below = found[name][1] + 1
    index = pd.RangeIndex(below + 1, len(grid) + 1)
    return list(grid[below - 1]), pd.DataFrame(grid[below:], index, dtype=object)


def _same(name: str, sheet: str | int | None) -> bool:
    return name.strip().casefold() == str(sheet).strip().casefold() and isinstance(sheet, str)


def _tidied(header: list[str], body: pd.DataFrame) -> pd.DataFrame:
    names = [cell_text(name) for name in header]
    grid = np.frompyfunc(cell_text, 1, 1)(body.to_numpy())
    filled = grid != ""
    # Files that were joined end to end repeat their header.
    rows = filled.any(axis=1) & (grid != np.array(names, object)).any(axis=1)
    # A first column with no name is the row number that pandas and R write.
    kept = [i for i, name in enumerate(names) if name or (i and filled[:, i].any())]
    columns = [names[i] or f"column {i + 1}" for i in kept]
    return pd.DataFrame(grid[rows][:, kept], body.index[rows], columns, dtype=object)
