"""Turn a table's cells into text, words and numbers."""

import re
import unicodedata
from collections.abc import Callable
from datetime import datetime, time
from typing import Any

import numpy as np
import pandas as pd

# A blank is missing everywhere. These are too, but not among names: NA is someone's initials.
MISSING = frozenset(
    {
        "",
        "na",
        "n/a",
        "#n/a",
        "n.a.",
        "nan",
        "<na>",
        "null",
        "unknown",
        "missing",
        "?",
        "-",
        "--",
        ".",
    }
    | {"\N{EN DASH}", "\N{EM DASH}"}
)

BLANKS = " \t\r\n\v\f\xa0\u2007\u2009\u202f\u3000\u200b\u200e\u200f\ufeff"
_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+][0-9]+)?")
# Thousands marks that cannot be decimal marks: spaces, or ones that come before another mark.
_GROUPED = re.compile(r"-?[0-9]{1,3}([ .,])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+|(?<= ...))")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
# Codes and telephone numbers, which a float would not give back.
_NOT_A_QUANTITY = re.compile(r"\+|-?0[0-9]|-?[0-9]{16}")
_POINT_ZERO = re.compile(r"(0|[1-9][0-9]*)[.,]0")
_TEXT_KINDS = ("string", "empty", "mixed", "mixed-integer", "boolean")


def cell_text(value: Any) -> str:
    """Write a cell as its owner sees it: 7.0 is "7", and a missing value is ""."""
    if isinstance(value, str):
        return value.strip(BLANKS)
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return cell_text(value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def name_of(text: str) -> str | None:
    """Keep a name as it is written, with one spelling for each accent."""
    return unicodedata.normalize("NFC", text) or None


def id_of(text: str) -> str | None:
    """Keep an id as `name_of` does, but for the ".0" that a column of floats gives to 7."""
    return whole[1] if (whole := _POINT_ZERO.fullmatch(text)) else name_of(text)


def number_of(text: str) -> float | None:
    """Read a number with a decimal point or comma, or return None."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def word_of(value: Any) -> str:
    """Reduce a header or a category to lower-case letters and digits, without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", cell_text(value)).casefold()))


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return the text of each distinct cell, and each row's place among them."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # cells that hold lists
        codes, values = pd.factorize(column.map(cell_text))
    # Missing cells have the code -1, which picks the last text.
    return codes, [*map(cell_text, values.tolist()), ""]


def text_column(values: Any, index: pd.Index) -> pd.Series:
    """Make a column of pandas' own text type, with NaN where a value is None."""
    column = pd.Series(values, index=index, dtype=object)
    return column.astype(str).where(column.notna())


def map_text(column: pd.Series, convert: Callable[[str], str | None] = name_of) -> pd.Series:
    """Convert each distinct cell once, and return a text column."""
    codes, texts = distinct(column)
    converted = text_column([convert(text) for text in texts], pd.RangeIndex(len(texts)))
    return converted.take(codes).set_axis(column.index)


def inferred(column: pd.Series) -> pd.Series:
    """Turn a user's text column into numbers or booleans, unless that would lose something."""
    if pd.api.types.infer_dtype(column) not in _TEXT_KINDS:
        return column.infer_objects()
    codes, texts = distinct(column)
    given = [text for text in texts if text.lower() not in MISSING]
    words = [text.lower() for text in texts]
    if given and all(word in ("true", "false") for word in words[:-1]) and codes.min() >= 0:
        return pd.Series(np.array([word == "true" for word in words])[codes], index=column.index)
    commas = [text for text in given if "," in text]
    if (
        not given
        or any(number_of(text) is None or _NOT_A_QUANTITY.match(text) for text in given)
        or (commas and all(map(_MAYBE_THOUSANDS.fullmatch, commas)))
    ):
        return map_text(column, lambda text: text or None)
    numbers = np.array([number_of(text) for text in texts], float)[codes]
    whole = all(text.lstrip("-").isdigit() for text in given) and not np.isnan(numbers).any()
    return pd.Series(numbers.astype(np.int64) if whole else numbers, index=column.index)
