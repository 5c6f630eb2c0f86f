"""The errors that a user's input can cause, and the wording they share."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class PdembedError(ValueError):
    """Root of every error that a user's input can cause.

    It is a ``ValueError``, which is what scikit-learn expects of bad input.
    """


class CacheError(PdembedError):
    """A cache cannot be read or written, or does not accept what it was given."""


class LeakError(PdembedError):
    """A speaker would be both learned from and scored."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """Join values for a message, naming only the first few."""
    texts = [str(value) for value in values]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def import_extra(module: str, extra: str, purpose: str, package: str = "") -> ModuleType:
    """Import an optional dependency, or say in one line how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise PdembedError(
            f"{purpose} needs the '{extra}' extra: run pip install \".[{extra}]\" in pdembed's "
            f"repository, or pip install {package or module.partition('.')[0]}."
        ) from error
