"""`Acquaintance`: whom and what a model has met, so that it can refuse what it should not score."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pdembed.audio import ClipRecipe
from pdembed.audio.listening import SPEECH, VOWEL
from pdembed.audio.prints import PRINT_BYTES, near_copies
from pdembed.corpora.table import UNNAMED_TASK
from pdembed.embeddings import Embeddings, namesakes
from pdembed.embeddings.speakers import speaker_names
from pdembed.embeddings.vectors import PRINT
from pdembed.errors import LeakError, listing
from pdembed.heads.rows import ROUTES, Rows

ROLES = ("train", "validation", "adapt")
USUAL_SOUNDS = {"vowel": [VOWEL], "other": [SPEECH]}
# A head knows another sound if this share of a task's training clips hold it.
_KNOWN_SHARE = 0.25


def _no_hashes() -> dict[str, np.ndarray]:
    empty = {name: np.empty(0, np.uint64) for name in (*ROLES, "people")}
    return empty | {"prints": np.empty((0, PRINT_BYTES), np.uint8)}


@dataclass
class Acquaintance:
    """What a saved model keeps about its data.

    Attributes
    ----------
    corpora, recipes
        The corpora that it was fitted or adapted on, and their `ClipRecipe`.
    hashes : dict of ndarray
        For each role, the sorted hashes of its speakers and recordings. ``people`` and ``prints``
        know the labelled ones under another corpus's name, or in another format.
    placed : list of [corpus, task group]
        Where the threshold has a meaning: there were labelled speakers, or a stated prevalence.
    sounds : dict
        What each route has heard: vowels, speech, or whatever else it was trained on.
    """

    corpora: tuple[str, ...] = ()
    recipes: dict[str, ClipRecipe] = field(default_factory=dict)
    hashes: dict[str, np.ndarray] = field(default_factory=_no_hashes)
    placed: list[list[str]] = field(default_factory=list)
    sounds: dict[str, list[str]] = field(default_factory=lambda: dict(USUAL_SOUNDS))

    @classmethod
    def of(
        cls,
        train: Rows,
        validation: Rows | None,
        adapt: Rows | None,
        earlier: "Acquaintance | None",
        *,
        thorough: bool,
    ) -> "Acquaintance":
        """Meet the rows of a fit. Without ``thorough``, only exact identities are kept."""
        earlier = earlier or cls()
        met = cls(
            earlier.corpora,
            dict(earlier.recipes),
            dict(earlier.hashes),
            list(earlier.placed),
            dict(earlier.sounds),
        )
        for role, rows in zip(ROLES, (train, validation, adapt), strict=True):
            if rows is None or (data := rows.source) is None:
                continue
            if role == "validation" and (shared := met.among(data, "train")).any():
                raise LeakError(
                    "validation shares speakers or recordings with the training data: "
                    f"{listing(speaker_names(data.meta[shared]))}. "
                    "Take both from one call of data.split()."
                )
            met.hashes[role] = np.unique(np.append(met.hashes[role], identities(data)))
            if role != "validation":
                met.corpora = tuple(sorted({*met.corpora, *rows.corpora}))
                met.recipes |= {c: data.recipes[c] for c in rows.corpora if c in data.recipes}
            if role != "adapt":
                met.placed += [own for own in rows.varied_groups() if own not in met.placed]
                if thorough:
                    met._meet_thoroughly(data, role == "train")
        return met

    def _meet_thoroughly(self, data: Embeddings, learned: bool) -> None:
        if (prints := data.of_audio(PRINT)) is None:
            return
        self.hashes["prints"] = np.vstack([self.hashes["prints"], prints[prints.any(axis=1)]])
        self.hashes["people"] = np.union1d(self.hashes["people"], namesakes.marks(data.meta))
        for task, sounds in data.meta.groupby("task")["sound"] if learned else ():
            if task == UNNAMED_TASK:  # Format 1 did not listen, so these may be vowels.
                sounds = sounds.astype(object).fillna(VOWEL)
            shares, route = sounds.value_counts(normalize=True), ROUTES[task != "vowel"]
            self.sounds[route] = sorted(
                {*self.sounds[route], *shares.index[shares >= _KNOWN_SHARE]}
            )

    def among(self, data: Any, *roles: str) -> np.ndarray:
        """Mark the rows whose speaker or recording was met in one of these roles."""
        if not isinstance(data, Embeddings):
            return np.zeros(len(data), bool)
        known = np.concatenate([self.hashes[role] for role in roles])
        found = np.asarray(np.isin(identities(data), known).any(axis=0))
        heard = self.hashes["prints"]
        if "train" in roles and len(heard) and (prints := data.of_audio(PRINT)) is not None:
            found[near_copies(prints, heard)[:, 0]] = True
        return found

    def refuse_namesakes(self, data: Embeddings) -> None:
        """Refuse a corpus of the labelled people under another name."""
        labelled = sorted({corpus for corpus, _ in self.placed})
        for corpus, rows in data.meta.groupby("corpus"):
            if corpus not in labelled and (
                count := namesakes.same_people(self.hashes["people"], rows)
            ):
                raise namesakes.namesake_error(listing(labelled), str(corpus), count)


def identities(data: Embeddings) -> np.ndarray:
    """Hash each row's speaker, its exact sound and its recording: ``(3, n)``."""
    return np.stack([data.people.speaker, data.people.audio, data.people.recording])
