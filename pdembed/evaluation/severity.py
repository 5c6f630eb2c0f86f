"""`SeverityEvaluation`: an outcome that is a number."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pdembed.evaluation import findings
from pdembed.evaluation.base import ScoredClips
from pdembed.evaluation.estimates import Estimate, estimate_of
from pdembed.evaluation.findings import Finding
from pdembed.evaluation.metrics import MAE, SPEARMAN
from pdembed.report import plots
from pdembed.report.page import Figure, Report, Section, Table
from pdembed.report.text import count, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THE_MEAN = "the mean"
ABOUT_NUMBERS = (
    "Agreement was measured by Spearman's correlation, with ranks taken within each corpus, by the "
    "mean absolute error, and by the concordance correlation (Lin, 1989). Their intervals used the "
    "bootstrap's variance on Fisher's scale, and on the logarithmic scale for the error."
)


@dataclass(repr=False, eq=False)
class SeverityEvaluation(ScoredClips):
    """The result of `evaluate` or `cross_evaluate` for a number.

    Attributes
    ----------
    spearman, mae, concordance : Estimate
        The clip-level rank correlation, mean absolute error and Lin's concordance.
    """

    spearman = property(lambda self: self.estimate("spearman"))
    mae = property(lambda self: self.estimate("mae"))
    concordance = property(lambda self: self.estimate("concordance"))

    @cached_property
    def against_baselines(self) -> pd.DataFrame:
        """Each baseline's speaker-level figures, and how much smaller the model's error is."""
        table = []
        for name, own in self.baselines.items():
            theirs = own.per_visit(self.visits)[0]
            ranks = Estimate() if name == THE_MEAN else self.bootstrap.estimate(theirs, SPEARMAN)
            table.append(
                {"baseline": name}
                | ranks.columns("spearman")
                | self.bootstrap.estimate(theirs, MAE).columns("mae")
                | self.bootstrap.difference(theirs, self.by_visit[0], MAE).columns("error_saved")
            )
        return pd.DataFrame(table)

    @cached_property
    def among_patients(self) -> Estimate:
        """The speaker-level rank correlation without the controls, whose low scores inflate it."""
        scored, first = self.by_visit
        return self.bootstrap.estimate(scored[self.data.y[first] == 1], SPEARMAN)

    @cached_property
    def findings(self) -> list[str]:
        """The answers to the main questions, speaker by speaker, in plain sentences."""
        spearman, mae, concordance = (
            self.estimate(own.name, level="speaker") for own in self.metrics
        )
        labels = self.data.y
        controls = len(np.unique(self.scored.groups[labels == 0]))
        who = (
            "No controls are included."
            if (labels == 1).all()
            else "It is not known whether controls are included, which would inflate this."
        )
        if controls:
            who = f"This includes {count(controls, 'control')}, who can inflate a correlation."
            who += (
                ""
                if np.isnan(self.among_patients)
                else f" Among patients alone it is {self.among_patients}."
            )
        found = [
            findings.works(
                f"For {self.outcome.column}, the model", spearman, "a rank correlation", 0
            ),
            Finding(who),
            Finding(f"Its mean error is {mae}, and its concordance {concordance}."),
        ]
        for _, row in self.against_baselines.iterrows():
            saved, name = estimate_of(row, "error_saved"), row["baseline"]
            words = findings.verdict(
                saved, 0, "the voice does better", "the voice does worse", "no clear difference"
            )
            text = f"Predicting from {name} errs by {number(row['mae'])}: {words}, saving {saved}."
            found.append(Finding(text))
        found += [self.added.finding] if self.added else []
        return findings.summary(found, self.n_speakers)

    @cached_property
    def headline(self) -> pd.DataFrame:
        """The speaker-level rank correlation of the model and of its baselines."""
        rows = [{"model": "the model"} | self.estimate(level="speaker").columns("spearman")]
        if (self.data.y == 0).any():
            rows.append({"model": "among patients"} | self.among_patients.columns("spearman"))
        rows += [
            {"model": row["baseline"]} | estimate_of(row, "spearman").columns("spearman")
            for _, row in self.against_baselines.iterrows()
        ]
        return pd.DataFrame(rows).dropna(subset="spearman")

    def plot_estimates(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each speaker's estimate against the true value."""
        scored, first = self.by_visit
        kinds = (
            pd.Series(self.data.y[first]).map({1: "patients", 0: "controls"}).fillna("unlabelled")
        )
        return plots.plot_agreement(
            scored.y, scored.mean_scores(), kinds, self.outcome.column, ax=ax
        )

    def _report(self) -> Report:
        caption = (
            "MAE is the mean absolute error. The error saved is the baseline's minus the model's."
        )
        items: list[Table | Figure] = [
            Figure("estimates", "Estimated against true", [self.plot_estimates], size=(5, 4.2)),
            Table(
                "Against simpler predictions",
                self.against_baselines,
                caption,
                "baselines",
                for_paper=True,
            ),
        ]
        return self._page([Section("How close are the estimates?", items)], {}, ABOUT_NUMBERS)
