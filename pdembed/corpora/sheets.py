"""Read a table as text, as people save them."""

import csv
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd

from pdembed.corpora.cells import BLANKS, cell_text, word_of
from pdembed.corpora.limits import check_bytes, check_cells
from pdembed.corpora.problems import quoted
from pdembed.corpora.records import RECORDS, read_records
from pdembed.errors import PdembedError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS, *RECORDS)
#: Tables that people have and pdembed does not read, by the program that made them.
FOREIGN_TABLES = {
    suffix: program
    for program, suffixes in {
        "SPSS": ".sav .zsav",
        "Stata": ".dta",
        "SAS": ".sas7bdat .xpt",
        "R": ".rds .rdata .rda",
        "MATLAB": ".mat",
        "Numbers": ".numbers",
        "Word": ".doc .docx",
        "Praat": ".textgrid",
        "PDF": ".pdf",
        "XML": ".xml .eaf",
        "pickle": ".pkl .pickle",
        "Feather": ".feather .arrow",
        "compressed": ".gz .bz2 .xz",
    }.items()
    for suffix in suffixes.split()
}
HEADER_ROWS = 50

_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf-8", "cp1252"]  # What Excel writes, besides UTF-16 with a byte-order mark.
_CHUNK_ROWS = 500
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')


def read_sheet(
    path: Path,
    words: Mapping[str, str],
    *,
    sheet: str | int | None = None,
    usual_sheet: str | None = None,
) -> pd.DataFrame:
    """Read the table under the row that looks most like its header.

    ``words`` maps headers, spelt as `word_of` does, to the columns that they stand for. Of several
    sheets that list paths, none is chosen unless ``sheet`` or ``usual_sheet`` is given. Cells are
    text, with "" for a blank. The index is the row number that an editor shows.
    """
    if program := FOREIGN_TABLES.get(path.suffix.lower()):
        raise PdembedError(
            f"{path}: {program} files are not read. Export the table as CSV or .xlsx."
        )
    try:
        if not path.is_file():
            raise PdembedError(f"{path} is not a file.")
        check_bytes(path, path.stat().st_size)
        if path.suffix.lower() in RECORDS:
            return read_records(path)
        if path.suffix.lower() in WORKBOOKS:
            above, grid = _read_workbook(path, words, sheet, usual_sheet)
        else:
            above, grid = _read_text(path, words)
    except OSError as error:
        raise PdembedError(f"{path} cannot be read: {error.strerror or error}.") from error
    return _tidied(above, grid)


def _known(row: Sequence[object], words: Mapping[str, str]) -> set[str]:
    return {words[word] for word in map(word_of, row) if word in words}


def _header_at(rows: Sequence[Sequence[object]], words: Mapping[str, str]) -> tuple[int, int]:
    """Return how many columns the likeliest header names, and its place."""
    # With no known word it is the first full row, so that a message can show what that holds.
    scores = [len(_known(row, words)) for row in rows]
    merit = scores if any(scores) else [sum(cell != "" for cell in row) for row in rows]
    return max(scores), merit.index(max(merit))


def _read_text(path: Path, words: Mapping[str, str]) -> tuple[int, np.ndarray]:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=_ENCODINGS).unicode_markup
    if text is None or "\0" in text:
        raise PdembedError(f"{path} is not a text table. Save it as CSV (UTF-8) or as .xlsx.")
    if not text or text.isspace():
        raise PdembedError(f"{path} is empty.")
    lines = io.StringIO(text, newline=None)

    def rows(delimiter: str) -> Iterator[list[str]]:
        lines.seek(0)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)

    try:
        tops = {delimiter: list(islice(rows(delimiter), HEADER_ROWS)) for delimiter in _DELIMITERS}
        found = {delimiter: _header_at(top, words) for delimiter, top in tops.items()}
        delimiter = max(found, key=lambda d: (found[d][0], len(tops[d][found[d][1]])))
        above = found[delimiter][1]
        width = len(tops[delimiter][above])
        check_cells(path, text.count("\n") or text.count("\r"), width)
        table = islice(rows(delimiter), above, None)
        # In chunks: a million live lists would keep the garbage collector busy.
        chunks: list[np.ndarray] = []
        while chunk := list(islice(table, _CHUNK_ROWS)):
            first = above + 1 + len(chunks) * _CHUNK_ROWS
            _check_rows(path, chunk, first, width, delimiter)
            cells = [cell.strip(BLANKS) for row in chunk for cell in row]
            chunks.append(np.array(cells, object).reshape(len(chunk), width))
    except csv.Error as error:
        raise PdembedError(f"{path} is not a table ({error}). Is a quote unclosed?") from error
    return above, np.concatenate(chunks)


