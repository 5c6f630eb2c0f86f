"""The one set of rules by which new rows meet stored ones, for `extract` and `merge` alike.

- A row with the same sound is the same recording. Other sound at a stored path replaces it only
  if nothing says that it is another person, visit or take.
- What the new rows do not state, the stored ones keep. No value passes to another person.
- One id is one person: a second sex, a second spelling, or another label or age in the same visit
  is refused. A manifest may correct a recording that it lists, and a cache may not.
"""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.cache.contents import FORMER_NAMES
from pdembed.corpora.segments import PART_COLUMNS, parts_of
from pdembed.corpora.table import UNNAMED_TASK
from pdembed.embeddings.speakers import SPEAKER, VISIT, hash_rows, speaker_names
from pdembed.errors import CacheError, listing

_TAKE = ["speaker", "visit", "task", "item"]
# In order of trust: the columns that must agree, and whether the stored path must have gone.
_SAME_SOUND = (
    (["path", "speaker", "_sound"], False),
    (["speaker", "visit", "task", "_sound"], False),  # Moved or copied.
    (["speaker", "_sound"], False),  # Moved and corrected.
    (["path", "_sound"], False),  # Given to another speaker.
    (["_sound"], True),  # The same, and moved.
)
_OF_A_VISIT = ["label", "sex", "age"]
_OF_THE_FILE = {"corpus", "speaker", "path", "recipe", "offset", "duration", *PART_COLUMNS}
_MOST_YEARS_IN_A_VISIT = 5


def match_rows(
    new: pd.DataFrame, stored: pd.DataFrame, *, corrects: bool, settled: np.ndarray | None = None
) -> np.ndarray:
    """Give each new row's number in ``stored``, or -1. No stored row is used twice.

    Both have a column ``_sound`` that names their audio, and is empty where that is unknown.
    Matches that are ``settled`` stand.
    """
    matches = np.full(len(new), -1) if settled is None else settled.copy()
    for columns, must_be_gone in _SAME_SOUND if corrects else _SAME_SOUND[1:3]:
        rows, found = _pairs(new, stored, matches, columns)
        fits = _gone(stored.iloc[found]) if must_be_gone else np.ones(len(rows), bool)
        if not corrects:
            fits = ~_differ(new.iloc[rows], stored.iloc[found], ["visit", "task"])
        matches[rows[fits]] = found[fits]
    if corrects:
        _match_recorded_anew(new, stored, matches)
    return matches


