"""Cross-validation folds that keep each speaker whole."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from pdembed.embeddings.dataset import Embeddings
from pdembed.embeddings.speakers import shuffled_speakers
from pdembed.errors import PdembedError
from pdembed.options import check_count


class SpeakerKFold(BaseCrossValidator):
    """Speaker-disjoint folds, stratified by label within each corpus.

    Speakers are read from `Embeddings`; plain arrays need ``groups``. Speakers who share a
    recording go into the same fold. The folds do not depend on the order of the rows.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    random_state : int or None
        Seeds the order in which speakers are dealt to the folds.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, random_state: int | None = 1337) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training rows and the test rows of each fold."""
        check_count("n_splits", self.n_splits, 2)
        if isinstance(X, Embeddings):
            groups, corpus = X.groups, X.people.corpus
            y = X.y if y is None else y
        elif groups is None:
            raise PdembedError(
                "SpeakerKFold cannot see the speakers of a plain array. Pass the Embeddings "
                "themselves, or groups=data.groups."
            )
        else:
            corpus = np.zeros(len(groups), int)
        labels = np.zeros(len(groups)) if y is None else pd.factorize(np.ravel(y), sort=True)[0]
        folds = deal(np.asarray(groups), labels, corpus, self.n_splits, self.random_state)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def deal(
    groups: np.ndarray, labels: np.ndarray, corpus: np.ndarray, n_folds: int, seed: int | None
) -> np.ndarray:
    """Give each row a fold, dealing the speakers of each corpus and class round in turn."""
    speaker, classes = shuffled_speakers(groups, labels, seed)
    if n_folds > len(classes):
        raise PdembedError(
            f"n_splits={n_folds} must lie between 2 and the number of speakers, {len(classes)}."
        )
    corpus_of_speaker = np.zeros(len(classes), int)
    np.maximum.at(corpus_of_speaker, speaker, corpus)
    fold_of_speaker = np.empty(len(classes), int)
    dealt = np.lexsort((classes, corpus_of_speaker))
    fold_of_speaker[dealt] = np.arange(len(dealt)) % n_folds
    return fold_of_speaker[speaker]
