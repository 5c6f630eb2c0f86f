"""The adversarial study's tables, from its fits' held-out scores and features."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pdembed.adversarial.balance import balanced
from pdembed.adversarial.distances import kl_divergence, total_variance
from pdembed.evaluation.intervals import Bootstrap, Estimate
from pdembed.evaluation.scored import Scored
from pdembed.studies.adversarial_folds import FOLDS, TWINS, Fit, Outcome

CLASSES = {0: "control", 1: "patient"}
MOST_MAPPED = 600
_RUN = ["task", "pretrained"]
_COLUMNS = {
    "metrics": ["test", "training", "corpus", "auroc"],
    "differences": ["test", "corpus", "auroc_difference"],
    "summary": ["test", "pooled_auroc", "adversarial_auroc", "auroc_difference"],
    "kl": ["training", "class", "corpus", "other_corpus", "kl"],
    "tcm": ["training", "class", "tcm", "unit_length_tcm"],
    "probe": ["training", "balanced_accuracy", "chance"],
    "tsne": ["training", "corpus", "class", "held_out", "x", "y"],
}

Row = dict[str, Any]


def study_tables(outcomes: dict[Fit, Outcome], random_state: int) -> dict[str, pd.DataFrame]:
    """Compute every table. One that the data cannot support is empty."""
    bootstrap = Bootstrap(random_state=random_state)
    out_of_fold = Bootstrap(random_state=random_state, out_of_fold=True)
    predictions = pd.concat(
        (_predictions(fit, outcome) for fit, outcome in outcomes.items()), ignore_index=True
    )
    rows: dict[str, list[Row]] = defaultdict(list)
    for (task, pretrained, test), own in predictions.groupby([*_RUN, "test"], sort=False):
        for name, row in _performance(own, out_of_fold if test == FOLDS else bootstrap):
            rows[name].append({"task": task, "pretrained": pretrained, "test": test} | row)

    folds = defaultdict(list)
    for fit, outcome in outcomes.items():
        if fit.keeps_features:
            folds[fit.task.name, fit.pretrained, fit.training].append(_speakers(fit, outcome))
    for key, own_folds in folds.items():
        run = dict(zip([*_RUN, "training"], key, strict=True))
        rows["probe"].append(run | _probe(own_folds, out_of_fold))
        rows["tsne"] += [run | row for row in _tsne(*own_folds[0], random_state)]
        for name, row in _distances(own_folds):
            rows[name].append(run | row)

    tables = {
        name: pd.DataFrame(rows[name]) if rows[name] else pd.DataFrame(columns=[*_RUN, *columns])
        for name, columns in _COLUMNS.items()
    }
    tables["corpora"] = _corpora(outcomes, bootstrap)
    return tables | {"predictions": predictions.drop(columns="group")}


def mean_estimate(estimates: list[Estimate]) -> Estimate:
    """Average independent estimates, adding the sides of their intervals in quadrature."""
    known = np.array([(own, own.low, own.high) for own in estimates if not np.isnan(own)])
    if not len(known):
        return Estimate()
    value, low, high = known.T
    down, up = (np.linalg.norm(side - value) / len(value) for side in (low, high))
    return Estimate(value.mean(), value.mean() - down, value.mean() + up)


def _predictions(fit: Fit, outcome: Outcome) -> pd.DataFrame:
    run = {"task": fit.task.name, "pretrained": fit.pretrained, "test": fit.test}
    visits = fit.task.visits[fit.held_out]
    table = pd.DataFrame(run | {"training": fit.training, "fold": fit.fold}, index=visits.index)
    score = outcome["score"]
    return table.join(visits).assign(score=score, predicted=(score >= 0.5).astype(int))


def _performance(predictions: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[tuple[str, Row]]:
    """Go corpus by corpus: in a pooled AUROC, recognising the corpus would earn credit."""
    aurocs, differences = defaultdict(list), []
    for corpus, of_corpus in predictions.groupby("corpus"):
        scored = {}
        for training, own in of_corpus.groupby("training", sort=False):
            scored[training] = Scored.of(own["label"], own["score"], own["group"])
            estimates = _metrics(scored[training], bootstrap)
            if not np.isnan(estimates["auroc"]):
                aurocs[training].append(estimates["auroc"])
            yield "metrics", {"training": training, "corpus": corpus} | _columns(estimates)
        if "adversarial" in scored:
            differences.append(bootstrap.difference(scored["adversarial"], scored["pooled"]))
            yield "differences", {"corpus": corpus} | differences[-1].columns("auroc_difference")
    # A mean over fewer corpora than its neighbours' could not be compared with them.
    n_corpora = max(map(len, aurocs.values()), default=0)
    means = {
        f"{name}_auroc": mean_estimate(aurocs[name] if len(aurocs[name]) == n_corpora else [])
        for name in ("within", *TWINS)
    }
    means["auroc_difference"] = mean_estimate(differences)
    yield "summary", {"corpora": n_corpora} | _columns(means)


def _columns(estimates: dict[str, Estimate]) -> Row:
    return {k: v for name, own in estimates.items() for k, v in own.columns(name).items()}


def _metrics(scored: Scored, bootstrap: Bootstrap) -> dict[str, Estimate]:
    y, called = scored.y, scored.positive[0].astype(int)
    f1 = Estimate()
    if y.any():
        f1 = bootstrap.share(scored, lambda w: 2 * (y * called) @ w / ((y + called) @ w), "brier")
    return {
        "accuracy": bootstrap.share(scored, lambda w: (y == called) @ w / w.sum(axis=0), "brier"),
        "sensitivity": bootstrap.estimate(scored, "sensitivity"),
        "specificity": bootstrap.estimate(scored, "specificity"),
        "f1": f1,
        "auroc": bootstrap.estimate(scored, "auroc"),
    }


def _corpora(outcomes: dict[Fit, Outcome], bootstrap: Bootstrap) -> pd.DataFrame:
    rows = []
    for task in dict.fromkeys(fit.task for fit in outcomes):
        for corpus, own in task.visits.groupby("corpus"):
            aged = own[own["age"].notna()]
            by_age = bootstrap.estimate(Scored.of(aged["label"], aged["age"], aged["group"]))
            counts = {
                f"{name}s": own["speaker"][own["label"] == label].nunique()
                for label, name in CLASSES.items()
            }
            counts["clips"] = int((task.data.meta["corpus"] == corpus).sum())
            rows.append(
                {"task": task.name, "corpus": corpus} | counts | by_age.columns("age_alone_auroc")
            )
    return pd.DataFrame(rows)


def _speakers(fit: Fit, outcome: Outcome) -> tuple[pd.DataFrame, np.ndarray]:
    """Keep a point per speaker: two of one speaker would be each other's nearest neighbours."""
    visits = fit.task.visits
    sides = [visits[fit.train].assign(held_out=False), visits[fit.held_out].assign(held_out=True)]
    table = pd.concat(sides, ignore_index=True)
    first = ~table["group"].duplicated().to_numpy()
    return table[first], np.concatenate([outcome["train"], outcome["held_out"]])[first]


