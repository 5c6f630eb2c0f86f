"""`Crossing`: repeated folds over all the speakers of a data set."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.errors import PdembedError
from pdembed.evaluation.scored import Scored
from pdembed.heads import HeadClassifier
from pdembed.heads.estimator import as_head, core_of
from pdembed.report.text import count, joined
from pdembed.validation import Plan, Runner, Trial

# The folds are dealt until about this many speakers have been scored.
SCORED_SPEAKERS = 1600


class Crossing(Runner):
    """A runner on the rows that have an outcome, with their folds."""

    def __init__(
        self,
        data: Embeddings,
        head: Any,
        n_splits: int,
        n_repeats: int | None,
        seed: int | None,
        n_jobs: int | None,
        most_repeats: int = 20,
    ) -> None:
        require_embeddings(data)
        head = as_head(HeadClassifier() if head is None else head)
        data, self.left_out = labelled(data, core_of(head).outcome_in(data))
        super().__init__(data, head, n_jobs=n_jobs)
        self._require_two_of_each()
        if n_repeats is None:
            most = min(most_repeats, core_of(head)._most_repeats if head is core_of(head) else 2)
            n_repeats = min(math.ceil(SCORED_SPEAKERS / self.n_speakers_in(self.known)), most)
        self.n_splits = n_splits
        self.folds_of_all = self.folds(self.known, n_splits, n_repeats, seed)
        if why := self.why_missing(self.trial()):
            raise PdembedError(
                f"{why} A head could learn only the task, so add speakers who did the same one."
            )

    def trial(self, **options: Any) -> Trial:
        """Plan a fit on the other folds for each fold, with any of `Plan`'s options."""
        return Trial.of(self.folds_of_all, lambda fold: Plan(fold.train, **options), 1)

    def first_model(self) -> Any:
        return self.fit([Plan(self.folds_of_all[0].train)])[0].models[0]

    def out_of_fold(self) -> Scored:
        return self.run([self.trial()])[0]

    def mean_of_others(self, scored: Scored) -> Scored:
        """Predict a number by its mean among the other folds' speakers of the same corpus."""
        scores, corpus = np.empty_like(scored.scores), self.data.people.corpus
        shares = 1 / np.bincount(scored.speaker)[scored.speaker]
        for fold in self.folds_of_all:
            weights = shares * fold.train
            totals, sizes = np.bincount(corpus, weights * self.y), np.bincount(corpus, weights)
            means = np.where(
                sizes > 0, totals / np.maximum(sizes, 1e-9), totals.sum() / sizes.sum()
            )
            scores[fold.repeat, fold.test] = means[corpus[fold.test]]
        return replace(scored, scores=scores)

    def _require_two_of_each(self) -> None:
        sizes = [self.n_speakers_in(self.y == label) for label in range(len(self.outcome.classes))]
        if min(sizes, default=2) >= 2:
            return
        if self.outcome.column == "label":
            raise PdembedError(
                "Scoring out of fold needs at least two patients and two controls, but the data "
                f"has {count(sizes[1], 'patient')} and {count(sizes[0], 'control')}."
            )
        rare = [
            repr(name) for name, size in zip(self.outcome.classes, sizes, strict=True) if size < 2
        ]
        raise PdembedError(
            f"Scoring out of fold needs at least two speakers of each {self.outcome.column}, but "
            f"{joined(rare)} have one. Leave them out with "
            f"data.exclude({self.outcome.column}=[...])."
        )


def require_embeddings(data: Any) -> None:
    if not isinstance(data, Embeddings):
        raise PdembedError(
            f"data must be Embeddings, not {type(data).__name__}: speakers are needed. Use "
            "pdembed.load(cache) or Embeddings.from_arrays(X, meta)."
        )


def labelled(data: Embeddings, outcome: Outcome | None = None) -> tuple[Embeddings, list[str]]:
    """Return the clips that have a label, or another outcome, with a note if any has none."""
    require_embeddings(data)
    outcome = outcome or Outcome()
    known = ~np.isnan(outcome.values(data.meta))
    what = "a label" if outcome.column == "label" else f"a value of {outcome.column}"
    if not known.any():
        raise PdembedError(
            f"None of the {count(len(data), 'clip')} has {what}, so nothing can be measured. "
            f"Add a {outcome.column} column, or get scores alone from predict_proba."
        )
    if known.all():
        return data, []
    return data[known], [f"Left out for lack of {what}: {count((~known).sum(), 'clip')}."]


def demographics(runner: Runner, rows: np.ndarray) -> list[str]:
    """Name those of age and sex that vary among the marked rows, and are not the outcome."""
    meta = runner.data.meta
    return [
        name
        for name in ("age", "sex")
        if name != runner.outcome.column and meta[name][rows].nunique() > 1
    ]
