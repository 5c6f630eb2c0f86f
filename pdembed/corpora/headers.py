"""Tell which of a manifest's columns is which."""

from collections.abc import Mapping

import pandas as pd

from pdembed.corpora.cells import cell_text, word_of
from pdembed.corpora.problems import quoted
from pdembed.errors import PdembedError, listing

# Each column's usual headers, after its own name. Earlier strings win over later ones.
_HEADERS = {
    "corpus": ("corpusname dataset",),
    "speaker": (
        "speakerid subject subjectid participant participantid patientid person personid "
        "speakercode subjectcode participantcode patientcode spk spkid",
        "patient speakername subjectname",
    ),
    "visit": ("visitid visitnumber visitno", "session sessionid timepoint"),
    "task": ("taskname tasktype speechtask",),
    "item": (),
    "sex": ("gender geschlecht sexo sexe sesso",),
    "age": ("ageyears ageinyears ageyrs agey edad",),
    "label": ("labels diagnosis dx", "class group status condition pd"),
    "path": (
        "filepath audiopath wavpath relativepath fullpath",
        "file filename audiofile audiofilename wavfile",
        "audio wav recording",
    ),
    "recipe": (),
    "split": (),
}
STANDARD = tuple(name for name in _HEADERS if name != "split")


def header_words(columns: Mapping[str, str | None] | None) -> set[str]:
    """Return the words by which a manifest's header row is known."""
    usual = {word for name, tiers in _HEADERS.items() for word in " ".join([name, *tiers]).split()}
    return usual | {word_of(name) for pair in (columns or {}).items() for name in pair if name}


def with_standard_names(
    table: pd.DataFrame, columns: Mapping[str, str | None] | None, source: str
) -> pd.DataFrame:
    """Rename the columns that pdembed reads, and keep the others."""
    headers = [cell_text(header) for header in table.columns]
    if twice := [header for i, header in enumerate(headers) if header in headers[:i]]:
        raise PdembedError(f"{source} has two columns named {quoted(twice)}. Rename one.")
    table = table.set_axis(headers, axis=1)
    chosen = _chosen_by_user(headers, columns or {}, source)
    for name, tiers in _HEADERS.items():
        if name in chosen:
            continue
        free = [header for header in headers if header not in chosen.values()]
        by_tier = ([h for h in free if word_of(h) in tier.split()] for tier in (name, *tiers))
        matches = [name] if name in free else next(filter(None, by_tier), [])
        if len(matches) > 1:
            raise PdembedError(
                f"{source}: each of the columns {quoted(matches)} could be the {name}. Choose "
                f"one, as in columns={{{name!r}: {matches[0]!r}}}."
            )
        if matches:
            chosen[name] = matches[0]
    renames = {header: f"{header}_original" for header in headers if header in chosen}
    return table.rename(columns=renames | {h: name for name, h in chosen.items() if h is not None})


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
