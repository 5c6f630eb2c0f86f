"""The remaining public functions, on the real cache and on synthetic ones of growing size."""

import tempfile
from pathlib import Path

import pdembed
from benchmarks.timing import (
    BUILD,
    paper_sized_meta,
    print_table,
    real_embeddings,
    seconds,
    synthetic_cache,
)


def jobs(cache, folder):
    """Name each call. Later ones use what earlier ones wrote."""
    data = pdembed.load(cache)
    train, validation, test = data.split()
    head = pdembed.HeadClassifier().fit(train, validation=validation)
    result, copy = pdembed.evaluate(head, test), folder / "copy.h5"
    people = data.meta[["corpus", "speaker"]].drop_duplicates()
    corpus, speaker = people.iloc[0]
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
        "compare": lambda: pdembed.compare(result, result),
        "cross_evaluate, printed": lambda: repr(
            pdembed.cross_evaluate(pdembed.HeadClassifier(), data)
        ),
        "audit": lambda: pdembed.audit(data),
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
