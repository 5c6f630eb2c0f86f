"""Degraded copies of stored clips: embedded once, and kept with their originals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pdembed.audio.conditions import Condition
from pdembed.backbone.checkpoint import checkpoint_of
from pdembed.cache import access
from pdembed.cache.contents import Contents
from pdembed.cache.store import CacheStore, copy_keys, find_keys, layer_bits, layers_in
from pdembed.cache.writer import Writer
from pdembed.embeddings import Embeddings
from pdembed.embeddings.vectors import Vectors
from pdembed.errors import CacheError, PdembedError, listing
from pdembed.extraction.engine import Engine, commit_as_they_come, on_threads
from pdembed.extraction.jobs import Batch, requests_for, verify

GONE = "Run extract on the corpus where it lies now."


@dataclass(frozen=True)
class Stored:
    """Some rows of an `Embeddings`, with the cache that holds them and their keys there."""

    store: CacheStore
    rows: np.ndarray
    keys: np.ndarray


def stored_parts(data: Embeddings, purpose: str) -> list[Stored]:
    """Split the rows by the cache that they came from."""
    vectors, parts = data.embedded or data.vectors, []
    for store, own in vectors.parts():
        if not isinstance(store, CacheStore):
            raise PdembedError(
                f"{purpose} needs the recordings, but these rows were wrapped from arrays. Use "
                "Embeddings from extract or load."
            )
        parts.append(Stored(store, np.flatnonzero(own), store.keys[vectors.rows[own]]))
    return parts


def with_copies(
    data: Embeddings, conditions: Sequence[Condition], layers: Sequence[int], **options: Any
) -> Embeddings:
    """Embed the copies that the caches lack, and return the same rows, which can now reach them.

    ``options`` are `Engine`'s.
    """
    parts = stored_parts(data, "Degrading the audio")
    if data.backbone is None:
        raise PdembedError(
            "Degraded copies are embedded by the backbone, so they need its vectors."
        )
    engine = Engine(partial(checkpoint_of, data.backbone), **options)
    stores: list[CacheStore] = []
    store_of, rows = np.zeros((2, len(data)), np.intp)
    for part in parts:
        contents = Contents.read(part.store.path)
        if len(_lacking(contents, part, conditions, layer_bits(layers))):
            with access.locked(part.store.path):
                _embed(data, part, conditions, layer_bits(layers), engine)
            contents = Contents.read(part.store.path)
        needed = layer_bits(data.layers)
        suits = contents.vectors["layers"].to_numpy() & needed == needed
        store_of[part.rows] = len(stores)
        rows[part.rows] = find_keys(contents.vectors["key"].to_numpy(), suits, part.keys)
        stores.append(contents.store())
    return data.over(Vectors(tuple(stores), store_of, rows))


def _lacking(
    contents: Contents, part: Stored, conditions: Sequence[Condition], layers: int
) -> pd.DataFrame:
    """List each copy that is still to be made: its row, its condition, and both keys."""
    vectors = contents.vectors
    if not np.isin(part.keys, vectors["key"].iloc[contents.rows["_vector"]]).all():
        raise CacheError(f"Some of these clips are no longer in {contents.path}. Load it again.")
    tables = (
        pd.DataFrame({"row": part.rows, "copy_of": part.keys, "number": number}).assign(
            key=copy_keys(part.keys, condition.key)
        )
        for number, condition in enumerate(conditions)
    )
    wanted = pd.concat(tables).drop_duplicates("key").sort_values("row", kind="stable")
    done = (vectors["layers"].to_numpy() & layers == layers) | vectors["reason"].notna().to_numpy()
    return wanted[~wanted["key"].isin(vectors["key"][done])].reset_index(drop=True)


def _embed(
    data: Embeddings, part: Stored, conditions: Sequence[Condition], layers: int, engine: Engine
) -> None:
    contents = Contents.read(part.store.path)
    access.require_writable(contents.path)
    if (lacking := _lacking(contents, part, conditions, layers)).empty:
        return
    had = contents.vectors.loc[contents.vectors["key"].isin(lacking["key"]), "layers"].to_numpy()
    layers = int(np.bitwise_or.reduce(had, initial=layers))
    originals = requests_for(data.meta.iloc[lacking["row"].unique()], data.recipes)
    require_audio(data, originals)
    numbers = lacking.groupby("row").indices
    requests = [
        replace(request, row=int(n), condition=conditions[lacking["number"].iat[int(n)]])
        for request in originals
        for n in numbers[request.row]
    ]
    assert contents.backbone is not None
    writer = Writer(contents.path, contents.backbone, {})

    def commit(batch: Batch) -> None:
        # A copy that gives no clip is stored with its reason, so that it is not tried again.
        unusable = [{"reason": reason, "layers": 0} for reason in batch.reasons.values()]
        made = [{"precision": facts["precision"], "layers": layers} for facts in batch.facts]
        if made or unusable:
            own = lacking.iloc[[*batch.rows, *batch.reasons]]
            vectors = pd.DataFrame(made + unusable).assign(
                key=own["key"].to_numpy(),
                copy_of=own["copy_of"].astype(str).to_numpy(),
                source_rate=0,  # A gap would turn the originals' whole numbers into floats.
            )
            writer.store(None, vectors, batch.matrices)

    commit_as_they_come(engine.embed(requests, layers_in(layers)), commit, lambda batch: None)


def require_audio(data: Embeddings, requests: Sequence[Any]) -> None:
    """Refuse rows whose recordings have gone or changed since they were embedded."""
    check = partial(verify, audio_ids=data.meta["audio_id"].tolist())
    if wrong := [found for own in on_threads(check, requests) for found in own]:
        causes = (f"{data.meta['path'].iat[row]}: {why}" for row, why in wrong)
        raise PdembedError(f"{listing(causes, 3)}. {GONE}")
