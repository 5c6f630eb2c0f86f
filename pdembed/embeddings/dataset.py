"""`Embeddings`: a table of clips with their vectors."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import Clip, ClipRecipe, make_clip
from pdembed.backbone.identity import STATS, BackboneIdentity
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.segments import parts_of
from pdembed.embeddings import speakers, splits, tables
from pdembed.embeddings.copies import linked_ids
from pdembed.embeddings.people import People
from pdembed.embeddings.readonly import ReadOnlyTable, refuse_edit
from pdembed.embeddings.vectors import AUDIO_FEATURES, PRINT, Vectors, array_vectors, layer_name
from pdembed.errors import PdembedError, listing
from pdembed.options import as_list, check_choice


@dataclass(eq=False, repr=False)
class Embeddings:
    """Clips with their pooled vectors, from `extract`, `load` or `Embeddings.from_arrays`.

    Subsets and sums share the vectors, and a layer is read only when it is asked for. Nothing
    changes in place: every method returns new `Embeddings`.

    Attributes
    ----------
    meta : DataFrame
        A row per clip: ``corpus, speaker, visit, task, item, sex, age, label, path``, facts about
        the audio (``clip_start``, ``source_rate``, ...) and the manifest's other columns.
    skipped : DataFrame
        The ``path`` and ``reason`` of each file of these corpora that could not be used.
    backbone : BackboneIdentity or None
        The checkpoint that made the vectors; None for wrapped arrays.
    recipes : dict
        Each corpus's `ClipRecipe`.
    parts_speakers : bool
        Whether row numbers cut through a speaker's clips to make this subset. No head fits on it.
    feature_names : tuple of str or None
        The name of each column, for features that have names.
    """

    meta: pd.DataFrame
    vectors: Vectors
    backbone: BackboneIdentity | None = None
    recipes: Mapping[str, ClipRecipe] = field(default_factory=dict)
    skipped: pd.DataFrame = field(default_factory=LeftOut().table)
    parts_speakers: bool = False
    feature_names: tuple[str, ...] | None = None
    #: Where `with_features` replaced the vectors: those that `extract` made.
    embedded: Vectors | None = None

    def __post_init__(self) -> None:
        if not self.meta.index.equals(pd.RangeIndex(len(self.vectors.rows))):
            refuse_edit()
        if not isinstance(self.meta, ReadOnlyTable):
            vars(self)["meta"] = ReadOnlyTable(self.meta)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or "_picked" in vars(self):
            refuse_edit()
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        # A study makes thousands of subsets whose table is never read, so it is made on demand.
        if name != "meta" or "_picked" not in vars(self):
            raise AttributeError(f"'Embeddings' object has no attribute {name!r}")
        whole, positions = vars(self)["_picked"]
        vars(self)["meta"] = ReadOnlyTable(whole.take(positions).reset_index(drop=True))
        return vars(self)["meta"]

    def __getstate__(self) -> dict[str, Any]:
        return {"meta": self.meta} | {k: v for k, v in vars(self).items() if k != "_picked"}

    @classmethod
    def from_arrays(cls, X: Any, meta: Any, *, std: Any = None) -> "Embeddings":
        """Wrap features from anywhere, so that every head and study can use them.

        Parameters
        ----------
        X : array of shape (n, dim) or (n, n_layers, dim)
            Finite features. Layers are numbered from 0. A DataFrame's columns keep their names, and
            may have gaps.
        meta : DataFrame
            A row per row of ``X``, with a ``speaker`` column, and any of a manifest's others.
        std : array shaped like ``X``, optional
            Standard deviations to go with the means in ``X``.
        """
        meta, named = pd.DataFrame(meta), isinstance(X, pd.DataFrame)
        if named and X.index.is_unique and X.index.sort_values().equals(meta.index.sort_values()):
            X = X.reindex(meta.index)
        meta = tables.completed(meta.reset_index(drop=True))
        vectors = array_vectors({"mean": X, "std": std}, len(meta), gaps=named)
        return cls(meta, vectors, feature_names=_names_of(X))

    @cached_property
    def people(self) -> People:
        """Each row's speaker, visit, recording and corpus, as numbers."""
        return People.of(self.meta)

    @property
    def y(self) -> np.ndarray:
        """Labels: 1 for a patient, 0 for a control; floats with NaN if any row has none."""
        labels = self.meta["label"].to_numpy(float, copy=True)
        return labels if np.isnan(labels).any() else labels.astype(int)

    @property
    def groups(self) -> np.ndarray:
        """A number per row for scikit-learn's ``groups=``: one per speaker, in any subset.

        Speakers who hold copies of one recording share a number, so that no split parts them.
        """
        return self.people.groups.copy()

    @property
    def layers(self) -> tuple[int, ...]:
        """The layers that are stored for every row."""
        names = (name.partition("/") for name in self.vectors.names())
        return tuple(sorted(int(layer) for stat, _, layer in names if stat == "mean"))

    @property
    def stats(self) -> tuple[str, ...]:
        """The stored statistics over time: ``"mean"``, and usually ``"std"``."""
        stored = {name.partition("/")[0] for name in self.vectors.names()}
        return tuple(stat for stat in STATS if stat in stored)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of clips, and the width of a layer."""
        if self.backbone:
            return len(self), self.backbone.dim
        return len(self), self.vectors.take(np.arange(0)).read(layer_name(0, "mean")).shape[1]

    def features(self, layer: int = -1, stat: str = "mean") -> np.ndarray:
        """Return one statistic of one layer as a ``float32`` array of shape ``(n, dim)``.

        Parameters
        ----------
        layer : int
            0 is the transformer's input and -1 its output, as in ``hidden_states``.
        stat : {"mean", "std"}
            The statistic over the clip's frames.
        """
        if isinstance(layer, int | np.integer) and layer < 0:
            layer += 1 + (self.backbone.n_layers if self.backbone else self.layers[-1])
        if layer_name(layer, stat) not in self.vectors.names():
            exists = self.backbone and stat in STATS and layer in range(self.backbone.n_layers + 1)
            raise PdembedError(
                f"There is no stat {stat!r} of layer {layer!r}: these clips have layers "
                f"{listing(self.layers, 50) or 'in no common set'} and stats {listing(self.stats)}."
                + (" Run extract again with that layer." if exists else " Choose one of each.")
            )
        return self.vectors.read(layer_name(layer, stat))

    def audio_features(self, name: str) -> np.ndarray | None:
        """Return each clip's ``"mfcc"`` statistics or ``"pause_spectrum"``; None for arrays."""
        check_choice("name", name, AUDIO_FEATURES)
        return self.of_audio(name)

    def of_audio(self, name: str) -> np.ndarray | None:
        """Return a matrix that `extract` made from the audio, if every row has one."""
        vectors = self.embedded or self.vectors
        return vectors.read(name) if name in vectors.names() else None

    def with_features(self, X: Any) -> "Embeddings":
        """Return the same clips with other features, such as a baseline's.

        Parameters
        ----------
        X : array or DataFrame of shape (n, dim)
            NaN is a gap, which a head fills from its training speakers. A DataFrame's columns
            keep their names, and its index numbers the rows.
        """
        X = tables.in_row_order(X, len(self), "the features")
        vectors = array_vectors({"mean": X}, len(self), gaps=True)
        embedded = self.embedded or self.vectors
        return self.over(vectors, backbone=None, feature_names=_names_of(X), embedded=embedded)

    def over(self, vectors: Vectors, **changes: Any) -> "Embeddings":
        """Return the same rows over other vectors."""
        other = replace(self, vectors=vectors, **changes)
        vars(other)["people"] = self.people
        return other

    def degraded(self, condition: str) -> tuple["Embeddings", np.ndarray]:
        """Return the rows over their copies in a condition, and the mask of those that have one."""
        copies, found = self.vectors.copies(condition)
        places = np.where(found, len(self) + np.cumsum(found) - 1, np.arange(len(self)))
        return self.over((self.vectors + copies).take(places)), found

    def clip(self, i: int) -> np.ndarray:
        """Cut row ``i``'s clip again from its source: the 16 kHz waveform that was embedded.

        Raises
        ------
        PdembedError
            If the file has gone or changed.
        """
        return self.cut(i).waveform

    def cut(self, i: int) -> Clip:
        """Cut row ``i`` again, with its source, its stretches of speech and its ``windows()``."""
        row = self.meta.iloc[i]
        if row["corpus"] not in self.recipes:
            raise PdembedError(f"Row {i} was wrapped from an array, so it has no audio.")
        remedy = "Run extract on the corpus where it lies now."
        try:
            (file,), (part,) = corpora.locate([row["path"]]), parts_of(self.meta.iloc[[i]])
            recipe = self.recipes[row["corpus"]]
            clip = make_clip(file, recipe, vowel=row["task"] == "vowel", part=part)
        except PdembedError as error:
            raise PdembedError(f"{row['path']}: {error}. {remedy}") from error
        if clip.source.audio_id != row["audio_id"]:
            raise PdembedError(f"{row['path']} has changed since it was embedded. {remedy}")
        return clip

    def select(self, **columns: Any) -> "Embeddings":
        """Keep the rows that match every column: ``select(task="vowel", corpus=["a", "b"])``.

        None stands for a missing value. A value that no row has is an error.
        """
        return self._not_empty(tables.matching_rows(self.meta, columns), columns)

    def exclude(self, **columns: Any) -> "Embeddings":
        """Drop the rows that `select` would keep."""
        return self._not_empty(~tables.matching_rows(self.meta, columns), columns)

    def join(self, table: pd.DataFrame, on: str | Sequence[str] = "speaker") -> "Embeddings":
        """Add a table's columns, such as each speaker's severity.

        Missing values are filled in; a value that contradicts the data's is an error.
        """
        if not isinstance(table, pd.DataFrame):
            raise PdembedError(
                "join takes a DataFrame. Read a file so that ids stay text: "
                "pd.read_csv(path, dtype={'speaker': str})."
            )
        table = corpora.normalise_meta(table)
        return replace(self, meta=tables.joined(self.meta, table, as_list(on)))

    def assign(self, **columns: Any) -> "Embeddings":
        """Add or replace columns of ``meta``, as ``DataFrame.assign`` does.

        Labels, sexes, ages, tasks and splits are read and checked as a manifest's are.
        """
        meta = tables.assigned(self.meta, columns)
        renamed = pd.DataFrame({"new": meta["corpus"], "old": self.meta["corpus"]})
        names = renamed.drop_duplicates().to_numpy() if "corpus" in columns else ()
        recipes = {new: self.recipes[old] for new, old in names if old in self.recipes}
        return replace(self, meta=meta, recipes={**self.recipes, **recipes})

    def split(
        self, fractions: Sequence[float] | None = None, random_state: int | None = 1337
    ) -> tuple["Embeddings", ...]:
        """Split by speaker, stratified by label within each corpus.

        A corpus's split depends neither on the other corpora nor on the order of the rows.

        Parameters
        ----------
        fractions : sequence of float, optional
            Each part's share of the speakers. By default there are three parts (training,
            validation, test): as a manifest's ``split`` column says, or else 70/15/15
            (50/20/30 for MDVR-KCL).
        random_state : int
            Seeds the choice of speakers.

        Raises
        ------
        LeakError
            If a ``split`` column puts a speaker in two parts.
        """
        usual = {corpus: recipe.split_fractions for corpus, recipe in self.recipes.items()}
        parts = splits.assign_parts(self.meta, self.groups, fractions, usual, random_state)
        n_parts = len(splits.PARTS if fractions is None else fractions)
        return tuple(self[parts == part] for part in range(n_parts))

    def summary(self) -> pd.DataFrame:
        """Count each corpus's speakers, clips and skipped files."""
        present = self.skipped["corpus"].isin(self.meta["corpus"].unique())
        return tables.summarise(self.meta, self.skipped[present])

    def __len__(self) -> int:
        return len(self.vectors.rows)

    def __getitem__(self, rows: Any) -> "Embeddings":
        key = tables.row_key(rows, len(self))
        positions = np.arange(len(self))[key if key.size else slice(0)]
        parts_speakers = self.parts_speakers
        if key.dtype.kind != "b" and not parts_speakers:
            groups = self.groups
            parts_speakers = bool(np.isin(np.delete(groups, positions), groups[positions]).any())
        whole, places = vars(self).get("_picked") or (self.meta, np.arange(len(self)))
        subset = object.__new__(Embeddings)
        vars(subset).update(
            {name: own for name, own in vars(self).items() if name != "meta"},
            _picked=(whole, places[positions]),
            vectors=self.vectors.take(positions),
            parts_speakers=parts_speakers,
            embedded=self.embedded and self.embedded.take(positions),
        )
        if "people" in vars(self):
            vars(subset)["people"] = self.people.take(positions)
        return subset

    def __add__(self, other: "Embeddings") -> "Embeddings":
        if not isinstance(other, Embeddings):
            return NotImplemented
        kinds = [(own.backbone, own.shape[1], own.feature_names) for own in (self, other)]
        if kinds[0] != kinds[1]:
            raise PdembedError(
                f"Embeddings from {self._origin()} and from {other._origin()} cannot be added. "
                "Extract both with one backbone."
            )
        for corpus in self.recipes.keys() & other.recipes.keys():
            if self.recipes[corpus].cut_settings() != other.recipes[corpus].cut_settings():
                raise PdembedError(
                    f"The two sides cut the clips of {corpus} with different recipes. "
                    "Extract both with one recipe."
                )
        self._refuse_shared_clips(other)
        skipped = self.skipped if len(self.skipped) else other.skipped
        if len(other.skipped) and skipped is not other.skipped:
            skipped = pd.concat([skipped, other.skipped]).drop_duplicates(ignore_index=True)
        total = Embeddings(
            pd.concat([self.meta, other.meta], ignore_index=True),
            self.vectors + other.vectors,
            self.backbone,
            {**self.recipes, **other.recipes},
            skipped,
            self.parts_speakers or other.parts_speakers,
            self.feature_names,
            self.embedded + other.embedded if self.embedded and other.embedded else None,
        )
        return total._relinked(len(self))

    def _relinked(self, start: int) -> "Embeddings":
        """Link the rows from ``start`` on to their near copies in other caches."""
        one_store = len((self.embedded or self.vectors).stores) == 1
        if one_store or "recording_id" not in self.meta or (prints := self.of_audio(PRINT)) is None:
            return self
        ids = np.asarray(self.meta["recording_id"], object)
        ids = linked_ids(ids, prints, np.arange(len(self)) >= start)
        return replace(self, meta=self.meta.assign(recording_id=ids))

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise PdembedError(
            "Embeddings do not turn into an array, because speakers and tasks would be lost. "
            "Give them straight to a head, which standardises for itself, or use "
            "data.features(layer) with groups=data.groups and cv=SpeakerKFold()."
        )

    def __repr__(self) -> str:
        return f"{self._title()}\n{self._counts().to_string()}" if len(self) else self._title()

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._title())}</p>{self._counts().to_html()}"

    def _title(self) -> str:
        start, layers = f"Embeddings: {len(self):,} clips", self.layers
        if self.feature_names:
            return f"{start} with the features {listing(self.feature_names)}"
        unbroken = len(layers) > 2 and layers[-1] - layers[0] == len(layers) - 1
        named = f"{layers[0]}-{layers[-1]}" if unbroken else listing(layers, 50)
        return f"{start} from {self._origin()}, layers {named}"

    def _counts(self) -> pd.DataFrame:
        counts = self.summary().rename(columns=lambda name: name.replace("_", " "))
        return counts.loc[:, counts.any()].rename_axis(index=None)

    def _origin(self) -> str:
        return str(self.backbone or f"arrays of {self.shape[1]} columns")

    def _not_empty(self, mask: np.ndarray, columns: Mapping[str, Any]) -> "Embeddings":
        if not mask.any():
            asked = listing(f"{column}={value!r}" for column, value in columns.items())
            raise PdembedError(f"No row is left by {asked}. data.summary() shows what there is.")
        return self[mask]

    def _refuse_shared_clips(self, other: "Embeddings") -> None:
        shared = other.vectors.among(self.vectors)
        if "audio_id" in self.meta and "audio_id" in other.meta:
            known = set(self.meta["audio_id"].dropna().tolist())
            shared |= np.array([audio in known for audio in other.meta["audio_id"].tolist()], bool)
        if shared.any():
            raise PdembedError(
                f"Both sides of the sum hold the same {shared.sum():,} clips, of "
                f"{listing(speakers.speaker_names(other.meta[shared]))}. Exclude them from one."
            )


def _names_of(X: Any) -> tuple[str, ...] | None:
    return tuple(map(str, X.columns)) if isinstance(X, pd.DataFrame) else None
