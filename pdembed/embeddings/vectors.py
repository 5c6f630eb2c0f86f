"""Where the vectors of a data set's rows lie. Subsets and sums share them without copying."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pdembed.errors import PdembedError, listing


def layer_name(layer: int, stat: str) -> str:
    """Name the matrix that holds one statistic of one layer."""
    return f"{stat}/{layer}"


#: Matrices that come from the audio itself, beside the backbone's.
AUDIO_FEATURES = ("mfcc", "pause_spectrum")
PRINT = "print"


class Store(Protocol):
    """Named matrices whose rows line up."""

    @property
    def n_rows(self) -> int:
        """How many rows a matrix has."""

    def names(self, rows: np.ndarray) -> set[str]:
        """Name the matrices that hold all of these rows."""

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Return a copy of these rows of one matrix."""

    def copies(self, condition: str, rows: np.ndarray) -> "tuple[Store, np.ndarray]":
        """Find these rows' degraded copies: their store, and their rows there or -1."""


@dataclass(frozen=True, eq=False)
class ArrayStore:
    """A store held in memory."""

    matrices: Mapping[str, np.ndarray]

    @property
    def n_rows(self) -> int:
        return max(map(len, self.matrices.values()), default=0)

    def names(self, rows: np.ndarray) -> set[str]:
        return set(self.matrices)

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.matrices[name][rows]

    def copies(self, condition: str, rows: np.ndarray) -> tuple[Store, np.ndarray]:
        return self, np.full(len(rows), -1)


@dataclass(frozen=True, eq=False)
class Vectors:
    """For each row of a data set, its store and its row there."""

    stores: tuple[Store, ...]
    store_of: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, store: Store, rows: np.ndarray) -> Self:
        return cls((store,), np.zeros(len(rows), np.intp), np.asarray(rows, np.intp))

    def take(self, positions: np.ndarray) -> "Vectors":
        return Vectors(self.stores, self.store_of[positions], self.rows[positions])

    def among(self, other: "Vectors") -> np.ndarray:
        """Mark the rows that ``other`` holds too."""
        shared = np.zeros(len(self.rows), bool)
        for number, store in enumerate(self.stores):
            if store in other.stores:
                theirs = other.rows[other.store_of == other.stores.index(store)]
                shared |= (self.store_of == number) & np.isin(self.rows, theirs)
        return shared

    def __add__(self, other: "Vectors") -> "Vectors":
        stores = tuple(dict.fromkeys(self.stores + other.stores))
        renumbered = np.array([stores.index(store) for store in other.stores])[other.store_of]
        return Vectors(
            stores, np.append(self.store_of, renumbered), np.append(self.rows, other.rows)
        )

    def names(self) -> set[str]:
        return set.intersection(*(store.names(self.rows[own]) for store, own in self.parts()))

    def read(self, name: str) -> np.ndarray:
        return self.gather(lambda store, rows: store.read(name, rows))

    def copies(self, condition: str) -> tuple["Vectors", np.ndarray]:
        """Return the copies in one condition of the rows that have one, and those rows' mask."""
        stores, rows = list(self.stores), np.full(len(self.rows), -1)
        for number, store in enumerate(self.stores):
            own = self.store_of == number
            stores[number], rows[own] = store.copies(condition, self.rows[own])
        return Vectors(tuple(stores), self.store_of, rows).take(rows >= 0), rows >= 0

    def gather(self, read: Callable[[Store, np.ndarray], np.ndarray]) -> np.ndarray:
        """Read each store's rows, and put them in the data set's order."""
        parts = [(own, read(store, self.rows[own])) for store, own in self.parts()]
        first = parts[0][1]
        if len(parts) == 1:
            return first
        joined = np.empty((len(self.rows), first.shape[1]), first.dtype)
        for own, part in parts:
            joined[own] = part
        return joined

    def parts(self) -> list[tuple[Store, np.ndarray]]:
        """List the stores, each with the mask of its rows."""
        parts = [(store, self.store_of == number) for number, store in enumerate(self.stores)]
        return [part for part in parts if part[1].any()] or parts[:1]


def array_vectors(by_stat: Mapping[str, Any], n_rows: int, *, gaps: bool = False) -> Vectors:
    """Check and copy a user's features, ``(n, dim)`` or ``(n, layers, dim)`` for each stat."""
    matrices = {}
    for stat, given in by_stat.items():
        if given is None:
            continue
        try:
            array = np.array(given, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise PdembedError(f"The features must be numbers: {error}.") from error
        if (
            array.ndim not in (2, 3)
            or len(array) != n_rows
            or array.shape != np.shape(by_stat["mean"])
        ):
            raise PdembedError(
                f"The features have shape {array.shape}, but need ({n_rows}, dim): "
                "a row for each row of meta."
            )
        layers = array[:, None] if array.ndim == 2 else array
        wrong = np.isinf(layers) if gaps else ~np.isfinite(layers)
        if len(bad := np.flatnonzero(wrong.any(axis=(1, 2)))):
            raise PdembedError(
                f"The features of rows {listing(bad)} hold NaN or infinity. Drop or fill them."
            )
        for layer in range(layers.shape[1]):
            matrices[layer_name(layer, stat)] = layers[:, layer]
    return Vectors.of(ArrayStore(matrices), np.arange(n_rows))
