"""Decode a file to one channel at a chosen rate, a block at a time."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from pdembed.audio.sources import Source, UnusableAudio, check_duration, open_source

_DEAD_CHANNEL_DB = 30
# Choosing channels takes a pass of its own. Up to this size its blocks are kept for the next.
_KEPT_BYTES = 1 << 26
# Float files are sometimes saved at the scale of 32-bit integers; past that it is damage.
_LARGEST_SAMPLE = 2.0**31


@dataclass(frozen=True)
class Decoded:
    """One channel at the wanted rate, and what the source was."""

    samples: np.ndarray
    audio_id: str
    source_rate: int
    source_duration: float


def read_mono(path: str | PathLike[str], rate: int) -> np.ndarray:
    """Read a whole recording as one channel.

    Channels are averaged, leaving out dead ones and turning round any of reversed polarity.

    Parameters
    ----------
    path : str or path-like
        An audio file.
    rate : int
        The rate to resample to, in Hz.

    Returns
    -------
    ndarray of float32, shape (n,)
        Finite samples, with full scale at 1.

    Raises
    ------
    UnusableAudio
        If the file is missing, unreadable, empty, truncated, not finite or past a limit.
    """
    return decode(path, rate).samples


def decode(path: str | PathLike[str], rate: int) -> Decoded:
    """Do the work of `read_mono`, holding only the result in memory."""
    try:
        return _resample(open_source(Path(path)), rate)
    except OSError as error:
        # Not chained: the original names the path, which may hold a person's name.
        raise UnusableAudio(f"cannot be read: {error.strerror or 'system error'}") from None


def _resample(source: Source, rate: int) -> Decoded:
    import soxr

    digest = hashlib.sha256(source.rate.to_bytes(4, "little"))
    stream = soxr.ResampleStream(source.rate, rate, 1) if source.rate != rate else None
    samples = bytearray()  # grows in place, and trusts no header
    frames = 0
    for block in _mono_blocks(source):
        frames += len(block)
        check_duration(frames / source.rate)
        digest.update(block.data)
        samples += (stream.resample_chunk(block) if stream else block).data
    if not frames:
        raise UnusableAudio("holds no samples")
    if stream:
        samples += stream.resample_chunk(np.empty(0, np.float32), last=True).data
    audio_id = digest.hexdigest()[:32]
    return Decoded(np.frombuffer(samples, np.float32), audio_id, source.rate, frames / source.rate)


def _finite_blocks(source: Source) -> Iterator[np.ndarray]:
    for block in source.blocks():
        if not (block.min() >= -_LARGEST_SAMPLE and block.max() <= _LARGEST_SAMPLE):
            raise UnusableAudio("holds NaN or infinite samples")
        yield block


def _mono_blocks(source: Source) -> Iterator[np.ndarray]:
    if source.channels == 1:
        yield from (np.ascontiguousarray(block[:, 0]) for block in _finite_blocks(source))
        return
    small = 0 < source.frames * source.channels * 4 <= _KEPT_BYTES
    kept = list(_finite_blocks(source)) if small else None
    signs = _channel_signs(kept or _finite_blocks(source), source)
    live = np.flatnonzero(signs)
    for block in kept or source.blocks():
        mono = np.zeros(len(block), np.float32)
        for channel in live:
            mono += block[:, channel] * signs[channel]
        mono /= len(live)
        yield mono


def _channel_signs(blocks: Iterable[np.ndarray], source: Source) -> np.ndarray:
    """Return 0 for a dead channel, -1 for one that would cancel the loudest, and else 1."""
    products = np.zeros((source.channels, source.channels))
    frames = 0
    for block in blocks:
        frames += len(block)
        check_duration(frames / source.rate)
        centred = np.array(block.T, order="C")
        centred -= centred.mean(axis=1, keepdims=True)
        products += np.einsum("in,jn->ij", centred, centred)
    power = products.diagonal()
    loudest = power.argmax()
    opposed = products[loudest] < -0.5 * np.sqrt(power * power[loudest])
    live = power >= power[loudest] * 10 ** (-_DEAD_CHANNEL_DB / 10)
    return (np.where(opposed, -1, 1) * live).astype(np.float32)
