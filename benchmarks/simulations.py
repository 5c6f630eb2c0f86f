"""Rerun whole procedures on synthetic speakers whose truth is known.

``python -m benchmarks.simulations`` runs every part; name some to run only those.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import pdembed
from benchmarks.timing import print_table
from pdembed import studies
from pdembed.evaluation.estimates import estimate_of
from pdembed.evaluation.metrics import auroc
from pdembed.studies.transfer.plans import CALIBRATED, POOLED, WITHIN, Target

DIM = 32


def corpora(sizes, rng, directions=None, dim=DIM):
    """Return noise for each corpus's (patients, controls), with patients moved in a direction."""
    meta = pd.DataFrame(
        {"corpus": name, "label": int(n < counts[0])}
        for name, counts in sizes.items()
        for n in range(sum(counts))
    )
    meta = meta.assign(
        speaker=rng.integers(1 << 60, size=len(meta)).astype(str),
        sex=rng.choice(["F", "M"], len(meta)),
    )
    X = rng.normal(size=(len(meta), dim))
    for name, direction in (directions or {}).items():
        X[(meta["corpus"] == name) & (meta["label"] == 1), : len(direction)] += direction
    return pdembed.Embeddings.from_arrays(X, meta)


def _means(runs):
    return {name: float(own) for name, own in pd.DataFrame(runs).mean().items()}


