"""The commands' arguments."""

import argparse
from collections.abc import Callable

import pdembed
from pdembed.backbone.identity import DEFAULT_BACKBONE
from pdembed.cli import caches, flags, models, reports
from pdembed.cli.flags import FEATURES, FOLDS, HEAD, READING, ROWS, RUNNING

Command = Callable[..., argparse.ArgumentParser]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pdembed",
        description="Cached Wav2Vec2 embeddings and cross-corpus studies of Parkinson's disease "
        "in speech. For research, never for diagnosis.",
    )
    parser.add_argument("--version", action="version", version=f"pdembed {pdembed.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        run: Callable[..., None], shared: str = "", out: str = ""
    ) -> argparse.ArgumentParser:
        # An option that is not given is not passed, so each default is stated once, in Python.
        sub = subparsers.add_parser(
            run.__name__.replace("_", "-"),
            help=run.__doc__,
            description=run.__doc__,
            argument_default=argparse.SUPPRESS,
        )
        sub.set_defaults(command=run, parser=sub)
        if out:
            sub.add_argument("--out", metavar="DIR", default=out, help="(default: %(default)s)")
        for name in shared.split():
            sub.add_argument(name, **flags.FLAGS[name])
        return sub

    for add in (_add_recordings, _add_reports, _add_models, _add_upkeep):
        add(command)
    return parser


def _add_recordings(command: Command) -> None:
    sub = command(reports.demo, RUNNING, "pdembed-demo")
    sub.add_argument(
        "--backbone", metavar="NAME", help=f"a model or folder (default: {DEFAULT_BACKBONE})"
    )

    sub = command(caches.fetch)
    sub.add_argument("name", metavar="CORPUS", help="the corpus: ah")
    sub.add_argument("folder", nargs="?", metavar="FOLDER", help="where to put it")

    sub = command(
        caches.extract,
        f"{READING} --diagnoses --other-people --whole --augment {RUNNING} --scheduler",
    )
    sub.add_argument("source", nargs="+", metavar="SOURCE", help="a corpus's folder or a manifest")
    sub.add_argument("--cache", metavar="FILE", help="the HDF5 file (default: embeddings.h5)")
    sub.add_argument(
        "--backbone",
        metavar="NAME",
        help=(
            "a Wav2Vec2, HuBERT, WavLM or Whisper model or folder (default: the cache's own, or "
            f"{DEFAULT_BACKBONE})"
        ),
    )
    sub.add_argument(
        "--layers",
        type=flags.layers,
        help="the layers to store, such as 1,2,3 or 0-4 (default: all)",
    )
    _add_naming(sub)

    command(caches.info, "cache")

    sub = command(caches.clips, "cache --corpus --task", "clips")
    sub.add_argument("--speaker", nargs="+", metavar="NAME", help="only these speakers")
    sub.add_argument("--plot", action="store_true", help="also draw each recording with its cut")

    sub = command(caches.acoustics, "cache --corpus --task --n-jobs --no-progress")
    sub.add_argument("--features", choices=FEATURES, help="(default: praat)")
    sub.add_argument("--out", metavar="FILE", help="also write the measures as CSV")


