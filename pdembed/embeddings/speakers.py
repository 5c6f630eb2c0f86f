"""Who is who: stable hashes of speakers, visits and recordings, and who must stay together."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from pdembed.options import check_random_state

SPEAKER = ("corpus", "speaker")
VISIT = ("corpus", "speaker", "visit")


@lru_cache(maxsize=1 << 16)
def _hash(values: tuple[str, ...]) -> int:
    # Saved models hold these hashes, so the formula is part of their format.
    return int.from_bytes(hashlib.blake2b(json.dumps(values).encode(), digest_size=8).digest())


def hash_rows(meta: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Hash each row's values in these columns to a ``uint64`` that no other row affects."""
    codes = np.zeros(len(meta), np.int64)
    values = [np.asarray(meta[column], dtype=object) for column in columns]
    for column in values:
        own, distinct = pd.factorize(column)
        codes = pd.factorize(codes * (len(distinct) + 1) + own + 1)[0]
    one_row_of_each = np.empty(codes.max(initial=-1) + 1, np.intp)
    one_row_of_each[codes] = np.arange(len(codes))
    picked = [column[one_row_of_each] for column in values]
    texts = [map(str, np.where(pd.isna(column), "", column)) for column in picked]
    return np.array([_hash(row) for row in zip(*texts, strict=True)], np.uint64)[codes]


def least_of_linked(members: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Give each row the least of the members that shared links join to its own."""
    link, distinct = pd.factorize(links)
    one_member = np.empty(len(distinct), members.dtype)
    one_member[link] = members
    if (one_member[link] == members).all():
        return members
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    values, member = np.unique(members, return_inverse=True)
    size = len(values) + len(distinct)
    edges = coo_array((np.ones(len(link)), (member, len(values) + link)), shape=(size, size))
    component = connected_components(edges, directed=False)[1][: len(values)]
    _, first, own = np.unique(component, return_index=True, return_inverse=True)
    return values[first[own]][member]


def shuffled_speakers(
    groups: np.ndarray, labels: np.ndarray, random_state: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Number the speakers in a seeded order that does not depend on the order of the rows.

    Returns each row's speaker number, and each speaker's class: 1 if a patient at any visit,
    0 if a control, -1 if never labelled.
    """
    check_random_state(random_state)
    distinct, speaker = np.unique(groups, return_inverse=True)
    speaker = np.random.default_rng(random_state).permutation(len(distinct))[speaker]
    classes = np.full(len(distinct), -1)
    np.maximum.at(classes, speaker, np.nan_to_num(np.asarray(labels, float), nan=-1).astype(int))
    return speaker, classes


def speaker_names(meta: pd.DataFrame) -> list[str]:
    """Name the distinct speakers of these rows, for a message."""
    pairs = meta[list(SPEAKER)].drop_duplicates().itertuples(index=False)
    return [f"{speaker} ({corpus})" for corpus, speaker in pairs]
