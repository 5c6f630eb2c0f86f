"""What `predict` is given, as one table."""

import os
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from pdembed import corpora
from pdembed.corpora.discover import holds_corpus
from pdembed.corpora.files import absolute, audio_files
from pdembed.corpora.folders import speaker_columns
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.problems import Problems
from pdembed.corpora.segments import PART_COLUMNS, with_parts
from pdembed.corpora.sheets import FOREIGN_TABLES, TABLES
from pdembed.corpora.table import UNNAMED_TASK
from pdembed.embeddings.tables import CORE_COLUMNS
from pdembed.errors import PdembedError, listing

LOOSE_CORPUS = "new recordings"
_NOBODY = "no speaker: "


def input_table(source: Any, **reading: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """List the inputs in order, and those that a reader left out.

    Unlike a corpus, loose files may repeat, or all be missing.
    """
    tables, left_out = [], LeftOut()
    several = isinstance(source, Iterable) and not isinstance(source, str | pd.DataFrame)
    sources = source if several else [source]
    for loose, group in groupby(sources, _is_loose):
        if loose:
            tables.append(_loose_table([absolute(each) for each in group], reading))
        else:
            # Nothing is split here, so a source may leave its speakers unsaid.
            rule = reading.get("speaker") or (lambda path: f"{_NOBODY}{path}")
            options: dict[str, Any] = reading | {"speaker": rule}
            table = corpora.read_corpus(list(group), **options)
            left_out += table.attrs.pop("skipped", ())
            unsaid = table["speaker"].str.startswith(_NOBODY)
            tables.append(table.assign(speaker=table["speaker"].mask(unsaid)))
    if not tables:
        raise PdembedError("There is nothing to score: the list of sources is empty.")
    kept = [*CORE_COLUMNS, *PART_COLUMNS, "recipe"]
    return pd.concat(tables, ignore_index=True).filter(kept), left_out.table()


def _is_loose(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    path = absolute(source)
    return (
        not holds_corpus(path)
        if path.is_dir()
        else path.suffix.lower() not in (*TABLES, *FOREIGN_TABLES)
    )


def _loose_table(paths: list[Path], reading: dict[str, Any]) -> pd.DataFrame:
    files = [file for path in paths for file in (audio_files(path) if path.is_dir() else [path])]
    if not files:
        raise PdembedError(f"There are no audio files in {listing(paths)}.")
    columns: dict[str, Any] = {
        "corpus": reading["corpus"] or LOOSE_CORPUS,
        "task": reading["task"] or UNNAMED_TASK,
        "path": [str(file) for file in files],
    }
    if rule := reading.get("speaker"):
        # A pattern is tried on the file's name first, and "folder" means the file's own.
        below = [Path(file.name) if rule != "folder" else file for file in files]
        columns |= speaker_columns(below, [file.parent for file in files], rule, nearest=True)
    table = corpora.normalise_meta(pd.DataFrame(columns))
    table = table.reindex(columns=list(CORE_COLUMNS)).assign(recipe="default")
    return with_parts(table, reading.get("channel"), Problems("The files", table.index))
