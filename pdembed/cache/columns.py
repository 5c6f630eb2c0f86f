"""A DataFrame as an HDF5 group with a dataset per column, which grows and changes in place."""

from collections.abc import Collection
from urllib.parse import quote, unquote

import h5py
import numpy as np
import pandas as pd

# Fixed-width text reads many times faster than HDF5's variable-length kind, but pads every row.
_WIDEST_FIXED_TEXT = 512
_CHUNK_ROWS = 512


def hdf5_name(text: str) -> str:
    """Escape a user's text so that HDF5 does not read it as a path."""
    return quote(text, safe=" ", errors="surrogatepass").replace(".", "%2E") or "%"


def user_name(name: str) -> str:
    """Undo `hdf5_name`."""
    return "" if name == "%" else unquote(name, errors="surrogatepass")


def table_length(group: h5py.Group) -> int:
    return int(group.attrs.get("length", 0))


class RawTable:
    """A table's columns as they are stored, apart from those named.

    Decoding takes far longer than reading, so a reader leaves it until the file is closed. A read
    that a commit overtakes starts again, and a slow one would never end while a writer runs.
    """

    def __init__(self, group: h5py.Group, without: Collection[str] = ()) -> None:
        self._length = table_length(group)
        self._columns = {name: group[name][()] for name in group if name not in without}

    def decode(self) -> pd.DataFrame:
        """Turn the columns into a DataFrame, letting go of each in turn. Call it once."""
        names = list(self._columns)
        columns = {user_name(name): _decode(self._columns.pop(name)) for name in names}
        return pd.DataFrame(columns, index=pd.RangeIndex(self._length), copy=False)


def write_rows(group: h5py.Group, table: pd.DataFrame, positions: np.ndarray | None = None) -> bool:
    """Put each row at its position, or at the end for -1, and tell whether anything changed.

    A stored column that ``table`` lacks keeps its values, and is missing in new rows.
    """
    if not len(table):
        return False
    old_length = table_length(group)
    positions = np.full(len(table), -1) if positions is None else positions.copy()
    new = positions < 0
    length = old_length + int(new.sum())
    positions[new] = np.arange(old_length, length)
    given = {hdf5_name(str(name)): values for name, values in table.items()}
    changed = bool(new.any())
    if changed:
        group.attrs.modify("length", length)
        for name in set(group) - set(given):
            gaps = pd.Series(np.nan, index=range(length - old_length))
            _write_column(group, name, gaps, positions[new], length)
    for name, values in given.items():
        if name in group or values.notna().any():
            changed |= _write_column(group, name, values, positions, length)
    return changed


def _write_column(
    group: h5py.Group, name: str, values: pd.Series, positions: np.ndarray, length: int
) -> bool:
    dataset = group.get(name)
    holds_text = dataset is not None and dataset.dtype.kind in "SO"
    encoded = np.zeros(len(values), "S1") if holds_text and values.isna().all() else _encode(values)
    if dataset is None or not _fits(encoded, dataset.dtype):
        whole = np.full(length, np.nan, object)
        if dataset is not None:
            whole[: len(dataset)] = _decode(dataset[()])
        whole[positions] = values.to_numpy(object)
        encoded, positions = _encode(pd.Series(whole)), np.arange(length)
    if dataset is None or not _fits(encoded, dataset.dtype):
        group.pop(name, None)
        _create_column(group, name, encoded)
        return True
    dataset.resize((length,))
    low, high = positions.min(), positions.max() + 1
    span = dataset[low:high]
    stored = span[positions - low]
    if np.array_equal(stored, encoded, equal_nan=stored.dtype.kind == "f"):
        return False
    span[positions - low] = encoded
    dataset[low:high] = span
    return True


def _create_column(group: h5py.Group, name: str, values: np.ndarray) -> None:
    dtype = values.dtype
    if dtype.kind in "SO":
        width = 1 << (dtype.itemsize - 1).bit_length()  # Leave room for longer values.
        dtype = h5py.string_dtype(length=width if dtype.kind == "S" else None)
    group.create_dataset(
        name,
        data=values.astype(dtype),
        maxshape=(None,),
        chunks=(_CHUNK_ROWS,),
        fletcher32=dtype.kind != "O",
    )


def _fits(values: np.ndarray, dtype: np.dtype) -> bool:
    if dtype.kind in "SO":
        return values.dtype.kind in "SO" and np.can_cast(values.dtype, dtype)
    return values.dtype == dtype or (values.dtype.kind, dtype.kind) == ("i", "f")


def _encode(values: pd.Series) -> np.ndarray:
    """Give numbers as they are and all else as UTF-8, with NaN or no bytes for a gap."""
    if values.isna().all():
        return np.full(len(values), np.nan)
    values = values.infer_objects()
    if values.dtype.kind in "biuf":
        exact = {"b": bool, "i": np.int64, "u": np.int64}.get(values.dtype.kind)
        if exact and not values.hasnans:
            return values.to_numpy(exact)
        return values.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(values)
    texts = [str(value).replace("\0", "").encode(errors="surrogatepass") for value in distinct]
    fixed = max(map(len, texts), default=0) <= _WIDEST_FIXED_TEXT
    return np.array([*texts, b""], bytes if fixed else object)[codes]


def _decode(stored: np.ndarray) -> np.ndarray:
    if stored.dtype.kind not in "SO":
        return stored
    # Decoding each distinct value once also lets equal rows share one string.
    codes, distinct = pd.factorize(stored.astype(object))
    texts = [value.decode(errors="surrogatepass") or np.nan for value in distinct.tolist()]
    return np.array(texts, object)[codes]