def _distances(folds: list[tuple[pd.DataFrame, np.ndarray]]) -> Iterator[tuple[str, Row]]:
    """Measure within each fold, because two folds' models have unrelated features."""
    corpora = sorted(set(folds[0][0]["corpus"]))
    for label, name in CLASSES.items():
        points = []
        for table, features in folds:
            own = (table["held_out"] & (table["label"] == label)).to_numpy()
            points.append((table["corpus"].to_numpy()[own], features[own]))
        traces = {
            column: pd.Series([total_variance(x, unit_length=unit) for _, x in points]).mean()
            for column, unit in {"tcm": False, "unit_length_tcm": True}.items()
        }
        yield "tcm", {"class": name} | traces
        for a, b in combinations(corpora, 2):
            kl = pd.Series([kl_divergence(x[corpus == a], x[corpus == b]) for corpus, x in points])
            pair = {"class": name, "corpus": a, "other_corpus": b}
            yield "kl", pair | {"kl": kl.mean(), "standard_error": kl.sem(), "folds": kl.count()}


def _probe(folds: list[tuple[pd.DataFrame, np.ndarray]], bootstrap: Bootstrap) -> Row:
    """Fit a fresh linear model to name the corpus, and score it on each fold's held-out speakers.

    Classes are weighted equally within each corpus, so that the disease does not give it away.
    """
    from sklearn.linear_model import LogisticRegression

    guesses = []
    for table, features in folds:
        held_out, corpus = table["held_out"].to_numpy(), table["corpus"].to_numpy(str)
        known = corpus[~held_out]
        guess = known[0]
        if len(set(known)) > 1:
            points = features.astype(float)
            points = (points - points[~held_out].mean(axis=0)) / (
                points[~held_out].std(axis=0) + 1e-6
            )
            weights = balanced(known, table["label"].to_numpy()[~held_out])
            probe = LogisticRegression(solver="newton-cg").fit(points[~held_out], known, weights)
            guess = probe.predict(points[held_out])
        guesses.append(table[held_out].assign(right=corpus[held_out] == guess))
    table = pd.concat(guesses)
    right, label = table["right"].to_numpy(), table["label"].to_numpy()
    weights = balanced(table["corpus"].to_numpy(str), label)
    accuracy = bootstrap.share(
        Scored.of(label, right, table["group"]),
        lambda w: (weights * right) @ w / (weights @ w),
        "brier",
    )
    return accuracy.columns("balanced_accuracy") | {"chance": 1 / table["corpus"].nunique()}


def _tsne(table: pd.DataFrame, features: np.ndarray, random_state: int) -> list[Row]:
    from sklearn.manifold import TSNE

    rows = np.sort(np.random.default_rng(random_state).permutation(len(table))[:MOST_MAPPED])
    if not np.ptp(features[rows], axis=0).any():
        return []  # A collapsed network: every speaker is one point.
    perplexity = min(30, (len(rows) - 1) / 3)
    mapper = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=random_state)
    x, y = mapper.fit_transform(features[rows]).T
    table = table.iloc[rows].assign(x=x, y=y)
    table["class"] = table["label"].map(CLASSES)
    return [dict(row) for row in table[_COLUMNS["tsne"][1:]].to_dict("records")]  # type: ignore[arg-type]
