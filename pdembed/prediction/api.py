"""`predict`: recordings in, a table of scores out."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.acoustics.sets import measured, set_with
from pdembed.audio import ClipRecipe
from pdembed.audio.listening import VOWEL
from pdembed.backbone.checkpoint import checkpoint_of, find_checkpoint
from pdembed.corpora.table import UNNAMED_TASK
from pdembed.embeddings import Embeddings
from pdembed.embeddings.vectors import ArrayStore, Vectors, layer_name
from pdembed.errors import PdembedError
from pdembed.extraction.engine import Engine, cut_only
from pdembed.extraction.jobs import Batch, Request, requests_for
from pdembed.extraction.tasks import heard_as_vowels
from pdembed.heads import Model, load_model
from pdembed.prediction.inputs import input_table
from pdembed.prediction.scores import score_table


def predict(
    model: Model | str | os.PathLike[str],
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
        The corpus that these recordings belong to. Only one that the model has learned from, or
        was adapted to with ``prevalence=``, gets decisions as well as scores.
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
        mean log-odds of the visit's clips; the ``reason`` where there is no score or no decision;
        and a ``note`` where the score needs care. A regressor's estimate is its ``score``. Several
        classes have a ``score_`` column each.

    Raises
    ------
    PdembedError
        If the backbone is not the model's, or a task is needed and not given.
    """
    head = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(head, Model) or not hasattr(head, "weights_"):
        raise PdembedError("model must be a fitted head, or the path of a saved one.")
    if isinstance(source, Embeddings):
        return score_table(head, source.meta, source, np.arange(len(source)), {})
    measures = set_with(head.columns_) if head.recipes_ else None
    if head.backbone_ is None and not measures:
        raise PdembedError(
            "This model was fitted on arrays, so it cannot score audio files. "
            "Pass Embeddings like those that it was fitted on."
        )
    if task is None and head.routes_ == ("vowel",):
        task = "vowel"
    table, left_out = input_table(source, task=task, corpus=corpus, **reading)
    if task is None and len(head.routes_) > 1 and (table["task"] == UNNAMED_TASK).any():
        raise PdembedError(
            "The model has one head for vowels and one for other speech. Say which these "
            "recordings are with task='vowel', or another task such as task='read'."
        )
    names = table.drop_duplicates("corpus").set_index("corpus")["recipe"]
    recipes = {str(name): _recipe(head, str(name), own) for name, own in names.items()}
    if VOWEL not in head.met_.sounds["other"]:
        table.loc[heard_as_vowels(table[table["task"] == UNNAMED_TASK], recipes), "task"] = "vowel"
    requests = requests_for(table, recipes)
    if head.backbone_ is None:
        batch = _measure(requests, str(measures), head.columns_ or (), progress)
    else:
        find = (
            partial(find_checkpoint, backbone)
            if backbone
            else partial(checkpoint_of, head.backbone_)
        )
        engine = Engine(find, precision, device, progress=progress)
        if backbone and engine.checkpoint.identity != head.backbone_:
            raise PdembedError(
                f"The model is for the backbone {head.backbone_}, not {engine.checkpoint.identity}."
            )
        # A spectrogram network has no layers, and reads the usable recordings itself.
        batch = (
            Batch.joined(list(engine.embed(requests, sorted(head.layers_))))
            if head.layers_
            else cut_only(requests)
        )
    meta = pd.concat(
        [table.iloc[batch.rows].reset_index(drop=True), pd.DataFrame(batch.facts)], axis=1
    )
    vectors = Vectors.of(ArrayStore(batch.matrices), np.arange(len(meta)))
    data = Embeddings(meta, vectors, head.backbone_, recipes, feature_names=head.columns_)
    reasons = batch.reasons | dict(enumerate(left_out["reason"], len(table)))
    table = (
        pd.concat([table, left_out.filter(table.columns)], ignore_index=True)
        if len(left_out)
        else table
    )
    return score_table(head, table, data, np.array(batch.rows, int), reasons)


def _measure(requests: list[Request], name: str, columns: tuple[str, ...], progress: bool) -> Batch:
    batch, features = Batch(), []
    for row, facts, values in (
        own for some in measured(requests, name, -1, progress) for own in some
    ):
        if isinstance(facts, str):
            batch.reasons[row] = facts
        else:
            batch.rows.append(row)
            batch.facts.append(facts)
            features.append([values[column] for column in columns])
    batch.matrices[layer_name(0, "mean")] = np.array(features, np.float32).reshape(-1, len(columns))
    return batch


def _recipe(head: Model, corpus: str, own: str) -> ClipRecipe:
    """Cut a known corpus as in training, and a new one like the known ones if those agree."""
    if corpus in head.recipes_:
        return head.recipes_[corpus]
    trained = list(head.recipes_.values())
    agree = all(recipe.cut_settings() == trained[0].cut_settings() for recipe in trained)
    if own == "default" and trained and agree:
        return trained[0]
    return replace(
        corpora.RECIPES[own], whole=bool(trained) and all(recipe.whole for recipe in trained)
    )
