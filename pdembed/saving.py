"""Writing a file so that nobody meets half of it."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pdembed.errors import PdembedError


@contextmanager
def replacing(path: Path, remedy: str) -> Iterator[BinaryIO]:
    """Give a file to write, which takes the place of ``path`` only once it is whole."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error, remedy) from error


def require_replaceable(
    path: Path, kind: str, is_ours: Callable[[bytes], bool], inputs: Iterable[object] = ()
) -> None:
    """Refuse to write over an input, or over a file whose first bytes are not of this kind."""
    if not os.path.lexists(path):
        return
    try:
        if any(
            isinstance(own, str | os.PathLike) and Path(own).exists() and path.samefile(own)
            for own in inputs
        ):
            raise PdembedError(f"{path} is one of the inputs, so it was kept. Choose another name.")
        if path.is_file():
            with path.open("rb") as file:
                if not (start := file.read(4096)) or is_ours(start):
                    return
    except OSError as error:
        raise unwritable(path, error, "Choose another name.") from error
    raise PdembedError(f"{path} exists and is not {kind}, so it was kept. Choose another name.")


def unwritable(path: Path, error: OSError, remedy: str) -> PdembedError:
    return PdembedError(f"{path} cannot be written: {error.strerror}. {remedy}")
