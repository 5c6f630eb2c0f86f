"""Telling, as cheaply as is safe, whether a file and its settings have been seen before."""

import hashlib
import json
import os
import stat
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import ClipRecipe, UnusableAudio
from pdembed.audio.sources import open_source

_LARGE_BYTES = 1 << 26


def fingerprints(rows: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Give each row's ``_file_hash`` (empty if it cannot be read) and ``_file_stamp``.

    A file is read only if its stamp is new. The stamp holds the time of the inode's last change,
    which no program can set back.
    """
    files = corpora.locate(rows["path"].tolist())
    stamps = [_stamp(file) for file in files]
    known = stored[stored["_file_stamp"].isin(stamps)]
    hash_of = {0: ""} | dict(zip(known["_file_stamp"], known["_file_hash"], strict=True))
    unknown = {
        stamp: file for stamp, file in zip(stamps, files, strict=True) if stamp not in hash_of
    }
    with ThreadPoolExecutor(4) as threads:
        hash_of.update(zip(unknown, threads.map(_content_hash, unknown.values()), strict=True))
    columns = {"_file_hash": [hash_of[stamp] for stamp in stamps], "_file_stamp": stamps}
    return pd.DataFrame(columns, index=rows.index)


def vector_keys(rows: pd.DataFrame, recipes: Mapping[str, ClipRecipe]) -> np.ndarray:
    """Key each row's vector by the file's content and by all that decides its clip."""
    cuts = {
        name: json.dumps(recipe.cut_settings(), sort_keys=True) for name, recipe in recipes.items()
    }
    columns = (rows[name].tolist() for name in ("_file_hash", "task", "corpus"))
    texts = (
        f"{content} {task == 'vowel'} {cuts[corpus]}"
        for content, task, corpus in zip(*columns, strict=True)
    )
    return np.fromiter(map(_number, texts), np.int64, len(rows))


def _number(text: str) -> int:
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], signed=True)


def _stamp(file: str) -> int:
    try:
        status = os.stat(file)  # noqa: PTH116 - pathlib doubles the time to confirm a corpus.
    except (OSError, ValueError):
        return 0
    if not stat.S_ISREG(status.st_mode):
        return 0
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return _number(f"{file} {status.st_ino} {status.st_size} {times}")


def _content_hash(file: str) -> str:
    path = Path(file)
    try:
        if path.stat().st_size > _LARGE_BYTES:
            open_source(path)  # Days of audio are refused by their header, unread.
        with path.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()[:32]
    except (OSError, UnusableAudio):
        return ""
