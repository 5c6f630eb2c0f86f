"""The remaining public functions, on the real cache and on synthetic ones of growing size."""

import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd

import pdembed
from benchmarks.timing import (
    BUILD,
    paper_sized_meta,
    print_table,
    real_embeddings,
    seconds,
    synthetic_cache,
)


def _copy(source, target):
    """Copy a file to the disk itself, as `merge` and `remove` must."""
    with shutil.copyfile(source, target).open("rb+") as file:
        os.fsync(file.fileno())
    target.unlink()


def jobs(cache, folder):
    """Name each call. Later ones use what earlier ones wrote."""
    data = pdembed.load(cache)
    train, validation, test = data.split()
    head = pdembed.HeadClassifier().fit(train, validation=validation)
    result, copy = pdembed.evaluate(head, test), folder / "copy.h5"
    people = data.meta[["corpus", "speaker"]].drop_duplicates()
    corpus, speaker = people.iloc[0]
    crossed, banded = (
        [],
        data.assign(band=pd.qcut(data.meta["age"], 3, labels=["young", "middle", "old"])),
    )
    return {
        "load": lambda: pdembed.load(cache),
        "load and read a layer": lambda: pdembed.load(cache).features(2),
        "from_arrays": lambda: pdembed.Embeddings.from_arrays(data.features(2), data.meta),
        "select": lambda: data.select(task="vowel"),
        "join": lambda: data.join(people.assign(severity=1)),
        "a + b": lambda: train + test,
        "repr": lambda: repr(data),
        "split": data.split,
        "SpeakerKFold": lambda: list(pdembed.SpeakerKFold().split(data)),
        "calibration_draws": lambda: pdembed.calibration_draws(train),
        "save and load_model": lambda: head.save(folder / "m") or pdembed.load_model(folder / "m"),
        "predict (Embeddings)": lambda: pdembed.predict(head, test),
        "evaluate, printed": lambda: repr(pdembed.evaluate(head, test)),
        "evaluate, plain scores": lambda: repr(pdembed.evaluate(data.meta["age"], data)),
        "compare": lambda: pdembed.compare(result, result),
        "cross_evaluate, printed": lambda: repr(
            crossed.append(pdembed.cross_evaluate(None, data)) or crossed[0]
        ),
        "its report": lambda: crossed[0].save(folder / "report"),
        "the same, adjusted": lambda: repr(
            pdembed.cross_evaluate(pdembed.HeadClassifier(adjust=["age", "sex"]), data)
        ),
        "the same, a regressor": lambda: repr(
            pdembed.cross_evaluate(pdembed.HeadRegressor("age"), data)
        ),
        "the same, three classes": lambda: repr(
            pdembed.cross_evaluate(pdembed.HeadClassifier(outcome="band"), banded)
        ),
        "added_value": lambda: pdembed.added_value(data),
        "matched_cohort": lambda: pdembed.matched_cohort(data),
        "reliability": lambda: repr(pdembed.reliability(crossed[0], "task")),
        "explain": lambda: pdembed.explain(
            crossed[0], data.with_features(data.audio_features("mfcc")[:, :11])
        ),
        "permutation_test, 19 shuffles": lambda: pdembed.permutation_test(
            None, data, n_permutations=19, progress=False
        ),
        "audit": lambda: pdembed.audit(data),
        "copying the file": lambda: _copy(cache, folder / "plain.h5"),
        "merge": lambda: pdembed.merge([cache], into=copy),
        "remove": lambda: pdembed.remove(copy, corpus=corpus, speaker=speaker),
        "rename_corpus": lambda: pdembed.rename_corpus(copy, corpus, "renamed"),
    }


def main():
    real_embeddings()
    caches = {
        "750 real clips": BUILD / "voices.h5",
        "8,247": synthetic_cache("paper", paper_sized_meta()),
        "82,470": synthetic_cache("paper10", paper_sized_meta(10)),
    }
    rows = {}
    for size, cache in caches.items():
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            for name, job in jobs(cache, Path(folder)).items():
                rows.setdefault(name, {"call": name})[size] = seconds(job, 1)
    print_table("Other functions, in seconds", list(rows.values()))


if __name__ == "__main__":
    main()
