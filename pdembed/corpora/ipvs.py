"""IPVS."""

from collections.abc import Sequence


def locate(paths: Sequence[str]) -> list[str]:
    """Return the real file of each table path."""
    return list(paths)
