"""`Rows`: checked input in the one form that every head's hooks receive."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pdembed.backbone.identity import early_layers
from pdembed.embeddings import Embeddings
from pdembed.embeddings.vectors import ArrayStore, Vectors, layer_name
from pdembed.errors import PdembedError, listing
from pdembed.heads.covariates import design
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
        1 for a patient and 0 for a control, a class's index or a number; -1 where labels are not
        read.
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
    weight : ndarray
        The user's ``sample_weight``, or ones.
    fill : ndarray or None
        What stands in for a gap in each column.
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
    weight: np.ndarray
    fill: np.ndarray | None = None

    @classmethod
    def of(cls, X: Embeddings | np.ndarray, y: np.ndarray | None = None) -> "Rows":
        positions, weight = np.arange(len(X)), np.ones(len(X))
        y = np.full(len(X), -1) if y is None else y
        if isinstance(X, Embeddings):
            people, group = X.people, (~X.people.vowel).astype(np.intp)
            corpus = (np.cumsum(np.bincount(people.corpus) > 0) - 1)[people.corpus]
            return cls(
                X,
                X.vectors,
                positions,
                y,
                group,
                group,
                people.speaker,
                corpus,
                people.corpora,
                weight,
            )
        vectors = Vectors.of(ArrayStore({layer_name(0, "mean"): X}), positions)
        route, speaker = np.ones_like(positions), positions.astype(np.uint64)
        return cls(None, vectors, positions, y, route, route, speaker, route - 1, ("",), weight)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        columns = {
            name: getattr(self, name)[rows]
            for name in ("positions", "y", "group", "route", "speaker", "corpus", "weight")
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

    def identity(self) -> Hashable:
        """Return a key that is equal for the same vectors, corpora, labels, weights and fill."""
        arrays = self.vectors.store_of, self.vectors.rows, self.speaker, self.y, self.weight
        content = b"".join(own.tobytes() for own in (*arrays, np.asarray(self.fill, float)))
        stores: Any = self.vectors.stores
        return stores, hashlib.sha1(content, usedforsecurity=False).digest()

    def among(self, corpus: str, group: str) -> np.ndarray:
        """Mark the rows of one corpus and task group."""
        code = self.corpora.index(corpus) if corpus in self.corpora else -1
        return (self.corpus == code) & (self.group == ROUTES.index(group))

    def varied_groups(self) -> list[list[str]]:
        """List each corpus and task group whose rows have more than one outcome."""
        pairs = [[corpus, group] for corpus in self.corpora for group in ROUTES]
        return [pair for pair in pairs if len(y := self.y[self.among(*pair)]) and np.ptp(y)]

    def covariates(self, columns: Any) -> np.ndarray | None:
        """Check a head's ``adjust=``, and return those columns as numbers."""
        if columns is None or not (names := as_list(columns)):
            return None
        if self.source is None:
            raise PdembedError(
                "adjust= names columns, so it needs Embeddings and not a plain array."
            )
        return design(self.source.meta, names).to_numpy(float)[self.positions]

    def copies(self, condition: str) -> tuple["Rows", np.ndarray]:
        """Return the rows that have a degraded copy, over those copies, and their mask."""
        vectors, found = self.vectors.copies(condition)
        return replace(self[found], vectors=vectors), found

    def column_means(self) -> np.ndarray:
        """Average each of a user's features over the speakers who have it; 0 if none has."""
        X = self.vectors.read(layer_name(0, "mean"))
        shares, known = speaker_shares(self.speaker), ~np.isnan(X)
        return (shares @ np.where(known, X, 0) / np.maximum(shares @ known, 1e-12)).astype(
            np.float32
        )

    def features(
        self, layers: Sequence[int], stats: Sequence[str], *, log_std: bool = False
    ) -> np.ndarray:
        """Average the layers and join the stats: a new ``float32`` array, ``(n, stats * dim)``."""
        stored = self.vectors.names()
        for layer, stat in product(layers, stats):
            if self.source is not None and layer_name(layer, stat) not in stored:
                self.source.features(layer, stat)  # Raises, saying what there is.
                raise PdembedError(
                    f"The degraded copies lack layer {layer}. They hold the default head's layers, "
                    "or those that extract was given with layers=."
                )
        X = Features(tuple(layers), tuple(stats), log_std).read(self.vectors)
        return X if self.fill is None else np.where(np.isnan(X), self.fill, X)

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
        return early_layers(stored, self.last_layer)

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


def speaker_shares(speakers: np.ndarray) -> np.ndarray:
    """Split a weight of 1 between each speaker's rows."""
    _, speaker, clips = np.unique(speakers, return_inverse=True, return_counts=True)
    return 1 / clips[speaker]


def speaker_means(X: np.ndarray, speaker: np.ndarray) -> np.ndarray:
    """Average the rows of each speaker, who are numbered from 0."""
    shares = (1 / np.bincount(speaker)[speaker]).astype(X.dtype)
    return csr_array((shares, (speaker, np.arange(len(speaker))))) @ X
