"""The Saarbruecken Voice Database (Zenodo 16874898). Label 1 is any voice disorder, not PD."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pdembed.corpora.files import audio_files
from pdembed.corpora.left_out import LeftOut
from pdembed.corpora.published import holds, named, parsed, read_columns, with_people
from pdembed.errors import PdembedError

_OVERVIEW = "(overview|summary)csv"
_NAME = r"(?P<visit>\d+)-(?P<item>phrase|[aiu](?=_))(?:_(?P<pitch>n|h|l|lhl))?$"
# The electroglottograph, which is not sound, and the take that the vowels were cut from.
_NOT_CLIPS = ("-egg", "-iau")
# In these visits the database has the two signals the wrong way round, but for four files.
_SWAPPED, _SOUND_IN_980 = ("139", "141", "980", "1697"), ("a_n", "i_n", "u_n", "i_h")
_HEADERS = {
    "visit": "AufnahmeID",
    "label": "AufnahmeTyp",
    "recorded": "AufnahmeDatum",
    "speaker": "SprecherID",
    "born": "Geburtsdatum",
    "sex": "Geschlecht",
    "diagnosis": "Pathologien",
}


def is_root(folder: Path) -> bool:
    """Say whether the corpus, or one of the parts that it is published in, starts here."""
    return bool(named(folder, _OVERVIEW)) and holds([folder], _NAME)


def read(root: Path, left_out: LeftOut) -> pd.DataFrame:
    """List the recordings. The number in a file's name is its visit, not its speaker."""
    visits = pd.concat(read_columns(path, _HEADERS) for path in named(root, _OVERVIEW))
    visits = visits.reset_index(drop=True)
    recorded, born = (_dates(visits.pop(name), root) for name in ("recorded", "born"))
    visits["age"] = (recorded - born) // 10_000
    visits["label"] = visits["label"].str.lower().map({"n": 0, "p": 1})

    files = [file for file in audio_files(root) if not file.stem.lower().endswith(_NOT_CLIPS)]
    table = parsed(files, _NAME, left_out)
    unlisted = ~table["visit"].isin(visits["visit"])
    table = left_out.drop(table, unlisted, "its visit is not in the overview, which gives speakers")
    item = table["item"].str.lower()
    table = table.assign(item=item, task=item.map({"phrase": "read"}).fillna("vowel"))
    table = with_people(table, visits, on="visit")
    take = table["item"] + "_" + table["pitch"].fillna("").str.lower()
    swapped = table["visit"].isin(_SWAPPED) & ~(
        (table["visit"] == "980") & take.isin(_SOUND_IN_980)
    )
    return left_out.drop(table, swapped, "holds the electroglottograph in place of the voice")


def combine(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep one file of each recording: a visit is in the zip of each of its diagnoses."""
    return pd.concat(parts).drop_duplicates(["visit", "item", "pitch"])


def _dates(column: pd.Series, root: Path) -> pd.Series:
    """Read ISO or German dates as yyyymmdd, so that whole years are a subtraction away."""
    days = column.str[:10]
    iso = pd.to_datetime(days.str.replace("/", "-"), format="%Y-%m-%d", errors="coerce")
    date = iso.fillna(pd.to_datetime(days, format="%d.%m.%Y", errors="coerce"))
    if (unread := date.isna() & (days != "")).mean() > 0.5:
        raise PdembedError(
            f"The overview in {root} has dates such as {column[unread].iloc[0]!r}, which could be "
            "misread. Restore the published file, or save its dates as 1998-12-31."
        )
    return date.dt.year * 10_000 + date.dt.month * 100 + date.dt.day
