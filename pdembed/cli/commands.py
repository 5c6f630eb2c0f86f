"""One function per command. Its docstring is its help."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pdembed
from pdembed.errors import PdembedError, import_extra

HEADS = {"default": "HeadClassifier", "paper": "PaperHeadClassifier"}
_MOST_SKIPPED_SHOWN = 20


def demo(out: str, **options: Any) -> None:
    """Run a whole study on synthetic voices, in about a minute."""
    from pdembed.synthetic import write_corpora

    folder = _folder(out)
    print(
        "Generating three synthetic corpora, and embedding them with the real backbone.", flush=True
    )
    data = pdembed.extract(
        write_corpora(folder / "corpora", n_speakers=60), folder / "synthetic.h5", **options
    )
    print(data, end="\n\n", flush=True)
    target, progress = data.meta["corpus"].iloc[-1], options.get("progress", True)
    _report(pdembed.transfer_study(data, target, n_speakers=8, progress=progress), folder)
    print("These voices are synthetic: the results say nothing about Parkinson's disease.")


def fetch(**options: Any) -> None:
    """Download an open corpus, and print its folder."""
    print(pdembed.fetch(**options))


def extract(scheduler: str | None = None, **options: Any) -> None:
    """Embed the recordings that a cache lacks."""
    with _client(scheduler) as client:
        _describe(pdembed.extract(client=client, **options))


def info(cache: str) -> None:
    """Say what a cache holds."""
    data = pdembed.load(cache)
    _describe(data)
    precisions = data.meta["precision"].value_counts().items()
    print("\nPrecision:", ", ".join(f"{name} for {count:,} clips" for name, count in precisions))
    for corpus, tasks in data.meta.groupby("corpus")["task"]:
        print(f"{corpus}: {', '.join(sorted(tasks.unique()))}; {data.recipes[str(corpus)]}")


def study(head: str | None = None, **options: Any) -> None:
    """Run the cross-corpus calibration study, and write its report."""
    _run_study(pdembed.transfer_study, head=head and getattr(pdembed, HEADS[head])(), **options)


def audit(**options: Any) -> None:
    """Check whether age, sex or the recording conditions give the label away."""
    _run_study(pdembed.audit, **options)


def adversarial(out: str, network: str | None = None, **options: Any) -> None:
    """Compare domain-adversarial training with its plain twin. A rerun resumes."""
    named = options.keys() & {"epochs", "max_segments", "device"}
    settings = {name: options.pop(name) for name in named}
    settings["random_state"] = None  # So that the study's seed reaches the model.
    if network:
        head: Any = pdembed.SpectrogramClassifier(network, **settings)
    elif named - {"epochs"}:
        raise PdembedError("--max-segments and --device need a --network.")
    else:
        head = pdembed.AdversarialHeadClassifier(**settings)
    checkpoints = Path(out, "checkpoints")
    _run_study(pdembed.adversarial_study, out=out, head=head, checkpoints=checkpoints, **options)


def train(
    cache: str,
    out: str,
    corpus: list[str] | None = None,
    adapt: str | None = None,
    head: str = "default",
    layers: str | list[int] | None = None,
    **seed: Any,
) -> None:
    """Fit a head, choose its threshold and test it on three separate sets of speakers; save it."""
    from pdembed.studies.scoring import labelled

    data = pdembed.load(cache)
    target = data.select(corpus=adapt) if adapt else None
    data = data.select(corpus=corpus) if corpus else data
    if adapt and (data.meta["corpus"] == adapt).any():
        data = data.exclude(corpus=adapt)
    data, notes = labelled(data)
    training, validation, test = data.split(**seed)
    model = getattr(pdembed, HEADS[head])(layers=data.layers if layers == "all" else layers)
    if adapt and not model.uses_adapt:
        raise PdembedError(f"The {head} head makes no use of --adapt. Leave one of them out.")
    model.fit(training, validation=validation, adapt=target).save(out)
    print(*notes, pdembed.evaluate(model, test) if len(test) else "No test speakers.", sep="\n")
    print(f"\nSaved {out}. Score new recordings with: pdembed predict {out} FILE...")


def predict(out: str | None = None, **options: Any) -> None:
    """Score recordings with a saved model."""
    table = pdembed.predict(**options)
    if out:
        from pdembed.report.text import write_csv

        write_csv(table, out)
    shown = table.drop(columns=["corpus", "note"]).dropna(axis=1, how="all")
    shown = shown.round(3).astype(object).where(shown.notna(), "")
    print(shown.to_string(index=False))
    for note, count in table["note"].value_counts().items():
        print(f"{count:,} of {len(table):,} files: {note}", file=sys.stderr)
    print("These scores are for research, never for diagnosis.", file=sys.stderr)
    if table["score"].isna().all():
        raise PdembedError("No file could be scored. The reason column says why.")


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


def _run_study(
    run: Any, cache: str, out: str, scheduler: str | None = None, **options: Any
) -> None:
    from joblib import parallel_config

    data, folder = pdembed.load(cache), _folder(out)
    with (
        _client(scheduler) as client,
        parallel_config("dask", n_jobs=-1) if client else nullcontext(),
    ):
        _report(run(data, **options), folder)


def _report(result: Any, folder: Path) -> None:
    report = result.save(folder)
    print(f"{result}\n\nThe report is {report}")


def _folder(out: str) -> Path:
    """Make the output folder first, so that a bad name costs no waiting."""
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PdembedError(
            f"Cannot make the folder {out}: {error.strerror}. Choose another --out."
        ) from error
    return Path(out)


@contextmanager
def _client(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    distributed = import_extra("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise PdembedError(
            f"No Dask scheduler answers at {scheduler}. Check the address that it printed."
        ) from error
    with client:
        yield client
