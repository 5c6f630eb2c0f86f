"""The cache's matrices: appended by a writer, and read lazily with no file held open."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pdembed.backbone.identity import STATS, BackboneIdentity
from pdembed.cache import access
from pdembed.embeddings.dataset import AUDIO_FEATURES
from pdembed.embeddings.memory import RowMemory
from pdembed.embeddings.vectors import layer_name
from pdembed.errors import CacheError

REMEMBERED_BYTES = 3 << 29
_CHUNK_ROWS = 16
_ROWS_PER_SLICE = 1024


def layer_bits(layers: Iterable[int]) -> int:
    """Pack layer numbers into the bit mask that each stored vector carries."""
    return sum(1 << layer for layer in set(layers))


def layers_in(bits: int) -> list[int]:
    """Undo `layer_bits`."""
    return [layer for layer in range(63) if int(bits) >> layer & 1]


def matrix_names(bits: int) -> set[str]:
    """Name the matrices that hold a vector with these layers."""
    return {layer_name(layer, stat) for layer in layers_in(bits) for stat in STATS} | {
        *AUDIO_FEATURES
    }


def append_matrices(file: h5py.File, start: int, matrices: Mapping[str, np.ndarray]) -> None:
    """Write rows from ``start`` on. Rows that were never written take no space."""
    for name, matrix in matrices.items():
        if name not in file:
            width = matrix.shape[1]
            file.create_dataset(
                name,
                (0, width),
                np.float32,
                maxshape=(None, width),
                chunks=(_CHUNK_ROWS, width),
                fletcher32=True,
                fillvalue=np.nan,
            )
        file[name].resize(start + len(matrix), axis=0)
        file[name][start:] = matrix


def read_rows(dataset: h5py.Dataset, rows: np.ndarray) -> np.ndarray:
    """Read rows in any order by slices, which HDF5 serves far faster than lists."""
    out = np.empty((len(rows), *dataset.shape[1:]), dataset.dtype)
    order = np.argsort(rows, kind="stable")
    ordered = rows[order]
    apart = (np.diff(ordered) > dataset.chunks[0]) | (np.diff(ordered // _ROWS_PER_SLICE) > 0)
    for run in np.split(order, np.flatnonzero(apart) + 1) if len(rows) else []:
        low = rows[run[0]]
        out[run] = dataset[low : rows[run[-1]] + 1][rows[run] - low]
    return out


class CacheStore:
    """The vectors of a cache as it was when it was loaded.

    Stored vectors never change, but a removal moves them. Each read therefore checks their keys.
    """

    def __init__(
        self, path: Path, backbone: BackboneIdentity, keys: np.ndarray, layers: np.ndarray
    ) -> None:
        self._path, self._backbone, self._keys, self._layers = path, backbone, keys, layers
        self._memory = RowMemory(len(keys), REMEMBERED_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return CacheStore, (self._path, self._backbone, self._keys, self._layers)

    @property
    def n_rows(self) -> int:
        return len(self._keys)

    def names(self, rows: np.ndarray) -> set[str]:
        layers = self._layers[rows] if len(rows) else self._layers
        return matrix_names(np.bitwise_and.reduce(layers))

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._memory.read(name, rows, partial(self._fetch, name))

    def _fetch(self, name: str, rows: np.ndarray) -> np.ndarray:
        if not len(rows) and name not in AUDIO_FEATURES:
            return np.empty((0, self._backbone.dim), np.float32)
        return access.read(self._path, partial(self._read_checked, name=name, rows=rows))

    def _read_checked(self, file: h5py.File, name: str, rows: np.ndarray) -> np.ndarray:
        if file["backbone"].attrs["fingerprint"] != self._backbone.fingerprint:
            raise self._outdated()
        keys, layers = file["vectors/key"], file["vectors/layers"]
        needed = 0 if name in AUDIO_FEATURES else 1 << int(name.partition("/")[2])
        wanted = self._keys[rows]
        if (
            rows.max(initial=-1) >= len(keys)
            or (read_rows(keys, rows) != wanted).any()
            or (read_rows(layers, rows) & needed != needed).any()
        ):
            rows = find_keys(keys[()], layers[()] & needed == needed, wanted)
            if (rows < 0).any():
                raise self._outdated()
        return read_rows(file[name], rows)

    def _outdated(self) -> CacheError:
        return CacheError(
            f"Some of these clips have been removed from {self._path} since it was loaded. "
            "Load it again."
        )


def find_keys(keys: np.ndarray, eligible: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Give the last eligible position of each wanted key, or -1."""
    positions = pd.Series(np.flatnonzero(eligible), index=keys[eligible])
    positions = positions[~positions.index.duplicated(keep="last")]
    return positions.reindex(wanted, fill_value=-1).to_numpy()
