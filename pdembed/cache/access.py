"""Opening a cache: consistent reads without a lock, and atomic changes under one."""

import errno
import itertools
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

import h5py

from pdembed.cache.journal import HEADER_SIZE, UNSUPPORTED, FileView, beside, replace_durably
from pdembed.errors import CacheError

FORMAT = "pdembed cache"
FORMAT_VERSION = 2
LOCK_WAIT_SECONDS = 10.0
# How long a writer holds its commit for a reader whom commits keep overtaking.
YIELD_SECONDS = 20.0
# From 1.10 on, HDF5 checksums its own structures and indexes a growing dataset in constant time.
LIBVER = ("v110", "v110")
_DAMAGE = (OSError, KeyError, RuntimeError, ValueError, IndexError, OverflowError, BadZipFile)


def cache_path(cache: str | os.PathLike[str]) -> Path:
    """Resolve a cache's name, so that links to one file share its lock and journal."""
    if not isinstance(cache, str | os.PathLike):
        raise CacheError(f"A cache is named by its path, such as 'voices.h5', not by {cache!r}.")
    path = Path(cache).expanduser().resolve()
    if path.is_dir():
        raise CacheError(
            f"{path} is a folder, but a cache is one file, such as voices.h5. "
            "extract makes one from a folder of recordings."
        )
    return path


def exists(path: Path) -> bool:
    """Tell whether there is anything to read or to lose at this path."""
    return path.exists() and path.stat().st_size > 0


def read[Result](path: Path, reader: Callable[[h5py.File], Result]) -> Result:
    """Call ``reader`` on one committed state of the cache, again if a commit came between."""
    with ExitStack() as stack:
        for attempt in itertools.count():
            if attempt >= 2:
                with suppress(OSError):
                    beside(path, "reading").touch()
                    stack.callback(_withdraw_request, path)
            with _view(path) as view:
                try:
                    with _open(view, "r") as file:
                        result = reader(file)
                except CacheError:
                    raise
                except _DAMAGE as error:
                    if _is_current(view):
                        raise _unreadable(view) from error
                else:
                    if _is_current(view):
                        break
    return result


def _withdraw_request(path: Path) -> None:
    with suppress(OSError):
        beside(path, "reading").unlink()


def _wait_for_readers(path: Path) -> None:
    deadline = time.monotonic() + YIELD_SECONDS
    while beside(path, "reading").exists():
        if time.monotonic() > deadline:  # Its reader has died.
            return _withdraw_request(path)
        time.sleep(0.01)
    return None


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Name the cache as damaged if what `read` took from it cannot be decoded."""
    try:
        yield
    except _DAMAGE as error:
        raise _damaged(path) from error


def change(path: Path, writer: Callable[[h5py.File], bool]) -> None:
    """Apply all that ``writer`` does, or none of it. It returns whether it changed anything."""

    def transaction() -> None:
        with _view(path) as view:
            try:
                with _open(view, "r+") as file:
                    changed = writer(file)
                    if changed and file.attrs["format_version"] != FORMAT_VERSION:
                        file.attrs["format_version"] = FORMAT_VERSION  # Format 2 only adds to 1.
            except OSError as error:
                raise _unreadable(view) from error
            if changed:
                require_writable(path)
                _wait_for_readers(path)
                with writing(path):
                    view.commit()

    # Ctrl-C only reaches the main thread, so here it cannot break into HDF5 or a commit.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(transaction).result()


@contextmanager
def replacement(path: Path) -> Iterator[Path]:
    """Give an empty cache to fill, which then takes the place of ``path`` in one step."""
    draft = beside(path, "draft")
    try:
        with writing(path):
            draft.write_bytes(b"")
            with FileView(draft) as view:
                with h5py.File(view, "w", libver=LIBVER, userblock_size=HEADER_SIZE) as file:
                    file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
                    file.create_group("corpora", track_order=True)
                view.commit()
        yield draft
        with writing(path):
            if path.exists():
                draft.chmod(path.stat().st_mode)
            replace_durably(draft, path)
    finally:
        for leftover in (draft, beside(draft, "journal")):
            if leftover.exists():
                leftover.unlink()


def is_writable(path: Path) -> bool:
    """Tell whether the cache, and the journal beside it, can be written."""
    return os.access(path.parent, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))


def require_writable(path: Path) -> None:
    """Refuse a read-only cache before any work is spent on it."""
    if not is_writable(path):
        raise CacheError(f"{path} or its folder is read-only. Copy it, or name another cache.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers out, and finish any commit that was cut short."""
    with ExitStack() as stack:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        if exists(path):
            read(path, lambda file: None)  # Leave not even a lock beside a stranger's file.
        if is_writable(path):
            with writing(path):
                _lock(path, stack)
                for leftover in ("draft", "draft.journal", "draft.journal-draft"):
                    beside(path, leftover).unlink(missing_ok=True)
                if exists(path):
                    with _view(path) as view:
                        view.recover()
        yield


def _lock(path: Path, stack: ExitStack) -> None:
    from filelock import FileLock, SoftFileLock, Timeout

    busy = (
        f"Another process is writing to {path}. Run this again when it has finished, or write to "
        "another cache and merge the two."
    )
    try:
        stack.enter_context(FileLock(beside(path, "lock"), timeout=LOCK_WAIT_SECONDS))
        return
    except Timeout:
        raise CacheError(busy) from None
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
    # This file system has no locks, so a file's being there has to serve as one.
    claim = beside(path, "writing")
    try:
        stack.enter_context(SoftFileLock(claim, timeout=LOCK_WAIT_SECONDS))
    except Timeout:
        raise CacheError(f"{busy} If none is, delete {claim}.") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the cause and the cure of a failure to write."""
    try:
        yield
    except OSError as error:
        remedy = "Mend that, or keep the cache on a local disk"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space"
        elif isinstance(error, PermissionError) or error.errno == errno.EROFS:
            remedy = "Mend the permissions, or close the program that has it open"
        raise CacheError(
            f"Cannot write to {path}: {error.strerror or error}. What it held is safe. "
            f"{remedy}, then run this again to go on."
        ) from error


def _view(path: Path) -> FileView:
    try:
        return FileView(path)
    except FileNotFoundError:
        raise CacheError(f"There is no cache at {path}. Make one with extract.") from None
    except OSError as error:
        raise CacheError(f"Cannot read {path}: {error.strerror}.") from error
    except _DAMAGE as error:
        raise CacheError(f"{beside(path, 'journal')} is damaged. Restore a backup.") from error


def _is_current(view: FileView) -> bool:
    with _view(view.path) as now:
        return now.token == view.token


@contextmanager
def _open(view: FileView, mode: str) -> Iterator[h5py.File]:
    with h5py.File(view, mode, libver=None if mode == "r" else LIBVER) as file:
        if not view.has_magic or file.attrs.get("format") != FORMAT:
            raise _foreign(view.path)
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise CacheError(
                f"{view.path} was written by a newer pdembed (cache format {version}; this "
                f"release reads up to {FORMAT_VERSION}). Upgrade pdembed."
            )
        yield file


def _unreadable(view: FileView) -> CacheError:
    return _damaged(view.path) if view.has_magic else _foreign(view.path)


def _damaged(path: Path) -> CacheError:
    return CacheError(
        f"{path} is damaged: it was cut short or its bytes have changed. It was left as it "
        "is. Restore a backup, or extract into a new cache."
    )


def _foreign(path: Path) -> CacheError:
    return CacheError(
        f"{path} is not a pdembed cache, or its start is damaged. It was left as it is. "
        "Name a file that extract made, or a new one."
    )
