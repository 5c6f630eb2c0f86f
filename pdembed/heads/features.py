"""A head's input: layers averaged and stats joined, remembered so that refits read them once."""

import threading
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from pdembed.embeddings.vectors import Store, Vectors, layer_name

# Under any real clip's spread; a clip of one frame has none, and its logarithm must be finite.
LEAST_STD = 1e-4
REMEMBERED_BYTES = 1 << 29
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Features:
    """Which layers to average and which stats to join, and whether "std" is logged."""

    layers: tuple[int, ...]
    stats: tuple[str, ...]
    log_std: bool

    def read(self, vectors: Vectors) -> np.ndarray:
        """Return a new ``float32`` array with a row for each of these vectors."""
        stores = tuple(_Combined(store, self) for store in vectors.stores)
        return Vectors(stores, vectors.store_of, vectors.rows).read("")

    def compute(self, store: Store, rows: np.ndarray) -> np.ndarray:
        blocks = []
        for stat in self.stats:
            total = store.read(layer_name(self.layers[0], stat), rows)
            for layer in self.layers[1:]:
                total += store.read(layer_name(layer, stat), rows)
            if len(self.layers) > 1:
                total /= len(self.layers)
            if stat == "std" and self.log_std:
                np.log(np.maximum(total, LEAST_STD, out=total), out=total)
            blocks.append(total)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)


class _Memory:
    """One store's rows of the features that were last asked for. Stored vectors never change."""

    def __init__(self, features: Features, width: int) -> None:
        self.features = features
        self.matrix = np.empty((0, width), np.float32)
        self.filled = np.zeros(0, bool)

    def read(self, store: Store, rows: np.ndarray) -> np.ndarray:
        most = REMEMBERED_BYTES // (4 * self.matrix.shape[1])
        if (needed := rows.max() + 1) > most:
            return self.features.compute(store, rows)
        if needed > len(self.matrix):
            # The system commits this memory only as it is filled.
            larger = np.empty((min(2 * needed, most), self.matrix.shape[1]), np.float32)
            larger[: len(self.matrix)][self.filled] = self.matrix[self.filled]
            self.matrix = larger
            self.filled = np.pad(self.filled, (0, len(larger) - len(self.filled)))
        missing = rows[~self.filled[rows]]
        for start in range(0, len(missing), _ROWS_AT_ONCE):
            part = missing[start : start + _ROWS_AT_ONCE]
            self.matrix[part] = self.features.compute(store, part)
            self.filled[part] = True
        return self.matrix.take(rows, axis=0)


_memories: WeakKeyDictionary[Store, _Memory] = WeakKeyDictionary()
_lock = threading.Lock()


@dataclass(frozen=True)
class _Combined:
    """A store whose only matrix is another store's features."""

    store: Store
    features: Features

    def names(self, rows: np.ndarray) -> set[str]:
        return {""}

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        if len(self.features.layers) == 1 or not len(rows):
            return self.features.compute(self.store, rows)
        with _lock:
            memory = _memories.get(self.store)
            if memory is None or memory.features != self.features:
                width = self.features.compute(self.store, rows[:1]).shape[1]
                memory = _memories[self.store] = _Memory(self.features, width)
            return memory.read(self.store, rows)
