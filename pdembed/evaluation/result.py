"""`Evaluation`: what a table of scored clips says, with intervals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed.errors import PdembedError, listing
from pdembed.evaluation import curves, wording
from pdembed.evaluation.fairness import (
    ThresholdSweep,
    fnr_by_sex,
    missing_patients,
    threshold_sweep,
)
from pdembed.evaluation.intervals import METRICS, Bootstrap, Estimate
from pdembed.evaluation.matching import matched_auroc, same_task
from pdembed.evaluation.scored import Scored
from pdembed.report import plots
from pdembed.report.text import Readable, Shown, count, heading

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = ("clip", "speaker")
MAX_GROUPS = 200


def estimate_of(row: Any, name: str) -> Estimate:
    """Read a value and its interval from a table's row."""
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def count_speakers(scored: Scored) -> dict[str, int]:
    """Count the patients and the controls behind some rows."""
    return {
        curves.CLASSES[label]: len(np.unique(scored.groups[scored.y == label])) for label in (1, 0)
    }


class Evaluation(Readable):
    """Clip-level and speaker-level metrics, from `evaluate` or `cross_evaluate`.

    In every table, ``x_low`` and ``x_high`` bound the 95% interval of ``x``, and a metric whose
    class is absent is NaN. Tables are computed when first read.

    Parameters
    ----------
    predictions : DataFrame
        A labelled row per clip: ``Embeddings.meta`` with ``score`` and ``threshold``.
    groups : array of shape (n,)
        Each row's speaker, as in ``Embeddings.groups``.
    bootstrap : Bootstrap, optional
    by : list of str
        More columns whose groups ``table`` holds, besides sex, task and corpus.
    notes : list of str
        Anything special in how the clips were scored.

    Attributes
    ----------
    auroc, average_precision, sensitivity, specificity, brier, fnr_difference : Estimate
        The clip-level figures: floats with ``.low`` and ``.high``.
    """

    def __init__(
        self,
        predictions: pd.DataFrame,
        groups: np.ndarray,
        *,
        bootstrap: Bootstrap | None = None,
        by: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.predictions = predictions.reset_index(drop=True)
        self.bootstrap = bootstrap or Bootstrap()
        self.notes = list(notes)
        self.scored = Scored.of(
            predictions["label"], predictions["score"], groups, predictions["threshold"]
        )
        self.visits = (
            predictions.groupby(["corpus", "speaker", "visit"], dropna=False).ngroup().to_numpy()
        )
        several = ["corpus"] if predictions["corpus"].nunique() > 1 else []
        self._groupings = {name: self._groups(name) for name in ["sex", "task", *several, *by]}
        self._sex = predictions["sex"].to_numpy(object, na_value="")

    auroc = property(lambda self: self.estimate("auroc"))
    average_precision = property(lambda self: self.estimate("average_precision"))
    sensitivity = property(lambda self: self.estimate("sensitivity"))
    specificity = property(lambda self: self.estimate("specificity"))
    brier = property(lambda self: self.estimate("brier"))
    fnr_difference = property(lambda self: self.estimate("fnr_difference"))

    def estimate(self, metric: str = "auroc", *, level: str = "clip") -> Estimate:
        """Return one column of `overall`, with its interval, for ``"clip"`` or ``"speaker"``."""
        known = [name for name in self.overall if f"{name}_low" in self.overall]
        if metric not in known or level not in LEVELS:
            raise PdembedError(
                f"There is no {metric!r} at level {level!r}. The metrics are {listing(known)}, "
                f"and the levels {listing(LEVELS)}."
            )
        return estimate_of(self.overall.loc[level], metric)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Every metric, in a row for clips and a row for speakers."""
        return pd.DataFrame(self._measure(np.ones(len(self.visits), bool))).set_index("level")

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every metric, by ``level``, for all rows and for each ``group`` of each ``by``."""
        rows = [
            {"by": "all", "group": "all"} | row
            for row in self.overall.reset_index().to_dict("records")
        ]
        for column, groups in self._groupings.items():
            for group, mask in groups.items():
                rows += [{"by": column, "group": str(group)} | row for row in self._measure(mask)]
        return pd.DataFrame(rows)

    def by(self, column: str | Any) -> pd.DataFrame:
        """Return every metric, at both levels, for each group.

        ``column`` is a column's name, or a value per clip such as
        ``pd.cut(result.predictions["age"], [0, 60, 120])``.
        """
        groups = self._groups(column).items()
        return pd.DataFrame(
            [{"group": name} | row for name, mask in groups for row in self._measure(mask)]
        )

    @cached_property
    def speaker_predictions(self) -> pd.DataFrame:
        """A row per speaker and visit, whose ``score`` is from its clips' mean log-odds."""
        scored, first = self.scored.per_visit(self.visits)
        columns = ["corpus", "speaker", "visit", "sex", "age", "label"]
        return (
            self.predictions.loc[first, columns]
            .reset_index(drop=True)
            .assign(
                clips=np.bincount(self.visits),
                score=scored.scores[0],
                threshold=scored.thresholds[0],
                predicted=scored.positive[0].astype(int),
            )
        )

    @cached_property
    def matched(self) -> pd.Series:
        """The speaker-level ``auroc`` among age- and sex-matched ``pairs``, and ``age_auroc``.

        The last is the AUROC of age alone, on all speakers whose age is known.
        """
        scored, people = self.scored.per_visit(self.visits)[0], self.speaker_predictions
        auroc, pairs = matched_auroc(scored, people, self.bootstrap)
        age = people["age"].to_numpy(float)
        by_age = replace(self.bootstrap, out_of_fold=False).estimate(
            Scored.of(scored.y, age, scored.groups)[~np.isnan(age)]
        )
        return pd.Series(auroc.columns("auroc") | {"pairs": pairs} | by_age.columns("age_auroc"))

    @property
    def findings(self) -> list[str]:
        """The results in plain sentences, then the notes."""
        speakers = self.estimate(level="speaker")
        sentences = [wording.separation(speakers)]
        if not np.isnan(speakers):
            by_age = estimate_of(self.matched, "age_auroc")
            if not np.isnan(by_age):
                sentences.append(f"Age alone (older means patient) has an AUROC of {by_age}.")
            sentences.append(
                wording.matching(estimate_of(self.matched, "auroc"), self.matched["pairs"])
            )
        sentences.append(
            wording.fairness(self.fnr_difference, missing_patients(self.scored.y, self._sex))
        )
        if len(cells := same_task(self.predictions)) > 1 and not np.isnan(speakers):
            alike = self.bootstrap.estimate(self.scored, cells=cells)
            sentences.append(
                "The overall figures pool tasks or corpora, whose differences can raise or lower "
                "them. Among clips of the same task and corpus, "
                + ("no pair can be compared." if np.isnan(alike) else f"the AUROC is {alike}.")
            )
        return sentences + self.notes

    def sweep(self) -> ThresholdSweep:
        """Return the `threshold_sweep` of these clips."""
        return threshold_sweep(self.scored.y, self.scored.scores, self._sex)

    def plot_roc(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the ROC curves of clips and of speakers, with the clips' operating point."""
        point = {"at the threshold": (self.specificity, self.sensitivity)}
        return plots.plot_roc(self._curves(curves.roc_curve), point, ax=ax)

    def plot_precision_recall(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the precision-recall curves of clips and of speakers."""
        return plots.plot_precision_recall(self._curves(curves.precision_recall_curve), ax=ax)

    def plot_reliability(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how often a score comes true, for clips and for speakers."""
        return plots.plot_reliability(self._curves(curves.reliability_curve), ax=ax)

    def plot_scores(self, ax: "Axes | None" = None) -> "Axes":
        """Draw histograms of the clips' scores by class and sex."""
        return plots.plot_scores(curves.score_histogram(self.scored, self._sex), ax=ax)

    def _curves(self, curve: Any) -> dict[str, pd.DataFrame]:
        speakers = self.scored.per_visit(self.visits)[0]
        one_each = len(speakers.y) == len(self.visits)
        return ({} if one_each else {"clips": curve(self.scored)}) | {"speakers": curve(speakers)}

    def _groups(self, column: str | Any) -> dict[Any, np.ndarray]:
        if isinstance(column, str) and column not in self.predictions:
            raise PdembedError(
                f"There is no column {column!r} to group by. The columns are "
                f"{listing(self.predictions.columns, 40)}."
            )
        values = self.predictions[column] if isinstance(column, str) else pd.Series(column)
        codes, names = pd.factorize(values, sort=True)
        if len(values) != len(self.predictions) or len(names) > MAX_GROUPS:
            raise PdembedError(
                f"Groups need a value for each of the {len(self.predictions):,} clips and at most "
                f"{MAX_GROUPS} different ones, but {values.name!r} has {len(values):,} and "
                f"{len(names):,}. pd.cut makes bands of a number."
            )
        groups = {name: codes == code for code, name in enumerate(names)}
        return groups | ({"missing": codes < 0} if (codes < 0).any() else {})

    def _measure(self, mask: np.ndarray) -> list[dict[str, Any]]:
        clips, sex = self.scored[mask], self._sex[mask]
        speakers, first = clips.per_visit(self.visits[mask])
        counts = {"clips": len(clips.y)} | count_speakers(clips)
        of_speakers = self._metrics(speakers, sex[first])
        of_clips = of_speakers if len(first) == len(sex) else self._metrics(clips, sex)
        return [{"level": "clip"} | counts | of_clips, {"level": "speaker"} | counts | of_speakers]

    def _metrics(self, scored: Scored, sex: np.ndarray) -> dict[str, float]:
        row: dict[str, float] = {}
        for metric in METRICS:
            row |= self.bootstrap.estimate(scored, metric).columns(metric)
        return row | fnr_by_sex(scored, sex, self.bootstrap)

    def _shown(self) -> Shown:
        names = [str(name) for name in self.overall if f"{name}_low" in self.overall]
        overall = pd.DataFrame(
            {"metric": heading(name)}
            | self.estimate(name).columns("clips")
            | self.estimate(name, level="speaker").columns("speakers")
            for name in names
        )
        if len(self.speaker_predictions) == len(self.predictions):
            overall = overall.filter(regex="^(metric|speakers)")
        groups = self.table.query("level == 'clip' and by != 'all'")
        groups = groups[groups.groupby("by")["group"].transform("size") > 1]
        shown = "^(by|group|patients|controls|auroc|sensitivity|specificity)"
        first, thresholds = self.table.iloc[0], np.unique(self.scored.thresholds)
        title = (
            f"Evaluation of {count(first['clips'], 'clip')} from "
            f"{count(first['patients'], 'patient')} "
            f"and {count(first['controls'], 'control')}, at threshold "
            f"{listing((f'{value:.3f}' for value in thresholds), 3)} (95% intervals)"
        )
        tables = {"": overall, "Clips by group": groups.filter(regex=shown)}
        return Shown(title, self.findings, tables)
