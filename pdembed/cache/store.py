"""The cache's matrices: appended by a writer, and read lazily with no file held open."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pdembed.backbone.identity import STATS, BackboneIdentity
from pdembed.cache import access
from pdembed.embeddings.dataset import AUDIO_FEATURES
from pdembed.embeddings.vectors import layer_name
from pdembed.errors import CacheError

# A study asks for the same rows hundreds of times; this much of them stays in memory.
REMEMBERED_BYTES = 3 << 29
_CHUNK_ROWS = 16
_ROWS_PER_SLICE = 1024
# Short enough to fit between two commits of a running writer.
_ROWS_PER_OPENING = 16384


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


def read_rows(dataset: h5py.Dataset, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Read rows in any order by slices, which HDF5 serves far faster than lists."""
    if out is None:
        out = np.empty((len(rows), *dataset.shape[1:]), dataset.dtype)
    order = np.argsort(rows, kind="stable")
    ordered = rows[order]
    apart = (np.diff(ordered) > dataset.chunks[0]) | (np.diff(ordered // _ROWS_PER_SLICE) > 0)
    for run in np.split(order, np.flatnonzero(apart) + 1) if len(rows) else []:
        low = rows[run[0]]
        out[run] = dataset[low : rows[run[-1]] + 1][rows[run] - low]
    return out


@dataclass
class _Remembered:
    slots: np.ndarray
    matrix: np.ndarray
    used: int = 0


class CacheStore:
    """The vectors of a cache as it was when it was loaded.

    Stored vectors never change, but a removal moves them. Each read therefore checks their keys.
    """

    def __init__(
        self, path: Path, backbone: BackboneIdentity, keys: np.ndarray, layers: np.ndarray
    ) -> None:
        self._path, self._backbone, self._keys, self._layers = path, backbone, keys, layers
        self._remembered: dict[str, _Remembered] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return CacheStore, (self._path, self._backbone, self._keys, self._layers)

    def names(self, rows: np.ndarray) -> set[str]:
        layers = self._layers[rows] if len(rows) else self._layers
        return matrix_names(np.bitwise_and.reduce(layers))

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        with self._lock:
            memory = self._remembered.pop(name, None) or self._new_memory(name)
            self._remembered[name] = memory  # Last, as the most recently used.
            missing = np.unique(rows[memory.slots[rows] < 0])
            end = memory.used + len(missing)
            if end > len(memory.matrix):
                out = np.empty((len(rows), memory.matrix.shape[1]), np.float32)
                return self._read_file(name, rows, out)
            self._forget_down_to(REMEMBERED_BYTES - len(missing) * memory.matrix[0].nbytes)
            self._read_file(name, missing, memory.matrix[memory.used : end])
            memory.slots[missing], memory.used = np.arange(memory.used, end), end
            return memory.matrix[memory.slots[rows]]

    def _new_memory(self, name: str) -> _Remembered:
        width = self._backbone.dim
        if name in AUDIO_FEATURES:
            width = access.read(self._path, lambda file: file[name].shape[1])
        capacity = min(len(self._keys), REMEMBERED_BYTES // (4 * width))
        # The system commits this memory only as it is filled.
        matrix = np.empty((capacity, width), np.float32)
        return _Remembered(np.full(len(self._keys), -1, np.int32), matrix)

    def _forget_down_to(self, size: int) -> None:
        sizes = {name: old.matrix[: old.used].nbytes for name, old in self._remembered.items()}
        for name in list(sizes)[:-1]:
            if sum(sizes.values()) > size:
                del sizes[name], self._remembered[name]

    def _read_file(self, name: str, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        for start in range(0, len(rows), _ROWS_PER_OPENING):
            block = slice(start, start + _ROWS_PER_OPENING)
            reader = partial(self._read_block, name=name, rows=rows[block], out=out[block])
            access.read(self._path, reader)
        return out

    def _read_block(self, file: h5py.File, name: str, rows: np.ndarray, out: np.ndarray) -> None:
        if file["backbone"].attrs["fingerprint"] != self._backbone.fingerprint:
            raise self._outdated()
        keys, layers = file["vectors/key"], file["vectors/layers"]
        needed = 0 if name in AUDIO_FEATURES else 1 << int(name.partition("/")[2])
        wanted = self._keys[rows]
        if (
            rows.max() >= len(keys)
            or (read_rows(keys, rows) != wanted).any()
            or (read_rows(layers, rows) & needed != needed).any()
        ):
            rows = find_keys(keys[()], layers[()] & needed == needed, wanted)
            if (rows < 0).any():
                raise self._outdated()
        read_rows(file[name], rows, out)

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
