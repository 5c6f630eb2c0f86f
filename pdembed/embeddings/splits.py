"""Training, validation and test splits, by speaker."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pdembed.embeddings.speakers import (
    hash_rows,
    shuffled_speakers,
    speaker_names,
)
from pdembed.errors import LeakError, PdembedError, listing

PARTS = ("train", "validation", "test")
DEFAULT_FRACTIONS = (0.7, 0.15, 0.15)


def assign_parts(
    meta: pd.DataFrame,
    groups: np.ndarray,
    fractions: Sequence[float] | None,
    usual_fractions: Mapping[str, Sequence[float]],
    random_state: int | None,
) -> np.ndarray:
    """Give each row the number of its part, splitting each corpus on its own."""
    if fractions is not None and (
        np.ndim(fractions) != 1
        or len(fractions) < 2
        or min(fractions) < 0
        or not np.isclose(sum(fractions), 1)
    ):
        raise PdembedError(
            f"fractions={fractions!r} must be two or more shares that add up to 1, "
            f"such as {DEFAULT_FRACTIONS}."
        )
    parts = np.zeros(len(meta), int)
    for corpus, rows in meta.groupby("corpus").indices.items():
        own = meta.iloc[rows]
        if fractions is None and "split" in own and own["split"].notna().any():
            parts[rows] = _declared_parts(own, groups[rows])
            continue
        shares = usual_fractions.get(str(corpus), DEFAULT_FRACTIONS)
        speaker, classes = shuffled_speakers(groups[rows], own["label"].to_numpy(), random_state)
        part_of_speaker = np.zeros(len(classes), int)
        for members in (classes == value for value in np.unique(classes)):
            sizes = _part_sizes(members.sum(), shares if fractions is None else fractions)
            part_of_speaker[members] = np.repeat(np.arange(len(sizes)), sizes)
        parts[rows] = part_of_speaker[speaker]
    _refuse_shared_speakers(meta, groups, parts)
    return parts


def _part_sizes(count: int, fractions: Sequence[float]) -> np.ndarray:
    """Round by largest remainder, leaving no part empty while another can spare a speaker."""
    exact = count * np.asarray(fractions, float)
    sizes = np.floor(exact + 1e-9).astype(int)
    sizes[np.argsort(sizes - exact, kind="stable")[: count - sizes.sum()]] += 1
    for part in np.flatnonzero((sizes == 0) & (exact > 0))[::-1]:
        if sizes.max() > 1:
            sizes[sizes.argmax()] -= 1
            sizes[part] += 1
    return sizes


def _declared_parts(meta: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    declared = meta["split"].astype(object)
    # One filled-in row settles the speaker's other rows.
    declared = declared.where(declared.notna(), declared.groupby(groups).transform("first"))
    parts = pd.Index(PARTS).get_indexer(pd.Index(declared))
    if (parts < 0).any():
        raise PdembedError(
            f"The split column must say {listing(PARTS)} for every speaker of a corpus, but does "
            f"not for {listing(speaker_names(meta[parts < 0]))}. Fill it in, or pass fractions."
        )
    return parts


def _refuse_shared_speakers(meta: pd.DataFrame, groups: np.ndarray, parts: np.ndarray) -> None:
    shared = (pd.Series(parts).groupby(groups).transform("nunique") > 1).to_numpy()
    if shared.any():
        linked = (groups != hash_rows(meta, ("corpus", "speaker")))[shared].any()
        cause = ", or hold the same recording as a speaker in another part" if linked else ""
        raise LeakError(
            f"These speakers are in more than one part of the split{cause}: "
            f"{listing(speaker_names(meta[shared]))}. Put each speaker in one part."
        )
