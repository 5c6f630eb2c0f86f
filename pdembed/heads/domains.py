"""Groups of training rows that are centred and weighted on their own: usually the corpora."""

from dataclasses import dataclass

import numpy as np

from pdembed.errors import PdembedError, listing
from pdembed.heads.rows import Rows

# A column that varies by less than this share of its size holds only float32's rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Domain:
    """Rows of one head, with both classes, that share a centre.

    Attributes
    ----------
    corpora : tuple of str
        One corpus, or several that hold both classes only together.
    positions, speaker, y, shares : ndarray
        Each row's number among the head's rows, its speaker, its label, and its share of the
        domain's weight.
    n_speakers : ndarray of shape (2,)
        The number of controls and of patients.
    """

    corpora: tuple[str, ...]
    positions: np.ndarray
    speaker: np.ndarray
    y: np.ndarray
    shares: np.ndarray
    n_speakers: np.ndarray

    @property
    def size(self) -> float:
        """The number of speakers, half of each class, that would tell as much as these do."""
        return float(4 / np.sum(1 / self.n_speakers))


def find_domains(rows: Rows, *, by_corpus: bool, balance: bool) -> list[Domain]:
    """Make a domain of each corpus with both classes, and one of all the other corpora.

    Centring a corpus of one class on its own would erase its label, so those are kept together.
    If they all hold the same class, they are left out: nothing tells its traits from theirs.
    """
    counts = np.zeros((len(rows.corpora), 2), int)
    np.add.at(counts, (rows.corpus, rows.y), 1)
    alone = counts.all(axis=1) & by_corpus
    groups = [*np.flatnonzero(alone)[:, None], np.flatnonzero(counts.any(axis=1) & ~alone)]
    domains = []
    for members in groups:
        if not counts[members].sum(axis=0).all():
            continue
        positions = np.flatnonzero(np.isin(rows.corpus, members))
        speaker, y = rows.speaker[positions], rows.y[positions]
        shares, n_speakers = np.empty(len(y)), np.zeros(2, int)
        for label in (0, 1):
            own = speaker_shares(speaker[y == label])
            n_speakers[label] = round(own.sum())
            shares[y == label] = own / own.sum() / 2 if balance else 1 / len(y)
        names = tuple(rows.corpora[member] for member in members)
        domains.append(Domain(names, positions, speaker, y, shares, n_speakers))
    return domains


def speaker_shares(speakers: np.ndarray) -> np.ndarray:
    """Split a weight of 1 between each speaker's rows."""
    _, speaker, clips = np.unique(speakers, return_inverse=True, return_counts=True)
    return 1 / clips[speaker]


def centre_in_place(X: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Subtract the mean under ``shares``. Return it, and each column's plain variance."""
    centre = shares.astype(np.float32) @ X
    X -= centre
    mean = np.full(len(X), 1 / len(X), np.float32) @ X
    variance = np.einsum("ij,ij->j", X, X).astype(float) / len(X) - mean.astype(float) ** 2
    if len(columns := np.flatnonzero(~np.isfinite(variance))):
        raise PdembedError(
            f"The features' columns {listing(columns)} are too large for float32. Rescale them to "
            "under 1e15."
        )
    return centre, np.where(variance > (_ROUNDING * centre.astype(float)) ** 2, variance, 0)


def spread(variance: np.ndarray) -> np.ndarray:
    """Return the standard deviation, but infinity for a constant column, which is then ignored."""
    return np.where(variance > 0, np.sqrt(variance), np.inf)
