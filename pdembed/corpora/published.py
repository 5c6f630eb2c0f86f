"""What the readers of published corpora share."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from pdembed.corpora.cells import word_of
from pdembed.corpora.files import children
from pdembed.corpora.problems import quoted
from pdembed.corpora.sheets import read_sheet
from pdembed.errors import PdembedError


def named(folder: Path, pattern: str) -> list[Path]:
    """List the entries whose name, in lower-case letters and digits alone, is ``pattern``."""
    return [path for path in children(folder) if re.fullmatch(pattern, word_of(path.name))]


def read_columns(
    path: Path, wanted: Mapping[str, str], *, optional: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read a corpus's own table, as text. Each name maps to its headers, joined by ``|``."""
    headers = {**wanted, **(optional or {})}
    words = {word_of(each): name for name, some in headers.items() for each in some.split("|")}
    table = read_sheet(path, words, first_sheet=True)
    table = table.set_axis([words.get(word_of(header)) for header in table.columns], axis=1)
    if lacking := [wanted[name].partition("|")[0] for name in wanted if name not in table]:
        raise PdembedError(
            f"{path} lacks the column {quoted(lacking)} that the published corpus has. Restore the "
            "original file, or list the recordings in a manifest."
        )
    return table.loc[:, table.columns.notna() & ~table.columns.duplicated()]


def parsed(files: Iterable[Path], pattern: str, corpus: str) -> pd.DataFrame:
    """Make a row of each file, from the named groups that ``pattern`` finds in its stem."""
    expression = re.compile(pattern, re.IGNORECASE)
    matches = {file: expression.match(file.stem) for file in files}
    if strays := [file for file, match in matches.items() if not match]:
        raise PdembedError(
            f"These recordings are not named as {corpus}'s are, so their speakers are not known: "
            f"{quoted(file.name for file in strays)} (the first is in {strays[0].parent}). Move "
            "them away, or list the recordings in a manifest."
        )
    rows = [{**match.groupdict(), "path": str(file)} for file, match in matches.items() if match]
    return pd.DataFrame(rows, columns=[*expression.groupindex, "path"], dtype=object)
