"""Writing a file so that nobody meets half of it."""

import uuid
from collections.abc import Iterator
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


def unwritable(path: Path, error: OSError, remedy: str) -> PdembedError:
    return PdembedError(f"{path} cannot be written: {error.strerror}. {remedy}")
