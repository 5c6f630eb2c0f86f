"""Checks of the options that users pass, with one wording for each kind."""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from pandas.api.types import is_list_like

from pdembed.errors import PdembedError, listing


def as_list(value: Any) -> list[Any]:
    """Read an option that is one value, or any collection of them."""
    return list(value) if is_list_like(value) else [value]


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Refuse an option that is not a number from ``low`` up to, but not including, ``high``."""
    if not isinstance(value, Real) or not low <= float(value) < high:
        below = f" and below {high:g}" if math.isfinite(high) else ""
        raise PdembedError(f"{name}={value!r} must be a finite number, at least {low:g}{below}.")


def check_share(name: str, value: Any) -> None:
    """Refuse an option that is not a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise PdembedError(f"{name}={value!r} must lie between 0 and 1; 60% is 0.6.")


def check_count(name: str, value: Any, low: int = 1) -> None:
    """Refuse an option that is not a whole number of at least ``low``."""
    if not isinstance(value, Integral) or int(value) < low:
        raise PdembedError(f"{name}={value!r} must be a whole number, at least {low}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse an option that is not one of these words."""
    if not isinstance(value, str) or value not in choices:
        raise PdembedError(f"{name}={value!r} must be one of {listing(map(repr, choices), 20)}.")


def check_random_state(random_state: Any) -> None:
    """Refuse anything but a seed or None."""
    if random_state is not None:
        check_count("random_state", random_state, 0)


def check_n_jobs(n_jobs: Any) -> None:
    """Refuse a number of processes that joblib has no meaning for."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or not n_jobs):
        raise PdembedError(f"n_jobs={n_jobs!r} must be a number of processes, or -1 for all cores.")


def check_device(device: str) -> None:
    """Refuse a name that is no device's. Only torch can tell whether the device is there."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise PdembedError(f"device={device!r} must be 'auto', 'cpu', 'cuda' or 'cuda:N'.")
