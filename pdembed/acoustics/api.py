"""`acoustic_features`: measures in, and out of, the cache."""

import time
from functools import partial

import numpy as np
import pandas as pd

from pdembed.acoustics.sets import SETS, measured
from pdembed.cache import access
from pdembed.cache.contents import Contents
from pdembed.cache.measures import read_all_measures, write_measures
from pdembed.cache.store import CacheStore
from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError
from pdembed.extraction.copies import GONE, Stored, stored_parts
from pdembed.extraction.engine import COMMIT_SECONDS
from pdembed.extraction.jobs import requests_for
from pdembed.options import check_choice, check_n_jobs


def acoustic_features(
    data: Embeddings, features: str = "praat", *, n_jobs: int | None = -1, progress: bool = True
) -> Embeddings:
    """Measure each recording as a phonetician would, and return the same rows with those features.

    The measures are stored in the cache, so they are taken once. A vowel is measured on its clip,
    and speech from its first word to its last, for at most two minutes. A measure that cannot be
    taken is NaN.

    Parameters
    ----------
    data : Embeddings
        From `extract` or `load`.
    features : {"praat", "egemaps"}
        Eleven clinical measures from Praat, or the 88 of eGeMAPS from openSMILE. Each needs the
        extra of its name.
    n_jobs : int
        Processes; by default, one for each core.
    progress : bool

    Returns
    -------
    Embeddings
        With ``.feature_names``. Every head and study takes them.

    Raises
    ------
    PdembedError
        If a recording that is still to be measured has gone or changed.
    """
    check_choice("features", features, SETS)
    check_n_jobs(n_jobs)
    if not isinstance(data, Embeddings) or not len(data):
        raise PdembedError("acoustic_features takes clips: pass what extract or load returns.")
    tables = [
        _complete(data, part, features, n_jobs, progress).reindex(part.keys).set_axis(part.rows)
        for part in stored_parts(data, "Measuring the voice")
    ]
    return data.with_features(pd.concat(tables))


def stored_features(data: Embeddings) -> dict[str, Embeddings]:
    """Return the rows with each set of measures that their caches hold for all of them."""
    if data.backbone is None or not all(isinstance(own, CacheStore) for own in data.vectors.stores):
        return {}
    parts = [(part, read_all_measures(part.store.path)) for part in stored_parts(data, "")]
    return {
        name: data.with_features(
            pd.concat([sets[name].reindex(part.keys).set_axis(part.rows) for part, sets in parts])
        )
        for name in SETS
        if all(name in sets and np.isin(part.keys, sets[name].index).all() for part, sets in parts)
    }


def _complete(
    data: Embeddings, part: Stored, name: str, n_jobs: int | None, progress: bool
) -> pd.DataFrame:
    """Return a cache's measures by key, having taken and stored those that the rows lack."""
    path, key_of = part.store.path, dict(zip(part.rows.tolist(), part.keys.tolist(), strict=True))
    stored = read_all_measures(path).get(name, pd.DataFrame())
    lacking = part.rows[~np.isin(part.keys, stored.index) & ~pd.Index(part.keys).duplicated()]
    if not len(lacking):
        return stored
    new: dict[int, dict[str, float]] = {}
    committed = time.monotonic()
    try:
        for results in measured(
            requests_for(data.meta.iloc[lacking], data.recipes), name, n_jobs, progress
        ):
            for row, facts, values in results:
                if isinstance(facts, str) or facts["audio_id"] != data.meta["audio_id"].iat[row]:
                    why = facts if isinstance(facts, str) else "changed since it was embedded"
                    raise PdembedError(f"{data.meta['path'].iat[row]}: {why}. {GONE}")
                new[key_of[row]] = values
            if time.monotonic() - committed > 6 * COMMIT_SECONDS:
                _store(part, name, new)
                committed = time.monotonic()
    finally:
        _store(part, name, new)
    taken = pd.DataFrame.from_dict(new, orient="index", dtype=float)
    return pd.concat([stored, taken]) if len(stored) else taken


def _store(part: Stored, name: str, measures: dict[int, dict[str, float]]) -> None:
    path = part.store.path
    if measures and access.is_writable(path):
        with access.locked(path):
            table = pd.DataFrame.from_dict(measures, orient="index", dtype=float)
            # A speaker who was removed in the meantime must stay removed.
            table = table[table.index.isin(Contents.read(path).vectors["key"])]
            access.change(path, partial(write_measures, name=name, table=table))
