"""The robustness study's tables, from each head's scores in each condition."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from pdembed.audio.conditions import Condition
from pdembed.embeddings import Embeddings
from pdembed.evaluation.base import with_scores
from pdembed.evaluation.groups import Groups
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.metrics import AUROC, BALANCED_ACCURACY, SENSITIVITY, SPECIFICITY, ratio
from pdembed.evaluation.scored import Scored
from pdembed.studies.crossing import Crossing

CLEAN, PLAIN, ROBUST = "clean", "plain", "robust"
CHANGED = "decisions_changed"
_LOG_ODDS = ratio(
    "shift", lambda s: (logit(s.scores.clip(1e-9, 1 - 1e-9)), np.ones(len(s))), scale="size"
)
_SHARE = ratio(CHANGED, lambda s: (s.scores, np.ones(len(s))), trials="unbounded")


class Copies(NamedTuple):
    """The rows in one condition, and the mask of those that still give a clip."""

    data: Embeddings
    usable: np.ndarray
    condition: Condition | None


def study_tables(
    crossings: Mapping[str, Crossing],
    copies: Mapping[str, Copies],
    groups: Groups,
    bootstrap: Bootstrap,
) -> dict[str, pd.DataFrame]:
    """Compare each condition with the clean scores of the same clips."""
    overall, by_group, predictions = [], [], []
    for head, crossing in crossings.items():
        trial = crossing.trial()
        clean: dict[bytes, Scored] = {}
        scores = {name: crossing.run([trial], data=own.data)[0] for name, own in copies.items()}

        def compared(
            name: str,
            rows: np.ndarray,
            scores: dict[str, Scored] = scores,
            clean: dict[bytes, Scored] = clean,
        ) -> dict[str, float]:
            before = clean.setdefault(rows.tobytes(), scores[CLEAN][rows])
            return _compared(before, before if name == CLEAN else scores[name][rows], bootstrap)

        for name, (_, usable, condition) in copies.items():
            labels: dict[str, Any] = {"head": head, "condition": name}
            kind = {
                "family": condition.family if condition else "",
                "amount": condition.amount if condition else np.nan,
            }
            counts = {"clips": int(usable.sum()), "unusable": int((~usable).sum())}
            overall.append(labels | kind | counts | compared(name, usable))
            for group, rows in groups.masks().items():
                by_group.append(
                    labels
                    | {"group": group, "clips": int((usable & rows).sum())}
                    | compared(name, usable & rows)
                )
            own = {"score": scores[name].mean_scores()} | labels
            predictions.append(
                with_scores(
                    crossing.data.meta.filter(
                        ["corpus", "speaker", "visit", "task", "label", "path"]
                    ),
                    own,
                )[usable]
            )
    return {
        "conditions": pd.DataFrame(overall),
        "groups": pd.DataFrame(by_group),
        "predictions": pd.concat(predictions, ignore_index=True),
    }


def _compared(before: Scored, after: Scored, bootstrap: Bootstrap) -> dict[str, float]:
    estimates = {
        own.name: bootstrap.estimate(after, own)
        for own in (AUROC, SENSITIVITY, SPECIFICITY, BALANCED_ACCURACY)
    }
    for name, metric in {
        "auroc_change": AUROC,
        "accuracy_change": BALANCED_ACCURACY,
        "shift": _LOG_ODDS,
    }.items():
        estimates[name] = bootstrap.difference(after, before, metric)
    changed = replace(after, scores=(after.positive != before.positive).astype(float))
    estimates[CHANGED] = (
        bootstrap.difference(after, before)
        if after is before
        else bootstrap.estimate(changed, _SHARE)
    )
    return {
        column: value
        for name, own in estimates.items()
        for column, value in own.columns(name).items()
    }