def _add_reports(command: Command) -> None:
    command(reports.audit, f"cache {ROWS} --n-permutations --random-state", "audit")

    sub = command(
        reports.evaluate,
        f"cache {ROWS} --features {HEAD} --over --by --prevalence {FOLDS}",
        "evaluation",
    )
    sub.add_argument("--model", metavar="FILE", help="judge this saved model, and fit nothing")
    sub.add_argument("--scores", metavar="FILE", help="judge another tool: a CSV of path and score")

    shared = (
        "--n-speakers --n-splits --fold-repeats --over --by --prevalence --random-state --n-jobs"
    )
    sub = command(
        reports.study,
        f"cache {ROWS} --features {HEAD} {shared} --scheduler --no-progress",
        "results",
    )
    sub.add_argument("--target", metavar="NAME", help="the target corpus (default: each in turn)")
    sub.add_argument("--protocol", choices=["folds", "split"], help="split is the paper's")

    command(reports.added_value, f"cache {ROWS} --features {HEAD} --over {FOLDS}", "added-value")

    sub = command(reports.reliability, f"cache {ROWS} --features {HEAD} {FOLDS}", "reliability")
    sub.add_argument("--between", metavar="COLUMN", help="visit (the default), item, or clip")

    sub = command(reports.robustness, f"cache {ROWS} {HEAD} --by {FOLDS} {RUNNING}", "robustness")
    sub.add_argument("--noise", metavar="DIR", help="your own sounds, in place of generated noise")
    sub.add_argument(
        "--rooms", metavar="DIR", help="impulse responses, in place of simulated rooms"
    )

    sub = command(reports.explain, f"cache {ROWS} {HEAD} {FOLDS} --no-progress", "explanation")
    sub.add_argument("--measures", choices=FEATURES, default="praat", help="(default: %(default)s)")

    sub = command(reports.compare, f"cache {ROWS} {HEAD} {FOLDS}", "comparison")
    sub.add_argument(
        "other", nargs="?", metavar="OTHER", help="a second cache of the same recordings"
    )
    sub.add_argument("--other-head", choices=flags.HEADS, help="the second model's head")
    sub.add_argument("--other-features", choices=FEATURES, help="the second model's features")

    shared = "--n-permutations --n-splits --random-state --n-jobs --no-progress"
    command(
        reports.permutation_test, f"cache {ROWS} --features {HEAD} {shared}", "permutation-test"
    )

    sub = command(
        reports.adversarial,
        "cache --n-splits --n-jobs --scheduler --random-state --no-progress",
        "adversarial",
    )
    networks = ["2d-cnn", "time-cnn-lstm", "1d-cnn"]
    sub.add_argument("--network", choices=networks, help="(default: a head on the embeddings)")
    sub.add_argument("--pretrain", metavar="NAME", help="a corpus to pretrain on, never tested")
    sub.add_argument("--epochs", type=int, metavar="N", help="passes over the training data")
    sub.add_argument("--max-segments", type=int, metavar="N", help="a network's cap per recording")
    sub.add_argument("--device", help="auto, cpu or cuda, for a network")


def _add_models(command: Command) -> None:
    sub = command(
        models.train,
        f"cache --corpus --task --features {HEAD} --prevalence --random-state --no-progress",
    )
    sub.add_argument(
        "--out", metavar="FILE", default="model.pdembed", help="(default: %(default)s)"
    )
    sub.add_argument("--adapt", metavar="NAME", help="a target corpus whose labels are not read")

    sub = command(models.predict, f"{READING} {RUNNING}")
    sub.add_argument("model", metavar="MODEL", help="a file from pdembed train")
    sub.add_argument("source", nargs="+", metavar="FILE", help="audio files, folders or manifests")
    sub.add_argument("--out", metavar="FILE", help="also write the whole table as CSV")
    sub.add_argument(
        "--backbone", metavar="NAME", help="the folder of the model's backbone, if it has moved"
    )
    _add_naming(sub)


def _add_upkeep(command: Command) -> None:
    sub = command(caches.remove, "cache")
    sub.add_argument("--speaker", nargs="+", metavar="NAME", help="the speakers to erase")
    sub.add_argument("--corpus", metavar="NAME", help="their corpus; alone, the corpus to erase")

    sub = command(caches.merge)
    sub.add_argument("caches", nargs="+", metavar="CACHE")
    sub.add_argument("--into", required=True, metavar="FILE", help="the cache to make or add to")

    sub = command(caches.rename_corpus, "cache")
    sub.add_argument("old", metavar="OLD")
    sub.add_argument("new", metavar="NEW")


def _add_naming(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpus", metavar="NAME", help="the corpus that these recordings belong to"
    )
    parser.add_argument("--task", help="the task where none is stated: vowel, read, ddk, ...")
