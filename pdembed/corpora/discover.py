"""Tell what a path holds: a manifest, a published corpus or a pair of class folders."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pdembed.corpora import ah, ewa_db, folders, ipvs, mdvr_kcl, neurovoz, pc_gita, svd
from pdembed.corpora.files import AUDIO_SUFFIXES, children
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.problems import quoted
from pdembed.corpora.sheets import TABLES
from pdembed.errors import PdembedError

# Each has is_root(folder), read(root, left_out) and, if it comes in parts, combine(tables). A
# module's name is its corpus's and its recipe's.
_READERS = {
    m.__name__.rpartition(".")[2]: m for m in (ah, ewa_db, ipvs, mdvr_kcl, neurovoz, pc_gita, svd)
}
_MANIFEST_STEMS = ("manifest", "metadata")
_SEARCH_DEPTH, _SEARCH_FOLDERS = 3, 2000


@dataclass(frozen=True)
class Found:
    """A source, before its values are checked."""

    title: str  # what messages call it; a manifest's path
    name: str  # the corpus's name, unless the user gives one
    base: Path  # where relative paths start
    table: pd.DataFrame | None = None  # None for a manifest that is still to be read
    published: bool = False  # its columns and values are a reader's, not the user's
    left_out: LeftOut = field(default_factory=LeftOut)


def discover(path: Path, speaker: folders.SpeakerRule | None, diagnoses: Any = None) -> Found:
    """Recognise a file, or the one corpus in a folder or a little below it."""
    if not os.path.exists(path):  # noqa: PTH110, because Path.exists can raise
        raise PdembedError(f"{path} does not exist. Give a corpus's folder or a manifest.")
    if not path.is_dir():
        return _manifest(path)
    found = _search(path)
    if not found:
        raise PdembedError(
            f"{path} holds no corpus that pdembed knows ({', '.join(_READERS)}), no manifest.csv "
            "and no pair of PD and HC folders. Unzip the corpus and give its top folder, or list "
            "the recordings in a table with the columns path, speaker and label, and give that."
        )
    (root, kind), *rest = found.items()
    combine = getattr(_READERS.get(kind), "combine", None)
    if rest and not (combine and all(other == kind for _, other in rest)):
        raise PdembedError(
            f"{path} holds several corpora: {quoted(each.relative_to(path) for each in found)}. "
            "Give the one that you mean, or a list of them."
        )
    if kind == "manifest":
        return _manifest(root)
    if kind == "folders":
        return Found(str(root), root.name, root, folders.read(root, speaker), published=True)
    left_out, options = LeftOut(), {"diagnoses": diagnoses} if kind == "ewa_db" else {}
    parts = [_READERS[kind].read(each, left_out, **options) for each in found]
    table = combine(parts) if combine else parts[0]
    table.index = pd.Index([file.rpartition(os.sep)[2] for file in table["path"]])
    return Found(str(root), kind, root, table.assign(recipe=kind), True, left_out)


def holds_corpus(folder: Path) -> bool:
    """Say whether `discover` finds anything in a folder."""
    return bool(_search(folder))


def _manifest(path: Path) -> Found:
    if path.suffix.lower() in AUDIO_SUFFIXES or path.suffix.lower() in (".zip", ".h5", ".hdf5"):
        raise PdembedError(
            f"{path} is not a manifest. Give a corpus's folder (unzipped), or a CSV, TSV or Excel "
            "table with the columns path and speaker."
        )
    generic = path.stem.lower() in _MANIFEST_STEMS and path.parent.name
    return Found(str(path), path.parent.name if generic else path.stem, path.parent)


def _search(top: Path) -> dict[Path, str]:
    found: dict[Path, str] = {}
    level = [top]
    for _ in range(_SEARCH_DEPTH + 1):
        below = []
        for folder in level[:_SEARCH_FOLDERS]:
            if here := _recognised(folder):
                found |= here
            else:
                below += [path for path in children(folder) if os.path.isdir(path)]  # noqa: PTH112
        level = below
    return found


def _recognised(folder: Path) -> dict[Path, str]:
    # Many programs leave a manifest.json or a metadata.json about that is no table.
    tables = [p for p in children(folder) if p.suffix.lower() in set(TABLES) - {".json"}]

    def named(stem: str) -> dict[Path, str]:
        return {path: "manifest" for path in tables if path.stem.lower() == stem}

    return (
        named("manifest")
        or next(({folder: name} for name, m in _READERS.items() if m.is_root(folder)), {})
        or named("metadata")
        or ({folder: "folders"} if folders.class_folders(folder) else {})
    )
