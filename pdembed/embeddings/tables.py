"""Selecting from, joining to and summarising the table of clips."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pdembed.audio.listening import NO_VOICE, SPEECH
from pdembed.corpora import normalise_meta
from pdembed.embeddings.speakers import SPEAKER
from pdembed.errors import PdembedError, listing
from pdembed.options import as_list

CORE_COLUMNS = ("corpus", "speaker", "visit", "task", "item", "sex", "age", "label", "path")
_CHECKED = ("corpus", "speaker", "visit", "task", "item", "sex", "age", "label")


def require_columns(table: pd.DataFrame, columns: Sequence[str], name: str = "The data") -> None:
    """Refuse a column that the table lacks, listing those that it has."""
    if missing := [column for column in columns if column not in table]:
        raise PdembedError(
            f"{name} has no column {listing(map(repr, missing))}. "
            f"Its columns are {listing(table.columns, 40)}."
        )


def matching_rows(meta: pd.DataFrame, wanted: Mapping[str, Any]) -> np.ndarray:
    """Mark the rows that hold one of the wanted values in every named column."""
    require_columns(meta, list(wanted))
    matches = np.ones(len(meta), bool)
    for column, value in wanted.items():
        values = as_list(value)
        codes, present = pd.factorize(meta[column])
        valid = {value: code for code, value in enumerate(present.tolist())}
        if unknown := [value for value in values if not pd.isna(value) and value not in valid]:
            raise PdembedError(
                f"No row has {column}={listing(map(repr, unknown))}. "
                f"The values of {column} are {listing(map(repr, valid), 20) or 'all missing'}."
            )
        matches &= np.isin(codes, [valid.get(value, -1) for value in values])
    return matches


def in_row_order(values: Any, n_rows: int, name: str) -> Any:
    """Put a Series or DataFrame into the order of the rows that its index numbers."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    rows = pd.RangeIndex(n_rows)
    if len(values) == n_rows and not values.index.equals(rows):
        if not values.index.is_unique or not values.index.isin(rows).all():
            raise PdembedError(
                f"The index of {name} does not number these {n_rows:,} rows, so its order is "
                "unknown. Make it from the .meta of the same Embeddings, or pass .to_numpy()."
            )
        return values.reindex(rows)
    return values


