"""The cache's matrices: appended by a writer, and read lazily with no file held open."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pdembed.audio.prints import PRINT_BYTES
from pdembed.backbone.identity import STATS, BackboneIdentity
from pdembed.cache import access
from pdembed.embeddings.memory import RowMemory
from pdembed.embeddings.vectors import AUDIO_FEATURES, PRINT, layer_name
from pdembed.errors import CacheError

REMEMBERED_BYTES = 3 << 29
CHUNK_ROWS = 16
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


def key_of(text: str) -> int:
    """Hash a text to a key of the cache."""
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], signed=True)


def copy_keys(keys: np.ndarray, condition: str) -> np.ndarray:
    """Give the keys of these vectors' copies in a condition."""
    return np.fromiter((key_of(f"{key} {condition}") for key in keys.tolist()), np.int64, len(keys))


def require_matrix(file: h5py.File, name: str, like: np.ndarray, length: int) -> h5py.Dataset:
    """Return a matrix of at least this length. Rows that were never written take no space."""
    if name not in file:
        width, kind = like.shape[1], np.uint8 if name == PRINT else np.float32
        file.create_dataset(
            name,
            (0, width),
            kind,
            maxshape=(None, width),
            chunks=(CHUNK_ROWS, width),
            fletcher32=True,
            fillvalue=0 if name == PRINT else np.nan,
        )
    matrix = file[name]
    if len(matrix) < length:
        matrix.resize(length, axis=0)
    return matrix


def write_matrix(file: h5py.File, name: str, rows: np.ndarray, values: np.ndarray) -> None:
    """Write rows in any order, a run of neighbours at a time."""
    matrix, order = require_matrix(file, name, values, rows.max() + 1), np.argsort(rows)
    for run in np.split(order, np.flatnonzero(np.diff(rows[order]) != 1) + 1):
        matrix[rows[run[0]] : rows[run[-1]] + 1] = values[run]


def read_rows(dataset: h5py.Dataset, rows: np.ndarray) -> np.ndarray:
    """Read rows in any order by slices, which HDF5 serves far faster than lists."""
    out = np.empty((len(rows), *dataset.shape[1:]), dataset.dtype)
    order = np.argsort(rows, kind="stable")
    written = np.searchsorted(rows[order], len(dataset))
    if written < len(rows):
        out[order[written:]] = dataset.fillvalue
    order = order[:written]
    ordered = rows[order]
    apart = (np.diff(ordered) > dataset.chunks[0]) | (np.diff(ordered // _ROWS_PER_SLICE) > 0)
    for run in np.split(order, np.flatnonzero(apart) + 1) if written else []:
        low = rows[run[0]]
        out[run] = dataset[low : rows[run[-1]] + 1][rows[run] - low]
    return out


def read_prints(file: h5py.File, rows: np.ndarray) -> np.ndarray:
    """Read these vectors' prints; zeros for those that format 1 stored."""
    if PRINT not in file:
        return np.zeros((len(rows), PRINT_BYTES), np.uint8)
    return read_rows(file[PRINT], rows)


class CacheStore:
    """The vectors of a cache as it was when it was loaded.

    Stored vectors never change, but a removal moves them. Each read therefore checks their keys.
    """

    def __init__(
        self, path: Path, backbone: BackboneIdentity, keys: np.ndarray, layers: np.ndarray
    ) -> None:
        self.path, self._backbone, self.keys, self._layers = path, backbone, keys, layers
        self._memory = RowMemory(len(keys), REMEMBERED_BYTES)
        self._copies: dict[str, np.ndarray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.path, self._backbone, self.keys.tobytes(), self._layers.tobytes())

    @property
    def n_rows(self) -> int:
        return len(self.keys)

    def names(self, rows: np.ndarray) -> set[str]:
        layers = self._layers[rows] if len(rows) else self._layers
        return matrix_names(np.bitwise_and.reduce(layers)) | {PRINT}

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._memory.read(name, rows, partial(self._fetch, name))

    def copies(self, condition: str, rows: np.ndarray) -> tuple["CacheStore", np.ndarray]:
        if condition not in self._copies:
            found = find_keys(
                self.keys, np.ones(self.n_rows, bool), copy_keys(self.keys, condition)
            )
            self._copies[condition] = np.where(self._layers[found] > 0, found, -1)
        return self, self._copies[condition][rows]

    def _fetch(self, name: str, rows: np.ndarray) -> np.ndarray:
        if not len(rows) and "/" in name:
            return np.empty((0, self._backbone.dim), np.float32)
        return access.read(self.path, partial(self._read_checked, name=name, rows=rows))

    def _read_checked(self, file: h5py.File, name: str, rows: np.ndarray) -> np.ndarray:
        if file["backbone"].attrs["fingerprint"] != self._backbone.fingerprint:
            raise self._outdated()
        keys, layers = file["vectors/key"], file["vectors/layers"]
        needed = 1 << int(name.partition("/")[2]) if "/" in name else 0
        wanted = self.keys[rows]
        if (
            rows.max(initial=-1) >= len(keys)
            or (read_rows(keys, rows) != wanted).any()
            or (read_rows(layers, rows) & needed != needed).any()
        ):
            rows = find_keys(keys[()], layers[()] & needed == needed, wanted)
            if (rows < 0).any():
                raise self._outdated()
        return read_prints(file, rows) if name == PRINT else read_rows(file[name], rows)

    def _outdated(self) -> CacheError:
        return CacheError(
            f"Some of these clips have been removed from {self.path} since it was loaded. "
            "Load it again."
        )


@lru_cache(maxsize=2)
def _unpickled(path: Path, backbone: BackboneIdentity, keys: bytes, layers: bytes) -> CacheStore:
    """Give a worker one store for all of its tasks, so that it reads each vector once."""
    return CacheStore(
        path, backbone, np.frombuffer(keys, np.int64), np.frombuffer(layers, np.int64)
    )


def find_keys(keys: np.ndarray, eligible: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Give the last eligible position of each wanted key, or -1."""
    positions = pd.Series(np.flatnonzero(eligible), index=keys[eligible])
    positions = positions[~positions.index.duplicated(keep="last")]
    return positions.reindex(wanted, fill_value=-1).to_numpy()
