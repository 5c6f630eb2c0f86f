"""`Model`: what every head shares. It knows speakers, routing and saving, around any estimator."""

import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.embeddings.tables import in_row_order
from pdembed.errors import PdembedError, listing
from pdembed.heads import files, guards
from pdembed.heads.acquaintance import Acquaintance
from pdembed.heads.rows import ROUTES, Rows
from pdembed.heads.workspace import Workspace


class Model(BaseEstimator, ABC):
    """One estimator for vowels and one for all other tasks, with the guards around them.

    Attributes
    ----------
    routes_ : tuple of str
        The estimators that were trained, out of ``"vowel"`` and ``"other"``.
    layers_, stats_ : tuple
        What scoring reads.
    weights_ : dict of ndarray
        All that was learned.
    outcome_ : Outcome
        The column that it predicts, and its classes.
    backbone_ : BackboneIdentity or None
        The checkpoint whose vectors it scores.
    corpora_ : tuple of str
        The corpora that it was fitted or adapted on; none for a plain array.
    recipes_ : dict
        Their `ClipRecipe`.
    """

    #: Whether ``init`` changes the result, so that what it saw counts as seen.
    _inherits_init: ClassVar[bool] = True
    #: The most repeats of the folds that are worth its time.
    _most_repeats: ClassVar[int] = 20
    #: The types in which it takes a plain array. Any other becomes the first.
    _floats: ClassVar[tuple[type, ...]] = (np.float32,)
    #: Set by a runner, which shares work between fits and checks for leaks itself.
    _workspace: Workspace | None = None

    weights_: dict[str, Any]
    layers_: tuple[int, ...]
    stats_: tuple[str, ...]
    routes_: tuple[str, ...]
    outcome_: Outcome
    met_: Acquaintance

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        files.register(cls)

    @property
    def uses_adapt(self) -> bool:
        """Whether ``adapt`` has any effect."""
        return False

    @property
    def corpora_(self) -> tuple[str, ...]:
        return self.met_.corpora

    @property
    def recipes_(self) -> dict[str, Any]:
        return self.met_.recipes

    @abstractmethod
    def outcome_in(self, data: Embeddings) -> Outcome:
        """Say which column of these clips the model predicts."""

    @abstractmethod
    def scores(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return what evaluation reads: a probability, one for each class, or a number."""

    @abstractmethod
    def _targets(self, X: Any, y: Any) -> np.ndarray:
        """Check ``y``, set ``outcome_``, and return the numbers or class indices to learn."""

    @abstractmethod
    def _learn(
        self, train: Rows, validation: Any, adapt: Rows | None, init: Any, prevalence: Any
    ) -> None:
        """Set ``routes_``, ``weights_``, ``layers_``, ``stats_``, and call `_meet`."""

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
        prevalence: float | None = None,
        init: "Model | None" = None,
    ) -> Self:
        """Train on each task group that has something to learn from.

        Parameters
        ----------
        X : Embeddings or array of shape (n, dim)
            Training clips. A plain array gets one head, and nothing checks its speakers.
        y : array of shape (n,), optional
            The outcome. `Embeddings` bring their own.
        validation : Embeddings, or (X, y) beside a plain array, optional
            Other speakers, on whom the threshold is chosen.
        adapt : Embeddings, optional
            Clips of a new corpus, whose labels are never read.
        prevalence : float, optional
            The share of patients that you expect among the speakers of ``adapt``. It places the
            threshold for a corpus that has no labelled speakers.
        init : Head, optional
            A fitted head of this class to start from. It is not changed.

        Raises
        ------
        LeakError
            If ``X`` was cut through a speaker's clips, or shares speakers with ``validation``.
        PdembedError
            If a row has no label, a class is missing, or the inputs' backbones differ.
        """
        return self._fitted_on(X, y, None, validation, adapt, prevalence, init)

    def _fitted_on(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: Any,
        adapt: Any,
        prevalence: Any,
        init: Any,
    ) -> Self:
        if y is None and isinstance(X, Embeddings):
            guards.refuse_search_without_labels(sys._getframe(2))
        # Work on a copy, so that a refused fit leaves this head, which may be `init`, as it was.
        fitted = type(self)(**self.get_params(deep=False))
        fitted._workspace = self._workspace
        train = fitted._training_rows(X, y, sample_weight)
        if init is not None:
            if type(init) is not type(self) or not hasattr(init, "weights_"):
                raise PdembedError(f"init={init!r} must be a fitted {type(self).__name__}.")
            init._rows(X, "X, which init must be able to score,")
        fitted._learn(train, validation, fitted._adapt_rows(adapt), init, prevalence)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fitted))
        del self._workspace
        return self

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
            if used and given and used != given and used.cut_settings() != given.cut_settings():
                notes.append(
                    f"The clips of {corpus} were cut with another recipe than in training."
                )
        for name in self.routes_:
            if len(own := routed.on(name)):
                notes += self._notes(own, name)
        return notes

    def seen(self, X: Any) -> np.ndarray:
        """Mark the rows whose speaker or recording was used for training or validation."""
        check_is_fitted(self)
        return self.met_.among(X, "train", "validation")

    def adapted_on(self, X: Any) -> np.ndarray:
        """Mark the rows whose speaker, or very recording, was used as ``adapt``."""
        check_is_fitted(self)
        return self.met_.among(X, "adapt")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the head, its threshold, recipes and backbone identity for `load_model`.

        The file holds no pickle, and replaces an older model only once it is whole.
        """
        check_is_fitted(self)
        files.save_model(self, path)

    def _training_rows(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        self.columns_: tuple[str, ...] | None = None
        self.fill_: np.ndarray | None = None
        if isinstance(X, Embeddings):
            if not len(X):
                raise PdembedError("There are no clips to fit on.")
            guards.refuse_parted_speakers(X)
            self.backbone_, self.n_features_in_, self.columns_ = (
                X.backbone,
                X.shape[1],
                X.feature_names,
            )
            y, sample_weight = (in_row_order(own, len(X), "y") for own in (y, sample_weight))
        elif isinstance(X, str | PathLike):
            raise PdembedError("A head fits on clips, not on a path: pass pdembed.load(cache).")
        else:
            X, y = validate_data(self, X, y, dtype=self._floats, order="C")
            self.backbone_ = None
        rows = Rows.of(X, self._targets(X, y))
        self.met_ = Acquaintance(corpora=rows.corpora if rows.source is not None else ())
        if sample_weight is not None:
            weight = _check_sample_weight(
                sample_weight, rows.y[:, None], dtype=float, ensure_non_negative=True
            )
            rows = replace(rows, weight=weight)[weight > 0]
        if rows.source is not None and (rows.source.embedded or self.columns_):
            self.fill_ = rows.column_means()
        return replace(rows, fill=self.fill_)

    def _adapt_rows(self, adapt: Any) -> Rows | None:
        if adapt is None or not len(adapt):
            return None
        if not isinstance(adapt, Embeddings) or not self.corpora_:
            raise PdembedError(
                "adapt= needs Embeddings on both sides, because it goes by corpus. Wrap arrays "
                "with Embeddings.from_arrays(X, meta), giving meta a corpus column."
            )
        return self._checked(adapt, "adapt")

    def _meet(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        """Keep who and what the model has met, and refuse validation on training speakers."""
        inherited = init.met_ if init is not None and self._inherits_init else None
        self.met_ = Acquaintance.of(
            train, validation, adapt, inherited, thorough=not self._workspace
        )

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
            return Rows.of(validate_data(self, X, reset=False, dtype=self._floats, order="C"))
        if X.backbone != self.backbone_ or X.shape[1] != self.n_features_in_:
            given = X.backbone or f"arrays of {X.shape[1]} columns"
            fitted = self.backbone_ or f"arrays of {self.n_features_in_} columns"
            raise PdembedError(
                f"{name} comes from {given}, but the head is for {fitted}. "
                "Extract with the head's backbone, or fit a head on these vectors."
            )
        if self.columns_ and X.feature_names and X.feature_names != self.columns_:
            raise PdembedError(
                f"{name} has the features {listing(X.feature_names)}, but the head is for "
                f"{listing(self.columns_)}. Give it the same, in the same order."
            )
        return replace(Rows.of(X), fill=self.fill_)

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

    def _each_route(self, rows: Rows, score: Any) -> np.ndarray:
        """Score routed rows with ``score(rows, route)``, and put them back in order."""
        scores = np.empty(len(rows))
        for route in self.routes_:
            if (own := rows.route == ROUTES.index(route)).any():
                scores[own] = score(rows[own], route)
        return scores


class Weighing(Model):
    """A model whose `fit` also takes ``sample_weight``: how much each clip counts."""

    _floats = (np.float32, np.float64)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        adapt: Embeddings | None = None,
        prevalence: float | None = None,
        init: Model | None = None,
    ) -> Self:
        """Train as `Model.fit` does, with a weight for each clip if ``sample_weight`` is given."""
        return self._fitted_on(X, y, sample_weight, validation, adapt, prevalence, init)
