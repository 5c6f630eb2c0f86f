"""Which of a study's tables and figures go where in its report."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pdembed.embeddings.tables import CORE_COLUMNS
from pdembed.errors import listing
from pdembed.evaluation.matching import MAX_AGE_GAP
from pdembed.report.page import Figure, Section, Table, write_report
from pdembed.report.text import rows_with
from pdembed.studies import models
from pdembed.studies.auditing import SHORTCUT_CAPTION

if TYPE_CHECKING:
    from pdembed.studies.study import TransferStudy

GLOSSARY = (
    "AUROC is the chance that a patient's clip scores higher than a control's: 0.5 is guessing "
    "and 1 is perfect. Sensitivity is the share of patients' clips that are caught, and "
    "specificity the share of controls' clips that are cleared. The FNR difference is the share "
    "of female patients' clips that are missed, minus that of male patients'.",
    "The target is the corpus that a model is carried to. 'Pooled' is trained on all other "
    "corpora and uses nothing of the target. 'Pooled + audio' has also heard the target's "
    "training speakers, without their labels. A 'draw' adds a few labelled target speakers, and "
    "is called calibrated. 'Target's own' is trained on the target's whole training split. No "
    "test speaker is used by any of them. Under 'target data', 'audio' means that no label was "
    "read.",
    "A head is the small classifier on top of the speech model. Intervals come from resampling "
    "the test speakers, and do not cover the luck of the training set. A range is over seeds and "
    "draws; a head without randomness has none.",
)


def write_study(study: "TransferStudy", folder: str | Path) -> Path:
    """Write a study's report."""
    sections = [_overview(study), _across(study), *(_target(study, name) for name in study.targets)]
    kept = [*CORE_COLUMNS, "head", "model", "seed", "score", "threshold"]
    return write_report(
        folder,
        title=f"Transfer study: {listing(study.targets)}",
        findings={f"Target: {name}": own for name, own in study.findings_by_target.items()},
        sections=sections,
        settings=study.settings,
        files=study.tables | {"predictions": study.predictions.filter(kept)},
    )


def _columns(table: pd.DataFrame, names: str) -> pd.DataFrame:
    """Keep the named columns, each with its interval and its range."""
    ends = ("", "_low", "_high", "_min", "_max")
    return table.filter([name + end for name in names.split() for end in ends])


def _overview(study: "TransferStudy") -> Section:
    corpora = study.tables["corpora"]
    never = corpora.filter(regex="^(skipped|unlabelled)").eq(0).all()
    shortcuts = study.tables["shortcuts"]
    return Section(
        "Overview",
        [
            *GLOSSARY,
            Table(
                "AUROC on each target's test clips",
                study.headline,
                "A head that cannot use unlabelled audio has no 'pooled + audio'.",
                "headline",
            ),
            Table("Corpora", corpora.drop(columns=never.index[never]), "The paper's Table 2."),
            Table("Shortcuts", shortcuts, SHORTCUT_CAPTION),
        ],
    )


def _across(study: "TransferStudy") -> Section:
    side = min(max(3.3, 0.55 * len(study.tables["corpora"]) + 1), 9)
    return Section(
        "Within and between corpora",
        [
            Figure(
                "zero_shot",
                "Each corpus's model on each corpus",
                [partial(study.plot_zero_shot, head=head) for head in study.heads],
                "The diagonal is within a corpus. Elsewhere nothing of the tested corpus is used.",
                size=(side + 1.3, side),
                left=1.25,
            ),
            Table("Within each corpus", study.tables["within"], "The paper's Table 3."),
            Table("Zero-shot", study.tables["zero_shot"], "The paper's Table 4."),
        ],
    )


