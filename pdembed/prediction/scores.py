"""Which clips get a score, which of those get a decision, and the table that says so."""

from typing import Any

import numpy as np
import pandas as pd

from pdembed.audio.listening import NO_VOICE, SPEECH, VOWEL
from pdembed.corpora.segments import PART_COLUMNS
from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import VISIT, hash_rows
from pdembed.errors import listing
from pdembed.evaluation.scored import pooled
from pdembed.heads import Head, Model
from pdembed.heads.rows import ROUTES

_WORDS = {VOWEL: "a sustained vowel", SPEECH: "running speech"}


def score_table(
    head: Model, table: pd.DataFrame, data: Embeddings, rows: np.ndarray, reasons: dict[int, str]
) -> pd.DataFrame:
    """Score ``data``, which holds these ``rows`` of the table. ``reasons`` are the other rows'."""
    result = table.filter(["path", *PART_COLUMNS, *VISIT, "task"]).reset_index(drop=True)
    reason = (
        pd.Series(reasons, dtype=object)
        .reindex(result.index)
        .fillna("")
        .to_numpy(object, copy=True)
    )
    classes = head.classes_ if isinstance(head, Head) else ()
    scores = np.full((len(result), len(classes)) if len(classes) > 2 else len(result), np.nan)
    by_visit, notes = scores.copy(), np.full(len(result), "", object)
    if len(data):
        reason[rows] = _why_no_score(head, data)
        data, rows = data[reason[rows] == ""], rows[reason[rows] == ""]
    if len(data):
        scores[rows], visits = head.scores(data), hash_rows(result, VISIT)
        first, pool = pooled(scores[rows][None], visits[rows], linear=not len(classes))
        place = pd.Index(visits[rows][first]).get_indexer(pd.Index(visits))
        known = (place >= 0) & result["speaker"].notna().to_numpy()
        by_visit[known] = pool[0][place[known]]
        notes[rows[head.seen(data)]] = "The model has seen this speaker, so the score flatters it. "
        for own in data.meta.groupby(["corpus", "task"]).indices.values():
            corpus, task = data.meta[["corpus", "task"]].iloc[own[0]]
            notes[rows[own]] += " ".join(head.notes(data[own]))
            if len(classes) and not _is_placed(head, str(corpus), task == "vowel"):
                reason[rows[own]] = _why_no_decision(head, str(corpus))
    undecided = np.zeros(len(result), bool)
    undecided[rows] = reason[rows] != ""
    of_visit = pd.Series(undecided).groupby(hash_rows(result, VISIT)).transform("any").to_numpy()
    for prefix, values, withheld in (("", scores, undecided), ("speaker_", by_visit, of_visit)):
        if values.ndim == 2:
            result[[f"{prefix}score_{name}" for name in classes]] = values
        else:
            result[f"{prefix}score"] = values
        if isinstance(head, Head):
            called = (
                values.argmax(axis=1)
                if values.ndim == 2
                else (values >= head.threshold_).astype(int)
            )
            unscored = np.isnan(values.reshape(len(values), -1)[:, 0])
            result[f"{prefix}predicted"] = (
                pd.Series(head.classes_[called]).convert_dtypes().mask(withheld | unscored)
            )
    for name, texts in {"reason": reason, "note": notes}.items():
        result[name] = pd.Series([text.strip() or np.nan for text in texts], dtype=object)
    return result


def _route(head: Model, vowel: bool) -> str:
    own = ROUTES[not vowel]
    return own if own in head.routes_ else head.routes_[0]


def _is_placed(head: Model, corpus: str, vowel: bool) -> bool:
    return any(
        [corpus, group] in head.met_.placed for group in (ROUTES[not vowel], _route(head, vowel))
    )


def _why_no_score(head: Model, data: Embeddings) -> list[str]:
    """Refuse sound that is no voice, or not of a task that the scoring head has learned."""

    def why(vowel: bool, heard: Any) -> str:
        route, stated = _route(head, vowel), VOWEL if vowel else SPEECH
        known = head.met_.sounds[route]
        if heard in NO_VOICE and heard not in known:
            return f"no voice: it sounds like {'a tone' if heard == 'tone' else 'noise'}"
        if stated not in known:
            return f"another task: this is {_WORDS[stated]}, and the model has not learned from any"
        if heard in _WORDS and heard not in known:
            return f"another task: it sounds like {_WORDS[heard]}, and not like {_WORDS[stated]}"
        return ""

    sounds = data.meta["sound"].fillna("").tolist() if "sound" in data.meta else [""] * len(data)
    return list(map(why, data.people.vowel.tolist(), sounds))


def _why_no_decision(head: Model, corpus: str) -> str:
    placed = sorted({name for name, _ in head.met_.placed} - {corpus})
    remedy = "fit the model with labelled speakers of this one, or with adapt= and prevalence="
    if placed:
        remedy = (
            f"name {listing(map(repr, placed))} with corpus= if these were recorded there; or "
            f"else {remedy}"
        )
    return (
        f"no decision, because a threshold does not carry over to another corpus or task: {remedy}"
    )
