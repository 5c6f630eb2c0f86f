"""PC-GITA (Orozco-Arroyave et al., 2014): vowels, syllables, words and speech in Spanish."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pdembed.corpora.cells import word_of
from pdembed.corpora.files import audio_files, children
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.published import holds, named, parsed, read_columns, with_people

_NAME = r"(?P<speaker>AVPEPUDEAC?\d{4})(?P<item>.*)"
_TASKS = {
    "vowels": "vowel",
    "modulatedvowels": "modulated_vowel",
    "ddkanalysis": "ddk",
    "readtext": "read",
    "sentences": "read",
    "sentences2": "read",
    "words": "words",
    "monologue": "spontaneous",
}
_HEADERS = {
    "speaker": "RECODING ORIGINAL NAME|RECORDING ORIGINAL NAME|RECORDING",
    "sex": "SEX",
    "age": "AGE",
}


def is_root(folder: Path) -> bool:
    """Say whether the corpus starts here."""
    return holds(named(folder, "|".join(_TASKS)), _NAME)


def read(root: Path, left_out: LeftOut) -> pd.DataFrame:
    """List the recordings, with sex and age if the workbook is there or just above."""
    table = pd.concat(
        _read_task(folder, task, left_out)
        for name, task in _TASKS.items()
        for folder in named(root, name)
    )
    others = [path for path in children(root) if word_of(path.name) not in _TASKS]
    strays = (file for path in others for file in audio_files(path))
    left_out.add(strays, "not in a known task's folder; a manifest can list it")
    table["label"] = [int(not speaker.startswith("AVPEPUDEAC")) for speaker in table["speaker"]]
    pattern = ".*pcgitametadata.*xlsx"
    for workbook in (named(root, pattern) or named(root.parent, pattern))[-1:]:
        people = read_columns(workbook, _HEADERS, sheet="PD+HC")
        people["speaker"] = people["speaker"].map(word_of).str.upper()
        table = with_people(table, people)
    return table


def _read_task(folder: Path, task: str, left_out: LeftOut) -> pd.DataFrame:
    table = parsed(audio_files(folder), _NAME, left_out).assign(task=task)
    table["speaker"] = table["speaker"].str.upper()
    leftover = ["sobra" in word_of(Path(path).parent.relative_to(folder)) for path in table["path"]]
    why = "in a folder of leftovers (las que sobraron), which are not part of the corpus"
    table = left_out.drop(table, np.array(leftover, bool), why).reset_index(drop=True)
    table["item"] = [re.sub(r"norm(aliz\w+)?$", "", word_of(item)) for item in table["item"]]
    # Of a recording and its normalised twin, keep the original.
    alteration = pd.Series([_alteration(Path(path).relative_to(folder)) for path in table["path"]])
    table = table[
        alteration == alteration.groupby([table["speaker"], table["item"]]).transform("min")
    ]
    return table.assign(item=table["item"].str.rstrip("0123456789")) if "vowel" in task else table


def _alteration(path: Path) -> int:
    words = word_of(str(path))
    return 0 if re.search("(sin|non)normali", words) else 2 if "norm" in words else 1
