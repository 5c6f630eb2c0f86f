"""A study's tables in plain sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pdembed.evaluation import findings
from pdembed.evaluation.estimates import Estimate, estimate_of
from pdembed.evaluation.findings import Finding
from pdembed.evaluation.groups import Groups
from pdembed.report.style import shortened
from pdembed.report.text import NOTE_BREAK, heading, joined, number, rows_with
from pdembed.studies.transfer import baselines, sources
from pdembed.studies.transfer.plans import ADAPTED, CALIBRATED, POOLED, WITHIN

# How near its best the exposure curve must come for a size to count as enough.
NEAR = 0.02
# A rate under this means that nearly everyone gets the same answer.
_ONE_SIDED = 0.25


@dataclass(frozen=True)
class Reading:
    """The rows of a study's tables that are about one head on one target."""

    tables: Mapping[str, pd.DataFrame]
    target: str
    head: str
    groups: Groups

    def rows(self, table: str, **wanted: object) -> pd.DataFrame:
        return rows_with(self.tables[table], target=self.target, head=self.head, **wanted)

    def model(self, name: str) -> Any:
        return self.rows("calibration", model=name).iloc[0]

    @property
    def metric(self) -> str:
        return "auroc" if "auroc" in self.tables["calibration"] else "spearman"

    @property
    def two_classes(self) -> bool:
        return "thresholds" in self.tables

    @property
    def name(self) -> str:
        return shortened(self.target, 30)

    @property
    def flagged(self) -> list[str]:
        """The facts other than the voice from which the target's labels follow."""
        if "shortcuts" not in self.tables:
            return []
        return rows_with(self.tables["shortcuts"], corpus=self.target, flagged=True)[
            "check"
        ].tolist()

    @property
    def leads_with_age(self) -> bool:
        return bool({"age", "sex"} & set(self.flagged))

    @property
    def labels(self) -> dict[str, str]:
        """The main models' names in plain words."""
        drawn = self.model(CALIBRATED)["labelled_speakers"]
        return {
            POOLED: "other corpora only",
            ADAPTED: "+ unlabelled audio",
            CALIBRATED: f"+ {drawn:,} labelled speakers",
            WITHIN: "target corpus only",
        }

    def findings(self) -> list[str]:
        """Answer the user's questions, starting with age if the audit has flagged it."""
        found = [
            self._works(),
            self._threshold(),
            self._who_is_missed(),
            self._how_many(),
            self._breaks(),
        ]
        found.insert(0 if self.leads_with_age else 2, self._age())
        row = self.model(POOLED)
        return findings.summary(
            found, row["patients"] + row["controls"] if self.two_classes else row["speakers"]
        )

    def in_brief(self) -> str:
        """Sum the target up in one finding."""
        pooled, drawn = self.model(POOLED), self.model(CALIBRATED)
        if np.isnan(pooled[self.metric]):
            return f"On {self.name}, no model from the other corpora could be tested."
        text = (
            f"On {self.name}, the other corpora give {self._measure} of "
            f"{estimate_of(pooled, self.metric)}"
        )
        if self.two_classes:
            text += (
                f", catching {pooled['sensitivity']:.0%} of patients and clearing "
                f"{pooled['specificity']:.0%} of controls"
            )
        if not np.isnan(drawn[self.metric]):
            text += (
                f"; {drawn['labelled_speakers']:,} labelled speakers make it "
                f"{number(drawn[self.metric])}"
            )
        if self.two_classes and not np.isnan(by_age := self._by_age):
            text += f". Age alone gives {number(by_age)}"
        return f"{text}.{self._within_a_task}"

    @property
    def _within_a_task(self) -> str:
        """Say so if pooling the tasks has changed the figure of the model from other corpora."""
        pooled = self.model(POOLED)
        alike = pooled.get("same_task_auroc", np.nan)
        if abs(alike - pooled[self.metric]) >= findings.LEAST_EFFECT["auroc"]:
            return f" That model scores tasks differently: within one, it gets {number(alike)}."
        return ""

    @property
    def _measure(self) -> str:
        return "an AUROC" if self.metric == "auroc" else "a rank correlation"

    @property
    def _by_age(self) -> Estimate:
        return estimate_of(self.rows("baselines", baseline=baselines.AGE).iloc[0], "auroc")

    @property
    def _best(self) -> Any:
        """The model with labelled speakers, or else the one without."""
        drawn = self.model(CALIBRATED)
        return self.model(POOLED) if np.isnan(drawn[self.metric]) else drawn

    def _works(self) -> Finding:
        pooled, drawn, own = map(self.model, (POOLED, CALIBRATED, WITHIN))
        if np.isnan(pooled[self.metric]):
            why = pooled["note"].replace(NOTE_BREAK, " ")
            return Finding(f"No model from the other corpora could be tested on {self.name}. {why}")
        subject, chance = (
            f"On {self.name}, the model from the other corpora",
            0.5 if self.metric == "auroc" else 0,
        )
        found, more = (
            findings.works(subject, estimate_of(pooled, self.metric), self._measure, chance),
            [],
        )
        if not np.isnan(drawn[self.metric]):
            more.append(
                f"with {drawn['labelled_speakers']:,} labelled speakers, "
                f"{estimate_of(drawn, self.metric)}"
            )
        if not np.isnan(own[self.metric]):
            more.append(f"trained on {self.name} alone, {number(own[self.metric])}")
        found = found._replace(text=found.text + self._within_a_task)
        words = "; ".join(more)
        return (
            found._replace(text=f"{found.text} {words[0].upper()}{words[1:]}.") if more else found
        )

    def _threshold(self) -> Finding:
        pooled, drawn = self.model(POOLED), self.model(CALIBRATED)
        if not self.two_classes or np.isnan(pooled["auroc"]):
            return Finding()
        text = f"it {findings.rates(pooled['sensitivity'], pooled['specificity'])}."
        if min(pooled["sensitivity"], pooled["specificity"]) < _ONE_SIDED:
            who = "patient" if pooled["specificity"] < pooled["sensitivity"] else "control"
            text = f"it calls nearly everyone a {who}: {text}"
        text = f"At its own threshold {text}"
        if not np.isnan(drawn["auroc"]):
            text += (
                f" With those labelled speakers, {drawn['sensitivity']:.0%} and "
                f"{drawn['specificity']:.0%}."
            )
        values = self.rows("predictive_values", model=self._best["model"])
        if len(values) == 1:
            text += (
                f" At {100 * values['prevalence'].iloc[0]:g}% prevalence, "
                f"{values['ppv'].iloc[0]:.0%} of alarms are true."
            )
        return Finding(text)

    def _age(self) -> Finding:
        added, row = self.rows("added_value").iloc[0], self._best
        gain = estimate_of(added, "gain")
        if self.two_classes and not np.isnan(row["auroc"]):
            matched = {
                name.removeprefix("matched_"): value
                for name, value in row.filter(regex="^(matched|pair)_").items()
            }
            return findings.beyond_age(self._by_age, matched, gain, added["over"])
        if np.isnan(gain):
            return Finding()
        text = f"Adding the voice to {added['over']} changes the {heading(self.metric)} by {gain}."
        return (
            Finding(text)
            if gain.low > 0
            else findings.undecided(f"whether it adds to {added['over']}", gain, text=text)
        )

    def _who_is_missed(self) -> Finding:
        return findings.who_is_missed(self._best, self.groups) if self.two_classes else Finding()

    def _how_many(self) -> Finding:
        curve = self.rows("exposure").dropna(subset="gain")
        if len(curve) < 2:
            return Finding()
        last, said = curve.iloc[-1], []
        measures = {"balanced_accuracy": "accuracy_gain", self.metric: "gain"}
        for value, change in measures.items():
            if value in curve and last[f"{change}_low"] > 0:
                enough = curve[curve[value] >= last[value] - NEAR].iloc[0]
                more = " or more" if enough["speakers"] == last["speakers"] else ""
                size = f"{enough['speakers']:,}{more}"
                rise = f"{number(curve[value].iloc[0])} to {number(enough[value])}"
                said += (
                    [f"{size} to raise its {heading(value)} from {rise}"]
                    if enough["speakers"]
                    else []
                )
        if said:
            return Finding(
                f"Label {', and '.join(said)}.".replace(" to raise", " speakers to raise", 1)
            )
        gain = estimate_of(last, "gain")
        if gain.high < findings.LEAST_EFFECT["auroc"]:
            return Finding(f"Labelling up to {last['speakers']:,} speakers brings no clear gain.")
        return findings.undecided("how many speakers to label", gain)

    def _breaks(self) -> Finding:
        said = []
        if others := [check for check in self.flagged if check not in ("age", "sex")]:
            said.append(f"The labels also follow from {joined(others)}, which may not last.")
        table = self.rows("sources")
        without = table[~table["sources"].isin([sources.ALL, sources.EQUAL, sources.SHUFFLED])]
        changes = {
            row["sources"]: estimate_of(row, "change").widened(len(without))
            for _, row in without.iterrows()
        }
        if clear := {name: own for name, own in changes.items() if findings.is_clear(own)}:
            name = max(clear, key=lambda name: abs(clear[name]))
            said.append(
                f"Trained {shortened(name, 38)}, it {'gains' if clear[name] > 0 else 'loses'} "
                f"{number(abs(clear[name]))}."
            )
        return Finding(
            " ".join(
                said or ["Noise, rooms and phones may break it: test them with robustness_study."]
            )
        )
