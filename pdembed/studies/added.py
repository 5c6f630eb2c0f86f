"""`added_value`: what the voice tells beyond columns such as age and sex."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.tables import require_columns
from pdembed.errors import PdembedError
from pdembed.evaluation import findings, manuscript
from pdembed.evaluation.estimates import Estimate
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.metrics import BY_KIND
from pdembed.evaluation.scored import Scored
from pdembed.options import as_list, check_count
from pdembed.report.page import Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.text import count, heading, joined, number
from pdembed.studies.crossing import Crossing
from pdembed.validation import Fold, Plan, Trial
from pdembed.validation.covariates import Covariates

MOST_REPEATS = 10


def added_value(
    data: Embeddings,
    over: str | Sequence[str] = ("age", "sex"),
    *,
    head: Any = None,
    n_splits: int = 5,
    n_repeats: int | None = None,
    n_rounds: int = 2000,
    random_state: int | None = 1337,
    n_jobs: int | None = None,
) -> "AddedValue":
    """Compare the voice and some columns together with those columns alone, out of fold and paired.

    In each fold, a regression learns from the columns and from voice scores that are themselves
    out of fold. Its twin learns from the columns alone.

    Parameters
    ----------
    data : Embeddings
    over : str or list of str
        Numbers or categories. A gap is filled from the training speakers.
    head : Head, HeadRegressor or scikit-learn classifier, optional
        What scores the voice. By default, `HeadClassifier`.
    n_splits, n_repeats, n_rounds, random_state, n_jobs
        As in `cross_evaluate`.

    Returns
    -------
    AddedValue
        With ``.gain``, ``.findings`` and ``.save(folder)``.
    """
    crossing = Crossing(data, head, n_splits, n_repeats, random_state, n_jobs, MOST_REPEATS)
    return AddedValue.of(crossing, as_list(over), Bootstrap(n_rounds, random_state))


@dataclass(repr=False, eq=False)
class AddedValue(Result):
    """The result of `added_value`. Its figures are per speaker, or visit.

    Attributes
    ----------
    gain : Estimate
        The AUROC of the voice and the columns together, minus that of the columns alone; for a
        number, the same of the rank correlation. It is a float with ``.low`` and ``.high``.
    headline : DataFrame
        That metric for the columns, the voice, and both.
    """

    gain: Estimate
    headline: pd.DataFrame
    over: list[str]
    notes: list[str]
    _crossing: Crossing
    _bootstrap: Bootstrap

    @classmethod
    def of(
        cls,
        crossing: Crossing,
        over: list[str],
        bootstrap: Bootstrap,
        measures: pd.DataFrame | None = None,
        fixed: Scored | None = None,
    ) -> "AddedValue":
        """Measure the gain over some columns, or over a table of ``measures`` that ``over`` names.

        ``fixed`` scores, from a model that met none of these speakers, stand in for the head's.
        """
        check_count("n_splits", crossing.n_splits, 3)
        if not over or crossing.outcome.column in over:
            raise PdembedError(
                f"over={over!r} must name one or more columns, other than the outcome."
            )
        if measures is None:
            require_columns(crossing.data.meta, over)
        table = crossing.data.meta[over] if measures is None else measures
        folds, covariates = (
            crossing.folds_of_all,
            Covariates(crossing, table, crossing.known, curved=measures is None),
        )
        if fixed is None:
            repeats = (list(own) for _, own in groupby(folds, lambda fold: fold.repeat))
            plans = [plan for own in repeats for plan in _stacked(crossing, covariates, own)]
        else:
            plans = [covariates.with_voice(fold, [(crossing.known, fixed)]) for fold in folds]
        scores = [
            *crossing.run([covariates.alone(folds), Trial(folds, plans, 1)]),
            fixed or crossing.out_of_fold(),
        ]
        alone, both, voice = (own.per_visit(crossing.data.people.visit)[0] for own in scores)
        metric, names = BY_KIND[crossing.outcome.kind][0], joined(over)
        headline = pd.DataFrame(
            {"model": name} | bootstrap.estimate(own, metric).columns(metric.name)
            for name, own in {
                f"{names} alone": alone,
                "voice alone": voice,
                f"voice, {names}": both,
            }.items()
        )
        gaps = {name: crossing.n_speakers_in(own.isna().to_numpy()) for name, own in table.items()}
        notes = [
            f"The mean stands in for the {name} of {count(n, 'speaker')}."
            for name, n in gaps.items()
            if n
        ]
        return cls(
            bootstrap.difference(both, alone, metric),
            headline,
            over,
            crossing.left_out + notes,
            crossing,
            bootstrap,
        )

    @property
    def title(self) -> str:
        return f"What the voice adds to {joined(self.over)}"

    @property
    def finding(self) -> findings.Finding:
        names, metric = joined(self.over), self.headline.columns[1]
        if np.isnan(self.gain):
            return findings.Finding(
                f"There are too few speakers to tell what the voice adds to {names}."
            )
        alone, _, both = map(number, self.headline[metric])
        text = (
            f"Adding the voice to {names} takes the {heading(metric)} from {alone} to {both}, a "
            f"gain of {self.gain}."
        )
        if self.gain.low > 0:
            return findings.Finding(f"The voice tells more than {names}. {text}")
        if self.gain.high < findings.LEAST_EFFECT["auroc"] / 2:
            return findings.Finding(f"The voice adds little or nothing to {names}. {text}")
        return findings.undecided(f"whether the voice adds to {names}", self.gain, text=text)

    @property
    def findings(self) -> list[str]:
        """Whether the voice adds anything, in plain sentences."""
        return findings.summary([self.finding], self._crossing.n_speakers_in(self._crossing.known))

    @property
    def method(self) -> str:
        return about_added_value(self.over)

    @property
    def table(self) -> pd.DataFrame:
        """`headline`, with the gain in a last row."""
        gain = {"model": "gain"} | self.gain.columns(self.headline.columns[1])
        return pd.DataFrame([*self.headline.to_dict("records"), gain])

    def section(self) -> Section:
        caption = "Speaker by speaker, out of fold. The gain is paired."
        table = Table(
            "With and without the voice", self.table, caption, "added_value", for_paper=True
        )
        return Section(f"What does the voice add to {joined(self.over)}?", [table])

    def _report(self) -> Report:
        crossing, folds = self._crossing, self._crossing.folds_of_all
        design = manuscript.about_folds(
            crossing.n_splits, folds[-1].repeat + 1, self._bootstrap.random_state
        )
        statistics = manuscript.about_intervals(self._bootstrap)
        return Report(
            [self.section()],
            manuscript.participants(crossing.data, crossing.outcome),
            manuscript.methods(
                crossing.data, [crossing.first_model()], f"{design} {self.method}", statistics
            ),
        )


def about_added_value(over: Sequence[str]) -> str:
    return (
        f"The voice's added value was the paired difference between two regressions, one on "
        f"{joined(over)} and one that also had the voice's score, from models that had not learned "
        "from the speaker."
    )


def _stacked(crossing: Crossing, covariates: Covariates, folds: list[Fold]) -> list[Plan]:
    """Plan one repeat's regressions. A model without two folds scores each for the other's."""
    crossing.fit([Plan(a.train & b.train) for a in folds for b in folds])
    plans = []
    for outer in folds:
        fits = crossing.fit([Plan(outer.train & inner.train) for inner in folds])
        voices = [
            (inner.test, crossing.scored(fit, inner.test))
            for inner, fit in zip(folds, fits, strict=True)
        ]
        plans.append(covariates.with_voice(outer, voices))
    return plans
