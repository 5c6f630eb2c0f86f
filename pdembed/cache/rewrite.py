"""Writing a cache anew, with only some rows and all that belongs to them."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from pdembed.cache import access
from pdembed.cache.contents import Contents
from pdembed.cache.measures import read_all_measures, write_measures
from pdembed.cache.store import (
    CHUNK_ROWS,
    layers_in,
    matrix_names,
    read_rows,
    require_matrix,
    write_matrix,
)
from pdembed.cache.writer import Writer
from pdembed.embeddings.copies import linked_ids
from pdembed.embeddings.vectors import PRINT
from pdembed.errors import CacheError

_ROWS_AT_ONCE = 4096


def write_anew(
    path: Path, parts: Sequence[Contents], rows: pd.DataFrame, twins: pd.DataFrame
) -> None:
    """Replace a cache by one with these rows, their vectors, copies and measures, and no others.

    Vectors are numbered through all the parts. Each of ``twins`` pairs a ``kept`` vector with
    an ``other`` of the same clip, whose further layers, or more exact ones, it takes over.
    """
    backbone = parts[0].backbone
    assert backbone is not None
    tables = (own.vectors.assign(_part=n, _row=own.vectors.index) for n, own in enumerate(parts))
    every = pd.concat(tables, ignore_index=True)
    wanted = np.unique(rows["_vector"].to_numpy(np.int64))
    copies = every[every["copy_of"].isin(every["key"].iloc[wanted].astype(str))]
    copies = copies.sort_values("layers", kind="stable").drop_duplicates("key", keep="last")
    vectors, n_whole = _in_whole_chunks_first(every.iloc[np.union1d(wanted, copies.index)])
    place = pd.Series(np.arange(len(vectors)), vectors.index)
    patches = _patches(vectors, every, twins, place)
    skipped = pd.concat([part.skipped for part in parts])
    skipped = skipped.drop_duplicates(["corpus", "speaker", "path"])
    corpora = {*rows["corpus"], *skipped["corpus"]} if len(rows) else set()
    recipes = {name: own for part in parts for name, own in part.recipes.items() if name in corpora}
    with access.replacement(path) as draft:
        if not len(rows):
            return
        # Nobody reads a draft, and a crash only leaves it behind, so it needs no journal.
        with (
            access.writing(path),
            h5py.File(draft, "r+", libver=access.LIBVER, locking=False) as file,
        ):
            _copy_matrices(file, parts, vectors, n_whole, patches)
            if len(parts) > 1 and PRINT in file:
                ids = np.asarray(vectors["recording_id"].fillna(vectors["audio_id"]), object)
                ids = linked_ids(ids, file[PRINT][()], (vectors["_part"] > 0).to_numpy())
                vectors["recording_id"] = (
                    vectors["recording_id"]
                    .astype(object)
                    .mask(vectors["recording_id"].notna(), ids)
                )
            for part in parts:
                for name, table in read_all_measures(part.path).items():
                    write_measures(file, name, table[table.index.isin(vectors["key"])])
            writer = Writer(draft, backbone, recipes)
            rows = rows.assign(_vector=place.loc[rows["_vector"]].to_numpy(), _position=-1)
            writer.write(file, rows, vectors.drop(columns=["_part", "_row"]))
            writer.write_corpora(file, skipped)
        with access.writing(path), draft.open("r+b") as written:
            os.fsync(written.fileno())


def _in_whole_chunks_first(vectors: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Put first the vectors whose chunks survive whole, since those are copied without decoding."""
    chunks = vectors.groupby([vectors["_part"], vectors["_row"] // CHUNK_ROWS])["_row"]
    whole = (chunks.transform("size") == CHUNK_ROWS).to_numpy()
    return vectors.iloc[np.argsort(~whole, kind="stable")].copy(), int(whole.sum())


def _patches(
    vectors: pd.DataFrame, every: pd.DataFrame, twins: pd.DataFrame, place: pd.Series
) -> pd.DataFrame:
    """List the layers that each vector takes from a twin, and note them in ``vectors``."""
    layers, exact = (
        vectors["layers"].to_numpy(copy=True),
        (vectors["precision"] == "float32").to_numpy(),
    )
    exact_layers = np.where(exact, layers, 0)
    precision = vectors["precision"].to_numpy(object, copy=True)
    others = every.iloc[twins["other"]].assign(_place=place.reindex(twins["kept"]).to_numpy())
    others = others.dropna(subset="_place").astype({"_place": int})
    taken = []
    for at, theirs, kind in others[["_place", "layers", "precision"]].to_numpy().tolist():
        taken.append(theirs & ~int((exact_layers if kind == "float32" else layers)[at]))
        layers[at] |= theirs
        exact_layers[at] |= theirs if kind == "float32" else 0
        precision[at] = kind if taken[-1] and kind != "float32" else precision[at]
    precision[exact_layers == layers] = "float32"
    vectors["layers"], vectors["precision"] = layers, precision
    return others.assign(layers=np.array(taken, np.int64)).query("layers != 0")


def _copy_matrices(
    file: h5py.File,
    parts: Sequence[Contents],
    vectors: pd.DataFrame,
    n_whole: int,
    patches: pd.DataFrame,
) -> None:
    placed = vectors.assign(_place=np.arange(len(vectors)))
    for table, raw in ((placed[:n_whole], True), (placed[n_whole:], False), (patches, False)):
        for number, own in table.groupby("_part"):
            for start in range(0, len(own), _ROWS_AT_ONCE):
                some = own[start : start + _ROWS_AT_ONCE]
                bits = np.bitwise_or.reduce(some["layers"].to_numpy())
                for name in sorted(matrix_names(bits) | {PRINT}):
                    rows = _holding(some, name) if table is patches else some
                    reader = partial(_read, name=name, vectors=rows, raw=raw)
                    if len(rows) and (found := access.read(parts[int(str(number))].path, reader)):
                        _write(file, name, rows["_place"].to_numpy(), *found, len(vectors))


def _holding(vectors: pd.DataFrame, name: str) -> pd.DataFrame:
    layer = name.partition("/")[2]
    return vectors[[bool(layer) and int(layer) in layers_in(own) for own in vectors["layers"]]]


Chunks = list[tuple[int, bytes] | None]


def _read(
    file: h5py.File, name: str, vectors: pd.DataFrame, raw: bool
) -> tuple[np.ndarray, Chunks | None] | None:
    """Return rows of a matrix; or none of its rows, and the chunks that hold them."""
    rows, keys = vectors["_row"].to_numpy(), file["vectors/key"]
    if rows.max() >= len(keys) or (read_rows(keys, rows) != vectors["key"]).any():
        raise CacheError("A cache was rewritten while it was being merged. Merge again.")
    if name not in file:
        return None
    matrix = file[name]
    if not (raw and matrix.chunks == (CHUNK_ROWS, matrix.shape[1]) and matrix.fletcher32):
        return read_rows(matrix, rows), None

    def chunk(row: int) -> tuple[int, bytes] | None:
        try:
            return matrix.id.read_direct_chunk((row, 0)) if row < len(matrix) else None
        except RuntimeError:
            if matrix.id.get_chunk_info_by_coord((row, 0)).size:
                raise
            return None  # It was never written.

    return matrix[:0], list(map(chunk, rows[::CHUNK_ROWS].tolist()))


def _write(
    file: h5py.File,
    name: str,
    places: np.ndarray,
    values: np.ndarray,
    chunks: Chunks | None,
    length: int,
) -> None:
    matrix = require_matrix(file, name, values, length)
    if chunks is None:
        write_matrix(file, name, places, values)
    for row, chunk in zip(places[::CHUNK_ROWS].tolist(), chunks or (), strict=False):
        if chunk:
            matrix.id.write_direct_chunk((row, 0), chunk[1], chunk[0])
