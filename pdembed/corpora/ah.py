"""Ah (figshare 23849127): one telephone /a/ from each of 81 people."""

from pathlib import Path

import pandas as pd

from pdembed.corpora.files import audio_files
from pdembed.corpora.published import named, parsed, read_columns


def is_root(folder: Path) -> bool:
    """Say whether the corpus starts here."""
    return bool(named(folder, "hcah") and named(folder, "pdah"))


def read(root: Path) -> pd.DataFrame:
    """List the recordings, with sex and age if the workbook is there."""
    table = pd.concat(
        parsed(audio_files(folder), r"(?P<speaker>AH_\w+[-_][-\w]+)$", "Ah").assign(label=label)
        for label, name in enumerate(["hcah", "pdah"])
        for folder in named(root, name)
    ).drop_duplicates(["speaker", "label"])  # a folder that was unzipped twice
    for workbook in named(root, "demographics.*(xlsx|csv)")[:1]:
        people = read_columns(workbook, {"speaker": "Sample ID", "sex": "Sex", "age": "Age"})
        table = table.merge(people, on="speaker", how="left")
    return table.assign(task="vowel", item="a")
