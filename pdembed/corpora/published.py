"""What the readers of published corpora share."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from pdembed.corpora.cells import cell_text, id_of, word_of
from pdembed.corpora.files import audio_files, children
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.problems import quoted
from pdembed.corpora.sheets import read_sheet
from pdembed.corpora.values import SEX_WORDS, age_of
from pdembed.errors import PdembedError


def named(folder: Path, pattern: str) -> list[Path]:
    """List the entries whose name, in lower-case letters and digits alone, is ``pattern``."""
    return [path for path in children(folder) if re.fullmatch(pattern, word_of(path.name))]


def holds(folders: Iterable[Path], pattern: str) -> bool:
    """Say whether a recording below these folders has a stem that starts with ``pattern``."""
    files = (file for folder in folders for file in audio_files(folder))
    return any(re.match(pattern, file.stem, re.IGNORECASE) for file in files)


def read_columns(path: Path, wanted: Mapping[str, str], *, sheet: str = "") -> pd.DataFrame:
    """Read a corpus's own table, as text. Each name maps to its headers, joined by ``|``."""
    words = {word_of(each): name for name, some in wanted.items() for each in some.split("|")}
    table = read_sheet(path, words, usual_sheet=sheet)
    table = table.set_axis([words.get(word_of(header)) for header in table.columns], axis=1)
    if lacking := [wanted[name].partition("|")[0] for name in wanted if name not in table]:
        raise PdembedError(
            f"{path} lacks the column {quoted(lacking)} that the published corpus has. Restore the "
            "original file, or list the recordings in a manifest."
        )
    table = table.loc[:, ~table.columns.duplicated()][list(wanted)]
    return table.map(lambda text: id_of(text) or "").astype(object)


def with_people(table: pd.DataFrame, people: pd.DataFrame, on: str = "speaker") -> pd.DataFrame:
    """Add each person's first usable sex and age.

    A publisher's slip, such as a calendar year for an age, is missing: users cannot be asked to
    correct a corpus's own table.
    """
    people = people.assign(
        sex=people["sex"].map(word_of).map(SEX_WORDS),
        age=people["age"].map(cell_text).map(age_of).astype(float),
    )
    return table.join(people.groupby(on).first(), on=on)


def parsed(files: Iterable[Path], pattern: str, left_out: LeftOut) -> pd.DataFrame:
    """Make a row of each file, from the named groups that ``pattern`` finds in its stem."""
    expression = re.compile(pattern, re.IGNORECASE)
    matches = {file: expression.match(file.stem) for file in files}
    strays = (file for file, match in matches.items() if not match)
    left_out.add(strays, "not named as the corpus's recordings are; a manifest can list it")
    rows = [{**match.groupdict(), "path": str(file)} for file, match in matches.items() if match]
    return pd.DataFrame(rows, columns=[*expression.groupindex, "path"], dtype=object)
