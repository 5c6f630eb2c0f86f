"""The paper's three hypotheses, judged by intervals."""

import numpy as np
import pandas as pd

from pdembed.evaluation.estimates import Estimate
from pdembed.evaluation.findings import verdict
from pdembed.studies.transfer import columns
from pdembed.studies.transfer.operating import FAIR, YOUDEN
from pdembed.studies.transfer.plans import ADAPTED, CALIBRATED, POOLED, WITHIN, Target
from pdembed.studies.transfer.setup import Setup

UNTESTED = "not testable"
UNCLEAR = "unclear"
STATEMENTS = {
    "H1": "A model from other corpora does worse than the target's own",
    "H2": "A few labelled speakers of the target help",
    "H3": "Who is missed depends on the training data and the threshold",
}


def hypothesis_tests(setup: Setup, target: str, thresholds: pd.DataFrame | None) -> pd.DataFrame:
    """Judge the paper's hypotheses on one target, given its `fair_thresholds` table.

    H1's ``effect`` is the AUROC of the target's own model minus the pooled model's. H2's is that
    of the calibrated models minus the same model without labelled speakers. Both are paired, and
    "supported" needs the whole interval above zero, also among clips of the same task: if patients
    and controls did different tasks, a model can gain by learning only that. H3's effect is the
    span of the FNR difference over models and thresholds; it needs intervals that do not overlap,
    between models and between thresholds.
    """
    own = Target.of(setup, target)
    pairs = {
        "H1": (own.scores[WITHIN], own.scores[POOLED]),
        "H2": (own.scores[CALIBRATED], own.scores.get(ADAPTED, own.scores[POOLED])),
    }
    cells, table = columns.task_cells(setup, own.rows), []
    for name, pair in pairs.items():
        effects = [
            setup.bootstrap.difference(*pair, setup.metric, cells=each) for each in (None, cells)
        ]
        overall, alike = (verdict(own, 0, "supported", "contradicted", UNCLEAR) for own in effects)
        words = UNTESTED if np.isnan(effects[0]) else overall if overall == alike else UNCLEAR
        table.append((name, effects[0], effects[1], words))
    span, words = (Estimate(), UNTESTED) if thresholds is None else _fairness_moves(thresholds)
    table.append(("H3", span, Estimate(), words))
    return pd.DataFrame(
        {"target": target, "hypothesis": name}
        | effect.columns("effect")
        | alike.columns("same_task_effect")
        | {"verdict": words}
        for name, effect, alike, words in table
    )


def _fairness_moves(thresholds: pd.DataFrame) -> tuple[Estimate, str]:
    rows = thresholds[
        thresholds["rule"].isin([YOUDEN, FAIR]) & thresholds["fnr_difference"].notna()
    ]
    if len(rows) < 2:
        return Estimate(), UNTESTED

    def apart(own: pd.DataFrame) -> bool:
        return bool(own["fnr_difference_low"].max() > own["fnr_difference_high"].min())

    by_data = apart(rows[rows["rule"] == YOUDEN])
    by_threshold = any(apart(own) for _, own in rows.groupby("model"))
    words = (UNCLEAR, "partly supported", "supported")[by_data + by_threshold]
    return Estimate(np.ptp(rows["fnr_difference"].to_numpy())), words
