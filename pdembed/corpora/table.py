"""Join folders, manifests and DataFrames into one validated table."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdembed.corpora.cells import MISSING, cell_text, inferred, map_text, text_column, word_of
from pdembed.corpora.discover import Found, discover
from pdembed.corpora.facts import filled_in, is_blank, with_participants
from pdembed.corpora.files import absolute, resolve
from pdembed.corpora.folders import SpeakerRule, speaker_columns
from pdembed.corpora.headers import STANDARD, columns_in, header_words, with_standard_names
from pdembed.corpora.ipvs import locate
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.problems import Problems, quoted
from pdembed.corpora.recipes import RECIPES
from pdembed.corpora.segments import part_names, with_parts
from pdembed.corpora.sheets import read_sheet
from pdembed.corpora.values import clean_values, find_contradictions, task_of
from pdembed.errors import PdembedError, listing

Source = str | PathLike[str] | pd.DataFrame

UNNAMED_CORPUS = "corpus"
UNNAMED_TASK = "unspecified"
_RECORDING = ["corpus", "path", "_part"]


def read_corpus(
    source: Source | Sequence[Source],
    *,
    corpus: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    labels: Mapping[Any, Any] | None = None,
    sex: Mapping[Any, Any] | None = None,
    sheet: str | int | None = None,
    speaker: SpeakerRule | None = None,
    task: str | None = None,
    channel: int | str | None = None,
    participants: Source | None = None,
    diagnoses: str | Sequence[str] | None = None,
    other_people: bool = False,
) -> pd.DataFrame:
    """Read corpora into one validated table, to inspect, edit and pass to `extract`.

    No audio is decoded, and the cap on clips is not yet applied. The result can be read again,
    also after it is edited, joined or saved as CSV.

    Parameters
    ----------
    source : path, DataFrame, or a list of them
        A published corpus's folder; a manifest (CSV, Excel, JSON Lines or Parquet) or the folder of
        one named ``manifest``; or a folder that holds ``PD/`` and ``HC/``. Paths in a manifest are
        relative to it, and those in a DataFrame to the working directory.
    corpus : str, optional
        The corpus's name. By default it is the ``corpus`` column, the published corpus's name,
        the manifest's stem (its folder's name for ``manifest`` and ``metadata``), or ``"corpus"``
        for a DataFrame.
    columns : mapping, optional
        Which header is which, as in ``{"speaker": "Code"}``. ``{"label": None}`` reads no labels.
    labels : mapping, optional
        What a manifest's labels mean, as in ``{"MSA": None, 2: 1, 1: 0}``: 1 is a patient, 0 a
        control and None unlabelled.
    sex : mapping, optional
        What a manifest's sexes mean, as in ``{0: "F", 1: "M"}``.
    sheet : str or int, optional
        A workbook's sheet, by name or from 0. Needed only if several hold a table.
    speaker : {"folder", "file"}, regular expression or callable, optional
        How to get the speaker from a path, where the source has no speakers: the folder that
        holds the file (the first below ``PD/`` or ``HC/``); the file's stem; an expression's first
        group, or its groups named ``speaker``, ``visit``, ``task`` and ``item``; or a function of
        the file's `Path`.
    task : str, optional
        The task of rows that have none. Otherwise it is ``"unspecified"``, and `extract` listens
        for which of them are sustained vowels.
    channel : int, "left" or "right", optional
        The channel, from 0, of rows that name none.
    participants : path or DataFrame, optional
        A second table, with a row for each speaker (or visit), whose columns are added.
    diagnoses : "all" or list of str, optional
        EWA-DB's other diagnoses to keep. They get a ``diagnosis`` column and no label.
    other_people : bool
        Declare that these are not the people of another corpus with the same ids, sexes and ages.

    Returns
    -------
    DataFrame
        A row per recording: ``corpus, speaker, visit, task, item, sex, age, label, path, recipe``,
        then the source's other columns. ``age`` and ``label`` are floats, and the rest text.
        ``path`` is absolute, and ``recipe`` names the corpus's clip recipe.
        Files that a reader left out are in ``attrs["skipped"]``, with their reasons.

    Raises
    ------
    PdembedError
        If a source is not recognised, or is ambiguous or contradictory. One message lists the rows.
    """
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise PdembedError("There is nothing to read: the list of sources is empty.")
    if not isinstance(columns, Mapping | None):
        raise PdembedError("columns= takes a dict, as in columns={'speaker': 'Code'}.")
    if corpus is not None and not (isinstance(corpus, str) and cell_text(corpus)):
        raise PdembedError(f"corpus= takes one name, not {corpus!r}.")

    people = None if participants is None else _participants(participants, columns, labels, sex)
    tables, left_out = [], LeftOut()
    homes: dict[str, Path] = {}
    for number, each in enumerate(sources, 1):
        found = _found(each, speaker, diagnoses)
        title = found.title if len(sources) == 1 else f"{found.title} (source {number})"
        if found.table is not None and found.published:
            table, maps = found.table, {}
        else:
            table = _manifest(found, title, columns, sheet, speaker, people[2] if people else {})
            maps = {"labels": labels, "sex": sex}
        by_file_name = found.table is None and corpus is None and "corpus" not in table
        if by_file_name and homes.setdefault(found.name, found.base) != found.base:
            raise PdembedError(
                f"The manifests in {homes[found.name]} and {found.base} would both be the corpus "
                f"{found.name!r}, mixing their speakers. Rename one or, if they are one corpus, "
                f"pass corpus={found.name!r}."
            )
        table = _with_corpus(table, corpus, found.name, title)
        table = _validated(table, found.base, title, task, channel, maps)
        if people:
            table = with_participants(table, *people[:2])
        tables.append(_recordings(table, left_out))
        name = tables[-1]["corpus"].iloc[0]
        names = set(tables[-1]["corpus"])
        left_out += [
            own | ({} if own.get("corpus") in names else {"corpus": name}) for own in found.left_out
        ]
    table = tables[0]
    if len(tables) > 1:
        table = pd.concat(tables, keys=range(1, len(tables) + 1))
        table = _consistent(
            table, Problems("The list of sources", table.index, "{1} of source {0}")
        )
    table = table.reset_index(drop=True)
    for name in table.columns[len(STANDARD) :]:
        table[name] = map_text(table[name]) if name == "split" else inferred(table[name])
    if other_people:
        table["other_people"] = True
    table.attrs = {"skipped": left_out} if left_out else {}
    return table


def _found(source: Any, speaker: SpeakerRule | None, diagnoses: Any = None) -> Found:
    if isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name and name not in source.columns]
        table = source.reset_index(named) if named else source
        left_out = source.attrs.get("skipped")
        left_out = left_out if isinstance(left_out, LeftOut) else LeftOut()
        return Found("The table", UNNAMED_CORPUS, Path.cwd(), table, left_out=left_out)
    if not isinstance(source, str | PathLike):
        raise PdembedError(
            f"A source is a folder, a manifest or a DataFrame, not {type(source).__name__}."
        )
    return discover(absolute(source), speaker, diagnoses)


def _participants(
    source: Any, columns: Mapping[str, str | None] | None, labels: Any, sex: Any
) -> tuple[pd.DataFrame, Problems, dict[str, str | None]]:
    """Return the cleaned table, a list for its faults, and the entries of ``columns`` it used."""
    if isinstance(source, str | PathLike):
        title = str(absolute(source))
        table = read_sheet(Path(title), header_words(columns), usual_sheet="participants")
    else:
        title, table = "The participants table", pd.DataFrame(_found(source, None).table)
    used = columns_in(table, columns)
    table = with_standard_names(table.dropna(how="all"), used, title)
    ids = [header for header in table if word_of(header) in ("id", "recordid", "code")]
    if "speaker" not in table and len(ids) != 1:
        raise PdembedError(
            f"{title} has no speaker column among {quoted(table.columns)}. Name it, as in "
            "columns={'speaker': 'Name'}."
        )
    if table.empty:
        raise PdembedError(f"{title} lists no participants.")
    if "speaker" not in table:  # Here a row is a person, so its id can be nothing else.
        table = table.rename(columns={ids[0]: "speaker"})
    problems = Problems(title, table.index)
    return clean_values(table, problems, labels=labels, sex=sex), problems, used


def _manifest(
    found: Found,
    title: str,
    columns: Mapping[str, str | None] | None,
    sheet: str | int | None,
    speaker: SpeakerRule | None,
    used_elsewhere: Mapping[str, str | None],
) -> pd.DataFrame:
    table = found.table
    if table is None:
        table = read_sheet(Path(found.title), header_words(columns), sheet=sheet)
    here = columns_in(table, columns)
    columns = {k: v for k, v in (columns or {}).items() if k in here or k not in used_elsewhere}
    table = with_standard_names(table.dropna(how="all"), columns, title)
    # What read_csv makes of the index that to_csv wrote.
    table = table.drop(columns="Unnamed: 0", errors="ignore")
    if "path" in table and "speaker" not in table and speaker is not None:
        paths = [Path(cell_text(path).replace("\\", "/")) for path in table["path"]]
        parts = speaker_columns(paths, [found.base] * len(paths), speaker, nearest=True)
        table = table.assign(**{name: v for name, v in parts.items() if name not in table})
    advice = {
        "path": "Name the column of audio files, as in columns={'path': 'Sound'}.",
        "speaker": "Name it, as in columns={'speaker': 'ID'}, or say how to get the speaker from "
        "a path with speaker=. If each file is another person, pass speaker='file'.",
    }
    if lacking := [name for name in advice if name not in table]:
        raise PdembedError(
            f"{title} has no {' column and no '.join(lacking)} column among "
            f"{quoted(table.columns) or 'its headers'}. {' '.join(advice[n] for n in lacking)}"
        )
    return table


def _with_corpus(table: pd.DataFrame, corpus: str | None, default: str, title: str) -> pd.DataFrame:
    names = map_text(table["corpus"]).dropna().unique() if "corpus" in table else []
    if corpus is not None and len(names) > 1:
        raise PdembedError(
            f"{title} holds the corpora {quoted(names)}, and corpus={corpus!r} would mix their "
            "speakers. Leave it out, or edit the 'corpus' column."
        )
    if corpus is None and len(names):
        return table
    return table.assign(corpus=corpus or default)


def _validated(
    table: pd.DataFrame,
    base: Path,
    title: str,
    task: str | None,
    channel: Any,
    maps: dict[str, Any],
) -> pd.DataFrame:
    if table.empty:
        raise PdembedError(f"{title} lists no recordings.")
    others = [name for name in table if name not in STANDARD]
    table = table.reindex(columns=[*STANDARD, *others])
    problems = Problems(title, table.index)
    stated = ~is_blank(table["label"]) & ~map_text(table["label"], str.lower).isin(MISSING)
    tasks = map_text(table["task"], lambda text: text if task_of(text) else task)
    table = clean_values(table.assign(task=tasks), problems, **maps)
    table = with_parts(table, channel, problems)
    table["task"] = map_text(table["task"], lambda text: text or UNNAMED_TASK)
    table["recipe"] = map_text(table["recipe"], lambda text: text.lower() or None)
    table["path"] = _paths(table, base, problems)
    table = _consistent(table.assign(_withheld=stated & table["label"].isna()), problems)
    if table["path"].isna().all():
        raise PdembedError(f"{title} lists no recordings: its path column is empty.")
    return filled_in(table.drop(columns="_withheld"), table["_withheld"], title)


def _recordings(table: pd.DataFrame, left_out: LeftOut) -> pd.DataFrame:
    """Drop the rows that only hold facts, noting those that were meant to have a file."""
    if not (facts := table["path"].isna()).any():
        return table
    recorded = table["path"].notna().groupby([table["corpus"], table["speaker"]]).transform("any")
    lacking = facts & ~(recorded & (table["task"] == UNNAMED_TASK))
    named = table.assign(path=[f"row {row} of the table" for row in table.index])
    left_out.drop(named, lacking, "no audio file is listed")
    return table[~facts]


def _paths(table: pd.DataFrame, base: Path, problems: Problems) -> pd.Series:
    written = [cell_text(path) for path in table["path"].tolist()]
    blank = np.array([not path for path in written])
    paths, found = resolve(written, base)
    missing = ~np.array(found) & ~blank
    # A pseudonymous path is not on disk, but stands for a file that is.
    absent = [paths[row] for row in np.flatnonzero(missing)]
    missing[missing] = [real == path for real, path in zip(locate(absent), absent, strict=True)]
    corpus = pd.factorize(table["corpus"])[0] + 1
    missing &= (np.bincount(corpus, missing) > np.bincount(corpus, ~blank) / 2)[corpus]
    if missing.any():
        problems.add(
            f"most files are missing, such as {paths[missing.argmax()]!r},",
            missing,
            f"Relative paths start from {base}: correct them, or move the recordings.",
        )
    return text_column(paths, table.index).mask(blank)


def _consistent(table: pd.DataFrame, problems: Problems) -> pd.DataFrame:
    """Check what spans rows, settle each corpus's recipe, and drop rows that only repeat."""
    find_contradictions(table, problems)
    rows, table = table.index, table.reset_index(drop=True)

    unknown = table["recipe"].notna() & ~table["recipe"].isin(list(RECIPES))
    problems.add(
        f"unknown recipe {quoted(table['recipe'][unknown].unique())}",
        unknown,
        f"Use one of {listing(RECIPES, 20)}, or give the column another name.",
    )
    recipes = table["recipe"].groupby(table["corpus"].fillna(""))
    first = recipes.transform("first")
    problems.add(
        "a second recipe for one corpus",
        table["recipe"].notna() & (table["recipe"] != first),
        "Give a corpus one recipe, or two corpora two names.",
    )
    table["recipe"] = map_text(first, lambda text: text or "default")

    parts = table.assign(_part=part_names(table))
    shared = parts[parts.duplicated(_RECORDING, keep=False) & table["path"].notna()]
    repeats = shared.index[shared.astype(str).duplicated()]
    differing = shared.drop(repeats).duplicated(_RECORDING, keep=False)
    problems.add(
        "one file listed with different values",
        table.index.isin(differing.index[differing]),
        "Keep one row for each file, or say which part each is with start and end, or channel.",
    )
    problems.raise_any()
    return table.set_axis(rows)[~table.index.isin(repeats)]
