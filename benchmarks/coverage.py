"""How often the 95% intervals hold the truth, in simulated studies with correlated clips."""

import numpy as np
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import average_precision_score

from benchmarks.timing import print_table
from pdembed.evaluation.estimates import estimate_of
from pdembed.evaluation.groups import Groups, fnr_columns
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored

# Patients, controls, clips a speaker, the true AUROC, and the correlation of a speaker's clips.
DESIGNS = [
    (6, 6, 4, 0.76, 0.6),
    (14, 81, 9, 0.76, 0.5),
    (14, 81, 9, 0.94, 0.5),
    (20, 20, 1, 0.85, 0.0),
    (20, 20, 4, 0.76, 0.6),
    (20, 20, 4, 0.95, 0.8),
    (50, 50, 4, 0.85, 0.6),
]


def coverage(patients, controls, clips, auroc, correlation, *, n_runs=2000, n_rounds=500):
    """Return the percentage of runs in which each interval holds its true value."""
    rng, bootstrap = np.random.default_rng(0), Bootstrap(n_rounds)
    speaker = np.repeat(np.arange(patients + controls), clips)
    y, sex = (speaker < patients).astype(int), Groups("sex", ("F", "M"), 1 - speaker % 2)
    signal = norm.ppf(auroc) * np.sqrt(2) * (y - 0.5)

    def noise():
        shared, own = rng.normal(size=patients + controls)[speaker], rng.normal(size=len(y))
        return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own

    everyone = np.tile(y, 500_000 // len(y))
    population = np.resize(signal, len(everyone)) + rng.normal(size=len(everyone))
    truth = {
        "auroc": auroc,
        "average_precision": average_precision_score(everyone, population),
        "sensitivity": norm.cdf(signal.max()),
        "specificity": norm.cdf(signal.max()),
        "fnr_difference": 0,
        "paired_auroc": auroc - norm.cdf(0.8 * norm.ppf(auroc)),
    }
    hits = dict.fromkeys(truth, 0)
    for _ in range(n_runs):
        scores = signal + noise()
        scored = Scored.of(y, expit(scores), speaker)
        weaker = Scored.of(y, expit(0.8 * scores + 0.6 * noise()), speaker)
        found = {metric: bootstrap.estimate(scored, metric) for metric in list(truth)[:4]}
        found["fnr_difference"] = estimate_of(fnr_columns(scored, sex, bootstrap), "fnr_difference")
        found["paired_auroc"] = bootstrap.difference(scored, weaker)
        for metric, estimate in found.items():
            hits[metric] += estimate.low <= truth[metric] <= estimate.high
    return {metric: float(100 * n / n_runs) for metric, n in hits.items()}


def main():
    names = ("patients", "controls", "clips each", "true AUROC", "correlation")
    rows = [dict(zip(names, design, strict=True)) | coverage(*design) for design in DESIGNS]
    print_table("Coverage of the 95% intervals in 2,000 runs, in per cent", rows)


if __name__ == "__main__":
    main()
