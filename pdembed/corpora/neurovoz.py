"""NeuroVoz (Zenodo 10777657): vowels, /pa-ta-ka/, sentences and a monologue in Spanish."""

from pathlib import Path

import pandas as pd

from pdembed.corpora.cells import number_of
from pdembed.corpora.files import audio_files
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.published import holds, named, parsed, read_columns, with_people

_NAME = r"(?P<label>HC|PD)_(?P<item>.+)_(?P<speaker>\d{4})$"
_SEXES: dict[float | None, str] = {0: "F", 1: "M"}
_TASKS = {"pataka": "ddk", "free": "spontaneous", "espontanea": "spontaneous"}


def is_root(folder: Path) -> bool:
    """Say whether the corpus starts here: at ``data/``, beside the transcriptions' copies."""
    return holds(named(folder, "audios"), _NAME)


def read(root: Path, left_out: LeftOut) -> pd.DataFrame:
    """List the recordings, with sex and age from the two metadata tables."""
    table = parsed(audio_files(named(root, "audios")[0]), _NAME, left_out)
    # Ids are unique only within a group.
    table["speaker"] = table["label"].str.upper() + "_" + table["speaker"]
    item = table["item"].str.lower()
    vowel = item.str.fullmatch(r"[aeiou]\d")
    table["task"] = item.map(lambda name: _TASKS.get(name, "read")).mask(vowel, "vowel")
    table["item"] = item.mask(vowel, item.str[0])
    people = [
        _people(path, group)
        for folder in named(root, "metadata")
        for group in ("hc", "pd")
        for path in named(folder, f"(meta)?data{group}csv")
    ]
    return with_people(table, pd.concat(people)) if people else table


def _people(path: Path, group: str) -> pd.DataFrame:
    people = read_columns(path, {"speaker": "ID", "sex": "Sex", "age": "Age"})
    sex = people["sex"].map({text: _SEXES.get(number_of(text), text) for text in people["sex"]})
    return people.assign(speaker=f"{group.upper()}_" + people["speaker"].str.zfill(4), sex=sex)
