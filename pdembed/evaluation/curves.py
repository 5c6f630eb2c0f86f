"""The tables behind the plots of scores. With several runs, curves are their means."""

import numpy as np
import pandas as pd

from pdembed.evaluation.groups import SEXES
from pdembed.evaluation.scored import Scored
from pdembed.evaluation.thresholds import count_at_least

CLASSES = ("controls", "patients")


def roc_curve(scored: Scored) -> pd.DataFrame:
    """Return ``sensitivity`` against ``false_positive_rate``, averaged vertically over seeds."""
    if len(np.unique(scored.y)) < 2:
        return pd.DataFrame(columns=["false_positive_rate", "sensitivity"])
    curves = [(alarms / alarms[-1], caught / caught[-1]) for alarms, caught in _counts(scored)]
    rates = np.unique(np.concatenate([x for x, _ in curves]))
    # Just left of each rate and just right of it, to keep the upright steps.
    sides = np.column_stack([rates - 1e-12, rates + 1e-12]).ravel()
    mean = np.mean([np.interp(sides, x, y) for x, y in curves], axis=0)
    return pd.DataFrame({"false_positive_rate": np.repeat(rates, 2), "sensitivity": mean})


def precision_recall_curve(scored: Scored) -> pd.DataFrame:
    """Return the ``precision`` at which each ``sensitivity`` is first reached."""
    if len(np.unique(scored.y)) < 2:
        return pd.DataFrame(columns=["sensitivity", "precision", "prevalence"])
    needed = np.arange(1, scored.y.sum() + 1)
    precision = [
        (caught / np.maximum(caught + alarms, 1))[caught.searchsorted(needed)]
        for alarms, caught in _counts(scored)
    ]
    steps = {
        "sensitivity": np.column_stack([needed - 1, needed]).ravel() / needed[-1],
        "precision": np.repeat(np.mean(precision, axis=0), 2),
    }
    return pd.DataFrame(steps).assign(prevalence=scored.y.mean())


def reliability_curve(scored: Scored) -> pd.DataFrame:
    """Return the mean ``score`` and the share of ``patients`` in up to ten bins of equal counts."""
    scores = scored.scores.mean(axis=0)
    n_bins = int(np.clip(len(scores) // 10, 2, 10))
    bins = np.quantile(scores, np.arange(1, n_bins) / n_bins).searchsorted(scores)
    bins = np.unique(bins, return_inverse=True)[1]
    clips = np.bincount(bins)
    means = {"score": np.bincount(bins, scores), "patients": np.bincount(bins, scored.y)}
    return pd.DataFrame({name: total / clips for name, total in means.items()} | {"clips": clips})


def score_histogram(scored: Scored, sex: np.ndarray) -> pd.DataFrame:
    """Count the clips of each class and sex in 20 bins of their score, averaged over seeds."""
    scores, edges = scored.scores.mean(axis=0), np.linspace(0, 1, 21)
    sexes = {f"{name} ": sex == code for code, name in SEXES.items()}
    unknown = ~np.any(list(sexes.values()), axis=0)
    sexes["" if unknown.all() else "unknown-sex "] = unknown
    counts = {
        prefix + name: np.histogram(scores[rows], edges)[0]
        for label, name in enumerate(CLASSES)
        for prefix, of_sex in sexes.items()
        if (rows := of_sex & (scored.y == label)).any()
    }
    return pd.DataFrame({"from": edges[:-1], "to": edges[1:]} | counts)


def _counts(scored: Scored) -> list[list[np.ndarray]]:
    """For each seed, count the positive controls and patients as the threshold falls."""
    thresholds = [np.append(np.inf, np.unique(scores)[::-1]) for scores in scored.scores]
    return [
        [count_at_least(scores[scored.y == label], own) for label in (0, 1)]
        for scores, own in zip(scored.scores, thresholds, strict=True)
    ]
