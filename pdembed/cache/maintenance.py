"""Removing participants, merging caches and renaming corpora."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pdembed.cache import access
from pdembed.cache.columns import hdf5_name
from pdembed.cache.contents import Contents
from pdembed.cache.store import matrix_names, read_rows
from pdembed.cache.writer import AudioOwners, Writer
from pdembed.embeddings.speakers import VISIT, hash_rows, speaker_names
from pdembed.embeddings.tables import matching_rows
from pdembed.errors import CacheError, listing

_VECTORS_PER_COMMIT = 1024


def remove(
    cache: str | os.PathLike[str],
    *,
    corpus: str | None = None,
    speaker: str | Sequence[str] | EllipsisType = ...,
) -> pd.DataFrame:
    """Erase speakers or a corpus from a cache's bytes: ``remove(cache, speaker="007")``.

    The file is written anew without their rows, skipped files and vectors, earlier versions
    included. A copy of one of their recordings that is filed under another speaker goes too.

    Parameters
    ----------
    cache : path
    corpus : str, optional
        Alone, the corpus to erase; with ``speaker``, the corpus that they belong to.
    speaker : str or list of str, optional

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
        gone = matching_rows(files, wanted)
        if not gone.any():
            raise CacheError(f"{path} holds no file with {listing(wanted.items())}.")
        if corpus is None and (files[gone].groupby("speaker")["corpus"].nunique() > 1).any():
            raise CacheError(
                f"Several corpora have such a speaker: {listing(speaker_names(files[gone]))}. "
                "Say which with corpus=."
            )
        row_gone, skipped_gone = np.split(gone, [len(contents.rows)])
        audio = contents.audio_ids()
        row_gone |= audio.isin(audio[row_gone]).to_numpy()  # A view, so `gone` grows with it.
        kept = replace(
            contents, rows=contents.rows[~row_gone], skipped=contents.skipped[~skipped_gone]
        )
        _write_anew(path, [kept])
    return files[gone].reset_index(drop=True)


def merge(caches: Sequence[str | os.PathLike[str]], into: str | os.PathLike[str]) -> None:
    """Add the clips of other caches to ``into``, which is made if it does not exist.

    A recording that several caches hold is kept once, as the last of them has it.

    Raises
    ------
    CacheError
        If the caches differ in backbone or in a corpus's recipe, contradict each other on a
        label, or hold one recording in two corpora. ``into`` is then left as it was.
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
        _refuse_two_labels(pd.concat([part.rows[[*VISIT, "label"]] for part in parts]))
        later = np.empty(0, np.uint64)
        for part in reversed(parts):
            with_audio = part.rows.assign(audio_id=part.audio_ids())
            recordings = hash_rows(with_audio, [*VISIT, "task", "audio_id"])
            part.rows, later = part.rows[~np.isin(recordings, later)], np.append(later, recordings)
        _write_anew(path, parts)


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


def _refuse_two_labels(rows: pd.DataFrame) -> None:
    torn = rows.groupby(hash_rows(rows, VISIT))["label"].transform("nunique") > 1
    if torn.any():
        raise CacheError(
            f"The caches give different labels to {listing(speaker_names(rows[torn]))}. Correct "
            "the labels with extract or, if they are different people, rename one corpus."
        )


def _write_anew(path: Path, parts: Sequence[Contents]) -> None:
    """Replace a cache by one with just these rows and the vectors that they point to."""
    backbone = parts[0].backbone
    assert backbone is not None
    recipes = {corpus: recipe for part in parts for corpus, recipe in part.recipes.items()}
    skipped = pd.concat([part.skipped for part in parts]).drop_duplicates(["corpus", "path"])
    corpora = {corpus for part in parts for corpus in part.rows["corpus"].unique()}
    with access.replacement(path) as draft:
        kept = corpora | set(skipped["corpus"]) if corpora else set()
        writer = Writer(draft, backbone, {name: recipes[name] for name in recipes if name in kept})
        stored = 0
        for part in parts:
            for start in range(0, len(part.rows), _VECTORS_PER_COMMIT):
                rows = part.rows[start : start + _VECTORS_PER_COMMIT]
                vectors = part.vectors.iloc[rows["_vector"]]
                matrices = access.read(part.path, partial(_matrices_of, vectors=vectors))
                numbers = stored + np.arange(len(rows))
                writer.store(rows.assign(_vector=numbers, _position=-1), vectors, matrices)
                stored += len(rows)
        writer.store_corpora(skipped)


def _matrices_of(file: h5py.File, vectors: pd.DataFrame) -> dict[str, np.ndarray]:
    rows = vectors.index.to_numpy()
    keys = file["vectors/key"]
    if rows.max() >= len(keys) or (read_rows(keys, rows) != vectors["key"]).any():
        raise CacheError("A cache was rewritten while it was being merged. Merge again.")
    matrices = {}
    for name in matrix_names(np.bitwise_or.reduce(vectors["layers"].to_numpy())):
        written = rows < len(file[name])
        matrices[name] = np.full((len(rows), file[name].shape[1]), np.nan, np.float32)
        matrices[name][written] = read_rows(file[name], rows[written])
    return matrices
