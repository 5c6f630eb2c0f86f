"""Telling, as cheaply as is safe, whether a file and its settings have been seen before."""

import hashlib
import os
import stat
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import ClipRecipe, UnusableAudio
from pdembed.audio.sources import LARGE_BYTES, Source
from pdembed.cache.store import key_of
from pdembed.corpora.segments import part_names


def fingerprints(rows: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Give each row's ``_file_hash`` (empty if it cannot be read) and ``_file_stamp``.

    Both are of the row's part of the file. A file is read only if its stamp is new, or cannot be
    trusted. The stamp holds the time of the inode's last change, which no program can set back.
    """
    files, parts = corpora.locate(rows["path"].tolist()), part_names(rows)
    states = {file: _state(file) for file in dict.fromkeys(files)}
    stamps = [
        key_of(states[f][0] + part) if states[f][0] else 0
        for f, part in zip(files, parts, strict=True)
    ]
    known = stored[stored["_file_stamp"].isin(stamps)]
    hash_of = {0: ""} | dict(zip(known["_file_stamp"], known["_file_hash"], strict=True))
    pairs = zip(files, stamps, strict=True)
    unknown = list(
        {f: None for f, stamp in pairs if stamp and not (stamp in hash_of and states[f][1])}
    )
    with ThreadPoolExecutor(4) as threads:
        contents = dict(zip(unknown, threads.map(_content_hash, unknown), strict=True))
    hashes = [
        _of_part(contents[file], part) if file in contents else hash_of[stamp]
        for file, part, stamp in zip(files, parts, stamps, strict=True)
    ]
    return pd.DataFrame({"_file_hash": hashes, "_file_stamp": stamps}, index=rows.index)


def _of_part(content: str, part: str) -> str:
    return (
        hashlib.sha256((content + part).encode()).hexdigest()[:32] if content and part else content
    )


def vector_keys(rows: pd.DataFrame, recipes: Mapping[str, ClipRecipe]) -> np.ndarray:
    """Key each row's vector by the file's content and by all that decides its clip."""
    cuts = {name: recipe.cut_text() for name, recipe in recipes.items()}
    columns = (rows[name].tolist() for name in ("_file_hash", "task", "corpus"))
    texts = (
        f"{content} {task == 'vowel'} {cuts[corpus]}"
        for content, task, corpus in zip(*columns, strict=True)
    )
    return np.fromiter(map(key_of, texts), np.int64, len(rows))


def _state(file: str) -> tuple[str, bool]:
    """Describe a file without reading it, and say whether every change would show in that."""
    try:
        status = os.stat(file)  # noqa: PTH116 - pathlib doubles the time to confirm a corpus.
    except (OSError, ValueError):
        return "", False
    if not stat.S_ISREG(status.st_mode):
        return "", False
    # On Windows and on some mounts, st_ctime is when the file was made, and never moves.
    trusted = sys.platform != "win32" and status.st_ctime_ns >= status.st_mtime_ns
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return f"{file} {status.st_ino} {status.st_size} {times}", trusted


def _content_hash(file: str) -> str:
    path = Path(file)
    try:
        if path.stat().st_size > LARGE_BYTES:
            next(Source(path).blocks())  # Days of audio are refused by their header, unread.
        with path.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()[:32]
    except (OSError, UnusableAudio):
        return ""
