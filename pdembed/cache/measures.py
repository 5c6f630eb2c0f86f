"""Named acoustic measures in a cache: a table for each set, with a row for each vector's key."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from pdembed.cache import access
from pdembed.cache.columns import RawTable, hdf5_name, user_name, write_rows


def read_all_measures(path: Path) -> dict[str, pd.DataFrame]:
    """Return each stored set of measures, indexed by key."""

    def read(file: h5py.File) -> list[tuple[str, RawTable, str]]:
        sets = file.get("measures", {}).items()
        return [(user_name(name), RawTable(own), own.attrs["columns"]) for name, own in sets]

    raw = access.read(path, read)
    with access.decoding(path):
        return {
            name: table.decode().set_index("key").reindex(columns=json.loads(columns))
            for name, table, columns in raw
        }


def write_measures(file: h5py.File, name: str, table: pd.DataFrame) -> bool:
    """Add the rows whose keys are new to a set, and tell whether there were any."""
    place = f"measures/{hdf5_name(name)}"
    known = file[f"{place}/key"][()] if place in file else np.empty(0, np.int64)
    table = table[~table.index.isin(known) & ~table.index.duplicated()]
    if len(table) and place not in file:
        # A table leaves out a column that has no value, so the names are kept apart.
        file.create_group(place).attrs["columns"] = json.dumps(list(table.columns))
    return bool(len(table)) and write_rows(file[place], table.reset_index(names="key"))
