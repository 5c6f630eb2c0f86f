"""The commands' arguments. A flag has the name of the Python option that it sets."""

import argparse
from collections.abc import Callable

import pdembed
from pdembed.backbone.identity import DEFAULT_BACKBONE
from pdembed.cli import commands


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pdembed",
        description="Cached Wav2Vec2 embeddings and cross-corpus studies of Parkinson's disease "
        "in speech. For research, never for diagnosis.",
    )
    parser.add_argument("--version", action="version", version=f"pdembed {pdembed.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[..., None]) -> argparse.ArgumentParser:
        # An option that is not given is not passed, so each default is stated once, in Python.
        sub = subparsers.add_parser(
            run.__name__.replace("_", "-"),
            help=run.__doc__,
            description=run.__doc__,
            argument_default=argparse.SUPPRESS,
        )
        sub.set_defaults(command=run, parser=sub)
        return sub

    sub = command(commands.demo)
    _add_out(sub, "pdembed-demo")
    _add_backbone(sub, f"a Wav2Vec2, HuBERT or WavLM model or folder (default: {DEFAULT_BACKBONE})")

    sub = command(commands.fetch)
    sub.add_argument("name", metavar="CORPUS", help="the corpus: ah")
    sub.add_argument("folder", nargs="?", metavar="FOLDER", help="where to put it")

    sub = command(commands.extract)
    sub.add_argument("source", nargs="+", metavar="SOURCE", help="a corpus's folder or a manifest")
    sub.add_argument("--cache", metavar="FILE", help="the HDF5 file (default: embeddings.h5)")
    _add_reading(sub)
    _add_backbone(sub, f"a model or folder (default: the cache's own, or {DEFAULT_BACKBONE})")
    _add_layers(sub, "the layers to store, such as 1,2,3 or 0-4 (default: all)")
    _add_scheduler(sub)

    sub = command(commands.info)
    _add_cache(sub)

    sub = command(commands.study)
    _add_study(sub, "results")
    sub.add_argument("--target", metavar="NAME", help="the target corpus (default: each in turn)")
    _add_head(sub, "(default: both, side by side)")

    sub = command(commands.audit)
    _add_cache(sub)
    _add_out(sub, "audit")
    _add_random_state(sub)

    sub = command(commands.adversarial)
    _add_study(sub, "adversarial")
    networks = ["2d-cnn", "time-cnn-lstm", "1d-cnn"]
    sub.add_argument("--network", choices=networks, help="(default: a head on the embeddings)")
    sub.add_argument("--pretrain", metavar="NAME", help="a corpus to pretrain on, never tested")
    sub.add_argument("--n-splits", type=int, metavar="N", help="speaker folds (default: 10)")
    sub.add_argument("--epochs", type=int, metavar="N", help="passes over the training data")
    sub.add_argument("--max-segments", type=int, metavar="N", help="a network's cap per recording")
    sub.add_argument("--device", help="auto, cpu or cuda, for a network")

    sub = command(commands.train)
    _add_cache(sub)
    sub.add_argument(
        "--out", metavar="FILE", default="model.pdembed", help="(default: %(default)s)"
    )
    sub.add_argument("--corpus", nargs="+", metavar="NAME", help="train on these (default: all)")
    sub.add_argument("--adapt", metavar="NAME", help="a target corpus whose labels are not read")
    _add_head(sub, "(default: default)")
    _add_layers(sub, "the layers that the head reads")
    _add_random_state(sub)

    sub = command(commands.predict)
    sub.add_argument("model", metavar="MODEL", help="a file from pdembed train")
    sub.add_argument("source", nargs="+", metavar="FILE", help="audio files, folders or manifests")
    sub.add_argument("--out", metavar="FILE", help="also write the whole table as CSV")
    _add_reading(sub)
    _add_backbone(sub, "the folder of the model's backbone, if it has moved")

    sub = command(commands.remove)
    _add_cache(sub)
    sub.add_argument("--speaker", nargs="+", metavar="NAME", help="the speakers to erase")
    sub.add_argument("--corpus", metavar="NAME", help="their corpus; alone, the corpus to erase")

    sub = command(commands.merge)
    sub.add_argument("caches", nargs="+", metavar="CACHE")
    sub.add_argument("--into", required=True, metavar="FILE", help="the cache to make or add to")

    sub = command(commands.rename_corpus)
    _add_cache(sub)
    sub.add_argument("old", metavar="OLD")
    sub.add_argument("new", metavar="NEW")
    return parser


def _add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cache", metavar="CACHE", help="a file from pdembed extract")


def _add_out(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--out", metavar="DIR", default=default, help="(default: %(default)s)")


def _add_head(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--head", choices=list(commands.HEADS), help=default)


def _add_layers(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--layers", type=_layers, help=help)


def _add_random_state(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--random-state", type=_seed, metavar="N", help="(default: 1337)")


def _add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")


def _add_progress(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-progress", dest="progress", action="store_false", help="show no bar")


def _add_study(parser: argparse.ArgumentParser, out: str) -> None:
    _add_cache(parser)
    _add_out(parser, out)
    parser.add_argument("--n-jobs", type=int, metavar="N", help="processes; -1 for all cores")
    _add_scheduler(parser)
    _add_random_state(parser)
    _add_progress(parser)


def _add_backbone(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--backbone", metavar="NAME", help=help)
    parser.add_argument("--precision", choices=["auto", "float32"], help="float32 is exact")
    parser.add_argument("--device", help="auto, cpu, cuda or cuda:N")
    _add_progress(parser)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpus", metavar="NAME", help="the corpus's name")
    parser.add_argument("--task", help="the task where none is stated: vowel, read, ddk, ...")
    parser.add_argument(
        "--speaker", metavar="RULE", help="from the path: folder, file, or a regular expression"
    )
    parser.add_argument("--sheet", help="a workbook's sheet")
    for flag, metavar, example in [
        ("--columns", "COLUMN=HEADER,...", "speaker=Code,path=Sound"),
        ("--labels", "VALUE=LABEL,...", "2=1,1=0,MSA= (1 is a patient; nothing is unlabelled)"),
        ("--sex", "VALUE=SEX,...", "0=F,1=M"),
    ]:
        parser.add_argument(flag, type=_mapping, metavar=metavar, help=f"such as {example}")


def _mapping(text: str) -> dict[str, str | None]:
    pairs = [pair.partition("=") for pair in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} must look like a=b,c=d")
    return {key.strip(): value.strip() or None for key, _, value in pairs}


def _layers(text: str) -> str | list[int]:
    if text == "all":
        return text
    spans = [part.strip().split("-") for part in text.split(",")]
    if not all(
        len(span) <= 2 and all(end.isdecimal() and len(end) < 4 for end in span) for span in spans
    ):
        raise argparse.ArgumentTypeError(f"{text!r} must look like 1,2,3 or 0-4")
    return [layer for span in spans for layer in range(int(span[0]), int(span[-1]) + 1)]


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, 0 or more")
    return int(text)
