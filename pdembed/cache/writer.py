"""Storing rows and vectors, and the rule that one recording belongs to one corpus."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from pdembed import __version__
from pdembed.audio.recipe import ClipRecipe
from pdembed.backbone.identity import BackboneIdentity
from pdembed.cache import access
from pdembed.cache.columns import RawTable, hdf5_name, table_length, write_rows
from pdembed.cache.store import write_matrix
from pdembed.errors import CacheError, listing


@dataclass(frozen=True)
class Writer:
    """Writes to a cache whose lock the caller holds. Each call is one atomic commit."""

    path: Path
    backbone: BackboneIdentity
    recipes: Mapping[str, ClipRecipe]

    def store(
        self,
        rows: pd.DataFrame | None,
        vectors: pd.DataFrame | None = None,
        matrices: Mapping[str, np.ndarray] | None = None,
        places: np.ndarray | None = None,
    ) -> None:
        """Commit what `write` writes."""
        write = partial(self.write, rows=rows, vectors=vectors, matrices=matrices, places=places)
        if access.exists(self.path):
            access.change(self.path, write)
        else:
            with access.replacement(self.path) as draft:
                access.change(draft, write)

    def write(
        self,
        file: h5py.File,
        rows: pd.DataFrame | None,
        vectors: pd.DataFrame | None = None,
        matrices: Mapping[str, np.ndarray] | None = None,
        places: np.ndarray | None = None,
    ) -> bool:
        """Put each row at its ``_position`` in its corpus, or last for -1.

        Vectors are appended or, given their ``places``, amended. The matrices line up with the
        first of them.
        """
        changed = False
        if vectors is not None:
            if "backbone" not in file:
                file.create_group("backbone").attrs.update(asdict(self.backbone))
                file.create_group("vectors", track_order=True)
                file.attrs["created_by"] = f"pdembed {__version__}"
            at = (
                table_length(file["vectors"]) + np.arange(len(vectors))
                if places is None
                else places
            )
            for name, values in (matrices or {}).items():
                write_matrix(file, name, at[: len(values)], values)
            changed = write_rows(file["vectors"], vectors, places)
        for corpus, own in () if rows is None else rows.groupby("corpus", sort=False):
            table = self._corpus_group(file, str(corpus))["rows"]
            positions = own["_position"].to_numpy()
            own = own.drop(columns=["corpus", "_position", "_sound"], errors="ignore")
            changed |= write_rows(table, own, positions)
        return changed

    def store_corpora(self, skipped: pd.DataFrame) -> None:
        """Commit what `write_corpora` writes."""
        access.change(self.path, partial(self.write_corpora, skipped=skipped))

    def write_corpora(self, file: h5py.File, skipped: pd.DataFrame) -> bool:
        """Replace the skipped files and the recipes (whose cap may change) of its corpora."""
        changed = False
        for corpus, recipe in self.recipes.items():
            own = skipped[skipped["corpus"] == corpus].drop(columns="corpus")
            group = self._corpus_group(file, corpus)
            if ClipRecipe.from_dict(json.loads(group.attrs["recipe"])) != recipe:
                group.attrs["recipe"], changed = self._recipe_text(corpus), True
            stored = RawTable(group["skipped"]).decode().reindex(columns=own.columns)
            if _as_set(stored) != _as_set(own):
                del group["skipped"]
                write_rows(group.create_group("skipped", track_order=True), own)
                changed = True
        return changed

    def _recipe_text(self, corpus: str) -> str:
        return json.dumps(self.recipes[corpus].to_dict())

    def _corpus_group(self, file: h5py.File, corpus: str) -> h5py.Group:
        group = file["corpora"].require_group(hdf5_name(corpus))
        if "rows" not in group:
            group.attrs["recipe"] = self._recipe_text(corpus)
            for table in ("rows", "skipped"):
                group.create_group(table, track_order=True)
        return group


def _as_set(table: pd.DataFrame) -> set[tuple[object, ...]]:
    return set(table.astype(object).where(table.notna(), None).itertuples(index=False, name=None))


class AudioOwners:
    """Remembers the corpus of each recording, so that nobody is counted in two corpora."""

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}

    def claim(self, rows: pd.DataFrame, identities: pd.Series) -> None:
        """Record these rows' corpora under the hashes of their files or of their sound."""
        corpora = rows["corpus"].tolist()
        owners = list(map(self._owners.setdefault, identities.tolist(), corpora))
        if owners == corpora:
            return
        clashes = rows.assign(owner=owners).query("owner != corpus")
        corpus, owner = clashes.iloc[0][["corpus", "owner"]]
        paths = clashes.loc[(clashes["corpus"] == corpus) & (clashes["owner"] == owner), "path"]
        raise CacheError(
            f"Recordings of the corpus {corpus!r} already belong to the corpus {owner!r}: "
            f"{listing(paths, 3)}. The same people in two corpora would leak between them. "
            f"If these are one corpus, pass corpus={owner!r}, or first rename the stored one with "
            f"pdembed.rename_corpus(cache, {owner!r}, {corpus!r}). If not, drop these files."
        )