def assigned(meta: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Add or replace columns, and check their values as a manifest's are."""
    for name, values in columns.items():
        values = values(meta) if callable(values) else values
        if isinstance(values, pd.Series) and not values.index.isin(meta.index).all():
            raise PdembedError(
                f"The index of {name} does not number these {len(meta):,} rows. Make it from the "
                ".meta of the same Embeddings, or use join."
            )
        try:
            meta = meta.assign(**{name: values})
        except ValueError as error:
            raise PdembedError(f"{name} needs one value, or one for each row: {error}.") from error
    return checked(meta) if set(columns) & {*_CHECKED, "split"} else meta


def checked(meta: pd.DataFrame) -> pd.DataFrame:
    """Give the columns that pdembed reads one spelling, and refuse contradictions."""
    # A split is read alone: `Embeddings.split` names a speaker who is in two parts.
    parts = (normalise_meta(meta.filter(names)) for names in (_CHECKED, ["split"]))
    return meta.assign(**{str(name): values for part in parts for name, values in part.items()})


def joined(meta: pd.DataFrame, table: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Add the table's columns to the rows that match it, filling gaps and overwriting nothing."""
    require_columns(meta, on)
    require_columns(table, on, "The table to join")
    if "corpus" in table and "corpus" not in on:
        on = ["corpus", *on]
    table = table.drop_duplicates()
    if (repeated := table.duplicated(on)).any():
        raise PdembedError(
            f"The table to join has several different rows for {_keys(table[repeated], on)}. "
            "Keep one, or join on more columns."
        )
    added = meta[on].merge(table, on=on, how="left", indicator="_matched")
    matched = meta[added.pop("_matched").to_numpy() == "both"]
    if matched.empty:
        raise PdembedError(
            f"Nothing matches: the table to join has {_keys(table, on)}, "
            f"and the data has {_keys(meta, on)}."
        )
    people = matched.drop_duplicates(list(SPEAKER))
    if "speaker" in on and "corpus" not in on and (twice := people.duplicated("speaker")).any():
        raise PdembedError(
            f"Several corpora have a speaker {_keys(people[twice], ['speaker'])}. "
            "Give the table to join a corpus column."
        )
    result = meta.copy()
    for column in added.columns.drop(on):
        new = added[column].set_axis(meta.index)
        if column in meta and meta[column].notna().any():
            old = meta[column]
            if (differs := old.notna() & new.notna() & (old != new)).any():
                raise PdembedError(
                    f"The table to join contradicts the data's {column} for "
                    f"{_keys(meta[differs], on)}. Drop or rename that column in the table."
                )
            new = old.where(old.notna(), new)
        result[column] = new
    return checked(result)


def _keys(table: pd.DataFrame, on: list[str]) -> str:
    rows = table[on].drop_duplicates().itertuples(index=False)
    return listing("/".join(map(str, row)) for row in rows)


def no_voice(meta: pd.DataFrame) -> np.ndarray:
    """Mark the clips that hold a tone or noise."""
    return meta["sound"].isin(NO_VOICE).to_numpy() if "sound" in meta else np.zeros(len(meta), bool)


def doubtful(meta: pd.DataFrame) -> dict[str, np.ndarray]:
    """Mark, by what is wrong, the clips that were embedded all the same."""
    facts = meta.reindex(columns=["task", "sound", "source_missing"])
    return {
        "no voice is heard, only a tone or noise": no_voice(meta),
        "listed as a vowel, but running speech is heard": (
            (facts["task"] == "vowel") & (facts["sound"] == SPEECH)
        ).to_numpy(),
        "truncated, and used for what is there": (facts["source_missing"] > 0).to_numpy(),
    }


def summarise(meta: pd.DataFrame, skipped: pd.DataFrame) -> pd.DataFrame:
    """Count each corpus's speakers by class and sex, its clips, and its skipped files by class."""
    people = meta.groupby(list(SPEAKER)).agg(label=("label", "max"), sex=("sex", "first"))
    people = people.reset_index()
    counted = {
        "speakers": people,
        "patients": people[people["label"] == 1],
        "controls": people[people["label"] == 0],
        "unlabelled": people[people["label"].isna()],
        "female": people[people["sex"] == "F"],
        "male": people[people["sex"] == "M"],
        "clips": meta,
        "vowel_clips": meta.loc[meta["task"] == "vowel", ["corpus"]],
        "no_voice_clips": meta.loc[no_voice(meta), ["corpus"]],
        "skipped_patient_files": skipped[skipped["label"] == 1],
        "skipped_control_files": skipped[skipped["label"] == 0],
        "skipped_unlabelled_files": skipped[skipped["label"].isna()],
    }
    counts = pd.DataFrame({name: rows["corpus"].value_counts() for name, rows in counted.items()})
    return counts.fillna(0).astype(int).sort_index().rename_axis("corpus")


def row_key(rows: Any, n_rows: int) -> np.ndarray:
    """Turn what stands in `Embeddings`' brackets into row numbers or a mask."""
    if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
        rows = rows[0]  # How scikit-learn indexes anything that has a shape.
    if isinstance(rows, pd.Series) and rows.dtype.kind == "b":
        rows = in_row_order(rows, n_rows, "the mask").fillna(False).to_numpy(bool)
    key = np.arange(n_rows)[rows] if isinstance(rows, slice) else np.atleast_1d(rows)
    if key.size and (key.dtype.kind not in "biu" or isinstance(rows, tuple) or key.ndim > 1):
        raise PdembedError(
            f"Embeddings take row numbers, a slice or a mask, not {rows!r}. Columns are in "
            ".meta, vectors in .features(layer), and .select(task='vowel') picks rows."
        )
    if key.dtype.kind == "b" and len(key) != n_rows:
        raise PdembedError(
            f"The mask has {len(key):,} values for {n_rows:,} clips. "
            "Make it from the .meta of the same Embeddings."
        )
    return key


def completed(meta: pd.DataFrame) -> pd.DataFrame:
    """Check the table of wrapped arrays, and give it the columns that every table has."""
    require_columns(meta, ["speaker"], "meta")
    meta = normalise_meta(meta)
    absent = dict.fromkeys(CORE_COLUMNS, np.nan) | {"corpus": "arrays", "task": "other"}
    meta = meta.assign(**{name: value for name, value in absent.items() if name not in meta})
    return meta[list(dict.fromkeys([*CORE_COLUMNS, *meta.columns]))]
