"""`Head`: the base of every classifier, from its classes to its threshold."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.errors import PdembedError, listing
from pdembed.evaluation.thresholds import youden_threshold
from pdembed.heads import guards
from pdembed.heads.model import Model
from pdembed.heads.rows import ROUTES, Rows
from pdembed.options import check_number

#: Statistics from fewer speakers are noise.
FEWEST_SPEAKERS = 4
#: With a stated prevalence, the threshold flags as many speakers as a detector would that is
#: right about this share of patients and of controls.
ASSUMED_ACCURACY = 0.85


class Head(ClassifierMixin, Model):
    """The base of every classifier. A subclass fills in `_fit` and `_log_odds`, for two classes.

    Several classes get a head for each pair. See `Model` for the attributes that all heads share.

    Attributes
    ----------
    classes_ : ndarray
        The outcome's values. Of two, the second is the one to detect.
    threshold_ : float
        A score at or above it is positive: Youden's J on ``validation``, or else 0.5.
    """

    #: Whether it takes more than two classes.
    _several_classes: ClassVar[bool] = False

    @abstractmethod
    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        """Train the heads in ``routes_``, and set ``weights_``, ``layers_`` and ``stats_``.

        ``train`` holds only rows of those heads. Each ``validation`` row's ``route`` already names
        the head that will score it. ``weights_`` and the parameters are what `save` keeps.
        """

    @abstractmethod
    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        """Score these rows with one trained head, each row whatever the others are."""

    def outcome_in(self, data: Embeddings) -> Outcome:
        column = getattr(self, "outcome", "label")
        return Outcome() if column == "label" else Outcome.of(data.meta, column)

    def decision_function(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return the log-odds of being a patient, shape ``(n,)``, or of k classes, ``(n, k)``."""
        rows = self._routed(self._rows(X, "X"), route)
        if len(self.classes_) == 2:
            return self._decide(rows)
        # The values whose differences come nearest to every pair's log-odds.
        logits = np.zeros((len(rows), len(self.classes_)))
        for first, second, head in self._pairs():
            logits[:, [first, second]] += np.outer(head._decide(rows), [-1, 1]) / len(self.classes_)
        return logits

    def predict_proba(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return a score for each of ``classes_``: for control and patient, shape ``(n, 2)``.

        Parameters
        ----------
        X : Embeddings or array of shape (n, dim)
            Of the kind and the backbone that the head was fitted on.
        route : {"vowel", "other"}, optional
            Force one head. By default a clip goes by its task, or to the only trained head.
        """
        logits = self.decision_function(X, route=route)
        if logits.ndim == 2:
            return softmax(logits, axis=1)
        return np.column_stack([1 - expit(logits), expit(logits)])

    def predict(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return each row's class: of two, the second where the score reaches ``threshold_``."""
        scores = self.scores(X, route=route)
        return self.classes_[
            scores.argmax(axis=1) if scores.ndim == 2 else (scores >= self.threshold_).astype(int)
        ]

    def scores(self, X: Any, *, route: str | None = None) -> np.ndarray:
        scores = self.predict_proba(X, route=route)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`. `pdembed.evaluate` says much more."""
        labels = guards.outcomes_of(X, y, self.outcome_, "X") if isinstance(X, Embeddings) else y
        return float(super().score(X, labels, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._several_classes
        return tags

    def _targets(self, X: Any, y: Any) -> np.ndarray:
        self.outcome_ = self.outcome_in(X) if isinstance(X, Embeddings) else Outcome()
        labels = guards.outcomes_of(X, y, self.outcome_, "X") if isinstance(X, Embeddings) else y
        self.classes_ = guards.classes_of(
            labels, self.outcome_.classes, several=self._several_classes
        )
        return self._indices(labels)

    def _indices(self, labels: Any) -> np.ndarray:
        return (np.asarray(labels)[:, None] == self.classes_).argmax(axis=1)

    def _learn(
        self, train: Rows, validation: Any, adapt: Rows | None, init: Any, prevalence: Any
    ) -> None:
        if prevalence is not None:
            check_number("prevalence", prevalence, 0, 1)
            if adapt is None or len(self.classes_) > 2:
                raise PdembedError(
                    "prevalence= is the share of patients in adapt=, so it needs adapt= and two "
                    "classes."
                )
        held_out = self._validation_rows(validation)
        self._meet(
            train, held_out, adapt if self.uses_adapt or prevalence is not None else None, init
        )
        complete = [
            len(np.unique(train.y[train.route == n])) == len(self.classes_)
            for n in range(len(ROUTES))
        ]
        if not any(complete):
            raise PdembedError(
                "Neither the vowels nor the other clips hold every class, so a head could learn "
                "only the task. Add patients and controls who did the same task."
            )
        kept = init.routes_ if init is not None and self._inherits_init else ()
        self.routes_ = tuple(r for r, has in zip(ROUTES, complete, strict=True) if has or r in kept)
        held_out = None if held_out is None else self._routed(held_out, None)
        train, heard = train[np.take(complete, train.route)], adapt if self.uses_adapt else None
        self.threshold_ = 0.5
        self.shifts_: list[list[Any]] = []
        if len(self.classes_) > 2:
            self._fit_pairs(train, heard)
            return
        self._fit(train, held_out, heard, init)
        if held_out is not None:
            self.threshold_ = youden_threshold(held_out.y, expit(self._decide(held_out)))
        if prevalence is not None and adapt is not None:
            self._place_threshold(adapt, prevalence)

    def _fit_pairs(self, train: Rows, adapt: Rows | None) -> None:
        weights: dict[str, Any] = {}
        for first, second in combinations(range(len(self.classes_)), 2):
            own = train[np.isin(train.y, [first, second])]
            self._fit(replace(own, y=(own.y == second).astype(int)), None, adapt, None)
            weights |= {f"{first}-{second}/{name}": value for name, value in self.weights_.items()}
        self.weights_ = weights

    def _pairs(self) -> Iterator[tuple[int, int, Self]]:
        """Yield each pair of classes with its own head."""
        for first, second in combinations(range(len(self.classes_)), 2):
            head, prefix = copy.copy(self), f"{first}-{second}/" if len(self.classes_) > 2 else ""
            head.weights_ = {
                k.removeprefix(prefix): v for k, v in self.weights_.items() if k.startswith(prefix)
            }
            yield first, second, head

    def _place_threshold(self, adapt: Rows, prevalence: float) -> None:
        """Shift the scores of each unlabelled corpus until a plausible share of it is flagged."""
        flagged = prevalence * ASSUMED_ACCURACY + (1 - prevalence) * (1 - ASSUMED_ACCURACY)
        for group in ROUTES:
            for corpus, rows in self._routed(adapt, None).of_group(group).by_corpus():
                speaker = np.unique(rows.speaker, return_inverse=True)[1]
                if [corpus, group] not in self.met_.placed and speaker.max() + 1 >= FEWEST_SPEAKERS:
                    by_speaker = np.bincount(speaker, self._decide(rows)) / np.bincount(speaker)
                    level = logit(np.clip(self.threshold_, 1e-9, 1 - 1e-9))
                    self.shifts_.append(
                        [corpus, group, level - np.quantile(by_speaker, 1 - flagged)]
                    )
                    self.met_.placed.append([corpus, group])

    def _validation_rows(self, validation: Any) -> Rows | None:
        X, y = validation if isinstance(validation, tuple) else (validation, None)
        if X is None or not len(X):
            return None
        rows = self._checked(X, "validation")
        if rows.source is not None:
            y = guards.outcomes_of(rows.source, y, self.outcome_, "validation")
        elif np.shape(y) != (len(rows),):
            raise PdembedError("With plain arrays, pass validation=(X, y), with a label per row.")
        if len(self.classes_) == 2 and set(np.unique(y)) != set(self.classes_):
            raise PdembedError(
                f"validation has the labels {listing(np.unique(y))}, but a threshold needs both "
                f"of {listing(self.classes_)}. Give it more speakers, or leave it out."
            )
        return replace(rows, y=self._indices(y))

    def _decide(self, rows: Rows) -> np.ndarray:
        log_odds = self._each_route(rows, self._log_odds)
        for corpus, group, shift in self.shifts_:
            log_odds[rows.among(corpus, group)] += shift
        return log_odds
