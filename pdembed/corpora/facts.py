"""Facts that a table gives once for a speaker or a visit, passed on to each of their recordings."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from pdembed.corpora.cells import distinct
from pdembed.corpora.problems import Problems, quoted
from pdembed.corpora.segments import PART_COLUMNS
from pdembed.errors import PdembedError

#: What belongs to a person, and so may be stated on any one of their rows.
OF_A_PERSON = ("label", "sex", "age", "split")
_OF_A_FILE = ("corpus", "speaker", "visit", "task", "item", "path", "recipe", *PART_COLUMNS)


def is_blank(column: pd.Series) -> np.ndarray:
    """Mark the empty cells."""
    codes, texts = distinct(column)
    return np.array([not text for text in texts])[codes]


def filled_in(table: pd.DataFrame, withheld: Collection[bool], title: str) -> pd.DataFrame:
    """Fill each recording's gaps from its visit's other rows, and then from its speaker's.

    The user's own columns are taken only from rows without a file, and pass to another visit only
    from one at which nobody was recorded, such as enrolment. ``withheld`` marks the labels that
    were mapped to None, which are no gaps.
    """
    rows, table = table.index, table.reset_index(drop=True)
    facts = table["path"].isna()
    speaker = table.groupby(["corpus", "speaker"], dropna=False).ngroup()
    visit = table.groupby([speaker, "visit"], dropna=False).ngroup()
    timeless = facts & ~table["visit"].isin(table["visit"][~facts].dropna())
    for name in table.columns.difference(list(_OF_A_FILE), sort=False):
        if name not in OF_A_PERSON and not facts.any():
            continue
        values = table[name].mask(is_blank(table[name]))
        gaps = values.isna() & ~(np.array(withheld) & (name == "label"))
        if not gaps.any() or gaps.all():
            continue
        personal = name in OF_A_PERSON
        in_visit = _only(values if personal else values.where(facts), visit)
        overall = _only(values if personal else values.where(timeless), speaker)
        table[name] = values.mask(gaps, in_visit.where(in_visit.notna(), overall))
        carried = gaps & ~facts & in_visit.isna() & overall.notna()
        if name == "label" and (carried & _only(values.where(timeless), speaker).isna()).any():
            warnings.warn(
                f"{title}: {quoted(table['speaker'][carried].unique())} have a label at one visit "
                "only, which was taken for their other visits too. If a diagnosis changed, state "
                "it.",
                stacklevel=2,
            )
    return table.set_axis(rows)


def _only(values: pd.Series, groups: pd.Series) -> pd.Series:
    """Give each row its group's value, if the group states exactly one."""
    by_group = values.groupby(groups)
    return by_group.transform("first").where(by_group.transform("nunique") == 1)


def with_participants(
    table: pd.DataFrame, people: pd.DataFrame, problems: Problems
) -> pd.DataFrame:
    """Add a participants table's columns, on speaker and, if it has them, corpus and visit."""
    keys = [name for name in ("corpus", "speaker", "visit") if name in people]
    keys = [name for name in keys if people[name].notna().any() and table[name].notna().any()]
    if "speaker" not in keys:
        raise PdembedError(f"{problems.source} cannot be joined: one table names no speakers.")
    if "corpus" in keys and not people["corpus"].isin(table["corpus"]).any():
        raise PdembedError(
            f"{problems.source} lists none of the corpus {quoted(table['corpus'].unique())}."
        )
    people = people.drop(columns=[n for n in _OF_A_FILE if n in people and n not in keys])
    people = people.apply(lambda column: column.mask(is_blank(column)))
    groups = people.groupby(keys, dropna=False)
    torn = groups.transform("nunique") > 1
    problems.add(
        f"one speaker with different values of {quoted(torn.columns[torn.any()])}",
        torn.any(axis=1),
        "Keep one row for each speaker, or give both tables a visit column.",
    )
    problems.raise_any()
    # A row without a visit speaks for all of them.
    general = people[people["visit"].isna()] if "visit" in keys else people[:0]
    matched = np.zeros(len(table), bool)
    for own, on in ((people, keys), (general, [key for key in keys if key != "visit"])):
        own = own.drop(columns=[key for key in keys if key not in on])
        own = (
            own.groupby(on, dropna=False, as_index=False).first().astype(dict.fromkeys(on, object))
        )
        added = table[on].astype(object).merge(own, on=on, how="left", indicator="_in")
        matched |= (added.pop("_in") == "both").to_numpy()
        for name, new in added.drop(columns=on).set_axis(table.index).items():
            table = _with_column(table, str(name), new, problems.source)
    unlisted = quoted(table["speaker"][~matched].unique())
    if not matched.any():
        raise PdembedError(
            f"{problems.source} lists {quoted(people['speaker'].unique())}, but the recordings are "
            f"of {unlisted}. Spell the ids alike in both."
        )
    if unlisted:
        warnings.warn(f"{problems.source} has no row for {unlisted}.", stacklevel=2)
    return table


def _with_column(table: pd.DataFrame, name: str, new: pd.Series, title: str) -> pd.DataFrame:
    if name not in table or is_blank(table[name]).all():
        return table.assign(**{name: new})
    old = table[name].mask(is_blank(table[name]))
    texts = [np.array(texts, object)[codes] for codes, texts in map(distinct, (old, new))]
    if (differs := old.notna() & new.notna() & (texts[0] != texts[1])).any():
        raise PdembedError(
            f"{title} and the recordings' own table differ in the {name} of "
            f"{quoted(table['speaker'][differs].unique())}. Correct one, or drop that column."
        )
    return table.assign(**{name: old.where(old.notna(), new)})
