"""`Evaluation`: what scored clips of patients and controls say, with intervals."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from pdembed.evaluation import curves, findings
from pdembed.evaluation.base import ScoredClips
from pdembed.evaluation.estimates import estimate_of, predictive_value
from pdembed.evaluation.fairness import ThresholdSweep, sweep_of
from pdembed.evaluation.findings import Finding
from pdembed.evaluation.groups import Groups, fnr_columns
from pdembed.evaluation.matching import (
    FEWEST_MATCHED,
    MAX_AGE_GAP,
    age_alone,
    matched_columns,
    same_task,
)
from pdembed.evaluation.scored import Scored
from pdembed.options import as_list, check_number
from pdembed.report import plots
from pdembed.report.page import Figure, Report, Section, Table
from pdembed.report.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

USUAL_PREVALENCES = (0.01, 0.05, 0.2, 0.5)
ABOUT_PAIRS = (
    f"A matched pair is a patient and a control of one corpus and sex, at most {MAX_AGE_GAP} "
    "years apart. Patients may still be a little older within the pairs, so age alone is scored "
    "on them too."
)


def predictive_values(row: Any, prevalence: Any) -> pd.DataFrame:
    """Turn a table's sensitivity and specificity into predictive values at each prevalence."""
    sensitivity, specificity = (estimate_of(row, name) for name in ("sensitivity", "specificity"))
    for share in as_list(prevalence):
        check_number("prevalence", share, 1e-9, 1)
    return pd.DataFrame(
        {"prevalence": share}
        | predictive_value(sensitivity, specificity, share).columns("ppv")
        | predictive_value(specificity, sensitivity, 1 - share).columns("npv")
        for share in as_list(prevalence)
    )


