"""The paired comparison of two models on the same clips."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdembed.errors import PdembedError
from pdembed.evaluation.intervals import METRICS, Estimate
from pdembed.evaluation.result import LEVELS, Evaluation, estimate_of
from pdembed.evaluation.wording import verdict
from pdembed.report.text import Readable, Shown, heading

CLIP_COLUMNS = ["corpus", "speaker", "visit", "task", "item", "path", "label"]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Readable):
    """The result of `compare`.

    Attributes
    ----------
    table : DataFrame
        By ``level`` and ``metric``: ``a``, ``b``, and their ``difference`` with its 95% interval.
    """

    table: pd.DataFrame

    @property
    def difference(self) -> Estimate:
        """The clip-level AUROC of a minus that of b: a float with ``.low`` and ``.high``."""
        return estimate_of(self.table.iloc[0], "difference")

    @property
    def findings(self) -> list[str]:
        """Which model has the higher AUROC, at each level."""
        sentences = []
        for _, row in self.table.query("metric == 'auroc'").dropna().iterrows():
            difference = estimate_of(row, "difference")
            words = verdict(
                difference, 0, "a is better", "b is better", "neither is clearly better"
            )
            sentences.append(f"By {row['level']}, {words}: a's AUROC minus b's is {difference}.")
        return sentences

    def _shown(self) -> Shown:
        table = self.table.assign(metric=self.table["metric"].map(heading))
        return Shown("Paired comparison, a minus b (95% intervals)", self.findings, {"": table})


def compare(a: Evaluation, b: Evaluation) -> Comparison:
    """Compare two evaluations of the same clips, resampling the same speakers for both.

    Parameters
    ----------
    a, b : Evaluation
        From `evaluate` or `cross_evaluate`. Their rows may be in different orders.

    Raises
    ------
    PdembedError
        If they do not hold the same clips with the same labels.
    """
    if not (isinstance(a, Evaluation) and isinstance(b, Evaluation)):
        raise PdembedError(
            "compare takes two results: compare(evaluate(one, test), evaluate(other, test))."
        )
    rows = _clip_index(b).get_indexer(_clip_index(a))
    if len(a.predictions) != len(b.predictions) or (rows < 0).any():
        raise PdembedError(
            f"A paired comparison needs the same clips with the same labels, but a has "
            f"{len(a.predictions):,}, b has {len(b.predictions):,}, and they share "
            f"{np.sum(rows >= 0):,}. Evaluate both models on the same data."
        )
    clips = a.scored, b.scored[rows]
    speakers = tuple(scored.per_visit(a.visits)[0] for scored in clips)
    table = [
        {"level": level, "metric": metric}
        | {"a": a.overall.loc[level, metric], "b": b.overall.loc[level, metric]}
        | a.bootstrap.difference(first, second, metric).columns("difference")
        for level, (first, second) in zip(LEVELS, (clips, speakers), strict=True)
        for metric in METRICS
    ]
    return Comparison(pd.DataFrame(table))


def _clip_index(result: Evaluation) -> pd.MultiIndex:
    keys = result.predictions[CLIP_COLUMNS].astype({"label": int}).astype(str).fillna("")
    return pd.MultiIndex.from_frame(keys.assign(repeat=keys.groupby(CLIP_COLUMNS).cumcount()))
