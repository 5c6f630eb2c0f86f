"""The adversarial study's tables, from its fits' held-out scores and features."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pdembed.adversarial.balance import balanced
from pdembed.adversarial.distances import kl_divergence, total_variance
from pdembed.embeddings.speakers import VISIT
from pdembed.evaluation import metrics
from pdembed.evaluation.estimates import Estimate, mean_estimate
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored
from pdembed.studies.adversarial.plans import FOLDS, TWINS, Run
from pdembed.validation import Fit, Fold, Runner

CLASSES = {0: "control", 1: "patient"}
MOST_MAPPED = 600
_METRICS = metrics.ACCURACY, metrics.SENSITIVITY, metrics.SPECIFICITY, metrics.F1, metrics.AUROC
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
#: A fold's speakers, and their features.
Points = tuple[pd.DataFrame, np.ndarray]


def study_tables(
    runner: Runner, runs: list[Run], tasks: dict[str, np.ndarray], bootstrap: Bootstrap
) -> dict[str, pd.DataFrame]:
    """Compute every table. One that the data cannot support is empty."""
    scores = runner.run([run.trial for run in runs], keep=True)
    predictions = pd.concat(map(partial(_predictions, runner), runs, scores), ignore_index=True)
    rows: dict[str, list[Row]] = defaultdict(list)
    for (task, pretrained, test), own in predictions.groupby([*_RUN, "test"], sort=False):
        for name, row in _performance(own, bootstrap, dependence=test == FOLDS):
            rows[name].append({"task": task, "pretrained": pretrained, "test": test} | row)
    for run in (own for own in runs if own.test == FOLDS and own.training in TWINS):
        labels = {"task": run.task, "pretrained": run.pretrained, "training": run.training}
        folds = list(map(partial(_speakers, runner), runner.fit(run.trial.plans), run.trial.folds))
        guesses, accuracy, chance = _probe(folds)
        if run.training == TWINS[0]:
            plain, change = guesses, Estimate()
        else:
            change = bootstrap.difference(guesses, plain, accuracy)
        found = bootstrap.estimate(guesses, accuracy).columns("balanced_accuracy")
        rows["probe"].append(labels | found | {"chance": chance} | change.columns("change"))
        rows["tsne"] += [labels | row for row in _tsne(*folds[0], bootstrap.random_state)]
        for name, row in _distances(folds):
            rows[name].append(labels | row)
    tables = {
        name: pd.DataFrame(rows[name]) if rows[name] else pd.DataFrame(columns=[*_RUN, *columns])
        for name, columns in _COLUMNS.items()
    }
    tables["corpora"] = _corpora(runner, {run.task: tasks[run.task] for run in runs}, bootstrap)
    return tables | {"predictions": predictions.drop(columns="group")}


def _visits(runner: Runner, rows: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Describe the marked rows' visits in order of first appearance, and number each row's."""
    visit = pd.factorize(runner.data.people.visit[rows])[0]
    first = np.flatnonzero(rows)[np.unique(visit, return_index=True)[1]]
    table = runner.data.meta[[*VISIT, "sex", "age"]].take(first).reset_index(drop=True)
    return table.assign(label=runner.y[first], group=runner.groups[first]), visit


def _predictions(runner: Runner, run: Run, clips: Scored) -> pd.DataFrame:
    visits, visit = _visits(runner, run.trial.rows)
    scored = clips.per_visit(visit)[0]
    labels = {
        "task": run.task,
        "pretrained": run.pretrained,
        "test": run.test,
        "training": run.training,
    }
    fold = run.trial.folds[0].number if scored.folds is None else scored.folds[0]
    table = pd.DataFrame(labels | {"fold": fold}, index=visits.index).join(visits)
    return table.assign(score=scored.scores[0], predicted=scored.called[0]).sort_values(
        "fold", kind="stable"
    )


def _performance(
    predictions: pd.DataFrame, bootstrap: Bootstrap, dependence: float
) -> Iterator[tuple[str, Row]]:
    """Go corpus by corpus: in a pooled AUROC, recognising the corpus would earn credit."""
    aurocs, differences = defaultdict(list), []
    for corpus, of_corpus in predictions.groupby("corpus"):
        scored = {}
        for training, own in of_corpus.groupby("training", sort=False):
            scored[training] = Scored.of(
                own["label"], own["score"], own["group"], dependence=dependence
            )
            estimates = {
                metric.name: bootstrap.estimate(scored[training], metric) for metric in _METRICS
            }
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


def _corpora(runner: Runner, tasks: dict[str, np.ndarray], bootstrap: Bootstrap) -> pd.DataFrame:
    table = []
    for task, rows in tasks.items():
        for corpus, own in _visits(runner, rows)[0].groupby("corpus"):
            aged = own[own["age"].notna()]
            by_age = bootstrap.estimate(Scored.of(aged["label"], aged["age"], aged["group"]))
            counts = {
                f"{name}s": own["speaker"][own["label"] == label].nunique()
                for label, name in CLASSES.items()
            }
            counts["clips"] = int((rows & runner.data.people.in_corpus(str(corpus))).sum())
            table.append(
                {"task": task, "corpus": corpus} | counts | by_age.columns("age_alone_auroc")
            )
    return pd.DataFrame(table)


def _speakers(runner: Runner, fit: Fit, fold: Fold) -> Points:
    """Keep a point per speaker: two of one speaker would be each other's nearest neighbours."""
    tables, points = [], []
    for held_out, rows in {False: fold.train, True: fold.test}.items():
        visits, visit = _visits(runner, rows)
        tables.append(visits.assign(held_out=held_out))
        points.append(
            pd.DataFrame(fit.models[0].transform(runner.data[rows])).groupby(visit).mean()
        )
    table = pd.concat(tables, ignore_index=True)
    first = ~table["group"].duplicated().to_numpy()
    return table[first], np.concatenate(points)[first]


def _distances(folds: list[Points]) -> Iterator[tuple[str, Row]]:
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


def _probe(folds: list[Points]) -> tuple[Scored, metrics.Metric, float]:
    """Fit a fresh linear model to name the corpus, and score it on each fold's held-out speakers.

    Classes are weighted equally within each corpus, so that the disease does not give it away.
    Returns whether each guess is right, the metric of their balanced accuracy, and its chance
    value.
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
    accuracy = metrics.ratio(
        "balanced_accuracy", lambda own: (weights * own.scores, weights), trials="unbounded"
    )
    return Scored.of(label, right, table["group"]), accuracy, 1 / table["corpus"].nunique()


def _tsne(table: pd.DataFrame, features: np.ndarray, random_state: int | None) -> list[Row]:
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
