"""Decode a file, once, into one channel at a chosen rate for each part that is wanted."""

import hashlib
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdembed.audio.channels import channel_signs
from pdembed.audio.sources import Source, UnusableAudio
from pdembed.audio.tape import Tape

# Mixing channels takes a pass of its own. Up to this size its blocks are kept for the next.
_KEPT_BYTES = 1 << 26
# Float files are sometimes saved at the scale of 32-bit integers; past that it is damage.
_LARGEST_SAMPLE = 2.0**31
# Encoders and editors leave a length a little out.
_TOLERATED_SHARE, _TOLERATED_SECONDS = 0.02, 0.25


class Part(NamedTuple):
    """A stretch of a file, in seconds, on one channel (from 0) or on the mix of them all."""

    start: float = 0.0
    end: float = math.inf
    channel: int | None = None


ALL = Part()


@dataclass(frozen=True)
class Decoded:
    """One part at the wanted rate, and what its source was."""

    samples: Tape
    audio_id: str
    source_rate: int
    source_duration: float
    source_missing: float  # Seconds that the header, or the part, promised in vain.
    start: float


def read_mono(
    path: str | PathLike[str],
    rate: int,
    *,
    start: float = 0.0,
    end: float = math.inf,
    channel: int | None = None,
) -> np.ndarray:
    """Read a recording as one channel.

    Parameters
    ----------
    path : str or path-like
        An audio file.
    rate : int
        The rate to resample to, in Hz.
    start, end : float
        The part to read, in seconds.
    channel : int, optional
        The channel to read, from 0. By default they are averaged, leaving out dead ones and
        turning round any of reversed polarity.

    Returns
    -------
    ndarray of float32, shape (n,)
        Finite samples, with full scale at 1.

    Raises
    ------
    UnusableAudio
        If the file is missing, unreadable, empty, not finite or past a limit, or if its channels
        hold different sources and none is chosen.
    """
    return decode(path, rate, Part(start, end, channel)).samples[:]


def decode(path: str | PathLike[str], rate: int, part: Part = ALL) -> Decoded:
    """Decode one part of a file."""
    ((_, decoded),) = decode_parts(path, rate, [part])
    if isinstance(decoded, str):
        raise UnusableAudio(decoded)
    return decoded


def decode_parts(
    path: str | PathLike[str], rate: int, parts: Sequence[Part]
) -> Iterator[tuple[int, Decoded | str]]:
    """Yield each part's number with its audio, or the reason why it has none, as it ends."""
    left = set(range(len(parts)))
    try:
        for number, result in _decoded(Source(Path(path)), rate, parts):
            left.remove(number)
            yield number, result
    except UnusableAudio as error:
        yield from ((number, str(error)) for number in sorted(left))
    except OSError as error:
        # Not its own text: that names the path, which may hold a person's name.
        reason = f"cannot be read: {error.strerror or 'system error'}"
        yield from ((number, reason) for number in sorted(left))


def _decoded(
    source: Source, rate: int, parts: Sequence[Part]
) -> Iterator[tuple[int, Decoded | str]]:
    blocks = _finite(source.blocks())
    blocks = chain([next(blocks)], blocks)
    mix: np.ndarray | str = np.eye(source.channels, dtype=np.float32)[0]
    # An NSP file's second channel is the electroglottograph.
    several = source.channels > 1 and source.container != "nsp"
    if several and any(part.channel is None for part in parts):
        mix, blocks = _mix(source, blocks)
    waiting: deque[tuple[int, _Recorder]] = deque()
    for number, part in sorted(enumerate(parts), key=lambda pair: pair[1].start):
        signs = mix if part.channel is None else _one_channel(part.channel, source.channels)
        if isinstance(signs, str):
            yield number, signs
        else:
            waiting.append((number, _Recorder(part, signs, source.rate, rate)))
    running: dict[int, _Recorder] = {}
    position = 0
    while (waiting or running) and (block := next(blocks, None)) is not None:
        while waiting and waiting[0][1].first < position + len(block):
            running.update([waiting.popleft()])
        for number, recorder in list(running.items()):
            if recorder.record(block, position):
                yield number, running.pop(number).finished(0)
        position += len(block)
    seconds = position / source.rate
    for number, recorder in running.items():
        end = recorder.part.end
        yield (
            number,
            recorder.finished(source.promised - seconds if math.isinf(end) else end - seconds),
        )
    for number, recorder in waiting:
        yield (
            number,
            (
                f"starts at {recorder.part.start:g} s, but the file lasts {seconds:.1f} s: times "
                "are seconds from the file's start"
            ),
        )


def _finite(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for block in blocks:
        if not (block.min() >= -_LARGEST_SAMPLE and block.max() <= _LARGEST_SAMPLE):
            raise UnusableAudio("holds NaN or infinite samples")
        yield block


def _one_channel(channel: int, n_channels: int) -> np.ndarray | str:
    if channel >= n_channels:
        return f"has no channel {channel}: it has {n_channels}, and they count from 0"
    return np.eye(n_channels, dtype=np.float32)[channel]


def _mix(
    source: Source, blocks: Iterator[np.ndarray]
) -> tuple[np.ndarray | str, Iterator[np.ndarray]]:
    """Return the channels' signs, or why they cannot be mixed, and the blocks from the start."""
    kept, size = [], 0

    def keeping() -> Iterator[np.ndarray]:
        nonlocal size
        for block in blocks:
            size += block.nbytes
            kept.append(block)
            if size > _KEPT_BYTES:
                kept.clear()
            yield block

    signs = channel_signs(keeping(), source)
    return signs, iter(kept) if size <= _KEPT_BYTES else source.blocks()


class _Recorder:
    """Gathers one part of a file as its blocks go by."""

    def __init__(self, part: Part, signs: np.ndarray, source_rate: int, rate: int) -> None:
        self.part, self._signs, self._rates = part, signs, (source_rate, rate)
        self.first = round(part.start * source_rate)
        self._last = round(min(part.end, 1e9) * source_rate)
        self._digest = hashlib.sha256(source_rate.to_bytes(4, "little"))
        self._frames = 0

    def record(self, block: np.ndarray, position: int) -> bool:
        """Take this part's share of a block, and say whether the part is complete."""
        own = block[max(self.first - position, 0) : self._last - position]
        if block.shape[1] == 1:
            mono = np.ascontiguousarray(own[:, 0])
        else:
            mono = np.zeros(len(own), np.float32)
            for channel in (live := np.flatnonzero(self._signs)):
                mono += own[:, channel] * self._signs[channel]
            mono /= len(live)
        if not self._frames:
            import soxr

            same = self._rates[0] == self._rates[1]
            self._tape, self._stream = (
                Tape(),
                None if same else soxr.ResampleStream(*self._rates, 1),
            )
        self._frames += len(mono)
        self._digest.update(mono.data)
        self._tape.append(self._stream.resample_chunk(mono) if self._stream else mono)
        return self._last <= position + len(block)

    def finished(self, missing: float) -> Decoded:
        if self._stream:
            self._tape.append(self._stream.resample_chunk(np.empty(0, np.float32), last=True))
        seconds = self._frames / self._rates[0]
        missing = missing if missing > max(_TOLERATED_SHARE * seconds, _TOLERATED_SECONDS) else 0.0
        audio_id = self._digest.hexdigest()[:32]
        return Decoded(self._tape, audio_id, self._rates[0], seconds, missing, self.part.start)
