"""`reliability`: does a speaker get the same score at another visit, or on another take?"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logit

from pdembed.embeddings.tables import require_columns
from pdembed.errors import PdembedError
from pdembed.evaluation import findings, manuscript
from pdembed.evaluation.agreement import DIFFERING, ICC, SMALLEST_CHANGE
from pdembed.evaluation.base import ScoredClips
from pdembed.evaluation.estimates import Estimate
from pdembed.evaluation.scored import Scored, pooled
from pdembed.report import plots
from pdembed.report.page import Figure, Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.text import count, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_SPEAKERS = 5
# Koo and Li (2016).
_GRADES = {0.9: "excellent", 0.75: "good", 0.5: "moderate", -np.inf: "poor"}


def reliability(result: ScoredClips, between: str = "visit") -> "Reliability":
    """Measure how well the scores of one speaker agree between visits or takes.

    Parameters
    ----------
    result : Evaluation or SeverityEvaluation
        From `evaluate` or `cross_evaluate`. Probabilities are compared as log-odds.
    between : str
        The column that tells a speaker's occasions apart, such as ``"visit"`` or ``"item"``; or
        ``"clip"``, for every recording. An occasion's clips are pooled. Speakers with one are left
        out, and the others give their first ones, as many as all of them have.

    Returns
    -------
    Reliability
        With ``.icc``, ``.smallest_detectable_change``, ``.decisions_differ`` and
        ``.plot_bland_altman()``.

    Raises
    ------
    PdembedError
        If fewer than five speakers have two occasions.
    """
    if not isinstance(result, ScoredClips) or result.outcome.kind == "several":
        raise PdembedError(
            "reliability takes a result of evaluate or cross_evaluate, for two classes or a number."
        )
    meta, scored = result.data.meta, result.scored
    if between != "clip" or between in meta:
        require_columns(meta, [between])
    values = meta.get(between, pd.Series(meta.index))
    numbers = pd.to_numeric(values, errors="coerce")
    occasion = pd.factorize(numbers if numbers.count() == values.count() else values, sort=True)[0]
    rows = np.flatnonzero(occasion >= 0)
    units = (scored.speaker * (occasion.max() + 1) + occasion)[rows]
    first, scores = (
        pooled(scored.mean_scores()[rows], units, linear=scored.linear)
        if len(rows)
        else (rows, rows)
    )
    first = rows[first]
    speaker = pd.Series(scored.speaker[first])
    sizes = speaker.groupby(speaker).transform("size").to_numpy()
    if (n_speakers := speaker[sizes > 1].nunique()) < _FEWEST_SPEAKERS:
        raise PdembedError(
            f"Reliability needs {_FEWEST_SPEAKERS} speakers with two different values of "
            f"{between!r}, but there are {n_speakers}. Name the column that tells their "
            "recordings apart, or pass between='clip'."
        )
    n_occasions = sizes[sizes > 1].min()
    kept = (sizes > 1) & (speaker.groupby(speaker).cumcount() < n_occasions).to_numpy()
    first, scores = first[kept].reshape(-1, n_occasions).T, scores[kept].reshape(-1, n_occasions).T
    thresholds = scored.thresholds.mean(axis=0)[first]
    if not scored.linear:
        scores, thresholds = (logit(own.clip(1e-15, 1 - 1e-15)) for own in (scores, thresholds))
    repeats = Scored.of(
        scored.y[first[0]],
        scores,
        scored.groups[first[0]],
        thresholds,
        numeric=scored.numeric,
        linear=True,
    )
    notes = [
        f"Left out for having one {between}: {count(n, 'speaker')}."
        for n in [result.n_speakers - n_speakers]
        if n
    ]
    if sizes.max() > n_occasions:
        notes.append(
            f"Some speakers have more than {n_occasions} occasions. Their first {n_occasions} "
            "were used."
        )
    return Reliability(between, notes, repeats, result)


@dataclass(repr=False, eq=False)
class Reliability(Result):
    """The result of `reliability`. Each figure is a float with ``.low`` and ``.high``.

    Attributes
    ----------
    icc : Estimate
        The intraclass correlation of single scores, for absolute agreement: ICC(2,1).
    icc_within_class : Estimate
        The same without the gap between patients and controls, which raises it.
    smallest_detectable_change : Estimate
        The change that noise exceeds for one speaker in twenty, in log-odds or the outcome's units.
    decisions_differ : Estimate
        The share of a speaker's pairs of occasions that fall on different sides of the threshold.
    """

    between: str
    notes: list[str]
    #: A row for each speaker, and a run for each occasion.
    _repeats: Scored
    _result: ScoredClips

    icc = property(lambda self: self._result.bootstrap.estimate(self._anyone, ICC))
    smallest_detectable_change = property(
        lambda self: self._result.bootstrap.estimate(self._anyone, SMALLEST_CHANGE)
    )

    @property
    def title(self) -> str:
        return (
            f"Reliability of {count(len(self._repeats), 'speaker')}, {self.between} by "
            f"{self.between}"
        )

    @cached_property
    def _anyone(self) -> Scored:
        return replace(self._repeats, numeric=True)

    @property
    def icc_within_class(self) -> Estimate:
        if self._repeats.numeric:
            return Estimate()
        scores, y = self._repeats.scores, self._repeats.y
        means = pd.Series(scores.mean(axis=0)).groupby(y).transform("mean").to_numpy()
        return self._result.bootstrap.estimate(replace(self._anyone, scores=scores - means), ICC)

    @property
    def decisions_differ(self) -> Estimate:
        return (
            Estimate()
            if self._repeats.numeric
            else self._result.bootstrap.estimate(self._anyone, DIFFERING)
        )

    @property
    def _unit(self) -> str:
        scored = self._result.scored
        return (
            self._result.outcome.column
            if scored.numeric
            else "the score's units"
            if scored.linear
            else "log-odds"
        )

    @property
    def headline(self) -> pd.DataFrame:
        """The intraclass correlations, and the share of decisions that agree."""
        rows = {
            "ICC": self.icc,
            "ICC within a class": self.icc_within_class,
            "same decision": self.decisions_differ.complement(),
        }
        return pd.DataFrame(
            {"measure": name} | own.columns("agreement") for name, own in rows.items()
        ).dropna(subset="agreement")

    @property
    def findings(self) -> list[str]:
        """How well the scores repeat, in plain sentences."""
        icc, within, differ = self.icc, self.icc_within_class, self.decisions_differ
        grades = [
            next((word for least, word in _GRADES.items() if end >= least), "")
            for end in (icc.low, icc.high)
        ]
        text = (
            f"From one {self.between} to another, a speaker's score repeats with an ICC of {icc}: "
            f"{' to '.join(dict.fromkeys(grades))}."
        )
        found = [
            text if np.isnan(within) else f"{text} Among speakers of one class it is {within}.",
            f"One speaker's score must change by {self.smallest_detectable_change}, in "
            f"{self._unit}, to be more than noise.",
            ""
            if np.isnan(differ)
            else (
                f"Two occasions get different decisions {differ:.0%} of the time "
                f"({differ.low:.0%} to {differ.high:.0%})."
            ),
            f"The second occasion is {number(np.diff(self._repeats.scores[:2], axis=0).mean())} "
            "above the first on average. Any real change between them counts as noise here.",
        ]
        return findings.summary(map(findings.Finding, found), len(self._repeats))

    def plot_bland_altman(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each speaker's change between the first two occasions against their mean."""
        first, second = self._repeats.scores[:2]
        return plots.plot_bland_altman((first + second) / 2, second - first, self._unit, ax=ax)

    def _report(self) -> Report:
        change = {
            "measure": f"smallest detectable change, in {self._unit}"
        } | self.smallest_detectable_change.columns("agreement")
        table = pd.DataFrame([*self.headline.to_dict("records"), change])
        statistics = (
            f"Reliability over {len(self._repeats.scores)} occasions (by {self.between}) was the "
            "two-way intraclass correlation for the absolute agreement of single scores (McGraw "
            "and Wong, 1996). The smallest detectable change was 1.96 times the root of twice "
            "the variance within a speaker."
        )
        figure = Figure(
            "bland_altman",
            "Bland-Altman plot",
            [self.plot_bland_altman],
            "A point for each speaker.",
            size=(5.5, 3.8),
        )
        return Report(
            [
                Section(
                    "Does the score repeat?",
                    [figure, Table("Reliability", table, name="reliability", for_paper=True)],
                )
            ],
            manuscript.participants(
                self._result.data[np.isin(self._result.scored.groups, self._repeats.groups)],
                self._result.outcome,
            ),
            self._result.methods(statistics=statistics),
        )
