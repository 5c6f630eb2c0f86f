"""Read JSON Lines, JSON and Parquet, whose columns have names and need no header to be found."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from pdembed.corpora.cells import cell_text
from pdembed.corpora.limits import check_bytes, check_cells
from pdembed.errors import PdembedError

RECORDS = (".jsonl", ".ndjson", ".json", ".parquet")


def read_records(path: Path) -> pd.DataFrame:
    """Return the table as text, with "" for a blank. The index is the line's or row's number."""
    table = _parquet(path) if path.suffix.lower() == ".parquet" else _json(path)
    if table.empty:
        raise PdembedError(f"{path} is empty.")
    table = table.astype(object).map(cell_text).astype(object)
    return table[(table != "").any(axis=1)]


def _json(path: Path) -> pd.DataFrame:
    content = path.read_bytes()
    whole = content.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"[")
    rows: dict[int, Any] = {}
    for number, line in enumerate([content] if whole else content.splitlines(), 1):
        try:
            value = json.loads(line) if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise PdembedError(
                f"{path}: line {getattr(error, 'lineno', 1) + number - 1} is not JSON in UTF-8. "
                "Write one object on each line, or one list of objects."
            ) from error
        rows |= dict(enumerate(value, number)) if isinstance(value, list) else {number: value}
    if wrong := [number for number, row in rows.items() if not isinstance(row, dict)]:
        raise PdembedError(f'{path}: row {wrong[0]} is not an object such as {{"path": "a.wav"}}.')
    check_cells(path, len(rows), len({name for row in rows.values() for name in row}))
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object)


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as raw, parquet.ParquetFile(raw) as file:
            facts = file.metadata
            groups = (facts.row_group(number) for number in range(facts.num_row_groups))
            check_bytes(path, sum(group.total_byte_size for group in groups))
            check_cells(path, facts.num_rows, facts.num_columns)
            if any(column.path.endswith(".bytes") for column in file.schema):
                raise PdembedError(
                    f"{path} holds the audio itself, which pdembed reads only from files. Write "
                    "the recordings out, and list their paths."
                )
            table = file.read().to_pandas(integer_object_nulls=True)
    except pyarrow.ArrowException as error:
        raise PdembedError(f"{path} cannot be read as Parquet ({error}).") from error
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