def _target(study: "TransferStudy", target: str) -> Section:
    def table(title: str, name: str, columns: str, caption: str) -> Table:
        rows = rows_with(study.tables[name], target=target)
        if name == "thresholds":  # Too wide for the page; the file keeps the range.
            rows = rows.drop(columns=["fnr_difference_min", "fnr_difference_max"])
        return Table(title, _columns(rows, f"head {columns} note"), caption)

    def figure(
        name: str, title: str, panels: list[partial], caption: str, **options: Any
    ) -> Figure:
        return Figure(
            f"{name}_{target}",
            title,
            [partial(panel, target) for panel in panels],
            caption,
            **options,
        )

    heads = study.heads
    tall = {"size": (5.2, 1.6 + 1.4 * len(heads)), "left": 1.75}
    items: list[Table | Figure] = [
        figure(
            "calibration",
            "Models and baselines",
            [partial(study.plot_calibration)],
            "Lines are 95% intervals.",
            size=(6.5, 4.4),
            left=1.3,
        ),
        table(
            "The pooled model",
            "pooled",
            "tested_on target_data clips patients controls auroc speaker_auroc",
            "On the test splits of its own corpora and of the target, then on all target speakers.",
        ),
        table(
            "Calibration",
            "calibration",
            "model target_data auroc speaker_auroc gain",
            "The paper's Table 5. The gain is over the pooled model, on the same speakers.",
        ),
        table(
            "Like with like, precision and the Brier score",
            "calibration",
            "model same_task_auroc matched_auroc matched_pairs average_precision brier",
            "The same-task AUROC compares only clips of one task. "
            f"A matched pair is a patient and a control of one sex, at most {MAX_AGE_GAP} years "
            "apart. The Brier score is the mean squared error of the scores: lower is better.",
        ),
        table(
            "Errors at the Youden threshold",
            "calibration",
            "model threshold fnr_difference true_positives false_negatives "
            "false_positives true_negatives",
            "The threshold comes from the validation speakers of the corpora that the model was "
            "first trained on. Counts are clips, averaged over seeds.",
        ),
        table(
            "Baselines",
            "baselines",
            "baseline target_data auroc speaker_auroc model_lead",
            "The model's lead is the AUROC of the calibrated models minus the baseline's.",
        ),
        figure(
            "exposure",
            "How many speakers must be recorded?",
            [partial(study.plot_exposure)],
            "The paper's Figure 7. The band is the range over draws and seeds. The axis "
            "follows the square root.",
            size=(7, 3.6),
        ),
        table(
            "Exposure",
            "exposure",
            "speakers percent draws target_data auroc gain",
            "The gain is over no labelled speakers.",
        ),
        figure(
            "thresholds",
            "Thresholds",
            [
                partial(plot, head=head)
                for head in heads
                for plot in (study.plot_sweep, study.plot_roc)
            ],
            "The paper's Figure 8, on the test split. The fair threshold was chosen on the "
            "target's validation split.",
        ),
        table(
            "Three thresholds of each model",
            "thresholds",
            "model rule chosen_on threshold sensitivity specificity fnr_difference "
            "abs_fnr_difference failed_constraints",
            "The paper's Table 6, on the test split. The paper's own rule is optimistic, because "
            "the same speakers choose the threshold and score it. Target data as under "
            "Calibration, plus the speakers who chose the threshold.",
        ),
        figure(
            "tasks",
            "By task",
            [partial(study.plot_tasks, metric=metric) for metric in ("auroc", "fnr_difference")],
            "The paper's Figure 9. Lines are 95% intervals.",
            **tall,
        ),
        table(
            "Tasks",
            "tasks",
            "model task clips auroc fnr_difference",
            "Target data as under Calibration.",
        ),
        figure(
            "routing",
            "Forced routing",
            [partial(study.plot_routing)],
            "The paper's Figure 10: AUROC through the vowel head minus AUROC through the head for "
            "other tasks, for each kind of clip.",
            **tall,
        ),
        table(
            "Head sensitivity",
            "head_sensitivity",
            "model tasks head_sensitivity",
            "Target data as under Calibration.",
        ),
        table(
            "Each route",
            "routing",
            "model tasks route auroc fnr_difference",
            "Target data as under Calibration.",
        ),
        figure(
            "scores",
            "Scores by class and sex",
            [
                partial(study.plot_scores, head=head, model=model)
                for head in heads
                for model in (models.POOLED, None)
            ],
            "The paper's Figure 11, with scores averaged over seeds.",
            size=(4.4, 2.8),
        ),
        figure(
            "probabilities",
            "Precision, and whether scores can be read as probabilities",
            [partial(study.plot_precision_recall), partial(study.plot_reliability)],
            "Dotted: the share of patients' clips (left), and scores that come true as often as "
            "they say (right).",
        ),
        table(
            "The paper's hypotheses",
            "hypotheses",
            "hypothesis effect same_task_effect verdict",
            "H1: AUROC lost without the target. H2: AUROC gained from labelled speakers. H3: the "
            "span of the FNR difference over models and thresholds. H1 and H2 must also hold among "
            "clips of the same task.",
        ),
    ]
    if "layers" in study.tables:
        caption = (
            "Scored on the target's validation speakers, and for the pooled model on its training "
            "speakers too, never on its test speakers. Bands are 95% intervals."
        )
        items.append(
            figure(
                "layers", "Layer by layer", [partial(study.plot_layers)], caption, size=(5.5, 3.3)
            )
        )
    return Section(f"Target: {target}", items)
