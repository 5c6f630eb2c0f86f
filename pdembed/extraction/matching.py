"""Which stored row, if any, is the same recording as a row of the source."""

import os

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.embeddings.speakers import VISIT, hash_rows, speaker_names
from pdembed.errors import CacheError, listing

# In order of trust: the columns that must agree, and whether the stored path must have gone.
_RULES = (
    (["path"], False),  # Unchanged, corrected, or recorded anew.
    (["speaker", "visit", "task", "_file_hash"], False),  # Moved or copied.
    (["speaker", "_file_hash"], False),  # Moved and corrected.
    (["_file_hash"], True),  # Moved, and the speaker renamed.
    (["speaker", "visit", "task", "_name"], True),  # Moved and changed.
)
_OF_A_VISIT = ["label", "sex", "age"]


def match_rows(table: pd.DataFrame, stored: pd.DataFrame, matches: np.ndarray) -> np.ndarray:
    """Fill in ``matches``, each row's number in ``stored`` or -1. No stored row is used twice."""
    matches = matches.copy()
    for columns, must_be_gone in _RULES:
        new, old = table[matches < 0], stored[~stored.index.isin(matches)]
        if new.empty or old.empty:
            break
        first = columns[0]
        old = old[old[first].isin(new[first].unique())]
        pairs = pd.Index(_keys(old, columns)).get_indexer(pd.Index(_keys(new, columns)))
        rows, found = new.index.to_numpy()[pairs >= 0], old.iloc[pairs[pairs >= 0]]
        gone = np.ones(len(rows), bool)
        if must_be_gone:
            gone[:] = [not os.path.exists(file) for file in corpora.locate(found["path"].tolist())]  # noqa: PTH110
        matches[rows[gone]] = found.index[gone]
    return matches


def file_names(rows: pd.DataFrame) -> list[str]:
    return [path.replace("\\", "/").rpartition("/")[2] for path in rows["path"].tolist()]


def _keys(rows: pd.DataFrame, columns: list[str]) -> list[tuple[object, ...]]:
    """Make each row's key, numbering equal ones so that copies pair off one to one."""
    rows = rows.assign(_name=file_names(rows)) if "_name" in columns else rows
    values = rows[["corpus", *columns]].astype(object).fillna("")
    copy = values.groupby(list(values.columns), sort=False).cumcount()
    return list(zip(*(values[name].tolist() for name in values), copy.tolist(), strict=True))


def corrected_rows(table: pd.DataFrame, stored: pd.DataFrame, matches: np.ndarray) -> pd.DataFrame:
    """Carry a visit's corrected label, sex and age to its stored rows that the source omits.

    Raises
    ------
    CacheError
        If the source contradicts a stored visit with which it shares no recording.
    """
    others = stored[~stored.index.isin(matches)]
    others = others[others["speaker"].isin(table["speaker"].unique())]
    visits = hash_rows(table, VISIT)
    said = table[_OF_A_VISIT].groupby(visits).first().reindex(hash_rows(others, VISIT))
    shares_a_recording = said.index.isin(visits[matches >= 0])
    said, had = said.set_axis(others.index).astype(object), others[_OF_A_VISIT].astype(object)
    differs = said.notna() & (said != had)
    strangers = (differs & had.notna())[["label", "sex"]].any(axis=1) & ~shares_a_recording
    if strangers.any():
        raise CacheError(
            f"The cache has other recordings of {listing(speaker_names(others[strangers]))} with "
            "another label or sex. If these are other people, pass a new corpus= name; if they "
            "were recorded again, add a visit column; to correct them, list those recordings too."
        )
    corrected = differs.any(axis=1) & shares_a_recording
    values = had.mask(differs, said)
    return others.assign(**{name: values[name] for name in _OF_A_VISIT})[corrected]
