"""`Workspace`: what many fits on overlapping rows have in common, worked out once."""

from collections.abc import Callable, Hashable
from typing import Any


class Workspace:
    """Remembers results by key, and forgets first the one that was used longest ago."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._kept: dict[Hashable, tuple[Any, int]] = {}
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, (self._most_bytes,)  # Another process starts with an empty one.

    def get[Value](self, key: Hashable, make: Callable[[], Value], n_bytes: int) -> Value:
        if key in self._kept:
            self._kept[key] = self._kept.pop(key)
        else:
            self._kept[key] = make(), n_bytes
            self._bytes += n_bytes
            while self._bytes > self._most_bytes and len(self._kept) > 1:
                self._bytes -= self._kept.pop(next(iter(self._kept)))[1]
        return self._kept[key][0]
