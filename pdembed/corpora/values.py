"""Give labels, sexes, ages, tasks and splits one spelling, and find contradictions."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pdembed.corpora.cells import (
    MISSING,
    cell_text,
    distinct,
    id_of,
    map_text,
    name_of,
    number_of,
    text_column,
    word_of,
)
from pdembed.corpora.problems import Problems, quoted
from pdembed.errors import PdembedError, listing

MAX_AGE = 120


def _vocabulary(words: Mapping[Any, str]) -> dict[str, Any]:
    return {word: meaning for meaning, spellings in words.items() for word in spellings.split()}


LABEL_WORDS = _vocabulary(
    {
        1.0: "1 true yes pd pwpd pwp patient patients case positive pathological "
        "parkinson parkinsons parkinsondisease parkinsonsdisease",
        0.0: "0 false no hc control controls ctrl healthy healthycontrol healthycontrols negative "
        "normal nonpd nopd",
    }
)
SEX_WORDS = _vocabulary(
    {
        "F": "f w female woman women weiblich femme mujer femenino femmina",
        "M": "m male man men mannlich homme hombre masculino maschio",
    }
)
_TASKS = _vocabulary(
    {
        "read": "read reading readtext readspeech",
        "spontaneous": "spontaneous spontaneousspeech",
        "ddk": "ddk pataka diadochokinesis diadochokinetic",
    }
)
_SPLITS = _vocabulary(
    {
        "train": "train training",
        "validation": "validation val valid dev development",
        "test": "test testing",
    }
)
# A task's words, run together: vowel_a, /a/, Vowel A, sustained phonation, a1, aaah.
_VOWEL_WORD = (
    "sustained|sustain|prolonged|held|long|maximum|max|time|mpt|sv|task|vowels?|phonations?|voicing"
    "|gehaltener|vokale?|vocal(?:es|e|i)?|voyelles?|vogal|sostenid[ao]s?|sostenuta|tenue"
)
_VOWEL_TASK = re.compile(
    rf"(?P<before>(?:{_VOWEL_WORD})*)(?:(?P<item>[aeiou])(?P=item)*h*)?"
    rf"(?P<after>(?:{_VOWEL_WORD}|normal|high|low|loud|soft|comfortable|pitch|take|trial|rep|\d)*)"
)
_SAYS_VOWEL = re.compile("vo[wkcyg]|phonation|sustain|mpt|^sv")
# Ages past 89 identify people, so records cap them.
_CAPPED_AGE = re.compile(
    r"(?P<above>> ?|over |above |older than )?(?:>= ?|≥ ?)?(?P<age>[89]\d)"
    r"(?P<on> ?\+|(?: years)? (?:and|or|&) (?:above|over|older|more|up))?(?: years)?"
)
_YEARS = re.compile(r" ?(?:y|yo|yrs?|years?(?: old)?)\.?$", re.IGNORECASE)
_YEAR_WITH_MARK = re.compile(r"[12][.,][0-9]{3}")


def normalise_meta(
    table: pd.DataFrame,
    *,
    labels: Mapping[Any, Any] | None = None,
    sex: Mapping[Any, Any] | None = None,
) -> pd.DataFrame:
    """Clean a table's values as `read_corpus` does, without needing paths.

    Parameters
    ----------
    table : DataFrame
        Whichever of ``corpus, speaker, visit, task, item, sex, age, label, split`` it has are
        cleaned. Its other columns, its index and its order are kept.
    labels, sex : mapping, optional
        As in `read_corpus`.

    Returns
    -------
    DataFrame
        A new table.

    Raises
    ------
    PdembedError
        One message that lists the rows of every unknown value and contradiction.
    """
    problems = Problems("The table", table.index)
    table = clean_values(table, problems, labels=labels, sex=sex)
    find_contradictions(table, problems)
    problems.raise_any()
    return table


def clean_values(
    table: pd.DataFrame,
    problems: Problems,
    *,
    labels: Mapping[Any, Any] | None = None,
    sex: Mapping[Any, Any] | None = None,
) -> pd.DataFrame:
    """Return the table with one spelling for each value, noting those that are not understood."""
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()].unique()
        raise PdembedError(f"{problems.source} has two columns named {quoted(twice)}. Rename one.")
    table = table.copy(deep=False)
    names: dict[str, Callable[[str], str | None]] = {
        "corpus": name_of,
        "speaker": id_of,
        "visit": lambda text: None if text.lower() in MISSING else id_of(text),
        "task": task_of,
        "item": id_of,
    }
    # Beside a task B, a task A is a code and no vowel.
    tasks = distinct(table["task"])[1] if "task" in table else []
    if any(re.fullmatch(r"[b-df-h]\d*", text.lower()) for text in tasks):
        names["task"] = lambda text: (
            text.lower()
            if text[:1].isalpha() and not text[1:].strip("0123456789")
            else task_of(text)
        )
    elif tasks and (vowels := map_text(table["task"], _vowel_named)).notna().any():
        items = map_text(table["item"]) if "item" in table else vowels
        table["item"] = items.where(items.notna(), vowels)
    if "age" in table and (capped := [t for t in distinct(table["age"])[1] if _capped_age(t)]):
        warnings.warn(
            f"{problems.source}: the capped ages {quoted(capped)} are read as "
            f"{listing(sorted({f'{_capped_age(text):g}' for text in capped}))}.",
            stacklevel=2,
        )
    for name, convert in names.items():
        if name in table:
            table[name] = map_text(table[name], convert)
    for name in ("corpus", "speaker"):
        if name in table:
            problems.add(f"no {name}", table[name].isna(), f"Give every row a {name}.")

    coded: dict[str, tuple[Callable[[str], Any], str]] = {
        "label": (
            _lookup(LABEL_WORDS, labels, "labels", "1 (patient), 0 (control)"),
            "Say what each means with labels=, as in labels={{{!r}: 1}}: 1 is a patient, 0 a "
            "control and None unlabelled. If the column holds no labels, pass "
            "columns={{'label': None}}.",
        ),
        "sex": (
            _lookup(SEX_WORDS, sex, "sex", "'F', 'M'"),
            "Say what each means with sex=, as in sex={{{!r}: 'F'}}: 'F', 'M' or None.",
        ),
        "age": (_age, f"Give ages in years, from 0 to {MAX_AGE}, or leave them blank."),
        "split": (
            _lookup(_SPLITS, None, "split", ""),
            "Use train, validation or test, or give the column another name.",
        ),
    }
    for name, (meaning_of, advice) in coded.items():
        if name in table:
            values = _decoded(table[name], meaning_of, advice, problems)
            numeric = name in ("label", "age")
            table[name] = values.astype(float) if numeric else text_column(values, table.index)
    return table


def find_contradictions(table: pd.DataFrame, problems: Problems) -> None:
    """Note speakers with two labels in a visit, two sexes, two splits or two spellings."""
    if "speaker" not in table or table.empty:
        return
    rows = table.reset_index(drop=True)
    codes, names = pd.factorize(rows["speaker"])
    corpus = pd.factorize(rows["corpus"])[0] if "corpus" in rows else 0
    speaker = _paired(corpus, codes)

    def check(group: np.ndarray, column: str, what: str, advice: str) -> None:
        if column in rows:
            torn = _varies(group, pd.factorize(rows[column])[0]) & (codes >= 0)
            problems.add(f"{what} ({quoted(rows['speaker'][torn].unique())})", torn, advice)

    visit = _paired(speaker, pd.factorize(rows["visit"])[0]) if "visit" in rows else speaker
    check(
        visit,
        "label",
        "a speaker with two labels",
        "Correct the labels; or give two people two ids; or, if a diagnosis changed, say which "
        "visit each row is from in a 'visit' column.",
    )
    check(speaker, "sex", "a speaker with two sexes", "Correct them, or give two people two ids.")
    check(speaker, "split", "a speaker in two splits", "Keep each speaker's rows in one split.")
    folded = pd.factorize(np.array([*(name.casefold() for name in names.tolist()), ""], object))[0]
    check(
        _paired(corpus, folded[codes]),
        "speaker",
        "speaker ids that differ only in letter case",
        "Spell one person one way, and give two people plainly different ids.",
    )


def _paired(first: np.ndarray | int, second: np.ndarray) -> np.ndarray:
    return pd.factorize((first + 1) * (int(second.max()) + 2) + second + 1)[0]


def _varies(group: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Mark the rows that have a value, in groups that have more than one."""
    known = codes >= 0
    one = np.zeros(group.max() + 1, codes.dtype)
    one[group[known]] = codes[known]
    return known & np.isin(group, group[known & (codes != one[group])])


