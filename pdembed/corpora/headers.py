"""Tell which of a manifest's columns is which."""

from collections.abc import Mapping

import pandas as pd

from pdembed.corpora.cells import cell_text, distinct, word_of
from pdembed.corpora.problems import quoted
from pdembed.errors import PdembedError, listing

# Each column's usual headers, after its own name. Earlier strings win over later ones.
_HEADERS = {
    "corpus": ("corpusname",),
    "speaker": (
        "speakerid subject subjectid participant participantid patientid person personid "
        "speakercode subjectcode participantcode patientcode spk spkid",
        "patient speakername subjectname",
    ),
    "visit": ("visitid visitnumber visitno", "redcapeventname"),
    "task": ("taskname tasktype speechtask",),
    "item": (),
    "sex": ("gender geschlecht sexo sexe sesso",),
    "age": ("ageyears ageinyears ageyrs agey edad",),
    "label": ("labels diagnosis dx", "class group status condition pd"),
    "path": (
        "filepath audiopath audiofilepath wavpath relativepath fullpath",
        "file filename audiofile audiofilename wavfile",
        "audio wav recording",
    ),
    "recipe": (),
    "split": (),
    "start": ("starttime starts startsec startseconds segmentstart onset tmin begin begintime",),
    "end": ("endtime ends endsec endseconds segmentend tmax stop stoptime",),
    "offset": (),
    "duration": (),
    "channel": (),
}
STANDARD = tuple(_HEADERS)[: list(_HEADERS).index("split")]
_PLACEHOLDERS = ("sex", "age")
_TIMES = ("start", "end")
# These are everyday words too, as in the age at onset, so they count only as a pair.
_OTHER_END = {"onset": "offset", "begin": "end", "stop": "start"}


def header_words(columns: Mapping[str, str | None] | None) -> dict[str, str]:
    """Map the words by which a manifest's header row is known to the columns they stand for."""
    words = {word: name for name in _HEADERS for word in _usual(name)}
    for key, value in (columns or {}).items():
        name, header = (key, value) if key in _HEADERS else (str(value), key)
        words[word_of(header) or name] = name
    return words


def with_standard_names(
    table: pd.DataFrame, columns: Mapping[str, str | None] | None, source: str
) -> pd.DataFrame:
    """Rename the columns that pdembed reads, and keep the others."""
    names = pd.Index([cell_text(header) for header in table.columns])
    if names.has_duplicates:
        twice = names[names.duplicated()].unique()
        raise PdembedError(f"{source} has two columns named {quoted(twice)}. Rename one.")
    table = _without_placeholders(table.set_axis(names, axis=1))
    headers = list(table.columns)
    words = {header: word_of(header) for header in headers}
    chosen = _chosen_by_user(headers, columns or {}, source)
    for name, tiers in _HEADERS.items():
        if name in chosen:
            continue
        free = [header for header in headers if header not in chosen.values()]
        free = [h for h in free if _OTHER_END.get(words[h], words[h]) in words.values()]
        # The last is what a merge of two tables that both have the column leaves.
        usual = (name, *tiers, f"{name}x {name}y")
        by_tier = ([h for h in free if words[h] in tier.split()] for tier in usual)
        matches = [name] if name in free else next(filter(None, by_tier), [])
        if len(matches) > 1:
            raise PdembedError(
                f"{source}: each of the columns {quoted(matches)} could be the {name}. Choose "
                f"one, as in columns={{{name!r}: {matches[0]!r}}}."
            )
        if matches:
            chosen[name] = matches[0]
    # A column that was passed over must not be taken when the result is read again.
    rivals = {
        *chosen,
        *(w for n in (*_PLACEHOLDERS, *_TIMES) if chosen.get(n, n) is None for w in _usual(n)),
    }
    renames = {header: f"{header}_original" for header in headers if words[header] in rivals}
    renamed = table.rename(columns=renames | {h: n for n, h in chosen.items() if h is not None})
    # Three diagnoses or more do not fit into a label, and may serve as an outcome of their own.
    label = chosen.get("label")
    if (
        label
        and words[label] != "label"
        and len({*map(word_of, distinct(table[label])[1])} - {""}) > 2
    ):
        renamed[label] = table[label]
    return renamed


def columns_in(
    table: pd.DataFrame, columns: Mapping[str, str | None] | None
) -> dict[str, str | None]:
    """Keep the entries of ``columns=`` that name one of this table's headers, or none at all."""
    words = {*map(word_of, table.columns)}
    return {
        key: value
        for key, value in (columns or {}).items()
        if value is None or word_of(value if key in _HEADERS else key) in words
    }


def _usual(name: str) -> list[str]:
    return " ".join([name, *_HEADERS[name]]).split()


def _without_placeholders(table: pd.DataFrame) -> pd.DataFrame:
    """Drop empty sex and age columns, so that a speaker table that was joined on takes over."""
    ours = [h for name in _PLACEHOLDERS for h in (name, f"{name}_x", f"{name}_y") if h in table]
    return table.drop(columns=[header for header in ours if not any(distinct(table[header])[1])])


def _chosen_by_user(
    headers: list[str], columns: Mapping[str, str | None], source: str
) -> dict[str, str | None]:
    def find(wanted: str) -> str | None:
        alike = (header for header in headers if word_of(header) == word_of(wanted))
        return wanted if wanted in headers else next(alike, None)

    chosen: dict[str, str | None] = {}
    for key, value in columns.items():
        if key in _HEADERS and (value is None or find(value)):
            chosen[key] = value and find(value)
        elif value in _HEADERS and find(key):  # the direction of DataFrame.rename
            chosen[value] = find(key)
        else:
            raise PdembedError(
                f"{source}: columns={{{key!r}: {value!r}}} must pair one of "
                f"{listing(_HEADERS, 20)} with one of its headers: {listing(headers, 40)}."
            )
    return chosen
