"""A head's input: layers averaged and stats joined, remembered so that refits make it once."""

from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from pdembed.embeddings.memory import RowMemory
from pdembed.embeddings.vectors import Store, Vectors, layer_name

# Under any real clip's spread; a clip of one frame has none, and its logarithm must be finite.
LEAST_STD = 1e-4
REMEMBERED_BYTES = 1 << 29

_memories: WeakKeyDictionary[Store, RowMemory] = WeakKeyDictionary()


@dataclass(frozen=True)
class Features:
    """Which layers to average and which stats to join, and whether "std" is logged."""

    layers: tuple[int, ...]
    stats: tuple[str, ...]
    log_std: bool

    def read(self, vectors: Vectors) -> np.ndarray:
        """Return a new ``float32`` array with a row for each of these vectors."""
        return vectors.gather(self._remembered)

    def _remembered(self, store: Store, rows: np.ndarray) -> np.ndarray:
        if len(self.layers) == 1:
            return self._computed(store, rows)
        memory = _memories.setdefault(store, RowMemory(store.n_rows, REMEMBERED_BYTES))
        return memory.read(self, rows, partial(self._computed, store))

    def _computed(self, store: Store, rows: np.ndarray) -> np.ndarray:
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
