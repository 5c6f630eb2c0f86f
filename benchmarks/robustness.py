"""The plain and the robust head in conditions that training never met, and what that costs."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pdembed
from benchmarks.timing import print_table, real_data, real_embeddings, seconds
from pdembed.conditions import Codec, Noise, Room, Telephone
from pdembed.evaluation.metrics import auroc


def unseen_conditions(vowels):
    unseen = [
        Noise(20, real_data() / "noise"),
        Room(folder=real_data() / "rooms"),
        Telephone(),
        Codec("mp3", 16),
    ]
    for corpus in ("svd", "ah"):
        study = pdembed.robustness_study(
            vowels.select(corpus=corpus), conditions=unseen, progress=False
        )
        columns = ["head", "condition", "decisions_changed", "balanced_accuracy", "auroc"]
        print_table(corpus, study.tables["conditions"][columns].to_dict("records"))


def across_corpora(vowels):
    rows = []
    for corpus in vowels.people.corpora:
        sources, target = vowels.exclude(corpus=corpus), vowels.select(corpus=corpus)
        rows.append({"target": corpus})
        for robust in (False, True):
            scores = pdembed.HeadClassifier(robust=robust).fit(sources).scores(target)
            rows[-1]["robust" if robust else "plain"] = auroc(target.y, scores)
    print_table("AUROC from the other two corpora", rows)


def times(folder):
    ah, caches = real_data() / "ah", (Path(folder, f"{n}.h5") for n in range(10))

    def extract(augment):
        pdembed.extract(ah, next(caches), augment=augment, progress=False)

    plain, augmented = (seconds(partial(extract, n)) for n in (0, 2))
    command = [sys.executable, "-m", "pdembed", "robustness", "0.h5"]
    first, again = (
        seconds(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True), 1)
        for _ in range(2)
    )
    row = {"extract": plain, "augment=2": augmented, "ratio": np.divide(augmented, plain)}
    print_table("Seconds on Ah", [row | {"pdembed robustness": first, "again": again}])


def main():
    vowels = real_embeddings(augment=2).select(task="vowel")
    with tempfile.TemporaryDirectory() as folder:
        times(folder)
    unseen_conditions(vowels)
    across_corpora(vowels)


if __name__ == "__main__":
    main()
