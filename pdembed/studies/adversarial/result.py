"""`AdversarialStudy`: the adversarial study's result, and what may be said of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed.errors import PdembedError, listing
from pdembed.evaluation import findings
from pdembed.evaluation.estimates import estimate_of
from pdembed.evaluation.findings import Finding
from pdembed.report.page import Report
from pdembed.report.result import Result
from pdembed.report.text import Shown, number, rows_with
from pdembed.studies.adversarial import page
from pdembed.studies.adversarial.plans import FOLDS, TWINS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VOICE_DISORDER_CORPORA = ("svd", "voiced")
_TESTS = ("a left-out corpus", "new speakers of known corpora")
_MOST_RUNS_TOLD = 4


@dataclass(eq=False, repr=False)
class AdversarialStudy(Result):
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
    _methods: dict[str, str]

    @property
    def title(self) -> str:
        return f"Adversarial study with {self.settings['head']}"

    @property
    def findings(self) -> list[str]:
        """The results in plain sentences, claiming no more than the intervals allow."""
        runs, found = page.runs(self.tables["summary"]), []
        for run in runs[:_MOST_RUNS_TOLD]:
            summary, probe = (rows_with(self.tables[name], **run) for name in ("summary", "probe"))
            said = [
                *(_effect(row, brief=len(runs) > 1) for _, row in summary.iterrows()),
                _hiding(probe, brief=len(runs) > 1),
            ]
            found += (
                said
                if len(runs) == 1
                else [
                    Finding(
                        " ".join([f"{page.run_title(run)}.", *(own.text for own in said)]).strip()
                    )
                ]
            )
        corpora = self.tables["corpora"].drop_duplicates("corpus")
        return findings.summary(
            [*found, *map(Finding, self._limits())],
            corpora[["patients", "controls"]].to_numpy().sum(),
        )

    @property
    def headline(self) -> pd.DataFrame:
        """The mean AUROC over corpora of each way of training, in each test."""
        several = len(page.runs(self.tables["summary"])) > 1
        table = pd.DataFrame(
            {
                "test": f"{page.run_title(row)}: {row['test']}"
                if several
                else _TESTS[row["test"] == FOLDS],
                "training": name,
            }
            | estimate_of(row, f"{name}_auroc").columns("auroc")
            for row in self.tables["summary"].to_dict("records")
            for name in (*TWINS, "within")
        )
        return table.dropna(subset="auroc")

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

    def _shown(self) -> Shown:
        return Shown(
            self.title,
            self.findings,
            {"Mean AUROC over corpora": page.shown(self.tables["summary"])},
            self.notes,
        )

    def _report(self) -> Report:
        return Report(
            page.sections(self.tables),
            self.tables["participants"],
            self._methods,
            self.tables,
            self.settings,
        )

    def _limits(self) -> list[str]:
        corpora, limits = self.tables["corpora"], []
        by_age = corpora[corpora["age_alone_auroc_low"] > 0.5].drop_duplicates("corpus")
        if len(by_age):
            aurocs = (
                f"{number(row['age_alone_auroc'])} in {row['corpus']}"
                for _, row in by_age.iterrows()
            )
            limits.append(
                f"Age alone gives an AUROC of {listing(aurocs, 4)}, so a model may be hearing age. "
                "The adversary does nothing about that."
            )
        if other := [name for name in VOICE_DISORDER_CORPORA if name in set(corpora["corpus"])]:
            limits.append(
                f"In {' and '.join(other)}, a patient has a voice disorder: those figures are not "
                "about Parkinson's disease."
            )
        return limits


def _effect(row: pd.Series, *, brief: bool) -> Finding:
    where, difference = _TESTS[row["test"] == FOLDS], estimate_of(row, "auroc_difference")
    if np.isnan(difference):
        plain = estimate_of(row, "within_auroc" if row["test"] == FOLDS else "pooled_auroc")
        return Finding(
            "" if np.isnan(plain) else f"On {where}, the plain model's mean AUROC is {plain}."
        )
    effect = findings.verdict(difference, 0, "helps", "hurts", "makes no clear difference")
    if brief:
        return Finding(
            f"On {where.removesuffix(' of known corpora')}, the adversary {effect}: {difference}."
        )
    text = (
        f"On {where}, the adversary {effect}: mean AUROC {number(row['adversarial_auroc'])} "
        f"against its plain twin's {number(row['pooled_auroc'])}, a difference of {difference}."
    )
    settled = findings.is_clear(difference) or difference.high < findings.LEAST_EFFECT["auroc"]
    return (
        Finding(text)
        if settled
        else findings.undecided(f"whether it helps on {where}", difference, text=text)
    )


def _hiding(probe: pd.DataFrame, *, brief: bool) -> Finding:
    if probe.empty:
        return Finding()
    plain, adversarial = (rows_with(probe, training=twin).iloc[0] for twin in TWINS)
    change = estimate_of(adversarial, "change")
    text = (
        "A fresh probe finds the corpus "
        f"{findings.verdict(change, 0, 'more', 'less', 'about as')} easily"
    )
    return Finding(
        f"{text}."
        if brief
        else (
            f"{text} after adversarial training: balanced accuracy "
            f"{number(adversarial['balanced_accuracy'])} against "
            f"{number(plain['balanced_accuracy'])}, a change of {change}, where guessing gives "
            f"{number(plain['chance'])}."
        )
    )
