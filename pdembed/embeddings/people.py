"""`People`: who and what each row is, as numbers that subsets inherit."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pdembed.embeddings.speakers import SPEAKER, VISIT, hash_rows, least_of_linked


@dataclass(frozen=True, eq=False)
class People:
    """Codes of each row's speaker, visit, sound, corpus and task group.

    Saved models hold ``speaker``, ``audio`` and ``recording``, so their formulas are part of the
    model format.

    Attributes
    ----------
    speaker, visit : ndarray of uint64
    audio, recording : ndarray of uint64
        The exact sound, and what near copies share. Without audio, each is the speaker.
    corpus : ndarray
        An index into ``names``, which is sorted, and may hold corpora that a subset lacks.
    vowel : ndarray of bool
    """

    speaker: np.ndarray
    visit: np.ndarray
    audio: np.ndarray
    recording: np.ndarray
    corpus: np.ndarray
    vowel: np.ndarray
    names: tuple[str, ...]

    @classmethod
    def of(cls, meta: pd.DataFrame) -> "People":
        speaker = hash_rows(meta, SPEAKER)
        audio = _hashed(meta, "audio_id", speaker)
        corpus, names = pd.factorize(meta["corpus"], sort=True)
        return cls(
            speaker,
            hash_rows(meta, VISIT),
            audio,
            _hashed(meta, "recording_id", audio),
            corpus,
            (meta["task"] == "vowel").to_numpy(),
            tuple(map(str, names)),
        )

    def take(self, rows: np.ndarray) -> "People":
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)[:-1]})

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's speaker, or the least of the speakers who share a recording."""
        return least_of_linked(self.speaker, self.recording)

    @property
    def corpora(self) -> tuple[str, ...]:
        """The corpora that have a row."""
        return tuple(self.names[own] for own in np.flatnonzero(np.bincount(self.corpus)))

    def in_corpus(self, name: str) -> np.ndarray:
        return self.corpus == (self.names.index(name) if name in self.names else -1)


def _hashed(meta: pd.DataFrame, column: str, otherwise: np.ndarray) -> np.ndarray:
    if column not in meta:
        return otherwise
    values = np.asarray(meta[column], dtype=object)
    hashes, known = otherwise.copy(), pd.notna(values)
    hashes[known] = pd.util.hash_array(values[known], categorize=False)
    return hashes
