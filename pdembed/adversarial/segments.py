"""The paper's input: 400 ms log-mel segments, computed once per recording."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from pdembed import corpora
from pdembed.audio import mel_filters
from pdembed.audio.decode import Part, decode
from pdembed.corpora.segments import parts_of
from pdembed.errors import PdembedError
from pdembed.saving import replacing

RATE = 44_100
SEGMENT_SHAPE = (65, 41)
WINDOW_MS = {"vowel": 40, "other": 15}
MEMORY_BYTES = 2 << 30

_SAMPLES, _HOP, _N_FFT = 17_640, 441, 2048
_FLOOR, _RANGE_DB = 1e-10, 80
_FORMAT = 1


def mel_segments(
    waveform: ArrayLike, *, window_ms: float = 40, max_segments: int | None = None
) -> np.ndarray:
    """Cut a recording into 400 ms log-mel spectrograms that overlap by half, each z-scored.

    Parameters
    ----------
    waveform : array of shape (n,)
        Mono samples at 44.1 kHz, at any level. Less than 400 ms is lengthened by mirroring.
    window_ms : float
        The analysis window: the paper uses 40 for vowels and 15 for /pa-ta-ka/.
    max_segments : int, optional
        Keep only this many, from the middle.

    Returns
    -------
    ndarray of float32, shape (n_segments, 65, 41)
        Mel bands by 10 ms frames. A segment of digital silence is all zeros.
    """
    from scipy.fft import rfft

    samples = np.asarray(waveform, np.float32)
    if samples.ndim != 1 or not samples.size or not np.isfinite(samples).all():
        raise PdembedError("The waveform must be one channel of finite samples, shape (n,).")
    if not 1 <= window_ms <= 1000 * _N_FFT / RATE:
        raise PdembedError(f"window_ms={window_ms!r} must lie between 1 and 46.")
    samples = samples / (np.abs(samples).max() or np.float32(1))
    samples = np.pad(samples, (0, max(0, _SAMPLES - len(samples))), "symmetric")
    pieces = _central(sliding_window_view(samples, _SAMPLES)[:: _SAMPLES // 2], max_segments)
    width = int(window_ms * RATE / 1000)
    window = np.hanning(width + 1)[:-1].astype(np.float32)
    # Where a frame lies in the transform changes only the phase, so its zeros can all go last.
    before = _N_FFT // 2 - (_N_FFT - width) // 2
    padded = np.zeros(_SAMPLES + width, np.float32)
    frames = sliding_window_view(padded, width)[::_HOP]
    # Away from its ends, a segment's first half has the same frames as the last one's second half.
    edge, half = -(-before // _HOP), len(frames) // 2
    shared = np.arange(edge, half - edge + 1)
    fresh = np.delete(np.arange(len(frames)), shared)
    power = np.zeros(SEGMENT_SHAPE, np.float32)

    def advance(piece: np.ndarray) -> None:
        padded[before : before + _SAMPLES] = piece
        spectrum = rfft(frames[fresh] * window, _N_FFT)
        power[:, shared] = power[:, shared + half]
        power[:, fresh] = _filters() @ (spectrum.real**2 + spectrum.imag**2).T

    advance(np.roll(pieces[0], _SAMPLES // 2))
    segments = np.empty((len(pieces), *SEGMENT_SHAPE), np.float32)
    for piece, segment in zip(pieces, segments, strict=True):
        advance(piece)
        decibels = 10 * np.log10(np.maximum(power, _FLOOR))
        decibels = np.maximum(decibels - decibels.max(), -_RANGE_DB)
        segment[:] = (decibels - decibels.mean()) / (decibels.std() or 1)
    return segments


def recording_segments(
    meta: pd.DataFrame, route: str, max_segments: int | None, folder: str | PathLike[str] | None
) -> Iterator[np.ndarray]:
    """Yield each row's segments, from memory, else from ``folder``, else from its audio."""
    for path, audio_id, part in zip(meta["path"], meta["audio_id"], parts_of(meta), strict=True):
        if not str(audio_id).isalnum():
            raise PdembedError(f"{path} has the audio_id {audio_id!r}, which extract never gives.")
        name = f"{audio_id}-{WINDOW_MS[route]}ms-v{_FORMAT}.npy"
        file = Path(folder).expanduser() / name if folder else None
        segments = _MEMORY.get((name, max_segments))
        if segments is None or (file and not file.exists()):
            segments = _read(file) if file else None
            if segments is None:
                # A file holds every segment, so that it serves any cap.
                segments = _compute(path, part, audio_id, route, None if file else max_segments)
                if file:
                    with replacing(file, "Choose another segment_folder.") as stream:
                        np.save(stream, segments)
            segments = _central(segments, max_segments).copy()
            _MEMORY.put((name, max_segments), segments)
        yield segments


class _Memory:
    """The most recently used segments, shared by all clones of an estimator in a process."""

    def __init__(self) -> None:
        self._arrays: OrderedDict[object, np.ndarray] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: object) -> np.ndarray | None:
        with self._lock:
            if key in self._arrays:
                self._arrays.move_to_end(key)
            return self._arrays.get(key)

    def put(self, key: object, array: np.ndarray) -> None:
        with self._lock:
            if self._arrays.setdefault(key, array) is array:
                self._bytes += array.nbytes
            while self._bytes > MEMORY_BYTES:
                self._bytes -= self._arrays.popitem(last=False)[1].nbytes


_MEMORY = _Memory()


@cache
def _filters() -> np.ndarray:
    return mel_filters(RATE, _N_FFT, SEGMENT_SHAPE[0])


def _central(rows: np.ndarray, count: int | None) -> np.ndarray:
    return rows[max(0, (len(rows) - count) // 2) :][:count] if count else rows


def _compute(
    path: str, part: Part, audio_id: str, route: str, max_segments: int | None
) -> np.ndarray:
    remedy = "The networks read the audio itself: run extract on the corpus where it lies now."
    try:
        (file,) = corpora.locate([path])
        audio = decode(file, RATE, part)
    except PdembedError as error:
        raise PdembedError(f"{path}: {error}. {remedy}") from error
    if audio.audio_id != audio_id:
        raise PdembedError(f"{path} has changed since it was embedded. {remedy}")
    return mel_segments(audio.samples[:], window_ms=WINDOW_MS[route], max_segments=max_segments)


def _read(file: Path) -> np.ndarray | None:
    try:
        segments = np.load(file, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        return None  # Missing or damaged: it is computed again.
    return segments if segments.shape[1:] == SEGMENT_SHAPE else None
