"""Which of one target's tables and figures go under which question."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from pdembed.evaluation.result import ABOUT_PAIRS
from pdembed.report.page import Figure, Item, Section, Table
from pdembed.report.text import pick, rows_with
from pdembed.studies.auditing.shortcuts import SHORTCUT_CAPTION
from pdembed.studies.transfer.findings import Reading
from pdembed.studies.transfer.hypotheses import STATEMENTS
from pdembed.studies.transfer.operating import OPTIMISTIC
from pdembed.studies.transfer.plans import POOLED
from pdembed.studies.transfer.setup import FOLDS

_MODELS = (
    "A head is the small model on top of the speech model; 'default' is pdembed's, and 'paper' "
    "that of Ganatra (2026). Each was trained in four ways: on the "
    "other corpora only; the same after hearing other speakers of the target without their labels; "
    "the same with a few labelled speakers of the target; and on the target corpus only. No model "
    "has met the speakers whom it scores."
)
_PAPER = (
    "These are the experiments of Ganatra, 'Limited target data calibration improves cross-dataset "
    "transfer for Parkinson's disease detection from speech' (NHSJS, 2026). Here the models have "
    "the names that the CSV files use: 'pooled' is trained on the other corpora only, and a 'draw' "
    "is one set of labelled speakers."
)


class TargetPage:
    """The sections about one target."""

    def __init__(self, study: Any, reading: Reading) -> None:
        self.study, self.reading, self.target = study, reading, reading.target
        self.metric = reading.metric

    def table(
        self,
        title: str,
        name: str,
        columns: str | list[str],
        caption: str,
        *,
        plain: bool = False,
        paper: str = "",
    ) -> Table:
        """Show some columns of a table. ``plain`` keeps the main models, under plain names."""
        rows = (
            rows_with(self.study.tables[name], target=self.target)
            if name in self.study.tables
            else pd.DataFrame()
        )
        if plain and len(rows):
            labels = self.reading.labels
            rows = rows[rows["model"].isin(labels)].assign(
                model=lambda own: own["model"].map(labels)
            )
        names = (
            columns.replace("METRIC", self.metric).split() if isinstance(columns, str) else columns
        )
        if plain and len(rows) and "threshold" not in names and "note" in rows:
            # The notes on a model that has results are about its threshold, and stand there.
            scored = rows[self.metric].notna() if self.metric in rows else False
            rows = rows.assign(note=rows["note"].mask(scored & rows["note"].notna(), ""))
        frame = pick(
            rows, ["head", *names, "note"] if len(self.study.heads) > 1 else [*names, "note"]
        )
        return Table(
            title, frame, caption, paper and f"{paper}_{self.target}", for_paper=bool(paper)
        )

    def figure(
        self,
        name: str,
        title: str,
        panels: Sequence[Callable[..., Any]],
        caption: str,
        **options: Any,
    ) -> Figure:
        return Figure(
            f"{name}_{self.target}",
            title,
            [partial(panel, self.target) for panel in panels],
            caption,
            **options,
        )

    def main(self) -> Table:
        caption = "The gain is over the model from the other corpora, on the same speakers."
        columns = "model METRIC speaker_METRIC gain mae concordance balanced_accuracy"
        return self.table(
            f"Models on {self.target}", "calibration", columns, caption, plain=True, paper="models"
        )

    def questions(self) -> list[Section]:
        works = Section(
            f"Does the model work on {self.target}?",
            [_MODELS, self.main()],
            [
                self.table(
                    "Baselines",
                    "baselines",
                    "baseline target_data METRIC speaker_METRIC model_lead",
                    "The lead is that of the model with labelled speakers.",
                    paper="baselines",
                ),
                self.table(
                    "Within one task",
                    "calibration",
                    "model same_task_auroc average_precision brier",
                    "The first compares only recordings of one task. The Brier score is the mean "
                    "squared error of the scores: lower is better.",
                    plain=True,
                ),
                self.table(
                    "The model from the other corpora",
                    "pooled",
                    "tested_on clips patients controls speakers METRIC speaker_METRIC",
                    "On new speakers of its own corpora, and on the target.",
                ),
            ],
        )
        own = [works, *self._decisions(), self._how_many(), self._breaks()]
        own.insert(0 if self.reading.leads_with_age else min(2, len(own) - 2), self._age())
        return own

    def _age(self) -> Section:
        matched = self.table(
            "Matched pairs",
            "calibration",
            "model matched_auroc pair_age_auroc matched_pairs",
            ABOUT_PAIRS,
            plain=True,
        )
        caption = (
            "A regression on these columns, without and with the score of the model that has "
            "labelled speakers."
        )
        added = self.table(
            "What the voice adds",
            "added_value",
            "over without_voice_METRIC with_voice_METRIC gain",
            caption,
            paper="added_value",
        )
        return Section(
            "Is it more than age?", [matched, added] if self.reading.two_classes else [added]
        )

    def _decisions(self) -> list[Section]:
        if not self.reading.two_classes:
            return []
        study, groups = self.study, self.reading.groups
        scores = [partial(study.plot_scores, model=model) for model in (POOLED, None)]
        missed = [f"fnr_{name}" for name in [*groups.words, "difference"]]
        chosen = self.table(
            "Thresholds chosen on other speakers",
            "thresholds",
            "model rule chosen_on threshold sensitivity specificity fnr_difference",
            "Youden's threshold maximises sensitivity plus specificity. The fair one misses each "
            "group's patients about equally often.",
        )
        values = self.table(
            "Predictive values",
            "predictive_values",
            "model prevalence ppv npv",
            "PPV and NPV are the shares of positive and of negative calls that would be right.",
            plain=True,
        )
        return [
            Section(
                "At what threshold?",
                [
                    self.table(
                        "At each model's own threshold",
                        "calibration",
                        "model threshold sensitivity specificity",
                        "",
                        plain=True,
                        paper="rates",
                    ),
                    self.figure(
                        "scores",
                        "Scores without and with labelled speakers",
                        scores,
                        "Patients are above the line, and controls below.",
                        size=(4.4, 2.8),
                    ),
                ],
                [
                    Table(
                        chosen.title,
                        chosen.frame[chosen.frame["rule"] != OPTIMISTIC],
                        chosen.caption,
                    ),
                    self.figure(
                        "thresholds",
                        "Every threshold",
                        [study.plot_sweep, study.plot_roc],
                        "The marked thresholds were chosen on other speakers than these.",
                    ),
                    values,
                    self.figure(
                        "probabilities",
                        "Precision, and whether scores can be read as probabilities",
                        [study.plot_precision_recall, study.plot_reliability],
                        "Dotted: the share of patients' clips (left), and scores that come true "
                        "as often as they say (right).",
                    ),
                ],
            ),
            Section(
                "Whom does it miss?",
                [
                    self.table(
                        f"Missed patients by {groups.column}",
                        "calibration",
                        ["model", *missed],
                        "FNR is the share of patients' recordings that are missed.",
                        plain=True,
                        paper="missed",
                    )
                ],
            ),
        ]

    def _how_many(self) -> Section:
        caption = "The band is the range over draws and seeds. The axis follows the square root."
        columns = "speakers percent METRIC gain balanced_accuracy accuracy_gain"
        return Section(
            "How many speakers should I label?",
            [
                self.figure(
                    "exposure",
                    "As labelled speakers are added",
                    [self.study.plot_exposure],
                    caption,
                    size=(7, 3.6),
                )
            ],
            [
                self.table(
                    "Each size",
                    "exposure",
                    columns,
                    "Gains are over no labelled speakers. Balanced accuracy is the mean of "
                    "sensitivity and specificity.",
                    paper="exposure",
                )
            ],
        )

    def _breaks(self) -> Section:
        caption = (
            "Nothing of the target is used. The change is against all sources. With shuffled "
            "labels, the model should do no better than chance."
        )
        items: list[Item] = [
            self.table(
                "With other sources",
                "sources",
                "sources source_speakers METRIC change",
                caption,
                paper="sources",
            )
        ]
        details: list[Item] = []
        if "shortcuts" in self.study.tables:
            checks = rows_with(self.study.tables["shortcuts"], corpus=self.target)
            details.append(
                Table(
                    "Shortcuts other than age",
                    checks[checks["check"] != "age"].drop(columns="corpus"),
                    SHORTCUT_CAPTION,
                )
            )
        if "layers" in self.study.tables:
            folds = self.study.settings["protocol"] == FOLDS
            caption = (
                "A layer that is picked here must be tested on other speakers."
                if folds
                else "No test speaker is scored here."
            )
            details.append(
                self.figure(
                    "layers",
                    "Layer by layer",
                    [self.study.plot_layers],
                    f"{caption} Bands are 95% intervals.",
                    size=(5.5, 3.3),
                )
            )
        return Section("What would break it?", items, details)

    def paper(self) -> Section:
        study = self.study
        caption = (
            "The effects are the AUROC that is lost, the AUROC that is gained, and the span of the "
            "difference in missed patients. The first two must also hold within one task."
        )
        claims = self.table(
            "The paper's three claims",
            "hypotheses",
            "hypothesis effect same_task_effect verdict",
            caption,
        )
        claims = Table(claims.title, claims.frame.replace({"hypothesis": STATEMENTS}), caption)
        tall = {"size": (5.2, 1.6 + 1.4 * len(study.heads)), "left": 1.75}
        details: list[Item] = [
            self.figure(
                "calibration",
                "Every model and baseline",
                [study.plot_calibration],
                "",
                size=(6.5, 4.4),
                left=1.3,
            ),
            self.table(
                "Each draw",
                "calibration",
                "model target_data METRIC gain true_positives false_negatives false_positives "
                "true_negatives",
                "Ganatra's Table 5. Counts are recordings, averaged over repeats and seeds.",
            ),
            self.table(
                "Three thresholds of each model",
                "thresholds",
                "model rule threshold sensitivity specificity abs_fnr_difference "
                "failed_constraints",
                "Ganatra's Table 6. The paper's own rule is optimistic, because the same "
                "speakers choose the threshold and score it.",
            ),
        ]
        if self.reading.rows("tasks")["task"].nunique() > 1:
            metrics = ("auroc", "fnr_difference") if self.reading.two_classes else ("auroc",)
            details += [
                self.figure(
                    "tasks",
                    "By task",
                    [partial(study.plot_tasks, metric=own) for own in metrics],
                    "Ganatra's Figure 9.",
                    **tall,
                ),
                self.table("Each task", "tasks", "model task clips METRIC fnr_difference", ""),
            ]
        if (
            self.reading.two_classes
            and self.reading.rows("head_sensitivity")["head_sensitivity"].notna().any()
        ):
            caption = (
                "Ganatra's Figure 10. Vowels and other tasks have a head each. This is the AUROC "
                "when all recordings go to the first, minus that when all go to the second."
            )
            details.append(
                self.figure(
                    "routing",
                    "Recordings sent to the other task's head",
                    [study.plot_routing],
                    caption,
                    **tall,
                )
            )
        return Section("Do the published claims hold here?", [_PAPER, claims], details)
