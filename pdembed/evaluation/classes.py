"""`ClassesEvaluation`: three classes or more."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed.evaluation import findings
from pdembed.evaluation.base import ScoredClips
from pdembed.evaluation.estimates import estimate_of
from pdembed.evaluation.findings import Finding
from pdembed.evaluation.metrics import recall
from pdembed.evaluation.scored import Scored
from pdembed.report import plots
from pdembed.report.page import Figure, Report, Section, Table
from pdembed.report.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ABOUT_MACRO = "The macro AUROC was the mean over all pairs of classes (Hand and Till, 2001)."


@dataclass(repr=False, eq=False)
class ClassesEvaluation(ScoredClips):
    """The result of `evaluate` or `cross_evaluate` for several classes.

    Attributes
    ----------
    auroc, balanced_accuracy, accuracy : Estimate
        The clip-level figures. The AUROC is the mean over all pairs of classes.
    """

    auroc = property(lambda self: self.estimate("auroc"))
    balanced_accuracy = property(lambda self: self.estimate("balanced_accuracy"))
    accuracy = property(lambda self: self.estimate("accuracy"))

    @cached_property
    def pairwise(self) -> pd.DataFrame:
        """The speaker-level AUROC of each pair of classes."""
        scored, names = self.by_visit[0], self.outcome.classes
        return pd.DataFrame(
            {"class": names[a], "other_class": names[b]}
            | self.bootstrap.estimate(scored[np.isin(scored.y, [a, b])]).columns("auroc")
            for a, b in combinations(range(len(names)), 2)
        )

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Speakers by their true class (rows) and their predicted one, as a mean over repeats."""
        scored, names = self.by_visit[0], list(self.outcome.classes)
        counts = np.bincount(
            (scored.y * len(names) + scored.called).ravel(), minlength=len(names) ** 2
        )
        return pd.DataFrame(
            counts.reshape(len(names), -1) / len(scored.scores),
            pd.Index(names, name="true"),
            pd.Index(names, name="predicted"),
        )

    @cached_property
    def findings(self) -> list[str]:
        """The answers to the main questions, speaker by speaker, in plain sentences."""
        auroc, pairs = self.estimate(level="speaker"), self.pairwise.dropna().sort_values("auroc")
        if pairs.empty:
            return ["There is no AUROC, because it needs two classes of one corpus."]
        easiest, hardest = (
            f"'{row['class']}' from '{row['other_class']}', at {estimate_of(row, 'auroc')}"
            for row in (pairs.iloc[-1], pairs.iloc[0])
        )
        found = [
            findings.works(
                f"Over {len(self.outcome.classes)} classes, the model", auroc, "a macro AUROC"
            ),
            Finding(f"It best tells {easiest}, and worst {hardest}."),
            Finding(
                "It names the right class for "
                f"{self.estimate('balanced_accuracy', level='speaker'):.0%} of each class on "
                f"average; guessing gives {1 / len(self.outcome.classes):.0%}."
            ),
        ]
        for name, own in self.baselines.items():
            theirs = own.per_visit(self.visits)[0]
            lead = self.bootstrap.difference(self.by_visit[0], theirs)
            text = (
                f"From {name}, the macro AUROC is {number(self.bootstrap.estimate(theirs))}; the "
                f"voice leads by {lead}."
            )
            found.append(
                Finding(text)
                if findings.is_clear(lead)
                else findings.undecided(f"whether it beats {name}", lead, text=text)
            )
        found += [self.added.finding] if self.added else []
        return findings.summary(found, self.n_speakers)

    def plot_confusion(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix, shaded by each true class's shares."""
        return plots.plot_confusion(self.confusion, ax=ax)

    def _score_columns(self, scored: Scored) -> dict[str, Any]:
        scores, names = scored.mean_scores(), self.outcome.classes
        columns = {f"score_{name}": own for name, own in zip(names, scores.T, strict=True)}
        return columns | {"predicted": np.take(names, scores.argmax(axis=1))}

    def _report(self) -> Report:
        recalls = pd.DataFrame(
            {"class": name}
            | self.bootstrap.estimate(self.by_visit[0], recall("", n)).columns("named_right")
            for n, name in enumerate(self.outcome.classes)
        )
        items: list[Table | Figure] = [
            Table("AUROC of each pair", self.pairwise, name="pairwise", for_paper=True),
            Figure(
                "confusion",
                "Confusion matrix",
                [self.plot_confusion],
                "Speakers, as a mean over repeats.",
                size=(6, 4.4),
                left=1.7,
            ),
            Table("Each class", recalls),
        ]
        return self._page(
            [Section("Which classes does it confuse?", items)],
            {"confusion": self.confusion.reset_index()},
            ABOUT_MACRO,
        )
