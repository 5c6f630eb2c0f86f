"""MDVR-KCL (Zenodo 2867216): phone calls, read and spontaneous. It ships no sex or age."""

from pathlib import Path

import pandas as pd

from pdembed.corpora.files import audio_files
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.published import holds, named, parsed

_TASKS = {"readtext": "read", "spontaneousdialogue": "spontaneous"}
# One name lacks the underscore after the id.
_NAME = (
    r"(?P<speaker>ID\d+)_?(?P<label>hc|pd)"
    r"_(?P<hoehn_yahr>[\d.]+)_(?P<updrs_ii_5>\d+)_(?P<updrs_iii_18>\d+)$"
)


def is_root(folder: Path) -> bool:
    """Say whether the corpus starts here."""
    return holds(named(folder, "|".join(_TASKS)), _NAME)


def read(root: Path, left_out: LeftOut) -> pd.DataFrame:
    """List the recordings, with the clinical scores in their names."""
    table = pd.concat(
        parsed(audio_files(folder), _NAME, left_out).assign(task=task)
        for name, task in _TASKS.items()
        for folder in named(root, name)
    )
    table["speaker"] = table["speaker"].str.upper()
    copies = table.assign(path=[Path(path).name for path in table["path"]]).duplicated()
    return table[~copies]
