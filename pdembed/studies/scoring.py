"""Scoring a model on speakers whom it has not met."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.embeddings.speakers import speaker_names
from pdembed.embeddings.tables import in_row_order
from pdembed.errors import LeakError, PdembedError, listing
from pdembed.evaluation.base import ScoredClips
from pdembed.evaluation.classes import ClassesEvaluation
from pdembed.evaluation.comparison import Comparison
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.result import Evaluation
from pdembed.evaluation.scored import Scored
from pdembed.evaluation.severity import THE_MEAN, SeverityEvaluation
from pdembed.heads import Model
from pdembed.options import as_list, check_number, check_share
from pdembed.report.text import count, joined
from pdembed.studies.added import AddedValue
from pdembed.studies.crossing import Crossing, demographics, labelled, require_embeddings
from pdembed.validation.covariates import Covariates

_RESULTS = {"two": Evaluation, "several": ClassesEvaluation, "number": SeverityEvaluation}


def evaluate(
    model: Any,
    data: Embeddings,
    *,
    by: str | Sequence[str] = (),
    threshold: float | None = None,
    prevalence: float | None = None,
    outcome: str = "label",
    n_rounds: int = 2000,
    random_state: int | None = 1337,
) -> Any:
    """Score a fitted head on new speakers, or judge the scores of any other tool.

    Parameters
    ----------
    model : Head, or array of shape (n,)
        A fitted head, or a fitted scikit-learn search over one. Or a score for each clip, in the
        data's order, where higher means more like a patient. Only you can know that those scores
        were not learned from these speakers.
    data : Embeddings
        Speakers who were in neither its training nor its validation. Unlabelled clips are left
        out, and the result says how many.
    by : str or list of str
        Columns to group by, besides sex, task and corpus.
    threshold : float, optional
        In place of the model's own. Choose it on other speakers than these. For plain scores it is
        0.5, or 0 if they are not probabilities.
    prevalence : float, optional
        The share of patients at which to give predictive values.
    outcome : str
        The column that plain scores predict. Several classes need a column of scores each.
    n_rounds : int
        Rounds of the bootstrap over speakers.
    random_state : int
        Seeds the bootstrap.

    Returns
    -------
    Evaluation, ClassesEvaluation or SeverityEvaluation
        For two classes, several, or a number.

    Raises
    ------
    LeakError
        If the model saw one of the speakers or recordings.
    """
    require_embeddings(data)
    head = getattr(model, "best_estimator_", model)
    if isinstance(head, Model):
        head.seen(data[:0])  # Refuses a head that is not fitted.
        kind = replace(
            head.outcome_, classes=tuple(np.asarray(getattr(head, "classes_", ())).tolist())
        )
        data, notes = labelled(data, kind)
        scores, linear = head.scores(data), not kind.classes
        notes += _require_strangers(head, data) + head.notes(data)
        usual = getattr(head, "threshold_", np.nan)
    else:
        kind, scores = _plain_scores(model, data, outcome)
        scores = scores[~np.isnan(kind.values(data.meta))]
        data, notes = labelled(data, kind)
        linear = not kind.classes or not ((scores >= 0) & (scores <= 1)).all()
        head, usual = None, 0 if linear else 0.5
        if linear and kind.kind == "two" and threshold is None:
            notes.append(
                "The scores are not probabilities, so the threshold is 0. Set another with "
                "threshold=."
            )
    if threshold is not None:
        check_number("threshold", threshold, -np.inf) if linear else check_share(
            "threshold", threshold
        )
    scored = Scored.of(
        kind.values(data.meta),
        scores[None],
        data.groups,
        usual if threshold is None else threshold,
        corpus=data.people.corpus,
        numeric=not kind.classes,
        linear=linear,
    )
    bootstrap = Bootstrap(n_rounds, random_state)
    return _result(
        data, scored, kind, bootstrap, prevalence, head=head, grouped_by=as_list(by), notes=notes
    )


def cross_evaluate(
    head: Any,
    data: Embeddings,
    *,
    n_splits: int = 5,
    n_repeats: int | None = None,
    by: str | Sequence[str] = (),
    over: str | Sequence[str] = (),
    prevalence: float | None = None,
    n_rounds: int = 2000,
    random_state: int | None = 1337,
    n_jobs: int | None = None,
) -> Any:
    """Score every speaker with a copy of the head that was fitted on the other folds.

    No fold has validation speakers, so the threshold is 0.5. Metrics are averaged over repeats of
    the folds, and an AUROC compares only speakers of one corpus whom one model scored.

    Parameters
    ----------
    head : Head, HeadRegressor, or any scikit-learn classifier
        Only its settings are used. A scikit-learn search gives nested folds.
    data : Embeddings
    n_splits : int
        Speaker-disjoint folds.
    n_repeats : int, optional
        How often the folds are dealt. By default, from 20 times for 80 speakers to once for 1,600.
    over : str or list of str
        Also measure what the voice adds to these columns, as `added_value` does.
    by, prevalence, n_rounds
        As in `evaluate`.
    random_state : int
        Seeds the folds and the bootstrap.
    n_jobs : int, optional
        Folds fitted at once, through joblib.

    Returns
    -------
    Evaluation, ClassesEvaluation or SeverityEvaluation

    Raises
    ------
    PdembedError
        If a class has fewer than two speakers.
    """
    bootstrap = Bootstrap(n_rounds, random_state)
    crossing = Crossing(data, head, n_splits, n_repeats, random_state, n_jobs)
    data, outcome, folds = crossing.data, crossing.outcome, crossing.folds_of_all
    first = crossing.fit(crossing.trial().plans[:n_splits])
    added = AddedValue.of(crossing, as_list(over), bootstrap) if len(as_list(over)) else None
    scored, baselines = crossing.out_of_fold(), {}
    if outcome.kind == "number":
        baselines[THE_MEAN] = crossing.mean_of_others(scored)
    if outcome.kind != "two" and (columns := demographics(crossing, crossing.known)):
        (baselines[joined(columns)],) = crossing.run(
            [Covariates(crossing, data.meta[columns], crossing.known).alone(folds)]
        )
    notes = [
        note
        for fit, fold in zip(first, folds, strict=False)
        for note in crossing.notes(fit, fold.test)
    ]
    notes.append(
        f"Each speaker was scored out of fold, in {n_splits} speaker-disjoint folds that were "
        f"dealt {count(len(scored.runs), 'time')}."
    )
    return _result(
        data,
        scored,
        outcome,
        bootstrap,
        prevalence,
        head=first[0].models[0],
        estimator=crossing.head,
        grouped_by=as_list(by),
        notes=list(dict.fromkeys([*crossing.left_out, *notes])),
        baselines=baselines,
        added=added,
    )


def compare(a: Any, b: Any, data: Embeddings | None = None, **options: Any) -> Comparison:
    """Compare two models on the same recordings, resampling the same speakers for both.

    Parameters
    ----------
    a, b : result, head, or scikit-learn classifier
        Results of `evaluate` or `cross_evaluate` are paired by recording, so they may come from
        different caches or backbones. Models are first cross-evaluated on ``data``.
    data : Embeddings, optional
    **options
        For `cross_evaluate`.

    Raises
    ------
    PdembedError
        If the results do not share most of their recordings, or label them differently.
    """
    if data is not None:
        a, b = (
            own if isinstance(own, ScoredClips) else cross_evaluate(own, data, **options)
            for own in (a, b)
        )
    if not (isinstance(a, ScoredClips) and isinstance(b, ScoredClips)):
        raise PdembedError(
            "compare takes two results, or two models and the data: compare(one, other, data)."
        )
    return Comparison.of(a, b)


def _result(
    data: Embeddings,
    scored: Scored,
    outcome: Outcome,
    bootstrap: Bootstrap,
    prevalence: Any,
    **more: Any,
) -> Any:
    if prevalence is not None:
        check_number("prevalence", prevalence, 1e-9, 1)
        if outcome.kind != "two":
            raise PdembedError("prevalence= is a share of patients, so it needs two classes.")
        more["prevalence"] = prevalence
    return _RESULTS[outcome.kind](data, scored, outcome, bootstrap, **more)


def _require_strangers(head: Model, data: Embeddings) -> list[str]:
    """Refuse speakers whom a head has learned from, and say if it has heard any without labels."""
    if (seen := head.seen(data)).any():
        raise LeakError(
            f"The model was trained or validated on {count(seen.sum(), 'clip')} of these "
            f"speakers, or on the same recordings: {listing(speaker_names(data.meta[seen]))}. "
            "Score the test part of data.split(), or use cross_evaluate."
        )
    head.met_.refuse_namesakes(data)
    heard = speaker_names(data.meta[head.adapted_on(data)])
    note = (
        f"The model was adapted on the unlabelled audio of {count(len(heard), 'speaker')} scored "
        "here."
    )
    return [note] if heard else []


def _plain_scores(given: Any, data: Embeddings, column: str) -> tuple[Outcome, np.ndarray]:
    """Check another tool's scores, and tell from them and the column what kind they are of."""
    try:
        scores = np.asarray(in_row_order(given, len(data), "the scores"), float)
    except (TypeError, ValueError) as error:
        if isinstance(error, PdembedError):
            raise
        raise PdembedError(
            f"{given!r:.80} is not a head or an array of scores. Pass a fitted head, which knows "
            "whom it has seen; or let cross_evaluate fit your estimator."
        ) from error
    values = data.meta.get(column, pd.Series())
    numeric = scores.ndim == 1 and values.dtype.kind in "iuf" and values.nunique() > 2
    outcome = Outcome.of(data.meta, column, numeric=numeric)
    if scores.shape == (len(data), 2) and outcome.kind == "two":
        scores = scores[:, 1]
    shape = (len(data), len(outcome.classes)) if outcome.kind == "several" else (len(data),)
    if scores.shape != shape:
        order = f", a column for each of {listing(outcome.classes, 20)}" if len(shape) > 1 else ""
        raise PdembedError(
            f"The scores have shape {scores.shape}, but these clips need {shape}{order}."
        )
    if len(rows := np.flatnonzero(~np.isfinite(scores.reshape(len(data), -1)).all(axis=1))):
        raise PdembedError(
            f"The scores of rows {listing(rows)} are missing or infinite. Drop those clips from "
            "both."
        )
    return outcome, scores
