"""The commands that fill, show and change a cache. A command's docstring is its help."""

from pathlib import Path
from typing import Any

import pdembed
from pdembed.cli.choices import client_of, rows_of, taken
from pdembed.cli.csv_files import csv_writer

_MOST_SKIPPED_SHOWN = 20
_IDENTIFYING = ["path", "corpus", "speaker", "visit", "task"]


def fetch(**options: Any) -> None:
    """Download an open corpus, and print its folder."""
    print(pdembed.fetch(**options))


def extract(scheduler: str | None = None, **options: Any) -> None:
    """Embed the recordings that a cache lacks."""
    if options.get("diagnoses") == ["all"]:
        options["diagnoses"] = "all"
    with client_of(scheduler) as client:
        _describe(pdembed.extract(client=client, **options))


def info(cache: str) -> None:
    """Say what a cache holds."""
    data = pdembed.load(cache)
    _describe(data)
    precisions = data.meta["precision"].value_counts().items()
    print("\nPrecision:", ", ".join(f"{name} for {count:,} clips" for name, count in precisions))
    for corpus, tasks in data.meta.groupby("corpus")["task"]:
        print(f"{corpus}: {', '.join(sorted(tasks.unique()))}; {data.recipes[str(corpus)]}")


def clips(cache: str, out: str, plot: bool = False, **options: Any) -> None:
    """Save what was embedded as audio, to check the cuts by ear."""
    data = rows_of(cache, options)
    data = data.select(**options) if options else data
    files = pdembed.save_clips(data, out, plots=plot)
    print(f"Wrote {len(files):,} clips into {Path(out)}.")


def acoustics(cache: str, out: str | None = None, **options: Any) -> None:
    """Measure jitter, shimmer and the other clinical measures, and store them in the cache."""
    from pdembed.acoustics.sets import set_with

    write = csv_writer(
        out,
        "a table of measures",
        lambda names: names[:5] == _IDENTIFYING and bool(set_with(names[5:])),
        [cache],
    )
    data = pdembed.acoustic_features(rows_of(cache, taken(options, "corpus", "task")), **options)
    table = data.meta[_IDENTIFYING].assign(
        **dict(zip(data.feature_names or (), data.features().T, strict=True))
    )
    write(table)
    summary = table.drop(columns=_IDENTIFYING).describe().T[["count", "mean", "std"]]
    print(summary.astype({"count": int}).query("count > 0").round(2).to_string())


def remove(**options: Any) -> None:
    """Erase speakers who have withdrawn, or a corpus, from a cache's bytes."""
    erased = pdembed.remove(**options)
    counts = erased.groupby(["corpus", "speaker"]).size().reset_index()
    for corpus, speaker, count in counts.itertuples(index=False):
        print(f"Erased {speaker} of {corpus}: {count:,} files.")


def merge(caches: list[str], into: str) -> None:
    """Add the clips of other caches to one."""
    pdembed.merge(caches, into)
    print(pdembed.load(into))


def rename_corpus(cache: str, old: str, new: str) -> None:
    """Give a stored corpus another name."""
    pdembed.rename_corpus(cache, old, new)
    print(pdembed.load(cache))


def _describe(data: "pdembed.Embeddings") -> None:
    print(data)
    if len(data.skipped):
        print("\nSkipped:")
    for path, reason in data.skipped[["path", "reason"]].head(_MOST_SKIPPED_SHOWN).to_numpy():
        print(f"  {path}: {reason}")
    if (more := len(data.skipped) - _MOST_SKIPPED_SHOWN) > 0:
        print(f"  and {more:,} more, in pdembed.load(cache).skipped")
