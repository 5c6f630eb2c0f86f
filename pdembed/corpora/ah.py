"""Ah (figshare 23849127): one telephone /a/ from each of 81 people."""

from pathlib import Path

import pandas as pd

from pdembed.corpora.files import audio_files
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.published import named, parsed, read_columns, with_people

_FOLDERS = ("hcah", "pdah")  # in the order of their labels


def is_root(folder: Path) -> bool:
    """Say whether the corpus starts here."""
    return all(named(folder, name) for name in _FOLDERS)


def read(root: Path, left_out: LeftOut) -> pd.DataFrame:
    """List the recordings, with sex and age if the workbook is there or just above."""
    table = pd.concat(
        parsed(audio_files(folder), r"(?P<speaker>AH_[-\w]+)$", left_out).assign(label=label)
        for label, name in enumerate(_FOLDERS)
        for folder in named(root, name)
    ).drop_duplicates(["speaker", "label"])  # a folder that was unzipped twice
    pattern = "demographicsagesex(xlsx|csv)"
    for workbook in (named(root, pattern) or named(root.parent, pattern))[-1:]:
        headers = {"speaker": "Sample ID", "sex": "Sex", "age": "Age"}
        table = with_people(table, read_columns(workbook, headers))
    return table.assign(task="vowel", item="a")