def _pairs(
    new: pd.DataFrame, stored: pd.DataFrame, matches: np.ndarray, columns: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    new, old = new[matches < 0], stored[~stored.index.isin(matches)]
    old = old[old[columns[-1]].isin(new[columns[-1]].unique())]
    if new.empty or old.empty:
        return np.empty(0, int), np.empty(0, int)
    pairs = pd.Index(_keys(old, columns)).get_indexer(pd.Index(_keys(new, columns)))
    return new.index.to_numpy()[pairs >= 0], old.index.to_numpy()[pairs[pairs >= 0]]


def _keys(rows: pd.DataFrame, columns: list[str]) -> list[tuple[object, ...]]:
    """Make each row's key, numbering equal ones so that copies pair off one to one."""
    values = rows[["corpus", *columns]].astype(object).fillna("")
    copy = values.groupby(list(values.columns), sort=False).cumcount()
    return list(zip(*(values[name].tolist() for name in values), copy.tolist(), strict=True))


def _match_recorded_anew(new: pd.DataFrame, stored: pd.DataFrame, matches: np.ndarray) -> None:
    """Match a file that was edited or recorded again, or of which another part was chosen."""
    new, old = new[matches < 0], stored[~stored.index.isin(matches)]
    old = old[old["speaker"].isin(new["speaker"].unique())]
    if new.empty or old.empty:
        return
    keys = [
        pd.DataFrame(
            {
                "key": hash_rows(
                    own.assign(path=file_names(own)), ["corpus", "speaker", "visit", "path"]
                ),
                side: own.index,
            }
        )
        for side, own in (("new", new), ("old", old))
    ]
    pairs = keys[0].merge(keys[1], on="key")
    new, old = new.loc[pairs["new"]], old.loc[pairs["old"]]
    fits = (new["path"].to_numpy() == old["path"].to_numpy()) | _gone(old)
    stated = [name for name in new.columns if name not in _OF_THE_FILE and not name.startswith("_")]
    fits &= ~_differ(new, old, stated) | (new["_sound"] == "").to_numpy()
    for n, (now, before) in enumerate(zip(parts_of(new), parts_of(old), strict=True)):
        narrower = now[:2] != (0, np.inf) or before[:2] == (0, np.inf)
        fits[n] &= narrower and now.start < before.end and before.start < now.end
    taken = set()
    for row, found in pairs.loc[fits, ["new", "old"]].to_numpy().tolist():
        if matches[row] < 0 and found not in taken:
            matches[row] = found
            taken.add(found)


def file_names(rows: pd.DataFrame) -> list[str]:
    return [path.replace("\\", "/").rpartition("/")[2] for path in rows["path"].tolist()]


def _gone(rows: pd.DataFrame) -> np.ndarray:
    files = corpora.locate(rows["path"].tolist())
    return np.array([not os.path.exists(file) for file in files], bool)  # noqa: PTH110


def _stated(rows: pd.DataFrame, name: str) -> np.ndarray:
    """Return a column with None for every value that says nothing."""
    if name not in rows:
        return np.full(len(rows), None)
    values = rows[name].to_numpy(object, copy=True)
    values[pd.isna(values)] = None
    if name == "task":  # As this release spells it.
        values = np.array([corpora.task_of(own) for own in values], object)
        values[values == UNNAMED_TASK] = None
    return values


def _differ(new: pd.DataFrame, old: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Mark the pairs of rows that both state one of these columns, and disagree."""
    differs = np.zeros(len(new), bool)
    for name in columns:
        now, before = _stated(new, name), _stated(old, name)
        differs |= pd.notna(now) & pd.notna(before) & (now != before)
    return differs


@dataclass(frozen=True)
class Reconciled:
    """The new rows as they are to be stored, and the other stored rows that change with them."""

    rows: pd.DataFrame
    others: pd.DataFrame
    renamed: dict[tuple[str, str], str]


def reconcile(
    new: pd.DataFrame, stored: pd.DataFrame, matches: np.ndarray, *, corrects: bool
) -> Reconciled:
    """Combine new rows with the stored ones that they match.

    Raises
    ------
    CacheError
        If an id would stand for two people.
    """
    stored = stored[stored["corpus"].isin(new["corpus"].unique())]
    if stored.empty:
        return Reconciled(new, stored, {})
    matched = matches >= 0
    now, before = new[matched], stored.loc[matches[matched]].set_axis(new.index[matched])
    renamed = _renamed(now, before, stored)
    others = stored[~stored.index.isin(matches)]
    _refuse_two_spellings(pd.concat([new[list(SPEAKER)], others[list(SPEAKER)]]))
    if not corrects and (torn := _differ(now, before, ["label", "sex"])).any():
        raise CacheError(
            f"The caches give different labels or sexes to {listing(speaker_names(now[torn]))}. "
            "Correct them with extract or, if they are different people, rename one corpus."
        )
    rows = _with_kept_values(new, before, renamed, corrects)
    others = others[others["speaker"].isin(new["speaker"].unique())]
    return Reconciled(rows, _corrected(rows, others, matched & corrects), renamed)


def _renamed(
    now: pd.DataFrame, before: pd.DataFrame, stored: pd.DataFrame
) -> dict[tuple[str, str], str]:
    """Find the speakers who only got a new id: all of their rows, and nothing else about them."""
    moved = now["speaker"].to_numpy() != before["speaker"].to_numpy()
    if not moved.any():
        return {}
    sizes = stored.groupby(list(SPEAKER)).size()
    moves = before[list(SPEAKER)].assign(to=now["speaker"], torn=_differ(now, before, _OF_A_VISIT))
    return {
        (str(corpus), str(old)): own["to"].iloc[0]
        for (corpus, old), own in moves[moved].groupby(list(SPEAKER))
        if len(own) == sizes[corpus, old]
        and own["to"].nunique() == 1
        and (corpus, own["to"].iloc[0]) not in sizes
        and not own["torn"].any()
    }


def _with_kept_values(
    new: pd.DataFrame, before: pd.DataFrame, renamed: dict[tuple[str, str], str], corrects: bool
) -> pd.DataFrame:
    """Fill in what the new rows leave unsaid. A blank in a user's own column is a statement."""
    names = list(zip(before["corpus"].tolist(), before["speaker"].tolist(), strict=True))
    was_renamed = np.array([name in renamed for name in names], bool)
    same = was_renamed | (before["speaker"] == new["speaker"].loc[before.index]).to_numpy()
    kept = before[same].reindex(new.index)
    if was_renamed.any():
        earlier = kept.get(FORMER_NAMES, pd.Series(index=new.index, dtype=object)).astype(object)
        former = (earlier.fillna("") + "\n" + kept["speaker"].astype(object)).str.strip()
        kept[FORMER_NAMES] = earlier.mask(new.index.isin(before.index[was_renamed]), former)
    rows = new.copy(deep=False)
    for name in kept.columns.difference(["_position", "_vector"], sort=False):
        if name in PART_COLUMNS and name not in new:
            rows[name] = kept[name].where(kept["_sound"] == new["_sound"])
        elif name not in new:
            rows[name] = kept[name]
        elif not corrects or name in [*_TAKE, *_OF_A_VISIT]:
            unsaid = pd.Series(
                pd.isna(_stated(new, name)) if name == "task" else new[name].isna(), new.index
            )
            if corrects and name != "task":  # Every table has these columns, filled or not.
                unsaid = unsaid.groupby(new["corpus"]).transform("all")
            if (unsaid := unsaid & kept[name].notna()).any():
                rows[name] = new[name].astype(object).mask(unsaid, kept[name]).infer_objects()
    return rows


def _refuse_two_spellings(people: pd.DataFrame) -> None:
    people = people.drop_duplicates()
    folded = people.assign(speaker=[name.casefold() for name in people["speaker"].tolist()])
    if (twice := folded.duplicated(keep=False)).any():
        raise CacheError(
            f"The speakers {listing(speaker_names(people[twice.to_numpy()]))} differ only in "
            "letter case. Spell one person as the cache does, and give two people plainly "
            "different ids."
        )


def _corrected(rows: pd.DataFrame, others: pd.DataFrame, correcting: np.ndarray) -> pd.DataFrame:
    """Carry a correction to the person's or the visit's other rows, and refuse a stranger."""
    changed, strangers = np.zeros((2, len(others)), bool)
    for name in _OF_A_VISIT:
        unit = SPEAKER if name == "sex" else VISIT
        units, theirs = hash_rows(rows, unit), hash_rows(others, unit)
        said = rows[name].groupby(units).first().reindex(theirs).set_axis(others.index)
        had, may = others[name], np.isin(theirs, units[correcting])
        differs = (said.notna() & (said.astype(object) != had.astype(object))).to_numpy()
        far = (said - had).abs() > _MOST_YEARS_IN_A_VISIT if name == "age" else had.notna()
        strangers |= differs & far.to_numpy() & ~may
        if (follows := differs & (may | had.isna().to_numpy())).any():
            others = others.assign(**{name: had.astype(object).mask(follows, said).infer_objects()})
            changed |= follows
    if strangers.any():
        raise CacheError(
            f"The cache has other recordings of {listing(speaker_names(others[strangers]))} with "
            "another label, sex or age. If these are other people, give them other ids or a new "
            "corpus= name; if they were recorded again, add a visit column; to correct them, "
            "extract those recordings too."
        )
    return others[changed]
