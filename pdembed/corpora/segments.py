"""The columns that choose a part of a file: ``start``, ``end`` and ``channel``."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pdembed.audio.decode import ALL, Part
from pdembed.audio.sources import MAX_HOURS
from pdembed.corpora.cells import MISSING, cell_text, distinct, number_of, word_of
from pdembed.corpora.problems import Problems, quoted
from pdembed.errors import PdembedError

PART_COLUMNS = ("start", "end", "channel")
_LIMIT = MAX_HOURS * 3600
_CLOCK = re.compile(r"(?:0 days?,? )?(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_WITH_UNIT = re.compile(r"(.+?) ?(ms|msec|s|secs?|seconds?)")
# Written out, or as one number: 20240131, or seconds since 1970.
_DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{2,4}.*|[a-z]{3,9}\.? \d.*|\d{8,}")
_SIDES = {"left": 0, "l": 0, "right": 1, "r": 1}
_SECONDS = "Give seconds from the file's start, as in 5.2 or 00:00:05.2"


def with_parts(table: pd.DataFrame, channel: Any, problems: Problems) -> pd.DataFrame:
    """Give ``start`` and ``end`` in seconds and ``channel`` from 0, where they choose a part.

    A date, a time of day, a lone ``duration`` and a ``channel`` of words are facts, and are kept.
    """
    table = table.copy(deep=False)
    times = {name: _times(table, name, problems) for name in ("start", "end", "offset")}
    start, end = times["start"], times["end"]
    if (
        start is not None
        and end is None
        and times["offset"] is not None
        and "duration" not in table
    ):
        end = times["offset"]  # An onset and an offset, as phoneticians name the two ends.
    start = times["offset"] if start is None else start
    if (
        start is not None
        and end is None
        and (length := _times(table, "duration", problems)) is not None
    ):
        end = np.nan_to_num(start) + length
        end[np.isnan(start)] = np.nan
    if start is not None and end is not None:
        problems.add("an end that is not after its start", end <= start, f"{_SECONDS}.")
    for name, values in {"start": start, "end": end}.items():
        if (
            name in table
            and times[name] is None
            and (values is not None or _has_numbers(table[name]))
        ):
            table = table.rename(columns={name: f"{name}_original"})
        if values is not None:
            table[name] = values
    return _with_channel(table, channel, problems)


def parts_of(table: pd.DataFrame) -> list[Part]:
    """Return the part of its file that each row stands for."""
    if not any(name in table for name in PART_COLUMNS):
        return [ALL] * len(table)
    start, end, channel = (_numbers(table, name) for name in PART_COLUMNS)
    columns = np.nan_to_num(start).tolist(), np.where(np.isnan(end), np.inf, end).tolist()
    channels = [None if np.isnan(own) else int(own) for own in channel]
    return list(map(Part, *columns, channels))


def part_names(table: pd.DataFrame) -> list[str]:
    """Spell each row's part, to tell it from the file's others. A whole file's is empty."""
    return [
        "" if part == ALL else f"#{part.start}-{part.end}/{part.channel}"
        for part in parts_of(table)
    ]


def _numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    if name not in table or table[name].dtype.kind in "mM":
        return np.full(len(table), np.nan)
    return pd.to_numeric(table[name], errors="coerce").to_numpy(float, na_value=np.nan)


def _has_numbers(column: pd.Series) -> bool:
    return any(number_of(text) is not None for text in distinct(column)[1])


def _times(table: pd.DataFrame, name: str, problems: Problems) -> np.ndarray | None:
    """Read a column of times, or return None if it holds none."""
    milliseconds = next((h for h in table if word_of(h) in (f"{name}ms", f"{name}timems")), None)
    if (header := name if name in table else milliseconds) is None:
        return None
    codes, texts = distinct(table[header])
    texts = [text.lower() for text in texts]
    given = [text for text in texts if text not in MISSING]
    if all(_seconds(t) > _LIMIT if _CLOCK.fullmatch(t) else _DATE.fullmatch(t) for t in given):
        return None
    seconds = np.array(list(map(_seconds, texts))) / (1 if header == name else 1000)
    wrong = np.isin(texts, given) & ~((seconds >= 0) & (seconds <= _LIMIT))
    problems.add(
        f"unknown {name} {quoted(np.array(texts)[wrong])}",
        wrong[codes],
        f"{_SECONDS}, up to {MAX_HOURS} hours. If the column chooses no part of the file, pass "
        f"columns={{{name!r}: None}}.",
    )
    return np.where(wrong, np.nan, seconds)[codes]


def _seconds(text: str) -> float:
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    unit = _WITH_UNIT.fullmatch(text)
    number = number_of(unit[1] if unit else text)
    return np.nan if number is None else number / (1000 if unit and unit[2][0] == "m" else 1)


def _channel_of(value: Any) -> float:
    text = cell_text(value).lower()
    number = _SIDES.get(text, number_of(text))
    return float(number) if number is not None and number >= 0 and number % 1 == 0 else np.nan


def _with_channel(table: pd.DataFrame, channel: Any, problems: Problems) -> pd.DataFrame:
    advice = "Give a number from 0, left or right."
    if channel is not None and np.isnan(_channel_of(channel)):
        raise PdembedError(f"channel={channel!r} is not a channel. {advice}")
    codes, texts = distinct(table["channel"] if "channel" in table else pd.Series([], dtype=object))
    known = np.array(list(map(_channel_of, texts)))
    if not np.isnan(known).all():
        wrong = np.isnan(known) & np.array([text.lower() not in MISSING for text in texts])
        problems.add(f"unknown channel {quoted(np.array(texts)[wrong])}", wrong[codes], advice)
        table["channel"] = np.where(np.isnan(known), _channel_of(channel), known)[codes]
    elif channel is not None:
        table = table.rename(columns={"channel": "channel_original"} if any(texts) else {})
        table["channel"] = _channel_of(channel)
    return table
