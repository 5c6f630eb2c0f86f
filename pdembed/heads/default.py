"""`HeadClassifier`: the best head that we have measured."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from pdembed.audio.conditions import Augmentation
from pdembed.errors import PdembedError, listing
from pdembed.heads import regressions
from pdembed.heads.base import FEWEST_SPEAKERS, Head
from pdembed.heads.domains import Domain, find_domains
from pdembed.heads.model import Weighing
from pdembed.heads.regressions import Regressions, Scorer, Unlabelled
from pdembed.heads.rows import ROUTES, Rows
from pdembed.options import as_list, check_number

_CLIPS = {"vowel": "vowels", "other": "non-vowel clips"}


class HeadClassifier(Weighing, Head):
    """Standardised, converged logistic regression on early layers, made for several corpora.

    Each corpus is centred between its two classes, and one regression is fitted to them all. A
    corpus with labelled speakers also gets a regression of its own, which takes over as they grow.
    No corpus has to be named as the target. On a plain array this is ``StandardScaler`` and
    ``LogisticRegression(class_weight="balanced")``.

    Parameters
    ----------
    layers : int or list of int, optional
        The layers to average. By default, the stored ones of 0-4, or of a deeper backbone's first
        third; if there is none, the lowest that is stored.
    stats : str or list of str, optional
        The statistics to join; by default all that are stored. ``"std"`` enters as its logarithm.
    C : float, optional
        The inverse of the L2 penalty, per speaker. By default 0.01, or 6 / the number of features
        if that is more; a third of that with ``robust``, and a twentieth with ``adjust``.
    outcome : str
        The column to predict: ``label``, or any other with two or more classes.
    adjust : str or list of str, optional
        Columns, such as age and sex, that the head is trained not to use: speakers are weighted so
        that the classes agree in them. Scoring does not need them.
    robust : bool
        Shrink the directions in which the degraded copies from ``extract(..., augment=2)`` differ
        from their originals.
    balance : bool
        Weigh the classes of a corpus alike, and the speakers of a class, and a large corpus by
        the square root of its size. Otherwise every clip counts once.
    centre : bool
        Tell corpora apart. Otherwise all rows are pooled as one corpus and ``adapt`` is ignored.
    rescale : bool
        Also divide each corpus by its own spread, instead of the spread that all share.
    lean : bool
        Fit each corpus's own regression, on the first stat. Its share of the corpus's log-odds is
        ``n / (n + 24)`` for ``n`` labelled speakers, half of each class.
    smooth : bool
        Turn the regression towards the ways in which speakers differ most: the training speakers
        (for a backbone's vectors only), then those of each corpus in ``adapt``.
    recalibrate : bool
        Refit the slope and offset of the log-odds for each corpus and task group that has both
        classes in ``validation``. Probabilities then assume its share of patients, not a half.

    Examples
    --------
    >>> head = HeadClassifier().fit(sources + draw, adapt=target_audio)  # doctest: +SKIP
    >>> head.predict_proba(target_test)[:, 1]  # doctest: +SKIP
    """

    _inherits_init = False
    _several_classes = True

    def __init__(
        self,
        layers: Any = None,
        stats: Any = None,
        C: float | None = None,
        *,
        outcome: str = "label",
        adjust: Any = None,
        robust: bool = False,
        balance: bool = True,
        centre: bool = True,
        rescale: bool = False,
        lean: bool = True,
        smooth: bool = True,
        recalibrate: bool = False,
    ) -> None:
        self.layers = layers
        self.stats = stats
        self.C = C
        self.outcome = outcome
        self.adjust = adjust
        self.robust = robust
        self.balance = balance
        self.centre = centre
        self.rescale = rescale
        self.lean = lean
        self.smooth = smooth
        self.recalibrate = recalibrate

    @property
    def uses_adapt(self) -> bool:
        """Whether ``adapt`` has any effect."""
        return bool(self.centre)

    @property
    def coefficients_(self) -> pd.DataFrame:
        """The change in log-odds for one standard deviation of each feature, by name.

        It has a column for each task group and corpus. Positive means more like a patient.
        """
        check_is_fitted(self)
        if "scale" not in self.weights_:
            raise AttributeError(
                "coefficients_ needs two classes, and a head fitted by this release."
            )
        width = self.n_features_in_
        names = self.columns_ or [f"{stat} {n}" for stat in self.stats_ for n in range(width)]
        return pd.DataFrame(
            {
                (route, corpus): self.weights_["coef"][ROUTES.index(route), n]
                * self.weights_["scale"][r]
                for r, route in enumerate(self.routes_)
                for n, corpus in enumerate(self.weights_["corpora"].tolist())
            },
            index=list(names),
        )

    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        if self.C is not None:
            check_number("C", self.C, 1e-12)
        if self.recalibrate and validation is None:
            raise PdembedError("recalibrate=True needs validation=: other speakers of the target.")
        self.layers_ = train.choose_layers(self.layers, train.default_layers())
        self.stats_ = train.choose_stats(self.stats, train.stored_stats)
        if init and (
            (init.layers_, init.stats_) != (self.layers_, self.stats_) or len(init.classes_) > 2
        ):
            init = None
        if self.robust and not train.copies(Augmentation(0).key)[1].any():
            raise PdembedError(
                "robust=True learns from degraded copies, and these clips have none. Run extract "
                "again with augment=2, and use what it returns."
            )
        fits = {route: self._regress(train.on(route), route, init) for route in self.routes_}
        table = [self._scorers(group, fits, adapt) for group in ROUTES]
        if self.recalibrate and validation:
            for group, scorers in zip(ROUTES, table, strict=True):
                self._recalibrate(scorers, validation.of_group(group))
        names = sorted({*train.corpora, *filter(None, (name for row in table for name in row))})
        # Each is indexed by task group, then by corpus; the last stands for any other corpus.
        rows = [[row.get(name, row[None]) for name in (*names, None)] for row in table]
        self.weights_ = {
            field.name: np.array([[getattr(one, field.name) for one in row] for row in rows], "f4")
            for field in fields(Scorer)
        }
        self.weights_["corpora"] = np.array(names)
        self.weights_["scale"] = np.nan_to_num(
            [own.scale for own in fits.values()], posinf=0
        ).astype("f4")
        for route, fitted in fits.items():
            present = np.take(
                train.corpora, np.unique(train.corpus[train.route == ROUTES.index(route)])
            )
            left_out = [name for name in present if name not in fitted.scorers]
            self.weights_[f"{route}/left_out"] = np.isin(names, left_out)
            self.weights_[f"{route}/joined"] = np.isin(names, fitted.joined if self.centre else ())
            own = [fitted.solutions.get(name, np.zeros(self.n_features_in_)) for name in names]
            self.weights_[f"{route}/own"] = np.array(own, "f4")
            self.weights_[f"{route}/shared"] = fitted.solutions[None].astype("f4")

    def _regress(self, rows: Rows, route: str, init: "HeadClassifier | None") -> Regressions:
        starts: dict[str | None, np.ndarray] = {}
        if init and route in init.routes_:
            names = init.weights_["corpora"].tolist()
            starts = dict(zip(names, init.weights_[f"{route}/own"], strict=True))
            starts[None] = init.weights_[f"{route}/shared"]
        parts = [rows[own] for own in find_domains(rows, by_corpus=bool(self.centre))]

        def fit() -> Regressions:
            domains = [self._shared(self._domain, [part]) for part in parts]
            return regressions.fit_regressions(domains, self._settings(), starts)

        return self._shared(lambda *_: fit(), parts, n_rows=8 * len(parts))

    def _shared(self, make: Callable[..., Any], parts: list[Rows], n_rows: int = 0) -> Any:
        """Work something out once for all of a study's folds, which share their sources."""
        if self._workspace is None:
            return make(*parts)
        options = (
            make.__name__,
            self._settings(),
            self.layers_,
            self.stats_,
            str(self.adjust),
        )
        n_bytes = 4 * self.n_features_in_ * len(self.stats_) * (n_rows or sum(map(len, parts)))
        return self._workspace.get(
            (options, *(own.identity() for own in parts)), partial(make, *parts), n_bytes
        )

    def _unlabelled(self, rows: Rows) -> Unlabelled:
        return Unlabelled.of(self._features(rows), rows.speaker)

    def _domain(self, rows: Rows) -> Domain:
        X = self._features(rows)
        changes = [X[:0]]
        for number in count() if self.robust else ():
            copies, found = rows.copies(Augmentation(number).key)
            if not len(copies):
                break
            changes.append(self._features(copies) - X[found])
        return Domain.of(
            rows, X, rows.covariates(self.adjust), np.vstack(changes), balance=self.balance
        )

    def _settings(self) -> regressions.Settings:
        adjusted = self.adjust is not None and bool(as_list(self.adjust))
        return regressions.Settings(
            C=self.C,
            balance=self.balance,
            rescale=self.rescale,
            lean=self.lean,
            # Speakers differ most in just such things as their age and their room.
            smooth=self.smooth and not (adjusted or self.robust),
            adjusted=adjusted,
            robust=bool(self.robust),
            dim=self.n_features_in_,
            from_backbone=self.backbone_ is not None,
            knows_speakers=bool(self.corpora_),
        )

    def _scorers(
        self, group: str, fits: dict[str, Regressions], adapt: Rows | None
    ) -> dict[str | None, Scorer]:
        """Return a task group's scorer for each known corpus, and under None for any other."""
        fitted = fits.get(group) or fits[self.routes_[0]]
        scorers: dict[str | None, Scorer] = {None: fitted.scorers[None]}
        if group in fits:  # A corpus's centre on one task group says nothing of the other.
            scorers |= fitted.scorers
        for name, rows in adapt.of_group(group).by_corpus() if adapt else ():
            if len(np.unique(rows.speaker)) >= FEWEST_SPEAKERS and name not in fitted.joined:
                scorer, heard = (
                    scorers.get(name, scorers[None]),
                    self._shared(self._unlabelled, [rows]),
                )
                scorers[name] = regressions.adapted(scorer, heard, fitted, self._settings())
        return scorers

    def _recalibrate(self, scorers: dict[str | None, Scorer], validation: Rows) -> None:
        for name, rows in validation.by_corpus():
            if len(np.unique(rows.y)) == 2:
                scorer, X = scorers.get(name, scorers[None]), self._features(rows)
                scorers[name] = regressions.recalibrated(scorer, X, rows.speaker, rows.y)

    def _features(self, rows: Rows) -> np.ndarray:
        return rows.features(self.layers_, self.stats_, log_std=True)

    def _parts(self, rows: Rows) -> Iterator[tuple[str, int, int, np.ndarray]]:
        """Yield each corpus's name, its two indices in ``weights_`` and its rows, by task group."""
        names = self.weights_["corpora"].tolist()
        keys = rows.corpus * len(ROUTES) + rows.group
        for key in np.unique(keys):
            name = rows.corpora[key // len(ROUTES)]
            column = names.index(name) if name in names else -1
            yield name, key % len(ROUTES), column, np.flatnonzero(keys == key)

    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        log_odds = np.empty(len(rows))
        for _, group, column, own in self._parts(rows):
            # A forced route takes the other head's regression, but keeps the clip's own centre.
            head = ROUTES.index(route) if ROUTES[group] in self.routes_ else group
            X = self._features(rows[own])
            X -= self.weights_["centre"][group, column]
            log_odds[own] = np.vecdot(X, self.weights_["coef"][head, column])
            log_odds[own] += self.weights_["intercept"][head, column]
        return log_odds

    def _notes(self, rows: Rows, route: str) -> list[str]:
        if "corpora" not in self.weights_:  # Several classes.
            return list(
                dict.fromkeys(
                    note for *_, head in self._pairs() for note in head._notes(rows, route)
                )
            )
        notes = []
        names = self.weights_["corpora"]
        if len(left_out := names[self.weights_[f"{route}/left_out"]]):
            notes.append(
                f"The {_CLIPS[route]} of {listing(left_out)} hold one class only, so they were "
                "left out of training: nothing tells a corpus's sound from its class. "
                "centre=False pools them with the rest."
            )
        if len(joined := names[self.weights_[f"{route}/joined"]]):
            notes.append(
                f"The {_CLIPS[route]} of {listing(joined)} hold one class each, so they were "
                "treated as one corpus. The head may be telling the corpora apart, not the classes."
            )
        for name, group, column, _ in self._parts(rows):
            labelled, heard, validated = (
                self.weights_[key][group, column] for key in ("size", "unlabelled", "validated")
            )
            clips = f"the {_CLIPS[ROUTES[group]]} of {name}"
            if validated:
                notes.append(
                    f"The probabilities for {clips} were recalibrated on {validated:,.0f} "
                    "validation speakers, and assume their share of patients."
                )
            elif not labelled and [name, ROUTES[group]] in self.met_.placed:
                continue
            elif not labelled:
                basis = (
                    f"centred {clips} on {heard:,.0f} unlabelled speakers"
                    if heard
                    else f"has no statistics for {clips}"
                )
                notes.append(
                    f"The head {basis}. It can rank them, but all their scores may be too high or "
                    "too low, so its threshold means little there."
                )
            elif not heard and labelled < FEWEST_SPEAKERS:
                notes.append(
                    f"The head centred {clips} on very few speakers of one class or both, so the "
                    "threshold may not fit. Add labelled speakers, or unlabelled ones as adapt=."
                )
        return notes
