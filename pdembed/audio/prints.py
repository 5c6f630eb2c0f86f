"""A recording's print, which survives a change of gain, a codec, a trim or added silence.

Its first part is the fine grain of the spectrum, a bit for every 3 Hz. No two takes share that,
whereas a copy keeps it. Its second part is the spectrum's outline, which tells two voices apart
even if one and the same noise was added to both.
"""

from collections.abc import Iterator

import numpy as np

from pdembed.audio.recipe import SAMPLE_RATE

GRAIN_BITS, OUTLINE_BANDS = 768, 96
PRINT_BYTES = GRAIN_BITS // 8 + OUTLINE_BANDS
MOST_SAMPLES = 20 * SAMPLE_RATE
# Strangers differ in 50% of their bits, give or take 2.1%: this is seven times that away.
MOST_DIFFERING_BITS = 0.35 * GRAIN_BITS
LEAST_OUTLINE_CORRELATION = 0.95

_LOWEST_HZ, _STEP_HZ, _FADE = 150, 3, 1600
_PAIRS_AT_ONCE, _TABLES = 1 << 22, 48


def print_of(samples: np.ndarray) -> np.ndarray:
    """Return the print of 16 kHz samples: ``PRINT_BYTES`` of ``uint8``."""
    size = np.abs(samples)
    sounding = np.flatnonzero(size >= 0.1 * size.max())
    sound = samples[sounding[0] : sounding[-1] + 1].copy()
    # An abrupt edge would smear the grain, and a trim moves the edge.
    fade = np.sin(np.linspace(0, np.pi / 2, min(_FADE, len(sound) // 2), dtype="f4")) ** 2
    sound[: len(fade)] *= fade
    sound[len(sound) - len(fade) :] *= fade[::-1]
    per_hz = 2 * -(-len(sound) // SAMPLE_RATE)
    spectrum = np.fft.rfft(sound, per_hz * SAMPLE_RATE, norm="forward")
    spectrum = spectrum[_LOWEST_HZ * per_hz :][: (GRAIN_BITS + 2) * _STEP_HZ * per_hz]
    power = (np.abs(spectrum).astype(float) ** 2).reshape(GRAIN_BITS + 2, -1).sum(axis=1)
    grain = power[1:-1] ** 2 > power[2:] * power[:-2]
    outline = np.sqrt(power[1:-1].reshape(OUTLINE_BANDS, -1).sum(axis=1))
    outline = (255 * outline / (outline.max() or 1)).round().astype(np.uint8)
    # A pure tone's spectrum is smooth, and so has no grain to know it by.
    return np.append(np.packbits(grain), outline) * bool(0.3 < grain.mean() < 0.7)


def near_copies(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the pairs of rows, shape (n, 2), whose prints are of one recording.

    A print of zeros is unknown, and matches nothing.
    """
    (mine, some), (theirs, others) = (
        (rows := np.flatnonzero(prints.any(axis=1)), prints[rows]) for prints in (some, others)
    )
    grains = [np.ascontiguousarray(own[:, : GRAIN_BITS // 8]) for own in (some, others)]
    found = [np.empty((0, 2), np.intp)]
    for first, second in _candidates(*grains):
        differing = np.bitwise_count(grains[0].view("u8")[first] ^ grains[1].view("u8")[second])
        close = differing.sum(axis=1) <= MOST_DIFFERING_BITS
        found.append(np.column_stack([first[close], second[close]]))
    first, second = np.unique(np.concatenate(found), axis=0).T
    alike = np.vecdot(_outlines(some[first]), _outlines(others[second]))
    return np.column_stack([mine[first], theirs[second]])[alike >= LEAST_OUTLINE_CORRELATION]


def _outlines(prints: np.ndarray) -> np.ndarray:
    outlines = prints[:, GRAIN_BITS // 8 :].astype(np.float32)
    outlines -= outlines.mean(axis=1, keepdims=True)
    return outlines / (np.linalg.norm(outlines, axis=1, keepdims=True) + 1e-9)


def _candidates(some: np.ndarray, others: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield pairs worth a look: the close ones or, among many, those that share a sample of bits.

    The samples grow with the logarithm of the rows, so that the pairs grow only with the rows.
    """
    if len(some) * len(others) <= 16 * _PAIRS_AT_ONCE:
        signs = [np.unpackbits(own, axis=1).view("i1") * 2 - 1 for own in (some, others)]
        step = max(_PAIRS_AT_ONCE // max(len(some), GRAIN_BITS), 1)
        for at in range(0, len(others), step):
            agreement = signs[0].astype("f4") @ signs[1][at : at + step].astype("f4").T
            first, second = np.nonzero(agreement >= GRAIN_BITS - 2 * MOST_DIFFERING_BITS)
            yield first, second + at
        return
    mask = (1 << max(int(np.log2(max(len(some), len(others)))) - 2, 12)) - 1
    for table in range(_TABLES):
        own, other = (_bits_from(grain, 2 * table) & mask for grain in (some, others))
        order = np.argsort(other)
        counts = np.bincount(other, minlength=mask + 1)
        starts, sizes = (counts.cumsum() - counts)[own], counts[own]
        first = np.repeat(np.arange(len(own)), sizes)
        yield (
            first,
            order[np.arange(len(first)) + np.repeat(starts - sizes.cumsum() + sizes, sizes)],
        )


def _bits_from(grain: np.ndarray, byte: int) -> np.ndarray:
    three = grain[:, (byte + np.arange(3)) % grain.shape[1]].astype(np.int64)
    return three[:, 0] | three[:, 1] << 8 | three[:, 2] << 16
