"""Named acoustic measures in a cache: a table for each set, with a row for each vector's key."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from pdembed.cache import access
from pdembed.cache.columns import RawTable, hdf5_name, user_name, write_rows


def read_all_measures(path: Path) -> dict[str, pd.DataFrame]:
    """Return each stored set of measures, indexed by key."""

    def read(file: h5py.File) -> dict[str, RawTable]:
        return {user_name(name): RawTable(own) for name, own in file.get("measures", {}).items()}

    raw = access.read(path, read)
    with access.decoding(path):
        return {name: table.decode().set_index("key") for name, table in raw.items()}


def write_measures(file: h5py.File, name: str, table: pd.DataFrame) -> bool:
    """Add the rows whose keys are new to a set, and tell whether there were any."""
    place = f"measures/{hdf5_name(name)}"
    known = file[f"{place}/key"][()] if place in file else np.empty(0, np.int64)
    table = table[~table.index.isin(known) & ~table.index.duplicated()]
    if len(table) and place not in file:
        file.create_group(place, track_order=True)
    return bool(len(table)) and write_rows(file[place], table.reset_index(names="key"))
