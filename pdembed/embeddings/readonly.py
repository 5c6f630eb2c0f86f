"""A table that cannot be changed in place, so that its rows stay with their vectors."""

from typing import Any, NoReturn

import pandas as pd

from pdembed.errors import PdembedError


def refuse_edit(*args: Any, **kwargs: Any) -> NoReturn:
    raise PdembedError(
        "Embeddings and their .meta cannot be changed in place, because rows would part from their "
        "vectors. Make new ones with data.assign(...), data.join(table), data[mask] or, to sort, "
        "data[data.meta.sort_values('age').index]. data.meta.copy() is an ordinary table."
    )


class _ReadOnlyIndexer:
    def __init__(self, indexer: Any) -> None:
        self._indexer = indexer

    def __getitem__(self, key: Any) -> Any:
        return self._indexer[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._indexer, name)

    def __call__(self, *args: Any, **kwargs: Any) -> "_ReadOnlyIndexer":
        return _ReadOnlyIndexer(self._indexer(*args, **kwargs))

    __setitem__ = refuse_edit


def _read_only(name: str) -> Any:
    return property(lambda self: _ReadOnlyIndexer(getattr(pd.DataFrame, name).fget(self)))


class ReadOnlyTable(pd.DataFrame):
    """All that is derived from it, a copy included, is an ordinary DataFrame."""

    loc, iloc, at, iat = map(_read_only, ("loc", "iloc", "at", "iat"))
    __setitem__ = __delitem__ = insert = isetitem = _update_inplace = refuse_edit  # type: ignore[misc]

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return pd.DataFrame

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            refuse_edit()
        super().__setattr__(name, value)
