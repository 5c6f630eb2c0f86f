"""Small, balanced samples of a target corpus's speakers."""

import math
from typing import Any

import numpy as np

from pdembed.embeddings.dataset import Embeddings
from pdembed.embeddings.speakers import shuffled_speakers
from pdembed.errors import PdembedError
from pdembed.options import check_count, check_share


def calibration_draws(
    train: Embeddings,
    fraction: float = 0.1,
    n_draws: int = 3,
    *,
    n_speakers: int | None = None,
    random_state: int | None = 1337,
) -> list[Embeddings]:
    """Draw disjoint groups of speakers, half patients and half controls, with all their clips.

    Parameters
    ----------
    train : Embeddings
        The target's training split. Never draw from data that you will score.
    fraction : float
        A draw's share of the labelled speakers: rounded up, then down to an even number, and
        at least two.
    n_draws : int
        How many draws to make. When a class runs out, the last draw is smaller and the list
        ends there.
    n_speakers : int, optional
        A draw's size, rounded down to an even number, in place of ``fraction``.
    random_state : int
        With the same seed, the first draw of a larger size holds that of a smaller one.

    Returns
    -------
    list of Embeddings

    Raises
    ------
    PdembedError
        If there is no patient or no control to draw.
    """
    check_draws(fraction, n_draws, n_speakers)
    labels = np.nan_to_num(train.y, nan=-1).astype(int)
    size: dict[str, Any] = {"fraction": fraction, "n_speakers": n_speakers}
    if not (masks := draw_rows(train.groups, labels, 2, n_draws, random_state, **size)):
        patients, controls = (len(np.unique(train.groups[labels == label])) for label in (1, 0))
        raise PdembedError(
            f"A draw needs both classes, but there are {patients} patients and {controls} controls."
        )
    return [train[mask] for mask in masks]


def draw_rows(
    groups: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    n_draws: int,
    random_state: int | None,
    *,
    fraction: float = 0.1,
    n_speakers: int | None = None,
) -> list[np.ndarray]:
    """Mark the rows of each draw, which holds as many speakers of every class. -1 is no label."""
    speaker, classes = shuffled_speakers(groups, labels, random_state)
    members = [np.flatnonzero(classes == label) for label in range(n_classes)]
    fewest = min(map(len, members))
    if n_speakers is None:
        n_speakers = math.ceil(round(fraction * sum(map(len, members)), 9))
    size = max(n_speakers // n_classes, 1)
    in_sets = np.column_stack([own[:fewest] for own in members])
    starts = range(0, min(n_draws * size, fewest), size)
    return [np.isin(speaker, in_sets[start : start + size]) & (labels >= 0) for start in starts]


def check_draws(fraction: float, n_draws: int, n_speakers: int | None) -> None:
    """Refuse sizes that `calibration_draws` cannot draw."""
    check_share("fraction", fraction)
    if not fraction:
        raise PdembedError("fraction=0 would draw nobody. For no draw, fit on the sources alone.")
    check_count("n_draws", n_draws)
    if n_speakers is not None:
        check_count("n_speakers", n_speakers, 2)