def _decoded(
    column: pd.Series, meaning_of: Callable[[str], Any], advice: str, problems: Problems
) -> np.ndarray:
    codes, texts = distinct(column)
    meanings = np.full(len(texts), None, object)
    unknown = {}
    for code, text in enumerate(texts):
        try:
            meanings[code] = meaning_of(text)
        except KeyError:
            unknown[code] = text
    if unknown:
        shown = list(dict.fromkeys(unknown.values()))
        where = np.isin(codes, list(unknown))
        problems.add(f"unknown {column.name} {quoted(shown)}", where, advice.format(shown[0][:120]))
    return meanings[codes]


def _key(value: Any) -> str:
    """Spell a category so that 1, "1" and "1,0" agree, while -1, 0.1 and "PD?" stay apart."""
    text = cell_text(value).casefold()
    if (number := number_of(text)) is not None:
        return cell_text(number)
    return text if text in MISSING or re.search(r"[0-9?+]|-$", text) else word_of(text) or text


def _lookup(
    vocabulary: dict[str, Any], mapping: Mapping[Any, Any] | None, option: str, allowed: str
) -> Callable[[str], Any]:
    known = dict.fromkeys(MISSING) | vocabulary
    if not isinstance(mapping, Mapping | None):
        raise PdembedError(f"{option}= takes a dict from the table's values to {allowed} or None.")
    if wrong := [meaning for meaning in (mapping or {}).values() if _key(meaning) not in known]:
        raise PdembedError(f"{option}= maps to {quoted(wrong)}. Map to {allowed} or None.")
    known |= {_key(value): known[_key(meaning)] for value, meaning in (mapping or {}).items()}
    return lambda text: known[_key(text)]


