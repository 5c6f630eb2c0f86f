"""Everything that fits or scores models to answer a question.

Each experiment of `transfer_study` is a function of a `Setup` that returns a table.
"""

from pdembed.studies.auditing.shortcuts import shortcut_checks
from pdembed.studies.transfer.across import corpus_summary, within_corpus, zero_shot_matrix
from pdembed.studies.transfer.baselines import added_value_of, baseline_comparison, layer_curve
from pdembed.studies.transfer.calibration import (
    calibrated_transfer,
    exposure_curve,
    pooled_transfer,
)
from pdembed.studies.transfer.hypotheses import hypothesis_tests
from pdembed.studies.transfer.operating import (
    fair_thresholds,
    forced_routing,
    head_sensitivity,
    score_histograms,
    task_breakdown,
    threshold_sweeps,
)
from pdembed.studies.transfer.setup import Setup
from pdembed.studies.transfer.sources import source_comparison
from pdembed.validation import Plan

__all__ = [
    "Plan",
    "Setup",
    "added_value_of",
    "baseline_comparison",
    "calibrated_transfer",
    "corpus_summary",
    "exposure_curve",
    "fair_thresholds",
    "forced_routing",
    "head_sensitivity",
    "hypothesis_tests",
    "layer_curve",
    "pooled_transfer",
    "score_histograms",
    "shortcut_checks",
    "source_comparison",
    "task_breakdown",
    "threshold_sweeps",
    "within_corpus",
    "zero_shot_matrix",
]
