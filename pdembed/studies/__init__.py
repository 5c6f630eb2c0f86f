"""Everything that fits or scores models to answer a question.

Each experiment of `transfer_study` is a function of a `Setup` that returns a table.
"""

from pdembed.studies.across import corpus_summary, within_corpus, zero_shot_matrix
from pdembed.studies.baselines import baseline_comparison, layer_curve
from pdembed.studies.calibration import calibrated_transfer, exposure_curve, pooled_transfer
from pdembed.studies.hypotheses import hypothesis_tests
from pdembed.studies.operating import (
    fair_thresholds,
    forced_routing,
    head_sensitivity,
    score_histograms,
    task_breakdown,
    threshold_sweeps,
)
from pdembed.studies.setup import Plan, Setup
from pdembed.studies.shortcuts import shortcut_checks

__all__ = [
    "Plan",
    "Setup",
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
    "task_breakdown",
    "threshold_sweeps",
    "within_corpus",
    "zero_shot_matrix",
]
