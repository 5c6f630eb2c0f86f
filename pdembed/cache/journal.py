"""All-or-nothing changes to a file, which HDF5 itself does not offer.

HDF5 works on a `FileView`, which keeps every write in memory. A commit appends what lies past the
file's end, where no reader looks; saves the pages that it must overwrite to a journal beside the
file; and only then overwrites them. Whoever finds a journal reads the file through it.
"""

import errno
import io
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

PAGE = 8192
HEADER_SIZE = 512  # HDF5's user block, which it leaves alone.
MAGIC = b"pdembed cache\n\0\0"
TOKEN = slice(len(MAGIC), len(MAGIC) + 16)  # Random, and new with each commit.


#: How file systems such as SMB shares say that they lack a feature.
UNSUPPORTED = (errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
BUSY_SECONDS = 5.0


def patiently[Result](action: Callable[[], Result]) -> Result:
    """Try again for a while: Windows neither deletes nor replaces a file that a reader has open."""
    deadline = time.monotonic() + BUSY_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.01)
    return action()


def beside(path: Path, suffix: str) -> Path:
    """Name a helper file of this cache."""
    return path.with_name(f"{path.name}.{suffix}")


def replace_durably(source: Path, destination: Path) -> None:
    """Rename a file so that the new name survives a power cut."""
    patiently(lambda: source.replace(destination))
    if os.name == "posix":
        folder = os.open(destination.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
        finally:
            os.close(folder)


class FileView(io.RawIOBase):
    """A file as of its last commit, plus writes that have not reached the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        self._position = 0
        self._pages: dict[int, bytearray] = {}
        self._tail = bytearray()
        # The header first: the size only grows before it changes, so it covers what it names.
        self._header = self._file.read(TOKEN.stop)
        self._size = self._size_on_disk = os.fstat(self._file.fileno()).st_size
        self._read_journal()

    @property
    def token(self) -> bytes:
        """What tells this state of the file from every other."""
        return bytes(self._pages.get(0, self._header)[TOKEN])

    @property
    def has_magic(self) -> bool:
        return self._header.startswith(MAGIC)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        return self._size

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")
        start, on_disk = self._position, self._part_on_disk(len(out))
        self._file.seek(start)
        self._file.readinto(out[:on_disk])
        if self._pages:
            for number, in_page, in_buffer in _page_spans(start, on_disk):
                if number in self._pages:
                    out[in_buffer] = self._pages[number][in_page]
        if beyond := len(out) - on_disk:
            offset = start + on_disk - self._size_on_disk
            out[on_disk:] = self._tail[offset : offset + beyond].ljust(beyond, b"\0")
        self._position += len(out)
        return len(out)

    def write(self, buffer: Any) -> int:
        data = memoryview(buffer).cast("B")
        start, on_disk = self._position, self._part_on_disk(len(data))
        for number, in_page, in_buffer in _page_spans(start, on_disk):
            if number not in self._pages:
                self._file.seek(number * PAGE)
                self._pages[number] = bytearray(self._file.read(PAGE).ljust(PAGE, b"\0"))
            self._pages[number][in_page] = data[in_buffer]
        if beyond := len(data) - on_disk:
            offset = start + on_disk - self._size_on_disk
            self._tail += bytes(max(offset - len(self._tail), 0))
            self._tail[offset : offset + beyond] = data[on_disk:]
        self._position += len(data)
        self._size = max(self._size, self._position)
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def commit(self) -> None:
        """Make all writes permanent, or none. The caller holds the lock and has recovered."""
        previous = self.token
        self.seek(0)
        self.write(MAGIC + secrets.token_bytes(TOKEN.stop - TOKEN.start))
        if last := self._pages.get(self._size_on_disk // PAGE):
            # This page straddles the old end, so it must also carry the start of the tail.
            used = self._size_on_disk % PAGE
            last[used:] = self._tail[: PAGE - used].ljust(PAGE - used, b"\0")
        draft = beside(self.path, "journal-draft")
        with self.path.open("r+b", buffering=0) as file:
            try:
                _write_at(file, self._size_on_disk, self._tail)
                file.truncate(max(self._size, self._size_on_disk))
                os.fsync(file.fileno())
                if self._pages:
                    self._write_journal(draft, previous)
            except OSError:
                draft.unlink(missing_ok=True)
                file.truncate(self._size_on_disk)
                raise
        if self._pages:
            replace_durably(draft, beside(self.path, "journal"))
            self._overwrite_pages()

    def recover(self) -> None:
        """Finish a commit that was cut short. The caller holds the lock."""
        if self._pages:
            self._overwrite_pages()
        self._drop_journal()
        beside(self.path, "journal-draft").unlink(missing_ok=True)

    def _drop_journal(self) -> None:
        # One that has to stay does no harm: it says what the file already holds.
        with suppress(PermissionError):
            patiently(lambda: beside(self.path, "journal").unlink(missing_ok=True))

    def _part_on_disk(self, length: int) -> int:
        return min(length, max(self._size_on_disk - self._position, 0))

    def _write_journal(self, draft: Path, previous: bytes) -> None:
        with draft.open("wb") as journal:
            np.savez(
                journal,
                previous=np.frombuffer(previous, np.uint8),
                size=self._size,
                numbers=list(self._pages),
                pages=np.frombuffer(b"".join(self._pages.values()), np.uint8).reshape(-1, PAGE),
            )
            journal.flush()
            os.fsync(journal.fileno())

    def _read_journal(self) -> None:
        try:
            file = patiently(lambda: beside(self.path, "journal").open("rb"))
            with file, np.load(file, allow_pickle=False) as journal:
                numbers, size = journal["numbers"].tolist(), int(journal["size"])
                pages = dict(zip(numbers, map(bytearray, journal["pages"]), strict=True))
                tokens = (journal["previous"].tobytes(), bytes(pages[0][TOKEN]))
        except FileNotFoundError:
            return
        # A journal may outlive its file: the cache can be swapped for a backup.
        if self.token in tokens and self._size_on_disk >= size:
            self._pages, self._size = pages, size

    def _overwrite_pages(self) -> None:
        with self.path.open("r+b", buffering=0) as file:
            for number in sorted(self._pages):
                start = number * PAGE
                _write_at(file, start, self._pages[number][: max(self._size - start, 0)])
            file.truncate(self._size)
            os.fsync(file.fileno())
        self._drop_journal()


def _write_at(file: IO[bytes], offset: int, data: bytearray) -> None:
    file.seek(offset)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _page_spans(start: int, length: int) -> list[tuple[int, slice, slice]]:
    """Cut a range of bytes into each page's number, its part of the page and of the range."""
    spans = []
    for number in range(start // PAGE, -(-(start + length) // PAGE) if length else 0):
        low, high = max(start, number * PAGE), min(start + length, (number + 1) * PAGE)
        in_page = slice(low - number * PAGE, high - number * PAGE)
        spans.append((number, in_page, slice(low - start, high - start)))
    return spans
