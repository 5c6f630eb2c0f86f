"""Bringing a locked cache up to date with one table of recordings."""

import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import ClipRecipe
from pdembed.backbone.identity import BackboneIdentity
from pdembed.cache import access
from pdembed.cache.contents import FILE_COLUMNS, VECTOR_FACTS, Contents
from pdembed.cache.store import find_keys, layer_bits, layers_in
from pdembed.cache.writer import AudioOwners, Writer
from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import hash_rows
from pdembed.embeddings.tables import SKIPPED_COLUMNS
from pdembed.errors import CacheError, PdembedError, listing
from pdembed.extraction import files, matching
from pdembed.extraction.engine import Engine
from pdembed.extraction.jobs import Batch, requests_for

# What a killed run can lose, and what a fast one holds in memory.
COMMIT_SECONDS = 5.0
COMMIT_CLIPS = 1024


class Update:
    """One run of `extract`."""

    def __init__(
        self,
        table: pd.DataFrame,
        recipes: dict[str, ClipRecipe],
        contents: Contents,
        backbone: BackboneIdentity,
        layers: list[int],
        engine: Engine,
    ) -> None:
        self._table = table.assign(_file_hash="", _file_stamp=0)
        self._recipes, self._contents, self._engine = recipes, contents, engine
        self._layers = layer_bits(layers)
        self._writer = Writer(contents.path, backbone, recipes)
        contents.backbone, contents.recipes = backbone, contents.recipes | recipes
        self._stored = contents.rows[contents.rows["corpus"].isin(recipes)].reset_index(drop=True)
        self._stored["_position"] = self._stored.groupby("corpus").cumcount()
        self._matches = np.full(len(table), -1)
        self._vector = np.full(len(table), -1)
        self._reasons: dict[int, str] = {}
        self._new_vectors: list[pd.DataFrame] = []
        self._n_vectors = self._n_vectors_before = len(contents.vectors)
        self._owners = AudioOwners()
        self._owners.claim(contents.rows, contents.rows["_file_hash"])
        self._owners.claim(contents.rows, contents.audio_ids())

    def run(self) -> Embeddings:
        """Embed and store what is lacking, and return the table's usable rows."""
        within_cap = self._cap()
        # A second round replaces the files that the first had to skip, and so on.
        while len(rows := np.flatnonzero(within_cap() & (self._vector < 0))):
            self._take(rows)
        skipped = self._table.loc[sorted(self._reasons)]
        skipped = skipped.assign(reason=[self._reasons[row] for row in skipped.index])
        usable = self._vector >= 0
        if not usable.any():
            causes = listing(skipped["path"] + ": " + skipped["reason"], 3)
            raise PdembedError(f"None of the {len(skipped):,} files is usable. {causes}.")
        self._store_rows_without_a_clip()
        self._store_skipped(skipped[list(SKIPPED_COLUMNS)])
        vectors = [table for table in (self._contents.vectors, *self._new_vectors) if len(table)]
        self._contents.vectors = pd.concat(vectors, ignore_index=True)
        return self._contents.embeddings(self._table.assign(_vector=self._vector)[usable], skipped)

    def outcome(self) -> str:
        """Say in a line what became of the table's files."""
        labels = self._table["label"].iloc[list(self._reasons)]
        by_class = {"patients'": labels == 1, "controls'": labels == 0, "unlabelled": labels.isna()}
        classes = ", ".join(f"{own.sum():,} {name}" for name, own in by_class.items() if own.any())
        embedded = (self._vector >= self._n_vectors_before).sum()
        counts = {
            "embedded": embedded,
            "already in the cache": (self._vector >= 0).sum() - embedded,
            f"skipped ({classes})": len(labels),
            "past their speaker's cap on clips": (self._vector < 0).sum() - len(labels),
        }
        parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        return f"{len(self._table):,} files: {parts}."

    def _cap(self) -> Callable[[], np.ndarray]:
        """Make the function that marks each group's first rows that have not been skipped."""
        order = corpora.cap_order(self._table, self._recipes).sort_values(["group", "rank"])
        caps = {corpus: recipe.max_clips or np.inf for corpus, recipe in self._recipes.items()}
        cap = self._table["corpus"].map(caps).to_numpy(float)

        def within_cap() -> np.ndarray:
            place = order.drop(index=list(self._reasons)).groupby("group").cumcount()
            return place.reindex(self._table.index).to_numpy(float) < cap

        return within_cap

    def _take(self, rows: np.ndarray) -> None:
        table, vectors = self._table, self._contents.vectors
        prints = files.fingerprints(table.iloc[rows], self._stored)
        for column in FILE_COLUMNS:
            table.loc[rows, column] = prints[column]
        # A vector is never stored without the hash of its file, even if that has just arrived.
        unread = (prints["_file_hash"] == "").to_numpy()
        for request in requests_for(table.iloc[rows[unread]], self._recipes):
            reason = request.cut()
            self._reasons[request.row] = reason if isinstance(reason, str) else "still being copied"
        if not len(rows := rows[~unread]):
            return
        self._refuse_files_of_other_corpora(table.iloc[rows])
        self._matches = matching.match_rows(table, self._stored, self._matches)
        corrected = matching.corrected_rows(table, self._stored, self._matches)

        keys = pd.Series(files.vector_keys(table.iloc[rows], self._recipes), index=rows)
        suits = vectors["layers"].to_numpy() & self._layers == self._layers
        if self._engine.precision == "float32":
            suits &= (vectors["precision"] == "float32").to_numpy()
        self._vector[rows] = find_keys(vectors["key"].to_numpy(), suits, keys.to_numpy())
        self._store_rows(rows[self._vector[rows] >= 0])
        if len(corrected):
            self._writer.store(corrected)
        if len(lacking := keys[self._vector[rows] < 0]):
            # A vector that replaces another keeps all of its layers.
            had = vectors.loc[vectors["key"].isin(lacking), "layers"].to_numpy()
            self._embed(lacking, int(np.bitwise_or.reduce(had, initial=self._layers)))

    def _refuse_files_of_other_corpora(self, rows: pd.DataFrame) -> None:
        # Two corpora may well hold the same empty file.
        twice = rows[rows.groupby("_file_hash")["corpus"].transform("nunique") > 1]
        requests = requests_for(twice, self._recipes)
        unusable = [request.row for request in requests if isinstance(request.cut(), str)]
        rows = rows.drop(index=unusable)
        self._owners.claim(rows, rows["_file_hash"])

    def _embed(self, keys: pd.Series, layers: int) -> None:
        waiting: list[Batch] = []
        committed = time.monotonic()
        requests = requests_for(self._table.loc[keys.index], self._recipes)
        batches = self._engine.embed(requests, layers_in(layers))
        try:
            with closing(batches):
                for batch in batches:
                    self._reasons |= batch.reasons
                    if len(batch.reasons) < len(keys):
                        access.require_writable(self._contents.path)
                    audio = pd.Series([facts["audio_id"] for facts in batch.facts])
                    self._owners.claim(self._table.iloc[batch.rows], audio)
                    waiting.append(batch)
                    due = time.monotonic() - committed >= COMMIT_SECONDS
                    if due or sum(len(each.rows) for each in waiting) >= COMMIT_CLIPS:
                        ready, waiting, committed = waiting, [], time.monotonic()
                        self._commit(Batch.joined(ready), keys, layers)
        except CacheError:
            raise
        except BaseException:
            self._commit(Batch.joined(waiting), keys, layers)
            raise
        self._commit(Batch.joined(waiting), keys, layers)

    def _commit(self, batch: Batch, keys: pd.Series, layers: int) -> None:
        if not batch.rows:
            return
        vectors = pd.DataFrame(batch.facts, columns=list(VECTOR_FACTS))
        vectors = vectors.assign(key=keys.loc[batch.rows].to_numpy(), layers=layers)
        self._vector[batch.rows] = self._n_vectors + np.arange(len(vectors))
        self._writer.store(self._rows_to_store(np.array(batch.rows)), vectors, batch.matrices)
        self._new_vectors.append(vectors)
        self._n_vectors += len(vectors)

    def _rows_to_store(self, rows: np.ndarray) -> pd.DataFrame:
        positions = self._stored["_position"].reindex(self._matches[rows], fill_value=-1)
        return self._table.iloc[rows].assign(
            _vector=self._vector[rows], _position=positions.to_numpy()
        )

    def _store_rows(self, rows: np.ndarray) -> None:
        if len(rows):
            table = self._rows_to_store(rows)
            if not access.is_writable(self._contents.path):
                # A read-only copy can still confirm a corpus that lies somewhere else.
                table = table.drop(columns=["path", "_file_stamp"])
            self._writer.store(table)

    def _store_rows_without_a_clip(self) -> None:
        """Pass corrections on to stored rows whose file is now skipped or past the cap."""
        rows = np.flatnonzero((self._vector < 0) & (self._matches >= 0))
        if len(rows):
            of_the_clip = [*FILE_COLUMNS, "_vector", "task"]
            self._writer.store(self._rows_to_store(rows).drop(columns=of_the_clip))

    def _store_skipped(self, skipped: pd.DataFrame) -> None:
        def names(rows: pd.DataFrame) -> np.ndarray:
            named = rows.assign(path=matching.file_names(rows))
            return hash_rows(named, ["corpus", "speaker", "task", "path"])

        if not access.is_writable(self._contents.path):
            return
        earlier = self._contents.skipped
        earlier = earlier[~earlier["path"].isin(self._table["path"])]
        if len(earlier):
            earlier = earlier[~np.isin(names(earlier), names(self._table))]
        self._writer.store_corpora(pd.concat([earlier, skipped]) if len(earlier) else skipped)
