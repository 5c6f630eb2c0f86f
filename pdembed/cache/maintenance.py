"""Removing participants, merging caches and renaming corpora."""

import os
from collections.abc import Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pdembed.cache import access
from pdembed.cache.columns import hdf5_name
from pdembed.cache.contents import FORMER_NAMES, Contents
from pdembed.cache.reconcile import match_rows, reconcile
from pdembed.cache.rewrite import write_anew
from pdembed.cache.writer import AudioOwners
from pdembed.corpora.cells import cell_text
from pdembed.embeddings.namesakes import refuse_namesakes
from pdembed.embeddings.speakers import speaker_names
from pdembed.embeddings.tables import matching_rows
from pdembed.errors import CacheError, listing
from pdembed.options import as_list

_NO_TWINS = pd.DataFrame({"kept": [], "other": []}, dtype=int)


def remove(
    cache: str | os.PathLike[str],
    *,
    corpus: str | None = None,
    speaker: str | Sequence[str] | EllipsisType = ...,
) -> pd.DataFrame:
    """Erase speakers or a corpus from a cache's bytes: ``remove(cache, speaker="007")``.

    The file is written anew without their rows, skipped files, vectors and measures, earlier
    versions and former ids included. A copy of one of their recordings that is filed under another
    speaker goes too.

    Parameters
    ----------
    cache : path
    corpus : str, optional
        Alone, the corpus to erase; with ``speaker``, the corpus that they belong to.
    speaker : str or list of str, optional
        Their ids now or before they were renamed, in any letter case.

    Returns
    -------
    DataFrame
        The ``corpus``, ``speaker`` and ``path`` of every file that was erased.
    """
    wanted: dict[str, Any] = {} if corpus is None else {"corpus": corpus}
    if speaker is not ...:  # A None or an empty list by mistake must not erase the whole corpus.
        wanted["speaker"] = speaker
    if not wanted:
        raise CacheError("Say what to remove with speaker=, corpus= or both.")
    path = access.cache_path(cache)
    with access.locked(path):
        contents = Contents.read(path)
        access.require_writable(path)
        named = ["corpus", "speaker", "path"]
        files = pd.concat([contents.rows[named], contents.skipped[named]], ignore_index=True)
        if "speaker" in wanted:
            wanted["speaker"] = _current_ids(as_list(speaker), files, contents.rows, corpus)
        gone = matching_rows(files, wanted)
        if not gone.any():
            raise CacheError(f"{path} holds no file with {listing(wanted.items())}.")
        ids = [cell_text(name).casefold() for name in files["speaker"][gone]]
        if corpus is None and (files["corpus"][gone].groupby(ids).nunique() > 1).any():
            raise CacheError(
                f"Several corpora have such a speaker: {listing(speaker_names(files[gone]))}. "
                "Say which with corpus=."
            )
        row_gone, skipped_gone = np.split(gone, [len(contents.rows)])
        sounds = (
            contents.vectors["recording_id"].astype(object).fillna(contents.vectors["audio_id"])
        )
        sounds = sounds.iloc[contents.rows["_vector"]]
        row_gone |= sounds.isin(sounds[row_gone]).to_numpy()  # A view, so `gone` grows with it.
        kept = replace(contents, skipped=contents.skipped[~skipped_gone])
        write_anew(path, [kept], contents.rows[~row_gone], _NO_TWINS)
    return files[gone].reset_index(drop=True)


def _current_ids(
    asked: list[Any], files: pd.DataFrame, rows: pd.DataFrame, corpus: str | None
) -> list[Any]:
    """Find the stored ids that these stand for. One that is in use means its present holder."""
    files, rows = (own[own["corpus"] == corpus] if corpus else own for own in (files, rows))
    present: dict[str, list[str]] = {}
    former: dict[str, list[str]] = {}
    for name in files["speaker"].dropna().unique():
        present.setdefault(name.casefold(), []).append(name)
    renamed = rows.reindex(columns=["speaker", FORMER_NAMES]).dropna().drop_duplicates()
    for name, earlier in renamed.to_numpy():
        for each in earlier.split("\n"):
            former.setdefault(each.casefold(), []).append(name)
    known = former | present
    ids = [name for own in asked for name in known.get(cell_text(own).casefold(), [own])]
    return [name for name in ids if not pd.isna(name)]


