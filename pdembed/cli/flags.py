"""The flags that several commands share. A flag has the name of the Python option that it sets."""

import argparse
from typing import Any

HEADS = ("default", "paper", "regressor", "svm", "forest")
FEATURES = ("praat", "egemaps")


def mapping(text: str) -> dict[str, str | None]:
    pairs = [pair.partition("=") for pair in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} must look like a=b,c=d")
    return {key.strip(): value.strip() or None for key, _, value in pairs}


def layers(text: str) -> str | list[int]:
    if text == "all":
        return text
    spans = [part.strip().split("-") for part in text.split(",")]
    if not all(
        len(span) <= 2 and all(end.isdecimal() and len(end) < 4 for end in span) for span in spans
    ):
        raise argparse.ArgumentTypeError(f"{text!r} must look like 1,2,3 or 0-4")
    return [layer for span in spans for layer in range(int(span[0]), int(span[-1]) + 1)]


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, 0 or more")
    return int(text)


def _count(help: str) -> dict[str, Any]:
    return {"type": whole_number, "metavar": "N", "help": help}


def _names(metavar: str, help: str) -> dict[str, Any]:
    return {"nargs": "+", "metavar": metavar, "help": help}


def _switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


FLAGS: dict[str, dict[str, Any]] = {
    "cache": {"metavar": "CACHE", "help": "a file from pdembed extract"},
    "--no-progress": {"dest": "progress", "action": "store_false", "help": "show no bar"},
    "--random-state": _count("the seed (default: 1337)"),
    "--n-jobs": {"type": int, "metavar": "N", "help": "processes; -1 for all cores"},
    "--scheduler": {"metavar": "ADDRESS", "help": "work on this Dask cluster"},
    "--precision": {"choices": ["auto", "float32"], "help": "float32 is exact"},
    "--device": {"help": "auto, cpu, cuda or cuda:N"},
    "--corpus": _names("NAME", "use only these corpora"),
    "--task": _names("NAME", "use only these tasks"),
    "--matched": _names("COLUMN", "use only pairs that are matched in these, such as age sex"),
    "--features": {"choices": FEATURES, "help": "acoustic measures in place of the embeddings"},
    "--head": {"choices": HEADS, "help": "the model; svm and forest are scikit-learn's"},
    "--layers": {"type": layers, "help": "the layers that the head reads, such as 0-4"},
    "--outcome": {"metavar": "COLUMN", "help": "what to predict; a number gets the regressor"},
    "--adjust": _names("COLUMN", "train the head not to use these, such as age sex"),
    "--robust": {
        "action": argparse.BooleanOptionalAction,
        "help": "also learn from degraded copies",
    },
    "--n-splits": _count("folds of speakers"),
    "--n-repeats": _count("how often the folds are dealt"),
    "--over": _names("COLUMN", "what the voice should add to (default: age sex)"),
    "--by": {"metavar": "COLUMN", "help": "compare the groups of this column (default: sex)"},
    "--prevalence": {
        "type": float,
        "metavar": "SHARE",
        "help": "the share of patients, such as 0.05",
    },
    "--n-permutations": _count("shuffles of the labels"),
    "--n-speakers": _count("labelled speakers in a draw"),
    "--fold-repeats": _count("how often the folds are dealt"),
    "--whole": _switch("embed all of each recording's speech, and not one clip"),
    "--augment": _count("also store this many degraded copies of each clip"),
    "--speaker": {
        "metavar": "RULE",
        "help": "from the path: folder, file, or a regular expression",
    },
    "--sheet": {"help": "a workbook's sheet"},
    "--columns": {
        "type": mapping,
        "metavar": "COLUMN=HEADER,...",
        "help": "such as speaker=Code,path=Sound",
    },
    "--labels": {
        "type": mapping,
        "metavar": "VALUE=LABEL,...",
        "help": "such as 2=1,1=0,MSA= (1 is a patient; nothing is unlabelled)",
    },
    "--sex": {"type": mapping, "metavar": "VALUE=SEX,...", "help": "such as 0=F,1=M"},
    "--channel": {"help": "the channel to use: a number from 0, left or right"},
    "--participants": {"metavar": "FILE", "help": "a table with a row for each speaker"},
    "--diagnoses": _names("NAME", "EWA-DB's other diagnoses to keep, or all"),
    "--other-people": _switch("these are not the people of another corpus with the same ids"),
}
RUNNING = "--precision --device --no-progress"
READING = "--speaker --sheet --columns --labels --sex --channel --participants"
HEAD = "--head --layers --outcome --adjust --robust"
ROWS = "--corpus --task --matched"
FOLDS = "--n-splits --n-repeats --random-state --n-jobs"
