"""How many labelled speakers of a new corpus does a model of other corpora need?

Usage: python how_many_speakers.py CACHE TARGET_CORPUS
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import pdembed

data = pdembed.load(sys.argv[1]).select(task="vowel")
sources, target = data.exclude(corpus=sys.argv[2]), data.select(corpus=sys.argv[2])
pool, test = target.split((0.5, 0.5))


def auroc(train):
    head = pdembed.HeadClassifier().fit(train, adapt=pool)  # The pool's labels are not read.
    return roc_auc_score(test.y, head.decision_function(test))


print(f" 0 speakers: AUROC {auroc(sources):.2f}")
for n_speakers in (4, 8, 16, 32):
    draws = [
        pdembed.calibration_draws(pool, n_speakers=n_speakers, random_state=seed)[0]
        for seed in range(10)
    ]
    scores = [auroc(sources + draw) for draw in draws]
    drawn = draws[0].meta["speaker"].nunique()
    print(
        f"{drawn:2} speakers: AUROC {np.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})"
    )
