"""The paper's three hypotheses, judged by intervals."""

import numpy as np
import pandas as pd

from pdembed.evaluation.intervals import Estimate
from pdembed.evaluation.wording import verdict
from pdembed.studies import measures, models
from pdembed.studies.operating import FAIR, YOUDEN
from pdembed.studies.setup import Setup

UNTESTED = "not testable"
UNCLEAR = "unclear"


def hypothesis_tests(setup: Setup, target: str, thresholds: pd.DataFrame) -> pd.DataFrame:
    """Judge the paper's hypotheses on one target, given its `fair_thresholds` table.

    H1's ``effect`` is the AUROC of the target's own model minus the pooled model's. H2's is that
    of the calibrated models minus the same model without labelled speakers. Both are paired, and
    "supported" needs the whole interval above zero, also among clips of the same task: if patients
    and controls did different tasks, a model can gain by learning only that. H3's effect is the
    span of the FNR difference over models and thresholds; it needs intervals that do not overlap,
    between models and between thresholds.
    """
    test = setup.rows("test", target)
    fits = models.target_models(setup, target)
    within, base = setup.fit([models.plan_on(setup, target), models.base_plan(setup, target)])
    calibrated = measures.stacked([setup.scored(fit, test) for fit in models.draws_of(fits)])
    pairs = {
        "H1": (setup.scored(within, test), setup.scored(fits[models.POOLED], test)),
        "H2": (calibrated, setup.scored(base, test)),
    }
    cells, table = measures.task_cells(setup, test), []
    for name, pair in pairs.items():
        effects = [setup.bootstrap.difference(*pair, cells=own) for own in (None, cells)]
        overall, alike = (verdict(own, 0, "supported", "contradicted", UNCLEAR) for own in effects)
        words = UNTESTED if np.isnan(effects[0]) else overall if overall == alike else UNCLEAR
        table.append((name, effects[0], effects[1], words))
    span, words = _fairness_moves(thresholds)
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
