"""IPVS (doi 10.21227/aw6b-tg17): vowels, syllables and read speech in Italian.

Its folders are people's names, and its file names hold scrambled names and birth years. Neither
leaves this module: tables get pseudonyms, and paths that only `locate` can follow.
"""

import filecmp
import hmac
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from pdembed.corpora.cells import word_of
from pdembed.corpora.files import audio_files
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.published import named, read_columns, with_people
from pdembed.errors import PdembedError

_GROUPS = {
    "young": "15young.*(?<!zip)",
    "elderly": "22elderly.*(?<!zip)",
    "patient": "28.*parkinson.*(?<!zip)",
}
_TASKS = {"v": "vowel", "d": "ddk", "b": "read", "f": "read", "p": "read"}
_ITEM = re.compile(r"[bd][12]|fb1|pr1|v[aeiou][12]")
_CODE = re.compile(
    r"(?P<born>\d\d)(?P<sex>[mf])(?P<day>\d\d)(?P<month>\d\d)(?:20)?(?P<year>\d\d)\d{4}$"
)
_PSEUDONYMS = f"{os.sep}ipvs-pseudonyms{os.sep}"
_KEY_BYTES = 1 << 18


def is_root(folder: Path) -> bool:
    """Say whether the corpus starts here."""
    return bool(named(folder, "|".join(_GROUPS.values())))


def read(root: Path, left_out: LeftOut) -> pd.DataFrame:
    """List the recordings under pseudonyms, in an order that tells nothing of the names."""
    rows = _recordings(root)
    table = pd.DataFrame(rows, columns=["speaker", "visit", "task", "item", "label", "path"])
    # Every young control's files carry one pasted code, so only the workbook tells the truth.
    young = _young_controls(root)
    for row in rows:
        if not (name := row["young"]):
            continue
        matches = [facts for listed, facts in young if listed == name] or [
            facts for listed, facts in young if listed.startswith(name) or name.startswith(listed)
        ]
        row |= matches[0] if len(matches) == 1 else {"sex": None, "age": None}
    people = pd.DataFrame(rows, columns=["path", "sex", "age"])
    return with_people(table, people, on="path").sort_values("path")


def combine(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join groups that were unzipped apart. Of two copies of the tree, keep the fuller."""
    kept, *rest = sorted(parts, key=len, reverse=True)
    for part in rest:
        if not part["speaker"].isin(kept["speaker"]).any():
            kept = pd.concat([kept, part])
    return kept


def locate(paths: Sequence[str]) -> list[str]:
    """Return the real file of each of a table's paths.

    That is the path itself, except for IPVS's pseudonymous paths, which are looked up below the
    corpus's root. A path that cannot be resolved is returned as it is. The real paths hold
    people's names: open them, but never store or show them.
    """
    roots = {path.partition(_PSEUDONYMS)[0] for path in paths if _PSEUDONYMS in path}
    real = {row["path"]: row["file"] for root in roots for row in _recordings(Path(root))}
    return [real.get(path, path) for path in paths] if real else list(paths)


def _recordings(root: Path) -> list[dict[str, Any]]:
    # Some people have two folders, and some names belong to two people.
    people = defaultdict(list)
    for group, pattern in _GROUPS.items():
        folders = defaultdict(list)
        for file in (file for top in named(root, pattern) for file in audio_files(top)):
            folders[file.parent].append(file)
        for folder, files in folders.items():
            people[group, word_of(folder.name), _commonest(files, "born")].append(files)
    return [row for person, visits in people.items() for row in _person_rows(root, person, visits)]


def _person_rows(
    root: Path, person: tuple[str, str, str], visits: list[list[Path]]
) -> Iterable[dict[str, Any]]:
    group, name, born = person
    everything = [file for files in visits for file in files]
    key = _key(root, everything) + repr(person).encode()
    speaker = "s" + hmac.digest(key, b"speaker", "sha256").hex()[:10]
    sex = _commonest(everything, "sex")
    visits.sort(key=lambda files: [_commonest(files, part) for part in ("year", "month", "day")])
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for visit, files in enumerate(visits, 1):
        year = _commonest(files, "year")
        for file in files:
            earlier = namesakes[file.name]
            if any(filecmp.cmp(file, other, shallow=False) for other in earlier):
                continue
            earlier.append(file)
            item = match[0] if (match := _ITEM.match(file.name.lower())) else ""
            token = hmac.digest(key, os.fsencode(f"{file.name}/{len(earlier)}"), "sha256").hex()[
                :10
            ]
            yield {
                "speaker": speaker,
                "visit": visit,
                "task": _TASKS.get(item[:1]),
                "item": item[1] if item.startswith("v") else item,
                "label": int(group == "patient"),
                "sex": sex,
                "age": (int(year) - int(born)) % 100 if year and born else None,
                "young": name if group == "young" else None,
                "path": f"{root}{_PSEUDONYMS}{speaker}{os.sep}{item}-{token}{file.suffix.lower()}",
                "file": str(file),
            }


def _key(root: Path, files: list[Path]) -> bytes:
    """Return a secret that only holders of the audio have, so that trying names gets nowhere."""
    try:
        with max(files, key=lambda file: file.stat().st_size).open("rb") as largest:
            return largest.read(_KEY_BYTES)
    except OSError as error:
        raise PdembedError(
            f"A recording below {root} cannot be read: {error.strerror}. Check the files' "
            "permissions and links."
        ) from None


def _commonest(files: list[Path], part: str) -> str:
    codes = (_CODE.search(word_of(file.stem)) for file in files)
    return mode([code[part] for code in codes if code] or [""])


def _young_controls(root: Path) -> list[tuple[str, dict[str, str]]]:
    folders = [root]
    for _ in range(2):  # the group's folder, which may be doubled
        folders += named(folders[-1], _GROUPS["young"])[:1]
    headers = {name: name for name in ("name", "surname", "sex", "age")}
    workbooks = [path for folder in folders for path in named(folder, "15yhcxlsx")]
    return [
        (word_of(name + surname), {"sex": sex, "age": age.strip("* ")})
        for workbook in workbooks[:1]
        for name, surname, sex, age in read_columns(workbook, headers).to_numpy()
        if word_of(name) and sex
    ]