def shares_of_patients(n_runs=200):
    """A corpus's share of patients must not become a signal, nor move the threshold."""
    rng, rows = np.random.default_rng(0), []
    heads = {
        "default": pdembed.HeadClassifier(),
        "paper": pdembed.PaperHeadClassifier(),
        "SVC": SVC(),
        "logistic": LogisticRegression(),
    }
    for name, head in heads.items():
        runs = []
        for _ in range(n_runs):
            data = corpora({"a": (36, 4), "b": (4, 36)}, rng, dim=768)
            data = data.with_features(
                data.features()
                + (data.meta["corpus"] == "a").to_numpy()[:, None] * rng.normal(size=768)
            )
            result = pdembed.cross_evaluate(head, data, n_repeats=4, n_rounds=500)
            pooled = auroc(data.y, result.predictions["score"])
            runs.append(
                {
                    "AUROC of pooled scores": pooled,
                    "headline": result.auroc,
                    "better than chance": result.auroc.low > 0.5,
                }
            )
        rows.append({"head": name} | _means(runs))
    print_table(f"Noise, with 36/4 and 4/36 patients and controls, in {n_runs} runs", rows)
    rows = []
    for gap in (0, 3, 5):
        results = (
            pdembed.cross_evaluate(
                None, corpora({"a": (14, 81)}, rng, {"a": [gap]}, 768), n_repeats=2, n_rounds=50
            )
            for _ in range(n_runs // 4)
        )
        rows.append(
            {"gap": gap}
            | _means(
                {name: own.estimate(name) for name in ("auroc", "sensitivity", "specificity")}
                for own in results
            )
        )
    print_table("The default head on 14 patients and 81 controls", rows)


def _study(n, directions, rng, protocol="folds", **options):
    data = corpora({"source": (60, 60), "target": (n // 2, n // 2)}, rng, directions)
    return studies.Setup(
        data, protocol=protocol, random_state=int(rng.integers(1 << 30)), **options
    )


def _true_auroc(setup, trials, everyone):
    """Score a large new sample with each fold's model."""
    fits = setup.fit([plan for trial in trials for plan in trial.plans[:15]])
    return np.mean([auroc(everyone.y, fit.models[0].scores(everyone)) for fit in fits])


def folds_coverage(n_runs=300):
    """Coverage of the AUROC that the fitted models have on new speakers, and results on noise."""
    rng, rows, noise = np.random.default_rng(1), [], []
    directions = {"source": [1.3], "target": [0.9, 0.9]}
    everyone = corpora({"target": (2000, 2000)}, rng, directions)
    for n in (30, 80, 600):
        runs, null = defaultdict(list), []
        for _ in range(n_runs):
            setup = _study(n, directions, rng)
            target = Target.of(setup, "target")
            trials = {
                POOLED: [target.trials[POOLED]],
                CALIBRATED: [target.trials[name] for name in target.draw_names],
                WITHIN: [target.own],
            }
            truth = {name: _true_auroc(setup, own, everyone) for name, own in trials.items()}
            found = {name: setup.bootstrap.estimate(target.scores[name]) for name in trials}
            truth["gain"], found["gain"] = (
                truth[CALIBRATED] - truth[POOLED],
                setup.bootstrap.difference(target.scores[CALIBRATED], target.scores[POOLED]),
            )
            for name, own in found.items():
                runs[name].append(100 * (own.low <= truth[name] <= own.high))
            setup = _study(n, None, rng)
            verdicts = studies.hypothesis_tests(
                setup, "target", studies.fair_thresholds(setup, "target")
            )["verdict"]
            scores = Target.of(setup, "target").scores
            null.append(
                {name: setup.metric.value(scores[name]) for name in trials}
                | dict(zip(("H1", "H2", "H3"), verdicts.str.endswith("supported"), strict=True))
            )
        rows.append({"speakers": n} | _means(runs))
        noise.append({"speakers": n} | _means(null))
    print_table(f"Coverage with the whole procedure rerun, in per cent of {n_runs} runs", rows)
    print_table("On noise: the mean AUROC, and the share of hypotheses that are supported", noise)


def power(n_runs=200):
    """How often a real gain from 16 labelled speakers is found, in a target of 80."""
    rng, rows = np.random.default_rng(2), []
    for protocol in ("folds", "split"):
        tests = (
            studies.hypothesis_tests(
                _study(80, {"source": [1.6], "target": [0.9, 1.9]}, rng, protocol, n_speakers=16),
                "target",
                None,
            ).iloc[1]
            for _ in range(n_runs)
        )
        rows.append(
            {"protocol": protocol}
            | _means(
                {"mean gain": own["effect"], "found": own["verdict"] == "supported"}
                for own in tests
            )
        )
    print_table(f"A planted gain, in {n_runs} runs", rows)


def aged(n, rng, disease=0.0, dim=DIM):
    """Return speakers whose label follows from age, which four of their features show."""
    age = rng.normal(62, 10, n)
    label = (rng.random(n) < expit((age - 62) / 6)).astype(int)
    X = rng.normal(size=(n, dim))
    X[:, :4] += (age[:, None] - 62) / 10
    X[:, 4:8] += disease * label[:, None]
    meta = {"speaker": np.arange(n), "label": label, "age": age, "sex": rng.choice(["F", "M"], n)}
    return pdembed.Embeddings.from_arrays(X, meta)


def only_age(n_runs=200):
    """What the voice adds, and what an adjusted head scores, when it hears only age."""
    rng, rows = np.random.default_rng(3), []
    for n, disease in ((80, 0), (300, 0), (80, 1), (300, 1)):
        runs = []
        for _ in range(n_runs):
            data = aged(n, rng, disease)
            plain, adjusted = (
                pdembed.cross_evaluate(
                    pdembed.HeadClassifier(adjust=own), data, n_repeats=2, n_rounds=200
                ).auroc
                for own in (None, ["age", "sex"])
            )
            gain = pdembed.added_value(data, n_repeats=3, n_rounds=500).gain
            runs.append(
                {
                    "gain": gain,
                    "gain claimed": gain.low > 0,
                    "plain AUROC": plain,
                    "adjusted AUROC": adjusted,
                    "covered": gain.low <= 0 <= gain.high,
                }
            )
        rows.append({"speakers": n, "disease effect": disease} | _means(runs))
    print_table(f"Age causes the label, in {n_runs} runs", rows)


def _other_statistics(n, rng):
    """Return the newer estimates from one sample of speakers with two visits."""
    meta = pd.DataFrame({"speaker": np.arange(n).repeat(2), "visit": np.tile([1, 2], n)})
    own, noise = rng.normal(size=(4, n)).repeat(2, axis=1), rng.normal(size=(3, 2 * n))
    kind = np.arange(n).repeat(2) % 3
    meta = meta.assign(
        label=np.arange(n).repeat(2) % 2, updrs=20 + 8 * own[0], kind=np.take(list("abc"), kind)
    )
    data = pdembed.Embeddings.from_arrays(np.zeros((2 * n, 1)), meta)
    two = pdembed.evaluate(
        expit(1.6 * (data.y - 0.5) + own[1] + 0.6 * noise[0]), data, n_rounds=500
    )
    number = pdembed.evaluate(
        21 + 5 * own[0] + 4 * own[2] + 2 * noise[1], data, outcome="updrs", n_rounds=500
    )
    classes = pdembed.evaluate(
        expit(np.eye(3)[kind] + own[1:].T + 0.5 * noise.T), data, outcome="kind", n_rounds=500
    )
    repeats, values = pdembed.reliability(two), two.predictive_values(0.1, level="clip").iloc[0]
    return (
        {name: number.estimate(name) for name in ("spearman", "mae", "concordance")}
        | {"macro AUROC": classes.auroc, "balanced accuracy": classes.balanced_accuracy}
        | {name: estimate_of(values, name) for name in ("ppv", "npv")}
        | {
            name: getattr(repeats, name)
            for name in ("icc", "smallest_detectable_change", "decisions_differ")
        }
    )


def other_coverage(n_runs=1000):
    """Coverage for numbers, several classes, predictive values and repeats."""
    rng = np.random.default_rng(4)
    truth, rows = _other_statistics(60_000, rng), []
    for n in (30, 80, 600):
        runs = (_other_statistics(n, rng) for _ in range(n_runs))
        rows.append(
            {"speakers": n}
            | _means(
                {k: 100 * (own.low <= truth[k] <= own.high) for k, own in run.items()}
                for run in runs
            )
        )
    print_table(f"Coverage in per cent of {n_runs:,} runs", rows)


def main(*parts):
    known = {
        part.__name__: part
        for part in (shares_of_patients, folds_coverage, power, only_age, other_coverage)
    }
    for name in parts or known:
        known[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
