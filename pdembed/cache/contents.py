"""What a cache says about its clips: everything but the matrices."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from pdembed.audio.recipe import ClipRecipe
from pdembed.backbone.identity import BackboneIdentity
from pdembed.cache import access
from pdembed.cache.columns import RawTable, user_name
from pdembed.cache.store import CacheStore, read_prints
from pdembed.corpora.left_out import SKIPPED_COLUMNS
from pdembed.embeddings import Embeddings
from pdembed.embeddings.copies import linked_ids
from pdembed.embeddings.tables import CORE_COLUMNS
from pdembed.embeddings.vectors import Vectors
from pdembed.errors import CacheError, listing

FILE_COLUMNS = ("_file_hash", "_file_stamp")
FORMER_NAMES = "_former_names"
VECTOR_FACTS = (
    "clip_start",
    "clip_end",
    "clip_duration",
    "detector",
    "source_rate",
    "source_duration",
    "source_level",
    "audio_id",
    "precision",
    "speech_duration",
    "source_missing",
    "sound",
    "recording_id",
)
# Format 1 lacks these, and format 2 leaves out a column that has no value.
_LATER_COLUMNS = (*VECTOR_FACTS[-4:], "copy_of", "reason")


def _no_rows(*columns: str) -> pd.DataFrame:
    return pd.DataFrame({column: np.empty(0, np.int64) for column in columns})


@dataclass(frozen=True)
class _RawContents:
    """All that `Contents` needs from the file, with the tables still to be decoded."""

    backbone: BackboneIdentity
    recipes: dict[str, ClipRecipe]
    rows: dict[str, RawTable]
    skipped: dict[str, RawTable]
    vectors: RawTable

    @classmethod
    def read(cls, file: h5py.File, without: Collection[str]) -> "_RawContents | None":
        groups = [(user_name(name), group) for name, group in file["corpora"].items()]
        if not groups:
            return None
        backbone = {key: np.asarray(value).item() for key, value in file["backbone"].attrs.items()}
        return cls(
            BackboneIdentity(**backbone),
            {name: ClipRecipe.from_dict(json.loads(own.attrs["recipe"])) for name, own in groups},
            {name: RawTable(own["rows"], without) for name, own in groups},
            {name: RawTable(own["skipped"]) for name, own in groups},
            RawTable(file["vectors"]),
        )


@dataclass
class Contents:
    """The tables of one state of a cache.

    ``rows`` has a row per recording, corpus after corpus, whose ``_vector`` points into ``vectors``
    and into each matrix.
    """

    path: Path
    backbone: BackboneIdentity | None = None
    recipes: dict[str, ClipRecipe] = field(default_factory=dict)
    rows: pd.DataFrame = field(
        default_factory=lambda: _no_rows(*CORE_COLUMNS, *FILE_COLUMNS, "_vector").astype(
            dict.fromkeys(["corpus", "speaker", "visit", "task", "path", "_file_hash"], object)
        )
    )
    skipped: pd.DataFrame = field(default_factory=lambda: _no_rows(*SKIPPED_COLUMNS))
    vectors: pd.DataFrame = field(
        default_factory=lambda: _no_rows("key", "layers", *VECTOR_FACTS, "copy_of", "reason")
    )

    #: The vectors whose ``recording_id`` is not yet in the file.
    relinked: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def read(cls, path: Path, without: Collection[str] = ()) -> "Contents":
        raw = access.read(path, partial(_RawContents.read, without=without))
        if raw is None:
            return cls(path)

        def stacked(tables: Mapping[str, RawTable], first: tuple[str, ...]) -> pd.DataFrame:
            parts = [table.decode().assign(corpus=corpus) for corpus, table in tables.items()]
            whole = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
            text = whole["corpus"].dtype
            absent = {name: text for name in first if name not in (*whole, "age", "label")}
            return whole.reindex(columns=list(dict.fromkeys([*first, *whole]))).astype(absent)

        with access.decoding(path):
            rows, skipped = stacked(raw.rows, CORE_COLUMNS), stacked(raw.skipped, SKIPPED_COLUMNS)
            vectors = raw.vectors.decode()
            vectors = vectors.assign(**{n: np.nan for n in _LATER_COLUMNS if n not in vectors})
            if len(rows) and not np.isin(rows["_vector"], np.arange(len(vectors))).all():
                raise IndexError("A row points to no vector.")
        contents = cls(path, raw.backbone, raw.recipes, rows, skipped, vectors)
        contents.link_copies()
        return contents

    def link_copies(self) -> None:
        """Give a ``recording_id`` to the vectors that have a print and lack one, in memory."""
        vectors = self.vectors
        new = (
            vectors["sound"].notna() & vectors["recording_id"].isna() & vectors["copy_of"].isna()
        ).to_numpy()
        if not new.any():
            return
        prints = np.concatenate(
            [
                access.read(self.path, partial(read_prints, rows=rows))
                for rows in np.array_split(np.arange(len(vectors)), len(vectors) // 65536 + 1)
            ]
        )
        had = vectors["recording_id"].astype(object)
        ids = linked_ids(
            np.asarray(had.fillna(vectors["audio_id"]).fillna(""), object), prints, new
        )
        changed = new | (had.notna() & (had != ids)).to_numpy()
        self.vectors = vectors.assign(recording_id=had.mask(changed, ids).infer_objects())
        self.relinked = np.union1d(self.relinked, np.flatnonzero(changed))

    def embeddings(self, rows: pd.DataFrame, skipped: pd.DataFrame) -> Embeddings:
        """Join rows to their vectors' facts, and to the matrices."""
        vector = rows["_vector"].to_numpy()
        meta = rows.drop(
            columns=[*FILE_COLUMNS, FORMER_NAMES, "_vector"], errors="ignore"
        ).reset_index(drop=True)
        facts = self.vectors[list(VECTOR_FACTS)].take(vector).reset_index(drop=True)
        if facts["recording_id"].isna().any():
            facts["recording_id"] = (
                facts["recording_id"].astype(object).fillna(facts["audio_id"]).infer_objects()
            )
        # A column of the user's from format 1 may have a name that format 2 took.
        meta = meta.rename(columns={name: f"manifest_{name}" for name in VECTOR_FACTS})
        return Embeddings(
            pd.concat([meta, facts], axis=1),
            Vectors.of(self.store(), vector),
            self.backbone,
            {corpus: self.recipes[corpus] for corpus in meta["corpus"].unique()},
            skipped[list(SKIPPED_COLUMNS)].reset_index(drop=True),
        )

    def store(self) -> CacheStore:
        """Open the matrices."""
        assert self.backbone is not None
        keys, layers = (self.vectors[name].to_numpy(np.int64) for name in ("key", "layers"))
        return CacheStore(self.path, self.backbone, keys, layers)

    def audio_ids(self) -> pd.Series:
        """Identify the sound of each row."""
        return self.vectors["audio_id"].iloc[self.rows["_vector"]].set_axis(self.rows.index)

    def refuse_other_backbone(self, backbone: BackboneIdentity) -> None:
        if self.backbone not in (None, backbone):
            raise CacheError(
                f"{self.path} holds vectors of the backbone {self.backbone}, which cannot be mixed "
                f"with those of {backbone}. Give each backbone its own cache."
            )

    def refuse_other_recipes(self, recipes: Mapping[str, ClipRecipe]) -> None:
        for corpus, recipe in recipes.items():
            stored, asked = self.recipes.get(corpus, recipe).cut_settings(), recipe.cut_settings()
            if differing := [name for name in asked if asked[name] != stored[name]]:
                changes = (f"{name}={stored[name]}, not {asked[name]}" for name in differing)
                raise CacheError(
                    f"{self.path} holds the corpus {corpus!r} with other clip settings: "
                    f"{listing(changes)}. Use those settings, or another cache."
                )


def load(cache: str | os.PathLike[str]) -> Embeddings:
    """Open a whole cache. Its layers are read when they are asked for; torch is not imported.

    The result holds no file open and no lock, and stays right while others add to the cache.

    Raises
    ------
    CacheError
        If the file is missing, empty, damaged, not a cache, or from a newer release.
    """
    contents = Contents.read(access.cache_path(cache), without=FILE_COLUMNS)
    if contents.rows.empty:
        raise CacheError(f"{contents.path} holds no clips. Add some with extract.")
    return contents.embeddings(contents.rows, contents.skipped)
