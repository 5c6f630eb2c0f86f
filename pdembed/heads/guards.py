"""The checks that stand between a user's mistake and a wrong result."""

from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.embeddings.speakers import speaker_names
from pdembed.errors import LeakError, PdembedError, listing


def refuse_search_without_labels(caller: FrameType | None) -> None:
    """Stop scikit-learn from scoring folds with no ``y``, which gives NaN and a "best" candidate.

    Its scorers fail after the fit, and it turns their errors into warnings. Only the caller's
    name tells such a fit from a user's own.
    """
    if caller and caller.f_code.co_name == "_fit_and_score":
        raise PdembedError(
            "scikit-learn scores each fold against y, and was given none. Pass data.y, as in "
            "search.fit(data, data.y) or cross_val_score(head, data, data.y, cv=SpeakerKFold())."
        )


def refuse_parted_speakers(data: Embeddings) -> None:
    """Refuse a subset that was cut through a speaker's clips."""
    if data.parts_speakers:
        raise LeakError(
            "These rows were picked by number and hold only some of a speaker's clips, as after "
            "cv=5 or train_test_split, so the same people would be learned from and scored. Use "
            "cv=pdembed.SpeakerKFold() or data.split(). To keep some clips on purpose, use "
            "data.select(...) or a mask."
        )


def outcomes_of(data: Embeddings, y: Any, outcome: Outcome, name: str) -> np.ndarray:
    """Return an outcome for every row: ``y`` if it is given, or else the data's own."""
    if y is None:
        values = outcome.values(data.meta)
        missing = np.isnan(values)
        if outcome.classes:
            values = np.array(outcome.classes)[np.nan_to_num(values).astype(int)]
    else:
        values = column_or_1d(y, warn=True)
        missing = pd.isna(values)
    if len(values) != len(data):
        raise PdembedError(f"y has {len(values):,} labels, but {name} has {len(data):,} rows.")
    if len(rows := np.flatnonzero(missing)):
        raise PdembedError(
            f"{len(rows):,} rows of {name} have no {outcome.column}: rows {listing(rows)}, of "
            f"{listing(speaker_names(data.meta.iloc[rows]))}. Drop them with "
            f"data.exclude({outcome.column}=None), or pass them as adapt=, which reads no labels."
        )
    return values


def classes_of(labels: np.ndarray, order: tuple[Any, ...], *, several: bool) -> np.ndarray:
    """Return the classes that the labels hold, in this order if they are all in it."""
    if labels.dtype.kind not in "biu":
        type_of_target(labels, input_name="y", raise_unknown=True)
        check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > 2 and not several:
        raise PdembedError(
            f"Only binary classification is supported. The labels are {listing(classes)}."
        )
    if len(classes) < 2:
        raise PdembedError(
            f"The training rows hold one class only (label {listing(classes)}). "
            "A head needs both patients and controls."
        )
    known = set(classes.tolist()) <= set(order)
    return classes[np.argsort([order.index(own) for own in classes.tolist()])] if known else classes