@dataclass(repr=False, eq=False)
class Evaluation(ScoredClips):
    """The result of `evaluate` or `cross_evaluate` for two classes.

    Attributes
    ----------
    auroc, average_precision, sensitivity, specificity, brier, fnr_difference : Estimate
        The clip-level figures: floats with ``.low`` and ``.high``. The AUROC compares patients only
        with controls of their own corpus.
    """

    prevalence: Any = None

    auroc = property(lambda self: self.estimate("auroc"))
    average_precision = property(lambda self: self.estimate("average_precision"))
    sensitivity = property(lambda self: self.estimate("sensitivity"))
    specificity = property(lambda self: self.estimate("specificity"))
    brier = property(lambda self: self.estimate("brier"))
    fnr_difference = property(lambda self: self.estimate("fnr_difference"))

    @cached_property
    def matched(self) -> pd.Series:
        """The speaker-level ``auroc`` among age- and sex-matched ``pairs``.

        ``pair_age_auroc`` is what age alone scores on those pairs, and ``age_auroc`` on everyone.
        ``speakers`` counts the patients or the controls in the pairs, whichever are fewer.
        """
        scored, first = self.by_visit
        people = self.data.meta[["corpus", "sex", "age"]].take(first)
        by_age = self.bootstrap.estimate(age_alone(scored, people["age"].to_numpy(float)))
        return pd.Series(
            matched_columns(scored, people, self.bootstrap) | by_age.columns("age_auroc")
        )

    def fairness(self, by: str | Any = "sex", *, level: str = "speaker") -> pd.Series:
        """Return each group's false-negative rate, and ``fnr_difference``, with intervals."""
        scored, rows = (
            self.by_visit if level == "speaker" else (self.scored, np.arange(len(self.data)))
        )
        return pd.Series(fnr_columns(scored, Groups.of(self.data.meta, by)[rows], self.bootstrap))

    def predictive_values(self, prevalence: Any = None, *, level: str = "speaker") -> pd.DataFrame:
        """Return how often a positive call (``ppv``) and a negative one (``npv``) would be right.

        ``prevalence`` is the share of patients among those who would be tested, or a list of them.
        """
        row = {
            k: v
            for name in ("sensitivity", "specificity")
            for k, v in self.estimate(name, level=level).columns(name).items()
        }
        stated = self.prevalence if prevalence is None else prevalence
        return predictive_values(row, USUAL_PREVALENCES if stated is None else stated)

    def sweep(self, by: str | Any = "sex") -> ThresholdSweep:
        """Return the `threshold_sweep` of these clips, for the groups of any column."""
        return sweep_of(
            self.scored.y, self._probabilities(self.scored).scores, Groups.of(self.data.meta, by)
        )

    @cached_property
    def findings(self) -> list[str]:
        """The answers to the main questions, speaker by speaker, in plain sentences."""
        auroc, sensitivity, specificity = (
            self.estimate(n, level="speaker") for n in ("auroc", "sensitivity", "specificity")
        )
        several = len(self.data.people.corpora) > 1
        if np.isnan(auroc):
            rate = f"Sensitivity is {sensitivity} and specificity {specificity}."
            return [
                f"There is no AUROC, because it needs patients and controls of one corpus. {rate}"
            ]
        subject = f"Speaker by speaker{' and within each corpus' if several else ''}, the model"
        gain = self.added.gain if self.added and set(self.added.over) == {"age", "sex"} else None
        found = [
            findings.works(subject, auroc),
            Finding(
                f"At a threshold of {number(self.scored.thresholds.mean())}, it "
                f"{findings.rates(sensitivity, specificity)}.{self._at_prevalence()}"
            ),
            findings.beyond_age(estimate_of(self.matched, "age_auroc"), dict(self.matched), gain),
        ]
        found += [self.added.finding] if self.added and gain is None else []
        for name in dict.fromkeys(["sex", *self.grouped_by][-2:]):
            found.append(findings.who_is_missed(dict(self.fairness(name)), self._groupings[name]))
        if self.data.meta["task"].nunique() > 1:
            alike = self.bootstrap.estimate(self.scored, cells=same_task(self.data.meta))
            found.append(
                Finding(
                    "No patient and control did the same task."
                    if np.isnan(alike)
                    else (
                        "These figures pool several tasks. Among clips of the same task, the "
                        f"AUROC is {alike}."
                    )
                )
            )
        return findings.summary(found, self.n_speakers)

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
        sex = self.data.meta["sex"].to_numpy(object, na_value="")
        return plots.plot_scores(
            curves.score_histogram(self._probabilities(self.scored), sex), ax=ax
        )

    def _at_prevalence(self) -> str:
        if self.prevalence is None:
            return ""
        row = self.predictive_values().iloc[0]
        return (
            f" If {100 * row['prevalence']:g}% were patients, {row['ppv']:.0%} of positive calls "
            "would be right."
        )

    def _probabilities(self, scored: Scored) -> Scored:
        """Squeeze another tool's open scale between 0 and 1, with its threshold at a half."""
        if not scored.linear:
            return scored
        return replace(
            scored,
            scores=expit((scored.scores - scored.thresholds) / (self.scored.scores.std() or 1)),
            linear=False,
        )

    def _curves(self, curve: Any) -> dict[str, pd.DataFrame]:
        levels = ({} if self.by_visit[0] is self.scored else {"clips": self.scored}) | {
            "speakers": self.by_visit[0]
        }
        return {name: curve(self._probabilities(own)) for name, own in levels.items()}

    def _counts(self, scored: Scored) -> dict[str, int]:
        return {
            curves.CLASSES[label]: len(np.unique(scored.groups[scored.y == label]))
            for label in (1, 0)
        }

    def _metrics(self, scored: Scored, rows: np.ndarray) -> dict[str, float]:
        return super()._metrics(scored, rows) | fnr_columns(
            scored, self._groupings["sex"][rows], self.bootstrap
        )

    def _score_columns(self, scored: Scored) -> dict[str, Any]:
        score, threshold = scored.mean_scores(), scored.thresholds.mean(axis=0)
        return {
            "score": score,
            "threshold": threshold,
            "predicted": np.take(self.outcome.classes, score >= threshold),
        }

    def _more_headlines(self) -> list[dict[str, Any]]:
        names = {"age alone": "age_auroc"}
        if self.matched["speakers"] >= FEWEST_MATCHED:
            names |= {"the model, matched pairs": "auroc", "age, matched pairs": "pair_age_auroc"}
        return [
            {"model": model} | estimate_of(self.matched, name).columns("auroc")
            for model, name in names.items()
        ]

    def _report(self) -> Report:
        values = self.predictive_values()
        matched = self.matched.to_frame().T.astype({"pairs": int}).drop(columns="speakers")
        missed = [
            Table(
                f"Missed patients by {name}",
                self.fairness(name).to_frame().T,
                "FNR is the share of patients who are missed.",
            )
            for name in dict.fromkeys(["sex", *self.grouped_by])
        ]
        sections = [
            Section(
                "Does the model work, and at what threshold?",
                [
                    Figure("scores", "ROC curve and scores", [self.plot_roc, self.plot_scores]),
                    Table(
                        "Predictive values",
                        values,
                        "PPV and NPV are the shares of positive and of negative calls that would "
                        "be right.",
                        "predictive_values",
                    ),
                ],
                [
                    Figure(
                        "probabilities",
                        "Precision, and whether scores are probabilities",
                        [self.plot_precision_recall, self.plot_reliability],
                    ),
                    Figure(
                        "sweep",
                        "Other thresholds",
                        [partial(self.sweep().plot)],
                        "A threshold that is picked here must be tested on other speakers.",
                    ),
                ],
            ),
            Section(
                "Is it more than age?", [Table("Matched pairs", matched, ABOUT_PAIRS, "matched")]
            ),
            Section("Whom does it miss?", missed),
        ]
        return self._page(sections, {}, ABOUT_PAIRS)
