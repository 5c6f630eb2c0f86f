"""`RobustnessStudy`: what breaks a model, in findings and on a page."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from pdembed.errors import PdembedError
from pdembed.evaluation import findings
from pdembed.evaluation.estimates import estimate_of
from pdembed.evaluation.findings import Finding
from pdembed.evaluation.groups import SEXES
from pdembed.options import check_choice
from pdembed.report import plots
from pdembed.report.page import Figure, Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.style import shortened
from pdembed.report.text import count, joined, number, pick, rows_with
from pdembed.studies.robustness.tables import CHANGED, CLEAN, PLAIN, ROBUST

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A condition breaks a model if it changes this share of its decisions.
BREAKING = 0.1
_AXES = {"noise": "signal-to-noise ratio (dB)", "room": "reverberation time (s)"}
_MOST_NAMED = 4


@dataclass(repr=False, eq=False)
class RobustnessStudy(Result):
    """The result of `robustness_study`.

    Attributes
    ----------
    tables : dict of DataFrame
        ``conditions`` has a row for each ``head`` and ``condition``, the first being ``"clean"``:
        its ``unusable`` files; the AUROC, sensitivity, specificity and balanced accuracy; and,
        paired with the clean clips, ``auroc_change``, ``accuracy_change``, the ``shift`` of the
        log-odds and the share of ``decisions_changed``. ``groups`` has the same by sex, and
        ``predictions`` each score.
    settings : dict
    """

    tables: dict[str, pd.DataFrame]
    notes: list[str]
    settings: dict[str, Any]
    _methods: dict[str, str]
    _by: str
    _n_speakers: int
    title = "What breaks the model?"

    @property
    def headline(self) -> pd.DataFrame:
        """Each head's changed decisions, balanced accuracy and AUROC in each condition."""
        return pick(
            self.tables["conditions"], ["condition", "head", CHANGED, "balanced_accuracy", "auroc"]
        )

    def _forest(self) -> pd.DataFrame:
        return pick(self._degraded(), ["condition", "head", CHANGED])

    def _degraded(self, table: str = "conditions", **wanted: str) -> pd.DataFrame:
        rows = self.tables[table].query("condition != @CLEAN").dropna(subset=CHANGED)
        return rows_with(rows, **wanted) if wanted else rows

    @cached_property
    def findings(self) -> list[str]:
        """What breaks the model, and what the robust head does about it."""
        clean = rows_with(self.tables["conditions"], condition=CLEAN).set_index("head")
        found = [
            self._breaking(clean.loc[PLAIN]),
            self._robust(clean),
            self._groups(),
            self._unusable(),
        ]
        found.insert(
            2, findings.works("On clean audio the model", estimate_of(clean.loc[PLAIN], "auroc"))
        )
        return findings.summary(found, self._n_speakers)

    def _breaking(self, clean: Any) -> Finding:
        rows = self._degraded(head=PLAIN).sort_values(CHANGED, ascending=False)
        if rows.empty:
            return Finding("Every condition leaves the recordings unusable.")
        worst, names = (
            rows.iloc[0],
            [shortened(name, 40) for name in rows["condition"][rows[CHANGED] >= BREAKING]],
        )
        named = (
            names
            if len(names) <= _MOST_NAMED
            else [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
        )
        opening = (
            f"The model is broken by {joined(named)}, each changing"
            if names
            else "No tested condition changes"
        )
        return Finding(
            f"{opening} {BREAKING:.0%} or more of its decisions. The worst, "
            f"{shortened(worst['condition'], 40)}, changes {worst[CHANGED]:.0%} and shifts scores "
            f"towards {'patient' if worst['shift'] > 0 else 'control'}: balanced accuracy goes "
            f"from {number(clean['balanced_accuracy'])} to {number(worst['balanced_accuracy'])}, "
            f"and the AUROC from {number(clean['auroc'])} to {number(worst['auroc'])}."
        )

    def _robust(self, clean: pd.DataFrame) -> Finding:
        plain, robust = (self._degraded(head=name) for name in (PLAIN, ROBUST))
        if robust.empty:
            return Finding()
        worst = robust.sort_values(CHANGED).iloc[-1]
        return Finding(
            f"The robust head changes {robust[CHANGED].mean():.0%} of its decisions on average, "
            f"against the plain head's {plain[CHANGED].mean():.0%}, and at worst "
            f"{worst[CHANGED]:.0%} ({shortened(worst['condition'], 40)}). Its AUROC on clean "
            f"audio is {number(clean['auroc'][ROBUST])}."
        )

    def _groups(self) -> Finding:
        changed = (
            self._degraded("groups", head=PLAIN)
            .query("group != 'missing'")
            .groupby("group")[CHANGED]
            .mean()
        )
        if len(changed) < 2:
            return Finding()
        words = {
            name: f"{SEXES[name]} speakers"
            if self._by == "sex"
            else f"{self._by} {shortened(name, 24)}"
            for name in changed.index
        }
        most, least = changed.sort_values().index[[-1, 0]]
        return Finding(
            f"On average {changed[most]:.0%} of decisions change for {words[most]}, and "
            f"{changed[least]:.0%} for {words[least]}."
        )

    def _unusable(self) -> Finding:
        worst = rows_with(self.tables["conditions"], head=PLAIN).sort_values("unusable").iloc[-1]
        text = (
            f"Up to {count(worst['unusable'], 'file')} gave no clip at all "
            f"({shortened(worst['condition'], 40)}), and were not scored."
        )
        return Finding(text if worst["unusable"] else "")

    def plot_curve(
        self, family: str = "noise", metric: str = CHANGED, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a metric against the SNR (``"noise"``) or the reverberation time (``"room"``)."""
        table = self.tables["conditions"]
        check_choice("family", family, _AXES)
        check_choice("metric", metric, [str(name) for name in table if f"{name}_low" in table])
        if (rows := self._curve(family)).empty:
            raise PdembedError(f"The study has no condition of the family {family!r}.")
        return plots.plot_curve(rows, metric, _AXES[family], falling=family == "noise", ax=ax)

    def _curve(self, family: str) -> pd.DataFrame:
        return (
            rows_with(self.tables["conditions"], family=family)
            .dropna(subset="amount")
            .drop_duplicates(["head", "amount"])
        )

    def _report(self) -> Report:
        table = self.tables["conditions"]
        panels = [
            partial(self.plot_curve, family, metric)
            for family in _AXES
            if self._curve(family)["amount"].nunique() > 1
            for metric in (CHANGED, "balanced_accuracy")
        ]
        about = (
            "The plain head learned from clean recordings, and the robust one also from degraded "
            "copies of them. Balanced accuracy is the mean of sensitivity and specificity. The "
            "AUROC ignores a shift of all scores, so it can stay high while the threshold stops "
            "working."
        )
        main = pick(table, ["condition", "head", CHANGED, "sensitivity", "specificity", "auroc"])
        more = pick(
            table,
            [
                "condition",
                "head",
                "unusable",
                "shift",
                "balanced_accuracy",
                "accuracy_change",
                "auroc_change",
            ],
        )
        groups = pick(
            self.tables["groups"],
            ["condition", "head", "group", CHANGED, "sensitivity", "specificity", "auroc", "shift"],
        )

        def order(rows: pd.DataFrame) -> pd.DataFrame:
            return rows.iloc[pd.factorize(rows["condition"])[0].argsort(kind="stable")]

        sections = [
            Section(
                "What does each condition do?",
                [about, Table("Each condition", order(main), name="robustness", for_paper=True)],
                [
                    Table(
                        "Changes from the clean recordings",
                        order(more),
                        "The shift is in log-odds; above 0 is towards patient.",
                    )
                ],
            ),
            Section(
                "How much noise and echo can it take?",
                [Figure("curves", "Noise and rooms", panels, "Bands are 95% intervals.")]
                if panels
                else [],
            ),
            Section(
                "Does it break for one group first?",
                [],
                [Table(f"Each condition, by {self._by}", order(groups))],
            ),
        ]
        return Report(
            sections, self.tables["participants"], self._methods, self.tables, self.settings
        )
