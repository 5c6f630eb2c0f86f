"""A plain pair of ``PD/`` and ``HC/`` folders, and speakers that are read from paths."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pdembed.corpora.cells import word_of
from pdembed.corpora.files import audio_files, children
from pdembed.corpora.problems import quoted
from pdembed.corpora.values import LABEL_WORDS
from pdembed.errors import PdembedError

SpeakerRule = str | re.Pattern[str] | Callable[[Path], Any]

_RULES = (
    "speaker='folder' if each person has a folder, speaker='file' if each file is another person, "
    "or a regular expression whose first group is the speaker, such as speaker='^([^_]+)_'"
)


def class_folders(root: Path) -> dict[Path, float]:
    """Return the label of each folder that is named for a class, if both classes are there."""
    named = {path: LABEL_WORDS.get(word_of(path.name)) for path in children(root)}
    # Folders 0 and 1 are as likely to be speakers.
    labels = {
        p: v for p, v in named.items() if v is not None and not p.name.isdigit() and p.is_dir()
    }
    return labels if len(set(labels.values())) == 2 else {}


def read(root: Path, speaker: SpeakerRule | None) -> pd.DataFrame:
    """List the recordings of the class folders."""
    labels = class_folders(root)
    if speaker is None:
        raise PdembedError(
            f"{root} holds {quoted(path.name for path in labels)}, but nothing says whose each "
            f"recording is, and one person must never be in both training and test. Pass {_RULES}."
        )
    if strays := [p.name for p in children(root) if p not in labels and audio_files(p)]:
        raise PdembedError(
            f"{root} also holds recordings in {quoted(strays)}, whose label is not known. Move "
            "them away, or list the files in a manifest."
        )
    files = [(folder, file) for folder in labels for file in audio_files(folder)]
    below = [file.relative_to(folder) for folder, file in files]
    return pd.DataFrame(
        {
            **speaker_columns(below, [folder for folder, _ in files], speaker, nearest=False),
            "label": [labels[folder] for folder, _ in files],
            "path": [str(file) for _, file in files],
        },
        index=[file.relative_to(root).as_posix() for _, file in files],
    )


def speaker_columns(
    paths: Sequence[Path], bases: Sequence[Path], rule: SpeakerRule, *, nearest: bool
) -> dict[str, list[Any]]:
    """Apply a rule to each path, which is relative to its base.

    ``nearest`` says which folder is the speaker's: the file's own, or the first below the base.
    """
    columns: dict[str, list[Any]]
    if callable(rule):
        columns = {"speaker": [rule(base / path) for base, path in zip(bases, paths, strict=True)]}
    elif rule == "file":
        columns = {"speaker": [path.stem for path in paths]}
    elif rule == "folder":
        folders = [path.parts[:-1] or (None,) for path in paths]
        columns = {"speaker": [parts[-1 if nearest else 0] for parts in folders]}
    else:
        columns = _matched(paths, bases, rule)
    if lost := [p for p, name in zip(paths, columns["speaker"], strict=True) if name in (None, "")]:
        raise PdembedError(f"speaker={rule!r} finds no speaker in {quoted(lost)}. Pass {_RULES}.")
    return columns


def _matched(
    paths: Sequence[Path], bases: Sequence[Path], rule: str | re.Pattern[str]
) -> dict[str, list[Any]]:
    try:
        pattern = re.compile(rule)
    except (re.error, TypeError) as error:
        raise PdembedError(
            f"speaker={rule!r} is not understood ({error}). Pass {_RULES}."
        ) from error
    matches = [
        ("/" not in pattern.pattern and pattern.search(path.name))
        or pattern.search(path.as_posix())
        or pattern.search(f"{base.name}/{path.as_posix()}")
        for base, path in zip(bases, paths, strict=True)
    ]
    groups: dict[str, str | int] = {name: name for name in pattern.groupindex}
    if "speaker" not in groups:
        unnamed = set(range(1, pattern.groups + 1)) - set(pattern.groupindex.values())
        groups["speaker"] = min(unnamed, default=0)
    return {name: [match and match[group] for match in matches] for name, group in groups.items()}
