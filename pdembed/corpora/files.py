"""Find files on disk, whichever system their names were written on."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".nsp", ".aif", ".aiff", ".au"}
    | {".caf", ".w64", ".sph", ".m4a", ".mp4", ".aac", ".3gp", ".amr", ".webm", ".wma"}
    | {".mka", ".mkv", ".mov", ".m4b", ".weba", ".3ga", ".awb", ".aifc", ".wv", ".ape", ".dss"}
)


def folded(name: str) -> str:
    """Spell a name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def absolute(path: str | os.PathLike[str]) -> Path:
    """Make a path absolute and tidy. Links are not followed: their names may be the user's ids."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def children(folder: Path) -> list[Path]:
    """List a folder in order, without hidden files, Office's locks and the litter of zips."""
    return [folder / name for name in sorted(_names_in(folder)) if not _litter(name)]


def audio_files(folder: Path) -> list[Path]:
    """List every recording below a folder, in order. Links are followed, each once."""
    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _litter(name))
        files = (here / name for name in sorted(names) if not _litter(name))
        found += [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
    return found


def resolve(paths: Iterable[str], base: Path) -> tuple[list[str], list[bool]]:
    """Make a manifest's paths absolute, and say which exist.

    A path that differs from just one file only in letter case or in how its accents are encoded
    is that file. Each folder is listed once, which is far quicker than asking for each file.
    """
    disk = _Disk()
    folders: dict[str, tuple[str, frozenset[str]]] = {}
    resolved, exists = [], []
    for path in paths:
        head, slash, name = path.replace("\\", "/").rpartition("/")
        head += slash
        if head not in folders:
            # From a linked folder, ".." leads where the system says, not where the text does.
            start = base.resolve() if head.startswith("../") else base
            folder = disk.folder(absolute(start / os.path.expanduser(head)))  # noqa: PTH111
            folders[head] = str(folder).rstrip(os.sep) + os.sep, disk.names(folder)
        prefix, names = folders[head]
        if names and name not in names:
            name = disk.spelling(Path(prefix), name)
        resolved.append(prefix + name)
        exists.append(name in names)
    return resolved, exists


class _Disk:
    """Folder listings, each read once."""

    def __init__(self) -> None:
        self._names: dict[Path, frozenset[str]] = {}
        self._spellings: dict[Path, dict[str, str | None]] = {}

    def names(self, folder: Path) -> frozenset[str]:
        if folder not in self._names:
            self._names[folder] = frozenset(_names_in(folder))
        return self._names[folder]

    def spelling(self, folder: Path, name: str) -> str:
        if name in self.names(folder):
            return name
        if folder not in self._spellings:
            spellings = self._spellings[folder] = {}
            for real in self.names(folder):
                spellings[folded(real)] = None if folded(real) in spellings else real
        return self._spellings[folder].get(folded(name)) or name

    def folder(self, path: Path) -> Path:
        if self.names(path):
            return path
        real = Path(path.anchor)
        for part in path.parts[1:]:
            real /= self.spelling(real, part)
        return real


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (OSError, ValueError):
        return []


def _litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"
