"""Keeping the rows that were read, since a study asks for the same ones hundreds of times."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

# Few enough to be read between two commits of a running writer.
_ROWS_AT_ONCE = 4096

Fetch = Callable[[np.ndarray], np.ndarray]


@dataclass
class _Kept:
    slots: np.ndarray
    matrix: np.ndarray
    used: int = 0


class RowMemory:
    """Rows of several matrices that never change. The one used longest ago is forgotten first."""

    def __init__(self, n_rows: int, most_bytes: int) -> None:
        self._n_rows, self._most_bytes = n_rows, most_bytes
        self._kept: dict[Hashable, _Kept] = {}
        self._lock = threading.Lock()

    @property
    def n_bytes(self) -> int:
        return sum(kept.matrix[: kept.used].nbytes for kept in self._kept.values())

    def read(self, key: Hashable, rows: np.ndarray, fetch: Fetch) -> np.ndarray:
        """Return a copy of these rows of one matrix, fetching those that are not kept."""
        with self._lock:
            kept = self._kept.pop(key, None) or self._make_room(fetch(rows[:0]))
            self._kept[key] = kept  # Last, as the most recently used.
            missing = np.unique(rows[kept.slots[rows] < 0])
            end = kept.used + len(missing)
            if end > len(kept.matrix):
                return _filled(
                    np.empty((len(rows), kept.matrix.shape[1]), kept.matrix.dtype), rows, fetch
                )
            if len(missing):
                room = kept.matrix[kept.used : end]
                while self.n_bytes + room.nbytes > self._most_bytes:
                    del self._kept[next(iter(self._kept))]
                _filled(room, missing, fetch)
                kept.slots[missing], kept.used = np.arange(kept.used, end), end
            return kept.matrix.take(kept.slots[rows], axis=0)

    def _make_room(self, like: np.ndarray) -> _Kept:
        width = like.shape[1]
        capacity = min(self._n_rows, self._most_bytes // (4 * width))
        # The system commits this memory only as it is filled.
        return _Kept(np.full(self._n_rows, -1, np.int32), np.empty((capacity, width), like.dtype))


def _filled(out: np.ndarray, rows: np.ndarray, fetch: Fetch) -> np.ndarray:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        out[start : start + _ROWS_AT_ONCE] = fetch(rows[start : start + _ROWS_AT_ONCE])
    return out