def _check_extent(path: Path) -> None:
    """Check the size that each sheet declares: the reader allocates every cell up to the last."""
    with ZipFile(path) as book:
        check_bytes(path, sum(part.file_size for part in book.infolist()))
        for name in book.namelist():
            with book.open(name) as part:
                if last := _LAST_CELL.search(part.read(4096)):
                    column = sum((c - 64) * 26**i for i, c in enumerate(reversed(last[1])))
                    check_cells(path, int(last[2]), column)


def _check_rows(path: Path, rows: list[list[str]], first: int, width: int, delimiter: str) -> None:
    """Make the rows as wide as the header, and refuse those that have lost their shape."""
    for number, row in enumerate(rows, first):
        if "\n" in "".join(row) and any(
            "\n" in cell and cell.partition("\n")[2].count(delimiter) >= width - 1 for cell in row
        ):
            raise PdembedError(
                f"{path}: a quote in row {number} is not closed, and swallows the next rows. "
                "Close it or delete it."
            )
        if len(row) != width:
            if any(map(cell_text, row[width:])):
                raise PdembedError(
                    f"{path}: row {number} has {len(row)} cells, and the header {width}. "
                    f"Put quotes around any value that holds {delimiter!r}."
                )
            row[:] = (row + [""] * width)[:width]


def _read_workbook(
    path: Path, words: Mapping[str, str], sheet: str | int | None, usual_sheet: str | None
) -> tuple[int, np.ndarray]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if is_zipfile(path):
            _check_extent(path)
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = names if sheet is None else _sheets_called(names, sheet)
            if not chosen:
                raise PdembedError(f"{path} has no sheet {sheet!r}. It has {quoted(names)}.")
            chosen = _sheets_called(chosen, usual_sheet) or chosen
            merged = path.suffix.lower() != ".ods"
            sheets = {n: book.get_sheet_by_name(n, load_merged_cells=merged) for n in chosen}
    except (CalamineError, BadZipFile, zlib.error) as error:
        raise PdembedError(
            f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV, "
            "without a password."
        ) from error
    cells = {name: each.to_python(skip_empty_area=False) for name, each in sheets.items()}
    found = {name: _header_at(rows[:HEADER_ROWS], words) for name, rows in cells.items() if rows}
    if not found:
        raise PdembedError(f"{path} is empty.")
    headers = {name: _known(cells[name][above], words) for name, (_, above) in found.items()}
    listings = [name for name, known in headers.items() if "path" in known and len(known) > 1]
    if len(listings) > 1 and usual_sheet is None:
        raise PdembedError(
            f"{path} lists recordings on each of the sheets {quoted(listings)}. Choose one, "
            f"as in sheet={listings[0]!r}."
        )
    name = max(listings or found, key=lambda name: found[name][0])
    above = found[name][1]
    grid = np.array([[cell_text(cell) for cell in row] for row in cells[name]], object)
    # A cell merged down several rows speaks for each of them.
    for (top, left), (bottom, _) in sheets[name].merged_cell_ranges or ():
        if above < top < len(grid) and left < grid.shape[1]:
            grid[top : bottom + 1, left] = grid[top, left]
    return above, grid[above:]


def _sheets_called(names: list[str], sheet: str | int | None) -> list[str]:
    if not isinstance(sheet, str):
        return [name for place, name in enumerate(names) if place == sheet]
    return [name for name in names if name.strip().casefold() == sheet.strip().casefold()]


def _tidied(above: int, grid: np.ndarray) -> pd.DataFrame:
    header, body = grid[0], grid[1:]
    filled = body != ""
    # Files that were joined end to end repeat their header.
    rows = filled.any(axis=1) & (body != header).any(axis=1)
    kept = (header != "") | filled.any(axis=0)
    # A first column of numbers with no name is the index that pandas and R write.
    kept[:1] &= any(header[:1]) or not all(cell.isdigit() for cell in body[rows, :1].flat)
    names = [header[place] or f"column {place + 1}" for place in np.flatnonzero(kept)]
    index = np.flatnonzero(rows) + above + 2
    return pd.DataFrame(body[np.ix_(rows, kept)], index, names, dtype=object)
