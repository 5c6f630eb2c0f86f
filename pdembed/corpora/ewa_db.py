"""EWA-DB (Zenodo 10952480): a vowel, /pa-ta-ka/, naming and picture description in Slovak."""

from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from pdembed.corpora.files import resolve
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.problems import quoted
from pdembed.corpora.published import named, read_columns, with_people
from pdembed.errors import PdembedError
from pdembed.options import as_list

# Exact words: "Alzheimer-Parkinson" is neither.
_LABELS = {"healthy": 0, "parkinson": 1}
_TASKS = {"phonation": "vowel", "pataka": "ddk", "picture": "spontaneous"}
_SPEAKER_HEADERS = {
    "speaker": "SPEAKER_CODE",
    "diagnosis": "DIAGNOSIS",
    "sex": "SEX",
    "age": "AGE",
    "included": "INCLUSIVE_CRITERIA",
    "released": "PUBLISH_AGREEMENT",
    "low_quality": "LOW_QUALITY",
}
_FILE_HEADERS = {"speaker": "SPEAKER_CODE", "included": "INCLUSIVE_CRITERIA", "path": "AUDIOFILE"}


def is_root(folder: Path) -> bool:
    """Say whether the corpus starts here."""
    return bool(named(folder, "speakerstsv") and named(folder, "filestsv"))


def read(root: Path, left_out: LeftOut, diagnoses: Any = None) -> pd.DataFrame:
    """List the released recordings of patients and controls who meet the inclusion criteria.

    ``diagnoses`` names others to keep, without a label, or is ``"all"``.
    """
    people = read_columns(named(root, "speakerstsv")[0], _SPEAKER_HEADERS)
    people["label"] = people["diagnosis"].str.lower().map(_LABELS)
    known = set(people["diagnosis"].str.lower())
    asked = (
        known if diagnoses == "all" else {str(name).lower() for name in as_list(diagnoses or [])}
    )
    if unknown := asked - known:
        raise PdembedError(
            f"diagnoses= names {quoted(unknown)}, but EWA-DB has {quoted(sorted(known))}."
        )
    wanted = people["label"].notna() | people["diagnosis"].str.lower().isin(asked)
    people = people[wanted & _true(people["included"]) & _true(people["released"])]

    files = read_columns(named(root, "filestsv")[0], _FILE_HEADERS)
    available = ~files["path"].isin(["", "<not-available>"])
    files = files[_true(files["included"]) & available & files["speaker"].isin(people["speaker"])]

    names = [PurePosixPath(path.replace("\\", "/").lower()) for path in files["path"]]
    tasks = [_TASKS.get(name.parent.name, name.parent.name) for name in names]
    table = files[["speaker"]].assign(
        task=tasks,
        item=[
            "a" if task == "vowel" else name.stem for name, task in zip(names, tasks, strict=True)
        ],
        path=resolve(files["path"], root)[0],
    )
    columns = ["speaker", "label", "sex", "age", "low_quality", *(["diagnosis"] if asked else [])]
    return with_people(table, people[columns])


def _true(column: pd.Series) -> pd.Series:
    return column.str.lower().isin(["true", "1"])