def merge(caches: Sequence[str | os.PathLike[str]], into: str | os.PathLike[str]) -> None:
    """Add the clips of other caches to ``into``, which is made if it does not exist.

    A recording that several caches hold is kept once, with every value, layer, copy and measure
    that any of them has. Where they differ in one of your own columns, the last one's stands.

    Raises
    ------
    CacheError
        If the caches differ in backbone or in a corpus's recipe, contradict each other on a
        speaker, or hold one recording in two corpora. ``into`` is then left as it was.
    """
    path = access.cache_path(into)
    named = [caches] if isinstance(caches, str | os.PathLike) else caches
    with access.locked(path):
        access.require_writable(path)
        paths = [path] * access.exists(path) + [access.cache_path(cache) for cache in named]
        parts = [Contents.read(source) for source in dict.fromkeys(paths)]
        if not (parts := [part for part in parts if part.backbone]):
            raise CacheError("There is nothing to merge: name at least one cache that holds clips.")
        owners = AudioOwners()
        for number, part in enumerate(parts):
            for earlier in parts[:number]:
                assert part.backbone is not None
                earlier.refuse_other_backbone(part.backbone)
                earlier.refuse_other_recipes(part.recipes)
            owners.claim(part.rows, part.audio_ids())
        rows, twins = _joined(parts)
        refuse_namesakes(rows)
        write_anew(path, parts, rows, twins)


def _joined(parts: Sequence[Contents]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return every recording's row, and the pairs of vectors that are of one clip."""
    tables, twins, first = [], [_NO_TWINS], 0
    for part in parts:
        tables.append(
            part.rows.assign(_sound=part.audio_ids(), _vector=part.rows["_vector"] + first)
        )
        first += len(part.vectors)
    checked = np.concatenate([part.vectors["sound"].notna() for part in parts])
    rows = tables[0]
    for new in tables[1:]:
        matches = match_rows(new, rows, corrects=False)
        result = reconcile(new, rows, matches, corrects=False)
        now = result.rows[matches >= 0].set_axis(matches[matches >= 0])
        before, given = rows.loc[now.index], new[matches >= 0].set_axis(now.index)
        # A vector was cut as a vowel or not, so the one that goes with the task stays.
        suits = [(own["task"] == "vowel") == (now["task"] == "vowel") for own in (before, given)]
        stays = suits[0] & (~suits[1] | (checked[before["_vector"]] >= checked[given["_vector"]]))
        for name in ("_vector", "path", "_file_hash", "_file_stamp"):
            now[name] = before[name].where(stays, given[name])
        other = given["_vector"].where(stays, before["_vector"])
        twins.append(pd.DataFrame({"kept": now["_vector"], "other": other})[suits[0] & suits[1]])
        changed = pd.concat([now, result.others])
        rows = pd.concat([rows.drop(index=changed.index), changed]).sort_index()
        rows = pd.concat([rows, result.rows[matches < 0]], ignore_index=True)
    pairs = pd.concat(twins, ignore_index=True)
    successor = pairs.drop_duplicates("other").set_index("other")["kept"]
    while (
        passed := pairs["kept"].isin(successor.index) & ~pairs["kept"].isin(rows["_vector"])
    ).any():
        pairs.loc[passed, "kept"] = successor.loc[pairs["kept"][passed]].to_numpy()
    return rows, pairs


def rename_corpus(cache: str | os.PathLike[str], old: str, new: str) -> None:
    """Give a stored corpus another name. Nothing is embedded again."""
    path = access.cache_path(cache)
    with access.locked(path):
        corpora = Contents.read(path).recipes
        if old not in corpora or new in corpora or not new.strip():
            raise CacheError(
                f"Cannot rename {old!r} to {new!r}: {path} holds {listing(corpora, 40)}. "
                "The old name must be one of those, and the new one must not."
            )

        def rename(file: h5py.File) -> bool:
            file["corpora"].move(hdf5_name(old), hdf5_name(new))
            return True

        access.change(path, rename)
