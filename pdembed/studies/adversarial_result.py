"""`AdversarialStudy`: the adversarial study's result, and what may be said of it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed.errors import PdembedError, listing
from pdembed.evaluation.result import estimate_of
from pdembed.evaluation.wording import verdict
from pdembed.report import adversarial as page
from pdembed.report.text import Readable, Shown, number, rows_with
from pdembed.studies.adversarial_folds import FOLDS, TWINS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VOICE_DISORDER_CORPORA = ("svd", "voiced")


@dataclass(frozen=True, eq=False, repr=False)
class AdversarialStudy(Readable):
    """What `adversarial_study` found. Every figure is per speaker (or visit).

    Attributes
    ----------
    tables : dict of DataFrame
        ``summary``: mean AUROC over corpora. ``metrics``: accuracy, sensitivity, specificity, F1
        and AUROC per corpus. ``differences``: adversarial minus pooled, paired. ``kl``, ``tcm``,
        ``probe`` and ``tsne``: how much corpus is left in the features. ``corpora``: who was
        studied, and what age alone achieves. ``predictions``: every held-out score.
        Columns ending in ``_low`` and ``_high`` hold 95% intervals.
    notes : list of str
        What was left out or could not be done, and why.
    settings : dict
        The model and options that were used.
    """

    tables: dict[str, pd.DataFrame]
    notes: list[str]
    settings: dict[str, Any]

    @property
    def findings(self) -> list[str]:
        """The results in plain sentences, claiming no more than the intervals allow."""
        return [line for lines in self._findings().values() for line in lines]

    def plot_tsne(
        self,
        training: str = "adversarial",
        *,
        by: str = "corpus",
        task: str | None = None,
        pretrained: bool = False,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Map the first fold's features with t-SNE, a point per speaker.

        Parameters
        ----------
        training : {"adversarial", "pooled"}
        by : {"corpus", "class"}
            What the colours show.
        task : str, optional
            By default the first.
        pretrained : bool
        ax : Axes, optional
        """
        points = self.tables["tsne"]
        task = task or self.tables["summary"]["task"].iloc[0]
        own = rows_with(points, task=task, pretrained=pretrained, training=training)
        if own.empty or by not in ("corpus", "class"):
            maps = points[["training", "task", "pretrained"]].drop_duplicates().to_numpy()
            raise PdembedError(
                "by must be 'corpus' or 'class', and training, task and pretrained one of: "
                f"{listing(map(tuple, maps)) or 'none, since no task has two corpora'}."
            )
        return page.plot_tsne(own, by, title=f"{training}, by {by}", ax=ax)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write ``report.html``, CSV tables and figures into a folder; return the page's path."""
        return page.write(Path(folder), self.tables, self._findings(), self.settings)

    def _shown(self) -> Shown:
        shown = {"Mean AUROC over corpora": page.shown(self.tables["summary"])}
        sentences = [
            f"{name}: {line}" if name != "Limits" and len(self._findings()) > 2 else line
            for name, lines in self._findings().items()
            for line in lines
        ]
        return Shown(f"Adversarial study with {self.settings['head']}", sentences, shown)

    def _findings(self) -> dict[str, list[str]]:
        findings = {}
        for run in page.runs(self.tables["summary"]):
            summary, probe = (rows_with(self.tables[n], **run) for n in ("summary", "probe"))
            lines = [_effect(row) for _, row in summary.iterrows()]
            findings[page.run_title(run)] = [line for line in [*lines, _hiding(probe)] if line]
        return findings | {"Limits": self._limits()}

    def _limits(self) -> list[str]:
        corpora, limits = self.tables["corpora"], []
        by_age = corpora[corpora["age_alone_auroc_low"] > 0.5].drop_duplicates("corpus")
        if len(by_age):
            aurocs = (
                f"{number(row['age_alone_auroc'])} in {row['corpus']}"
                for _, row in by_age.iterrows()
            )
            limits.append(
                f"Age alone gives an AUROC of {listing(aurocs)}, so a model may be hearing age. "
                "The adversary does nothing about that."
            )
        if other := [name for name in VOICE_DISORDER_CORPORA if name in set(corpora["corpus"])]:
            limits.append(
                f"In {' and '.join(other)}, a patient has a voice disorder: those figures are not "
                "about Parkinson's disease."
            )
        limits.append("Intervals cover the sampling of speakers, not the luck of the model's seed.")
        return limits + self.notes


def _effect(row: pd.Series) -> str:
    where = "On new speakers of known corpora" if row["test"] == FOLDS else "On a left-out corpus"
    difference = estimate_of(row, "auroc_difference")
    if np.isnan(difference):
        plain = estimate_of(row, "within_auroc" if row["test"] == FOLDS else "pooled_auroc")
        return "" if np.isnan(plain) else f"{where}, the plain model's mean AUROC is {plain}."
    effect = verdict(difference, 0, "helps", "hurts", "makes no clear difference")
    if abs(difference) < 0.01:
        effect = "makes no clear difference"
    return (
        f"{where}, the adversary {effect}: mean AUROC {number(row['adversarial_auroc'])} against "
        f"its twin's {number(row['pooled_auroc'])}, a difference of {difference}."
    )


def _hiding(probe: pd.DataFrame) -> str:
    if probe.empty:
        return ""
    rows = (rows_with(probe, training=twin).iloc[0] for twin in TWINS)
    plain, adversarial = (estimate_of(row, "balanced_accuracy") for row in rows)
    change = verdict(adversarial.minus(plain), 0, "more easily", "less easily", "about as easily")
    return (
        f"A fresh probe finds the corpus {change} after adversarial training: balanced accuracy "
        f"{adversarial} against {plain}, where guessing gives {number(probe['chance'].iloc[0])}."
    )
