"""The largest table that is read."""

from pathlib import Path

from pdembed.errors import PdembedError

MAX_BYTES = 1 << 30
MAX_COLUMNS = 16_384
MAX_CELLS = 200_000_000


def check_bytes(path: Path, size: int) -> None:
    """Refuse a table that takes this many bytes once it is unpacked."""
    if size > MAX_BYTES:
        raise PdembedError(
            f"{path} holds {size / 2**30:,.1f} GiB unpacked, past the limit of 1 GiB for a table."
        )


def check_cells(path: Path, rows: int, columns: int) -> None:
    """Refuse a table with too many cells."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise PdembedError(
            f"{path} spans {rows:,} rows and {columns:,} columns, past the limit of {MAX_CELLS:,} "
            f"cells and {MAX_COLUMNS:,} columns. Delete any stray cells far from the table."
        )