def age_of(text: str) -> float | None:
    """Read an age in years, or return None."""
    age = _capped_age(text) or number_of(_YEARS.sub("", text))
    plausible = age is not None and 0 <= age <= MAX_AGE and not _YEAR_WITH_MARK.fullmatch(text)
    return age if plausible else None


def _capped_age(text: str) -> float | None:
    found = _CAPPED_AGE.fullmatch(text.lower())
    if not found or not (found["above"] or found["on"] or text.startswith((">", "≥"))):
        return None
    return float(found["age"]) + bool(found["above"] or found["age"] == "89")


def _age(text: str) -> float | None:
    if (age := age_of(text)) is None and text.lower() not in {*MISSING, "none"}:
        raise KeyError(text)
    return age


def task_of(value: object) -> str | None:
    """Return a task's standard name, or the user's own word in lower case."""
    text = cell_text(value)
    if text.lower() in MISSING:
        return None
    return "vowel" if _as_vowel(text) else _TASKS.get(word_of(text), name_of(text.lower()))


def _as_vowel(text: str) -> re.Match[str] | None:
    found = _VOWEL_TASK.fullmatch(word := word_of(text)[:80])
    sound = (
        found and found["item"] and not found["before"] and not found["after"].strip("0123456789")
    )
    return found if found and (sound or _SAYS_VOWEL.search(word)) else None


def _vowel_named(task: str) -> str | None:
    found = _as_vowel(task)
    return found["item"] if found else None
