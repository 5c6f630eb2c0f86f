"""Bringing a locked cache up to date with one table of recordings."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import ClipRecipe
from pdembed.backbone.identity import BackboneIdentity
from pdembed.cache import access, reconcile
from pdembed.cache.contents import FILE_COLUMNS, VECTOR_FACTS, Contents
from pdembed.cache.store import find_keys, layer_bits, layers_in
from pdembed.cache.writer import AudioOwners, Writer
from pdembed.corpora.left_out import SKIPPED_COLUMNS
from pdembed.corpora.segments import PART_COLUMNS
from pdembed.corpora.table import UNNAMED_TASK
from pdembed.embeddings import Embeddings
from pdembed.embeddings.namesakes import refuse_namesakes
from pdembed.embeddings.speakers import hash_rows
from pdembed.embeddings.vectors import PRINT
from pdembed.errors import PdembedError, listing
from pdembed.extraction import files
from pdembed.extraction.engine import Engine, commit_as_they_come, cut_only
from pdembed.extraction.jobs import Batch, requests_for
from pdembed.extraction.tasks import heard_as_vowels

_THE_CUT = ["audio_id", "clip_start", "clip_end", "clip_duration"]


class Update:
    """One run of `extract`.

    Attributes
    ----------
    n_embedded, n_capped : int
        After `run`: the rows that were embedded, and those past their speaker's cap.
    """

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
        self._writable = access.is_writable(contents.path)
        contents.backbone, contents.recipes = backbone, contents.recipes | recipes
        ours = contents.rows["corpus"].isin(recipes)
        self._stored = contents.rows[ours].reset_index(drop=True)
        self._stored["_position"] = self._stored.groupby("corpus").cumcount()
        self._stored["_sound"] = self._stored["_file_hash"]
        refuse_namesakes(pd.concat([contents.rows[~ours], table]), set(recipes))
        self._matches = np.full(len(table), -1)
        self._vector = np.full(len(table), -1)
        self._reasons: dict[int, str] = {}
        self._owners = AudioOwners()
        self._owners.claim(contents.rows, contents.rows["_file_hash"])
        self._owners.claim(contents.rows, contents.audio_ids())
        self.n_embedded = self.n_capped = 0

    def run(self, left_out: pd.DataFrame) -> Embeddings:
        """Embed and store what is lacking, and return the table's usable rows."""
        within_cap = self._cap()
        # Past the cap, a row is not embedded, but may still correct a stored one.
        self._fingerprint(np.flatnonzero(self._table["path"].isin(self._stored["path"])))
        # A second round replaces the files that the first had to skip, and so on.
        while len(rows := np.flatnonzero(within_cap() & (self._vector < 0))):
            self._take(rows)
        skipped = self._table.loc[sorted(self._reasons)]
        skipped = skipped.assign(reason=[self._reasons[row] for row in skipped.index])
        usable = self._vector >= 0
        if not usable.any():
            causes = listing(skipped["path"] + ": " + skipped["reason"], 3)
            raise PdembedError(f"None of the {len(skipped):,} files is usable. {causes}.")
        self.n_capped = int(len(usable) - usable.sum() - len(skipped))
        skipped = skipped[[*SKIPPED_COLUMNS, "_file_hash"]]
        skipped = pd.concat([skipped, left_out], ignore_index=True) if len(left_out) else skipped
        self._contents.link_copies()
        if self._writable:
            self._store_rows_without_a_clip()
            self._store_skipped(skipped)
            if len(places := self._contents.relinked):
                links = self._contents.vectors[["recording_id"]].iloc[places]
                self._writer.store(None, links, places=places)
        return self._contents.embeddings(self._table.assign(_vector=self._vector)[usable], skipped)

    def _cap(self) -> Callable[[], np.ndarray]:
        """Make the function that marks each group's first rows that have not been skipped."""
        order = corpora.cap_order(self._table, self._recipes).sort_values(["group", "rank"])
        caps = {corpus: recipe.max_clips or np.inf for corpus, recipe in self._recipes.items()}
        cap = self._table["corpus"].map(caps).to_numpy(float)

        def within_cap() -> np.ndarray:
            place = order.drop(index=list(self._reasons)).groupby("group").cumcount()
            return place.reindex(self._table.index).to_numpy(float) < cap

        return within_cap

    def _fingerprint(self, rows: np.ndarray) -> None:
        if len(rows := rows[self._table["_file_stamp"].to_numpy()[rows] == 0]):
            prints = files.fingerprints(self._table.iloc[rows], self._stored)
            for column in FILE_COLUMNS:
                self._table.loc[rows, column] = prints[column]

    def _take(self, rows: np.ndarray) -> None:
        table = self._table
        self._fingerprint(rows)
        # A vector is never stored without the hash of its file, even if that has just arrived.
        unread = (table["_file_hash"].iloc[rows] == "").to_numpy()
        why = cut_only(requests_for(table.iloc[rows[unread]], self._recipes)).reasons
        self._reasons |= {row: why.get(row, "still being copied") for row in rows[unread].tolist()}
        if not len(rows := rows[~unread]):
            return
        self._refuse_files_of_other_corpora(table.iloc[rows])
        self._settle_tasks(rows)
        new = table.assign(_sound=table["_file_hash"])
        settled = np.where(self._vector >= 0, self._matches, -1)
        self._matches = reconcile.match_rows(new, self._stored, corrects=True, settled=settled)
        self._reconciled = reconcile.reconcile(new, self._stored, self._matches, corrects=True)
        keys = pd.Series(files.vector_keys(table.iloc[rows], self._recipes), index=rows)
        vectors = self._contents.vectors
        suits = vectors["layers"].to_numpy() & self._layers == self._layers
        if self._engine.precision == "float32":
            suits &= (vectors["precision"] == "float32").to_numpy()
        self._vector[rows] = find_keys(vectors["key"].to_numpy(), suits, keys.to_numpy())
        self._check_format_1(rows[self._vector[rows] >= 0])
        self._store_rows(rows[self._vector[rows] >= 0])
        if len(self._reconciled.others):
            self._writer.store(self._reconciled.others)
        if len(lacking := keys[self._vector[rows] < 0]):
            # A vector that replaces another keeps all of its layers.
            had = vectors.loc[vectors["key"].isin(lacking), "layers"].to_numpy()
            self._embed(lacking, int(np.bitwise_or.reduce(had, initial=self._layers)))

    def _refuse_files_of_other_corpora(self, rows: pd.DataFrame) -> None:
        # Two corpora may well hold the same empty file.
        twice = rows[rows.groupby("_file_hash")["corpus"].transform("nunique") > 1]
        rows = rows.drop(index=list(cut_only(requests_for(twice, self._recipes)).reasons))
        self._owners.claim(rows, rows["_file_hash"])

    def _settle_tasks(self, rows: np.ndarray) -> None:
        """Give a row without a task the one that is stored for its sound, or else listen to it."""
        table, stored = self._table, self._stored
        if (unsaid := table.iloc[rows].query("task == @UNNAMED_TASK")).empty:
            return
        heard = self._contents.vectors["sound"].notna().to_numpy()[stored["_vector"]]
        known = stored[heard | (stored["task"] != UNNAMED_TASK)].drop_duplicates("_file_hash")
        tasks = unsaid["_file_hash"].map(known.set_index("_file_hash")["task"]).astype(object)
        tasks.loc[heard_as_vowels(unsaid[tasks.isna()], self._recipes)] = "vowel"
        table.loc[tasks.dropna().index, "task"] = tasks.dropna()

    def _check_format_1(self, rows: np.ndarray) -> None:
        """Cut again what format 1 stored: add the facts that it lacks, or have it embedded anew."""
        vectors = self._contents.vectors
        rows = rows[vectors["sound"].isna().to_numpy()[self._vector[rows]]]
        if not len(rows) or not self._writable:
            return
        batch = cut_only(requests_for(self._table.iloc[rows], self._recipes))
        facts = pd.DataFrame(
            batch.facts, columns=[n for n in VECTOR_FACTS if n not in ("precision", "recording_id")]
        )
        places = self._vector[batch.rows]
        same = (facts[_THE_CUT].to_numpy() == vectors[_THE_CUT].to_numpy()[places]).all(axis=1)
        self._vector[rows] = -1
        if same.any():
            self._vector[np.array(batch.rows)[same]] = places[same]
            facts, places = facts[same].set_axis(places[same]), places[same]
            self._writer.store(None, facts, {PRINT: batch.matrices[PRINT][same]}, places)
            facts = facts[~facts.index.duplicated()].drop(columns=_THE_CUT)
            self._contents.vectors = vectors.assign(
                **{
                    n: own.reindex(vectors.index).astype(object).fillna(vectors[n]).infer_objects()
                    for n, own in facts.items()
                }
            )

    def _embed(self, keys: pd.Series, layers: int) -> None:
        added = [self._contents.vectors] if len(self._contents.vectors) else []

        def check(batch: Batch) -> None:
            self._reasons |= batch.reasons
            if len(batch.reasons) < len(keys):
                access.require_writable(self._contents.path)
            audio = pd.Series([facts["audio_id"] for facts in batch.facts])
            self._owners.claim(self._table.iloc[batch.rows], audio)

        def commit(batch: Batch) -> None:
            if not batch.rows:
                return
            vectors = pd.DataFrame(
                batch.facts, columns=self._contents.vectors.columns.drop(["key", "layers"])
            )
            vectors = vectors.assign(key=keys.loc[batch.rows].to_numpy(), layers=layers)
            self._vector[batch.rows] = sum(map(len, added)) + np.arange(len(vectors))
            self._writer.store(self._rows_to_store(np.sort(batch.rows)), vectors, batch.matrices)
            added.append(vectors)
            self.n_embedded += len(vectors)

        requests = requests_for(self._table.loc[keys.index], self._recipes)
        commit_as_they_come(self._engine.embed(requests, layers_in(layers)), commit, check)
        if added:
            self._contents.vectors = pd.concat(added, ignore_index=True).infer_objects()

    def _rows_to_store(self, rows: np.ndarray) -> pd.DataFrame:
        positions = self._stored["_position"].reindex(self._matches[rows], fill_value=-1)
        return self._reconciled.rows.iloc[rows].assign(
            _vector=self._vector[rows], _position=positions.to_numpy()
        )

    def _store_rows(self, rows: np.ndarray) -> None:
        if len(rows):
            table = self._rows_to_store(rows)
            if not self._writable:
                # A read-only copy can still confirm a corpus that lies somewhere else.
                table = table.drop(columns=["path", "_file_stamp"])
            self._writer.store(table)

    def _store_rows_without_a_clip(self) -> None:
        """Pass corrections on to stored rows whose file is now skipped or past the cap."""
        rows = np.flatnonzero((self._vector < 0) & (self._matches >= 0))
        if len(rows):
            of_the_clip = [*FILE_COLUMNS, *PART_COLUMNS, "_vector", "task"]
            self._writer.store(self._rows_to_store(rows).drop(columns=of_the_clip, errors="ignore"))

    def _store_skipped(self, skipped: pd.DataFrame) -> None:
        """Replace the entries of the files that were tried again, and keep the others."""
        earlier = self._contents.skipped.reindex(columns=skipped.columns)
        if len(earlier):
            renamed = self._reconciled.renamed
            names = zip(earlier["corpus"].tolist(), earlier["speaker"].tolist(), strict=True)
            earlier["speaker"] = [renamed.get(name, name[1]) for name in names]
            tried = pd.concat([self._table.filter(skipped.columns), skipped])
            again = np.zeros(len(earlier), bool)
            for columns in (
                ["speaker", "path"],
                ["_file_hash", "path"],
                ["speaker", "task", "name"],
            ):
                old, new = (
                    hash_rows(own.assign(name=reconcile.file_names(own)), ["corpus", *columns])
                    for own in (earlier, tried)
                )
                again |= np.isin(old, new)
            skipped = pd.concat([earlier[~again], skipped])
        self._writer.store_corpora(skipped)
