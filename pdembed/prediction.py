"""`predict`: scoring new recordings with a fitted head, without a cache."""

import os
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import ClipRecipe
from pdembed.backbone.checkpoint import checkpoint_of, find_checkpoint
from pdembed.corpora.discover import holds_corpus
from pdembed.corpora.files import absolute, audio_files
from pdembed.corpora.folders import speaker_columns
from pdembed.corpora.sheets import TABLES
from pdembed.corpora.table import UNNAMED_TASK
from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import VISIT, hash_rows
from pdembed.embeddings.tables import CORE_COLUMNS
from pdembed.embeddings.vectors import ArrayStore, Vectors
from pdembed.errors import PdembedError, listing
from pdembed.evaluation.scored import mean_log_odds
from pdembed.extraction.engine import Engine
from pdembed.extraction.jobs import Batch, cut_job, requests_for
from pdembed.heads import Head, load_model

LOOSE_CORPUS = "new recordings"
_NOBODY = "no speaker: "
_IDENTIFYING = ["path", "corpus", "speaker", "visit", "task"]


def predict(
    model: Head | str | os.PathLike[str],
    source: Any,
    *,
    task: str | None = None,
    corpus: str | None = None,
    backbone: str | os.PathLike[str] | None = None,
    precision: str = "auto",
    device: str = "auto",
    progress: bool = True,
    **reading: Any,
) -> pd.DataFrame:
    """Score recordings, running only the layers that the head reads. For research, not diagnosis.

    Parameters
    ----------
    model : Head or path
        A fitted head, or the file that its ``save`` wrote.
    source : path, DataFrame, list of them, or Embeddings
        Audio files, folders of them, or anything that `read_corpus` takes. No cap applies.
    task : str, optional
        The task of recordings that state none, such as ``"vowel"`` or ``"read"``. It decides the
        clip and the head, so a model with both heads needs it.
    corpus : str, optional
        Name a corpus that the model knows to use its clip recipe and statistics.
    backbone : str or path, optional
        Where the model's backbone lies now, if its folder has moved.
    precision, device, progress
        As for `extract`.
    **reading
        `read_corpus`'s other options. Loose files have a speaker only with ``speaker=``.

    Returns
    -------
    DataFrame
        A row for every input, in order: ``path, corpus, speaker, visit, task``; the clip's
        ``score`` and ``predicted`` label; ``speaker_score`` and ``speaker_predicted``, from the
        mean log-odds of the visit's clips; the ``reason`` where there is no score; and a ``note``
        where the score needs care.

    Raises
    ------
    PdembedError
        If the backbone is not the model's, or a task is needed and not given.
    """
    head = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(head, Head) or not hasattr(head, "threshold_"):
        raise PdembedError("model must be a fitted head, or the path of a saved one.")
    if isinstance(source, Embeddings):
        return _result(head, source.meta, source, np.arange(len(source)), {})
    if head.backbone_ is None:
        raise PdembedError(
            "This model was fitted on arrays, so it cannot score audio files. "
            "Pass Embeddings like those that it was fitted on."
        )
    if task is None and head.routes_ == ("vowel",):
        task = "vowel"
    table = _table(source, task=task, corpus=corpus, **reading)
    if task is None and len(head.routes_) > 1 and (table["task"] == UNNAMED_TASK).any():
        raise PdembedError(
            "The model has one head for vowels and one for other speech. Say which these "
            "recordings are with task='vowel', or another task such as task='read'."
        )
    find = (
        partial(find_checkpoint, backbone) if backbone else partial(checkpoint_of, head.backbone_)
    )
    engine = Engine(find, precision, device, progress=progress)
    if backbone and engine.checkpoint.identity != head.backbone_:
        raise PdembedError(
            f"The model is for the backbone {head.backbone_}, not {engine.checkpoint.identity}."
        )
    names = table.drop_duplicates("corpus").set_index("corpus")["recipe"]
    recipes = {str(name): _recipe(head, str(name), own) for name, own in names.items()}
    requests = requests_for(table, recipes)
    if head.layers_:
        batch = Batch.joined(list(engine.embed(requests, sorted(head.layers_))))
    else:  # A spectrogram network reads the usable recordings itself.
        batch = Batch.joined([cut_job([request])[0] for request in requests])
    meta = pd.concat(
        [table.iloc[batch.rows].reset_index(drop=True), pd.DataFrame(batch.facts)], axis=1
    )
    vectors = Vectors.of(ArrayStore(batch.matrices), np.arange(len(meta)))
    data = Embeddings(meta, vectors, head.backbone_, recipes)
    return _result(head, table, data, np.array(batch.rows, int), batch.reasons)


def _table(source: Any, **reading: Any) -> pd.DataFrame:
    """List the inputs in order. Unlike a corpus, loose files may repeat, or all be missing."""
    tables = []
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
            unsaid = table["speaker"].str.startswith(_NOBODY)
            tables.append(table.assign(speaker=table["speaker"].mask(unsaid)))
    if not tables:
        raise PdembedError("There is nothing to score: the list of sources is empty.")
    return pd.concat(tables, ignore_index=True)[[*CORE_COLUMNS, "recipe"]]


def _is_loose(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    path = absolute(source)
    return not holds_corpus(path) if path.is_dir() else path.suffix.lower() not in TABLES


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
    return table.reindex(columns=list(CORE_COLUMNS)).assign(recipe="default")


def _recipe(head: Head, corpus: str, own: str) -> ClipRecipe:
    """Cut a known corpus as in training, and a new one like the known ones if those agree."""
    if corpus in head.recipes_:
        return head.recipes_[corpus]
    trained = list(head.recipes_.values())
    agree = all(recipe.cut_settings() == trained[0].cut_settings() for recipe in trained)
    return trained[0] if own == "default" and trained and agree else corpora.RECIPES[own]


def _result(
    head: Head, table: pd.DataFrame, data: Embeddings, rows: np.ndarray, reasons: dict[int, str]
) -> pd.DataFrame:
    result = table[_IDENTIFYING].reset_index(drop=True)
    score, notes = np.full(len(result), np.nan), np.full(len(result), "", object)
    speaker_score = score.copy()
    if len(data):
        score[rows] = head.predict_proba(data)[:, 1]
        visits = hash_rows(result, VISIT)
        first, by_visit = mean_log_odds(score[rows], visits[rows])
        speaker_score = pd.Series(by_visit, visits[rows][first]).reindex(visits).to_numpy(copy=True)
        speaker_score[result["speaker"].isna()] = np.nan
        notes[rows[head.seen(data)]] = "The model has seen this speaker, so the score flatters it. "
        for group in data.meta.groupby(["corpus", "task"]).indices.values():
            notes[rows[group]] += " ".join(head.notes(data[group]))
    for prefix, values in {"": score, "speaker_": speaker_score}.items():
        result[f"{prefix}score"] = values
        predicted = pd.Series(values >= head.threshold_, dtype="Int64")
        result[f"{prefix}predicted"] = predicted.mask(np.isnan(values))
    result["reason"] = pd.Series(reasons, dtype=object)
    result["note"] = [note.strip() or np.nan for note in notes]
    return result
