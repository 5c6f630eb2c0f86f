"""`Head`: what every model shares, from input checks to the threshold."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError, listing
from pdembed.evaluation.thresholds import youden_threshold
from pdembed.heads import files, guards
from pdembed.heads.rows import ROUTES, Rows

ROLES = ("train", "validation", "adapt")


class Head(ClassifierMixin, BaseEstimator, ABC):
    """The base of every model: one head for vowels and one for all other tasks.

    A subclass fills in `_fit` and `_log_odds`, and may add `_notes`.

    Attributes
    ----------
    threshold_ : float
        A score at or above it is positive: Youden's J on ``validation``, or else 0.5.
    routes_ : tuple of str
        The heads that were trained, out of ``"vowel"`` and ``"other"``.
    layers_, stats_ : tuple
        What scoring reads.
    weights_ : dict of ndarray
        All that was learned.
    backbone_ : BackboneIdentity or None
        The checkpoint whose vectors it scores.
    corpora_ : tuple of str
        The corpora that it was fitted or adapted on; none for a plain array.
    recipes_ : dict
        Their `ClipRecipe`.
    """

    #: Whether ``init`` changes the result, so that what it saw counts as seen.
    _inherits_init: ClassVar[bool] = True

    weights_: dict[str, np.ndarray]
    layers_: tuple[int, ...]
    stats_: tuple[str, ...]

    @property
    def uses_adapt(self) -> bool:
        """Whether ``adapt`` has any effect."""
        return False

    @abstractmethod
    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        """Train the heads in ``routes_``, and set ``weights_``, ``layers_`` and ``stats_``.

        ``train`` holds only rows of those heads. Each ``validation`` row's ``route`` already names
        the head that will score it. ``weights_`` and the parameters are what `save` keeps.
        """

    @abstractmethod
    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        """Score these rows with one trained head, each row whatever the others are."""

    def _notes(self, rows: Rows, route: str) -> list[str]:
        """Say what is special in how one trained head scores these rows."""
        return []

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        validation: Any = None,
        adapt: Embeddings | None = None,
        init: "Head | None" = None,
    ) -> Self:
        """Train a head for each task group that has both patients and controls.

        Parameters
        ----------
        X : Embeddings or array of shape (n, dim)
            Training clips. A plain array gets one head, and nothing checks its speakers.
        y : array of shape (n,), optional
            Labels. `Embeddings` bring their own.
        validation : Embeddings, or (X, y) beside a plain array, optional
            Other speakers, on whom the threshold is chosen.
        adapt : Embeddings, optional
            Target clips whose labels are never read. It has an effect only if ``uses_adapt``.
        init : Head, optional
            A fitted head of this class to start from. It is not changed.

        Raises
        ------
        LeakError
            If ``X`` was cut through a speaker's clips, or shares speakers with ``validation``.
        PdembedError
            If a row has no label, a class is missing, or the inputs' backbones differ.
        """
        if y is None and isinstance(X, Embeddings):
            # Naming this frame would make a cycle that keeps X alive after the fit.
            guards.refuse_search_without_labels(getattr(inspect.currentframe(), "f_back", None))
        # Work on a copy, so that a refused fit leaves this head, which may be `init`, as it was.
        fitted = type(self)(**self.get_params(deep=False))
        fitted._check_and_fit(X, y, validation, adapt, init)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fitted))
        return self

    def decision_function(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return each row's log-odds of being a patient's, shape ``(n,)``. See `predict_proba`."""
        return self._decide(self._routed(self._rows(X, "X"), route))

    def predict_proba(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return the scores for control and patient, shape ``(n, 2)``.

        Parameters
        ----------
        X : Embeddings or array of shape (n, dim)
            Of the kind and the backbone that the head was fitted on.
        route : {"vowel", "other"}, optional
            Force one head. By default a clip goes by its task, or to the only trained head.
        """
        scores = expit(self.decision_function(X, route=route))
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return each row's label: the patient's where the score reaches ``threshold_``."""
        positive = self.predict_proba(X, route=route)[:, 1] >= self.threshold_
        return self.classes_[positive.astype(int)]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`. `pdembed.evaluate` says much more."""
        labels = guards.labels_of(X, y, "X") if isinstance(X, Embeddings) else y
        return float(super().score(X, labels, sample_weight))

    def notes(self, X: Any, *, route: str | None = None) -> list[str]:
        """Say in plain sentences what is special in how these rows are scored."""
        rows = self._rows(X, "X")
        if rows.source is None:
            return []
        routed = self._routed(rows, route)
        notes = []
        if route is None and (moved := routed.route != rows.route).any():
            tasks = listing(rows.source.meta["task"][moved].unique())
            notes.append(
                f"No head was trained for the task {tasks}, so {moved.sum():,} clips were scored "
                f"by the head for {'vowels' if self.routes_ == ('vowel',) else 'other tasks'}."
            )
        for corpus in rows.corpora:
            used, given = self.recipes_.get(corpus), rows.source.recipes.get(corpus)
            if used and given and used.cut_settings() != given.cut_settings():
                notes.append(
                    f"The clips of {corpus} were cut with another recipe than in training."
                )
        for name in self.routes_:
            if len(own := routed.on(name)):
                notes += self._notes(own, name)
        return notes

    def seen(self, X: Any) -> np.ndarray:
        """Mark the rows whose speaker, or very recording, was in training or validation."""
        return self._among(X, "train", "validation")

    def adapted_on(self, X: Any) -> np.ndarray:
        """Mark the rows whose speaker, or very recording, was used as ``adapt``."""
        return self._among(X, "adapt")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the head, its threshold, recipes and backbone identity for `load_model`.

        The file holds no pickle, and replaces an older model only once it is whole.
        """
        check_is_fitted(self)
        files.save_model(self, path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _check_and_fit(self, X: Any, y: Any, validation: Any, adapt: Any, init: Any) -> None:
        train = self._training_rows(X, y)
        held_out = self._validation_rows(validation)
        target = self._adapt_rows(adapt)
        if init is not None:
            if type(init) is not type(self) or not hasattr(init, "weights_"):
                raise PdembedError(f"init={init!r} must be a fitted {type(self).__name__}.")
            init._rows(X, "X, which init must be able to score,")
        inherited = init if self._inherits_init else None
        self._remember(dict(zip(ROLES, (train, held_out, target), strict=True)), inherited)

        both = [len(np.unique(train.y[train.route == route])) == 2 for route in range(len(ROUTES))]
        if not any(both):
            raise PdembedError(
                "All vowel clips are of one class and all other clips of the other, so a head "
                "could learn only the task. Add patients and controls who did the same task."
            )
        kept = inherited.routes_ if inherited else ()
        self.routes_ = tuple(r for r, has in zip(ROUTES, both, strict=True) if has or r in kept)
        held_out = None if held_out is None else self._routed(held_out, None)
        self._fit(train[np.take(both, train.route)], held_out, target, init)
        self.threshold_ = 0.5
        if held_out is not None:
            self.threshold_ = youden_threshold(held_out.y, expit(self._decide(held_out)))

    def _training_rows(self, X: Any, y: Any) -> Rows:
        if isinstance(X, Embeddings):
            if not len(X):
                raise PdembedError("There are no clips to fit on.")
            guards.refuse_parted_speakers(X)
            y = guards.labels_of(X, y, "X")
            self.backbone_, self.n_features_in_ = X.backbone, X.shape[1]
        elif isinstance(X, str | PathLike):
            raise PdembedError("A head fits on clips, not on a path: pass pdembed.load(cache).")
        else:
            X, y = validate_data(self, X, y, dtype=np.float32, order="C")
            self.backbone_ = None
        self.classes_ = guards.two_classes(y)
        rows = Rows.of(X, (y == self.classes_[1]).astype(int))
        self.corpora_: tuple[str, ...] = () if rows.source is None else rows.corpora
        return rows

    def _validation_rows(self, validation: Any) -> Rows | None:
        X, y = validation if isinstance(validation, tuple) else (validation, None)
        if X is None or not len(X):
            return None
        rows = self._checked(X, "validation")
        if rows.source is not None:
            y = guards.labels_of(rows.source, y, "validation")
        elif np.shape(y) != (len(rows),):
            raise PdembedError("With plain arrays, pass validation=(X, y), with a label per row.")
        if set(np.unique(y)) != set(self.classes_):
            raise PdembedError(
                f"validation has the labels {listing(np.unique(y))}, but a threshold needs both "
                f"of {listing(self.classes_)}. Give it more speakers, or leave it out."
            )
        rows.y[:] = np.asarray(y) == self.classes_[1]
        return rows

    def _adapt_rows(self, adapt: Any) -> Rows | None:
        if adapt is None or not len(adapt):
            return None
        if not isinstance(adapt, Embeddings) or not self.corpora_:
            raise PdembedError(
                "adapt= needs Embeddings on both sides, because it goes by corpus. Wrap arrays "
                "with Embeddings.from_arrays(X, meta), giving meta a corpus column."
            )
        rows = self._checked(adapt, "adapt")
        return rows if self.uses_adapt else None

    def _remember(self, roles: dict[str, Rows | None], init: "Head | None") -> None:
        """Keep who and what the head has met, and refuse validation on training speakers."""
        self.hashes_: dict[str, np.ndarray] = {}
        self.recipes_: dict[str, Any] = dict(init.recipes_) if init else {}
        corpora = set(init.corpora_) if init else set()
        for role, rows in roles.items():
            hashes = init.hashes_[role] if init else np.empty(0, np.uint64)
            if rows is not None and (data := rows.source) is not None:
                own = guards.identities(rows)
                hashes = np.sort(pd.unique(np.append(hashes, own)))
                if role == "validation":
                    guards.refuse_shared_speakers(data, guards.among(own, self.hashes_["train"]))
                else:
                    corpora.update(rows.corpora)
                    self.recipes_ |= {c: data.recipes[c] for c in rows.corpora if c in data.recipes}
            self.hashes_[role] = hashes
        self.corpora_ = tuple(sorted(corpora))

    def _among(self, X: Any, *roles: str) -> np.ndarray:
        check_is_fitted(self)
        if not isinstance(X, Embeddings):
            return np.zeros(len(X), bool)
        hashes = guards.identities(X)
        return np.any([guards.among(hashes, self.hashes_[role]) for role in roles], axis=0)

    def _rows(self, X: Any, name: str) -> Rows:
        check_is_fitted(self)
        return self._checked(X, name)

    def _checked(self, X: Any, name: str) -> Rows:
        """Accept only input of the kind, backbone and width that the head is fitted on."""
        if isinstance(X, Embeddings) != bool(self.corpora_):
            raise PdembedError(
                f"{name} must be Embeddings, like the head's training data, so that tasks and "
                "corpora are known. Embeddings.from_arrays(X, meta) wraps an array."
                if self.corpora_
                else f"{name} must be a plain array, like the head's training data. Pass "
                "data.features(layer), or fit the head on Embeddings."
            )
        if not isinstance(X, Embeddings):
            return Rows.of(validate_data(self, X, reset=False, dtype=np.float32, order="C"))
        if X.backbone != self.backbone_ or X.shape[1] != self.n_features_in_:
            given = X.backbone or f"arrays of {X.shape[1]} columns"
            fitted = self.backbone_ or f"arrays of {self.n_features_in_} columns"
            raise PdembedError(
                f"{name} comes from {given}, but the head is for {fitted}. "
                "Extract with the head's backbone, or fit a head on these vectors."
            )
        return Rows.of(X)

    def _routed(self, rows: Rows, route: str | None) -> Rows:
        """Point each row at the head that scores it."""
        if route is not None and route not in self.routes_:
            raise PdembedError(
                f"route={route!r} names no trained head: there is "
                f"{listing(map(repr, self.routes_))}. A head is trained only on a task group with "
                "both patients and controls."
            )
        if route is None and len(self.routes_) == len(ROUTES):
            return rows
        return replace(rows, route=np.full(len(rows), ROUTES.index(route or self.routes_[0])))

    def _decide(self, rows: Rows) -> np.ndarray:
        log_odds = np.empty(len(rows))
        for route in self.routes_:
            if (own := rows.route == ROUTES.index(route)).any():
                log_odds[own] = self._log_odds(rows[own], route)
        return log_odds
