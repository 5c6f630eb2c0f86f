"""The checks that stand between a user's mistake and a wrong result."""

from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import speaker_names
from pdembed.errors import LeakError, PdembedError, listing
from pdembed.heads.rows import Rows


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


def labels_of(data: Embeddings, y: Any, name: str) -> np.ndarray:
    """Return a label for every row: ``y`` if it is given, or else the data's own."""
    labels = data.y if y is None else column_or_1d(y, warn=True)
    if len(labels) != len(data):
        raise PdembedError(f"y has {len(labels):,} labels, but {name} has {len(data):,} rows.")
    if labels.dtype.kind == "f" and len(rows := np.flatnonzero(np.isnan(labels))):
        raise PdembedError(
            f"{len(rows):,} rows of {name} have no label: rows {listing(rows)}, of "
            f"{listing(speaker_names(data.meta.iloc[rows]))}. Drop them with "
            "data.exclude(label=None), or pass them as adapt=, which reads no labels."
        )
    return labels


def two_classes(labels: np.ndarray) -> np.ndarray:
    """Return the control's label and the patient's."""
    if labels.dtype.kind not in "biu":
        type_of_target(labels, input_name="y", raise_unknown=True)
        check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > 2:
        raise PdembedError(
            f"Only binary classification is supported. The labels are {listing(classes)}."
        )
    if len(classes) < 2:
        raise PdembedError(
            f"The training rows hold one class only (label {listing(classes)}). "
            "A head needs both patients and controls."
        )
    return classes


def identities(data: Embeddings | Rows) -> np.ndarray:
    """Hash each row's speaker and its recording: ``(2, n)``. Without audio, the speaker twice.

    Saved models hold these hashes, so the formulas are part of their format.
    """
    rows = data if isinstance(data, Rows) else Rows.of(data)
    hashes = np.stack([rows.speaker, rows.speaker])
    if rows.source is not None and "audio_id" in rows.source.meta:
        audio = np.asarray(rows.source.meta["audio_id"], dtype=object)[rows.positions]
        known = pd.notna(audio)
        hashes[1, known] = pd.util.hash_array(audio[known], categorize=False)
    return hashes


def among(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Mark the rows of `identities` whose speaker or recording is in a sorted array of hashes."""
    found = known.searchsorted(hashes, "right") > known.searchsorted(hashes, "left")
    return np.asarray(found.any(axis=0))


def refuse_shared_speakers(validation: Embeddings, shared: np.ndarray) -> None:
    """Refuse validation rows whose speakers are learned from."""
    if shared.any():
        raise LeakError(
            "validation shares speakers or recordings with the training data: "
            f"{listing(speaker_names(validation.meta[shared]))}. "
            "Take both from one call of data.split()."
        )
