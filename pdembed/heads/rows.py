"""`Rows`: checked input in the one form that every head's hooks receive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import SPEAKER, hash_rows
from pdembed.embeddings.vectors import ArrayStore, Vectors, layer_name
from pdembed.errors import PdembedError, listing
from pdembed.heads.features import Features
from pdembed.options import as_list

ROUTES = ("vowel", "other")


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of an `Embeddings`, or of a plain array.

    Attributes
    ----------
    source : Embeddings or None
        Where the rows came from; None for a plain array, which is layer 0's mean.
    positions : ndarray
        The rows' numbers in their source.
    y : ndarray
        1 for a patient and 0 for a control; -1 where labels are not read.
    group : ndarray
        Each row's index in `ROUTES`, by its task. An array's rows are all "other".
    route : ndarray
        The same, until a head sends the row to the other task group's head.
    speaker : ndarray
        A ``uint64`` that names each row's speaker. An array's rows each have their own.
    corpus : ndarray
        Each row's index in ``corpora``.
    corpora : tuple of str
        The source's corpora, sorted. An array has one, without a name.
    """

    source: Embeddings | None
    vectors: Vectors
    positions: np.ndarray
    y: np.ndarray
    group: np.ndarray
    route: np.ndarray
    speaker: np.ndarray
    corpus: np.ndarray
    corpora: tuple[str, ...]

    @classmethod
    def of(cls, X: Embeddings | np.ndarray, y: np.ndarray | None = None) -> "Rows":
        positions = np.arange(len(X))
        y = np.full(len(X), -1) if y is None else y
        if isinstance(X, Embeddings):
            group, speaker, corpus, corpora = _coded(X)
            return cls(X, X.vectors, positions, y, group, group, speaker, corpus, corpora)
        vectors = Vectors.of(ArrayStore({layer_name(0, "mean"): X}), positions)
        route, speaker = np.ones_like(y), positions.astype(np.uint64)
        return cls(None, vectors, positions, y, route, route, speaker, np.zeros_like(y), ("",))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        columns = {
            name: getattr(self, name)[rows]
            for name in ("positions", "y", "group", "route", "speaker", "corpus")
        }
        return replace(self, vectors=self.vectors.take(rows), **columns)

    def on(self, route: str) -> "Rows":
        """Keep the rows that go to this head."""
        return self[self.route == ROUTES.index(route)]

    def of_group(self, group: str) -> "Rows":
        """Keep the rows of this task group, whichever head they go to."""
        return self[self.group == ROUTES.index(group)]

    def by_corpus(self) -> list[tuple[str, "Rows"]]:
        """Return the name and the rows of each corpus that has any."""
        return [(self.corpora[own], self[self.corpus == own]) for own in np.unique(self.corpus)]

    def features(
        self, layers: Sequence[int], stats: Sequence[str], *, log_std: bool = False
    ) -> np.ndarray:
        """Average the layers and join the stats: a new ``float32`` array, ``(n, stats * dim)``."""
        stored = self.vectors.names()
        for layer, stat in product(layers, stats):
            if self.source is not None and layer_name(layer, stat) not in stored:
                self.source.features(layer, stat)  # Raises, saying what there is.
        return Features(tuple(layers), tuple(stats), log_std).read(self.vectors)

    @property
    def stored_layers(self) -> tuple[int, ...]:
        return (0,) if self.source is None else self.source.layers

    @property
    def stored_stats(self) -> tuple[str, ...]:
        return ("mean",) if self.source is None else self.source.stats

    @property
    def last_layer(self) -> int:
        """The backbone's output, whether or not it is stored."""
        if self.source is not None and self.source.backbone:
            return self.source.backbone.n_layers
        return self.stored_layers[-1]

    def default_layers(self) -> tuple[int, ...]:
        """Return the stored ones of 0-4, or of a deeper backbone's first third; else the lowest."""
        stored = self.stored_layers
        if not stored:
            raise PdembedError("These clips have no layer in common. Extract them with one set.")
        highest = max(4, self.last_layer // 3, stored[0])
        return tuple(layer for layer in stored if layer <= highest)

    def choose_layers(self, asked: Any, default: Sequence[int]) -> tuple[int, ...]:
        """Check a head's ``layers=``. A plain array has no layers to choose from."""
        if self.source is None:
            return (0,)
        given = as_list(default if asked is None else asked)
        count = self.last_layer + 1
        if not given or not all(
            isinstance(layer, int | np.integer) and layer >= -count for layer in given
        ):
            raise PdembedError(
                f"layers={asked!r} must be a layer's number or a list of them. "
                f"These clips have layers {listing(self.stored_layers, 50) or 'in no common set'}."
            )
        return tuple(sorted({int(layer + count if layer < 0 else layer) for layer in given}))

    def choose_stats(self, asked: Any, default: Sequence[str]) -> tuple[str, ...]:
        """Check a head's ``stats=``. A plain array has no stats to choose from."""
        if self.source is None:
            return ("mean",)
        given = as_list(default if asked is None else asked)
        if not given or any(stat not in self.stored_stats for stat in given):
            raise PdembedError(
                f"stats={asked!r} must be one or more of {listing(map(repr, self.stored_stats))}."
            )
        return tuple(stat for stat in self.stored_stats if stat in given)


_Codes = tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...]]
_remembered: WeakKeyDictionary[Embeddings, tuple[np.ndarray, _Codes]] = WeakKeyDictionary()


def _coded(data: Embeddings) -> _Codes:
    """Return each row's task group, speaker and corpus, and the corpora's names.

    A study passes the same data many times, so they are remembered until ``meta`` is edited.
    """
    columns = np.stack([np.asarray(data.meta[name], object) for name in ("task", *SPEAKER)])
    known = _remembered.get(data)
    if known is None or not np.array_equal(known[0], columns):
        corpus, names = pd.factorize(columns[1], sort=True)
        group, speaker = (columns[0] != "vowel").astype(np.intp), hash_rows(data.meta, SPEAKER)
        known = _remembered[data] = columns, (group, speaker, corpus, tuple(map(str, names)))
    return known[1]
