"""Scoring a head on speakers whom it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from pdembed.embeddings import Embeddings
from pdembed.embeddings.folds import SpeakerKFold
from pdembed.embeddings.speakers import speaker_names
from pdembed.errors import LeakError, PdembedError, listing
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.result import Evaluation
from pdembed.heads import Head
from pdembed.options import as_list, check_n_jobs, check_share
from pdembed.report.text import count


def evaluate(
    model: Any,
    data: Embeddings,
    *,
    by: str | Sequence[str] = (),
    threshold: float | None = None,
    n_rounds: int = 2000,
    random_state: int | None = 1337,
) -> Evaluation:
    """Score a fitted head on new speakers, clip by clip and speaker by speaker.

    Parameters
    ----------
    model : Head
        A fitted head, or a fitted scikit-learn search over one.
    data : Embeddings
        Speakers who were in neither its training nor its validation. Unlabelled clips are left
        out, and the result says how many.
    by : str or list of str
        Columns to group by, besides sex, task and corpus.
    threshold : float, optional
        In place of the model's own. Choose it on other speakers than these.
    n_rounds : int
        Rounds of the bootstrap over speakers.
    random_state : int
        Seeds the bootstrap.

    Returns
    -------
    Evaluation

    Raises
    ------
    LeakError
        If the model saw one of the speakers or recordings.
    """
    model = require_head(getattr(model, "best_estimator_", model))
    data, notes = labelled(data)
    if threshold is not None:
        check_share("threshold", threshold)
    scores = model.predict_proba(data)[:, 1]
    if (seen := model.seen(data)).any():
        raise LeakError(
            f"The model was trained or validated on {count(seen.sum(), 'clip')} of these "
            f"speakers, or on the same recordings: {listing(speaker_names(data.meta[seen]))}. "
            "Score the test part of data.split(), or use cross_evaluate."
        )
    if (adapted := model.adapted_on(data)).any():
        notes.append(
            f"The model was adapted on the unlabelled audio of "
            f"{count(len(speaker_names(data.meta[adapted])), 'speaker')} scored here."
        )
    threshold = model.threshold_ if threshold is None else threshold
    scored = {"score": scores, "threshold": np.full(len(data), threshold)}
    return _evaluation(
        data, scored, by, Bootstrap(n_rounds, random_state), notes + model.notes(data)
    )


def cross_evaluate(
    head: Any,
    data: Embeddings,
    *,
    n_splits: int = 5,
    by: str | Sequence[str] = (),
    n_rounds: int = 2000,
    random_state: int | None = 1337,
    n_jobs: int | None = None,
) -> Evaluation:
    """Score every speaker with a copy of the head that was fitted on the other folds.

    It suits a corpus too small to spare a test split. No fold has validation speakers, so the
    threshold is 0.5. The predictions gain a ``fold`` column.

    Parameters
    ----------
    head : Head
        Only its settings are used. A scikit-learn search over a head gives nested folds.
    data : Embeddings
    n_splits : int
        Speaker-disjoint folds.
    by, n_rounds
        As in `evaluate`.
    random_state : int
        Seeds the folds and the bootstrap.
    n_jobs : int, optional
        Folds fitted at once, through joblib.

    Returns
    -------
    Evaluation

    Raises
    ------
    PdembedError
        With fewer than two patients or two controls.
    """
    require_head(getattr(head, "estimator", head))
    check_n_jobs(n_jobs)
    data, notes = labelled(data)
    bootstrap = Bootstrap(n_rounds, random_state, out_of_fold=True)
    controls, patients = (len(np.unique(data.groups[data.y == label])) for label in (0, 1))
    if min(controls, patients) < 2:
        raise PdembedError(
            "Scoring out of fold needs at least two patients and two controls, but the data has "
            f"{count(patients, 'patient')} and {count(controls, 'control')}."
        )
    folds = list(SpeakerKFold(n_splits, random_state).split(data))
    results = Parallel(n_jobs)(
        delayed(_fold)(head, data[train], data[test]) for train, test in folds
    )
    scored = {"score": np.empty(len(data)), "threshold": np.empty(len(data))}
    scored["fold"] = np.empty(len(data), int)
    for fold, ((_, test), (scores, threshold, own_notes)) in enumerate(
        zip(folds, results, strict=True)
    ):
        scored["score"][test], scored["threshold"][test], scored["fold"][test] = (
            scores,
            threshold,
            fold,
        )
        notes += [note for note in own_notes if note not in notes]
    notes.append(f"Each speaker was scored out of fold, in {n_splits} speaker-disjoint folds.")
    return _evaluation(data, scored, by, bootstrap, notes)


def labelled(data: Embeddings) -> tuple[Embeddings, list[str]]:
    """Return the clips that have a label, with a note if any has none."""
    if not isinstance(data, Embeddings):
        raise PdembedError(
            f"data must be Embeddings, not {type(data).__name__}: speakers are needed. Use "
            "pdembed.load(cache) or Embeddings.from_arrays(X, meta)."
        )
    known = data.meta["label"].notna().to_numpy()
    if not known.any():
        raise PdembedError(
            f"None of the {count(len(data), 'clip')} has a label, so nothing can be measured. "
            "Add a label column, or get scores alone from predict_proba."
        )
    if known.all():
        return data, []
    return data[known], [f"Left out for lack of a label: {count((~known).sum(), 'clip')}."]


def require_head(head: Any) -> Head:
    """Refuse a model that does not know speakers."""
    if not isinstance(head, Head):
        raise PdembedError(
            f"{head!r:.80} is not a head. Pass one such as pdembed.HeadClassifier(), which "
            "keeps track of the speakers that it has seen."
        )
    return head


def with_scores(meta: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """Add result columns to clips. A user's column of the same name gains ``_in_data``."""
    return meta.rename(columns={name: f"{name}_in_data" for name in columns}).assign(**columns)


def _fold(head: Any, train: Embeddings, test: Embeddings) -> tuple[np.ndarray, float, list[str]]:
    model = clone(head).fit(train, train.y)
    model = getattr(model, "best_estimator_", model)
    return model.predict_proba(test)[:, 1], model.threshold_, model.notes(test)


def _evaluation(
    data: Embeddings,
    scored: dict[str, np.ndarray],
    by: str | Sequence[str],
    bootstrap: Bootstrap,
    notes: list[str],
) -> Evaluation:
    predicted = (scored["score"] >= scored["threshold"]).astype(int)
    predictions = with_scores(data.meta, scored | {"predicted": predicted})
    columns = [
        f"{name}_in_data" if f"{name}_in_data" in predictions else name for name in as_list(by)
    ]
    return Evaluation(predictions, data.groups, bootstrap=bootstrap, by=columns, notes=notes)
