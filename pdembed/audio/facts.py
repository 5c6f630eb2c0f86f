"""Small summaries that later checks need and only the audio can give."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pdembed.audio.mel import mel_filters
from pdembed.audio.recipe import SAMPLE_RATE
from pdembed.audio.speech import Speech
from pdembed.audio.tape import Signal

N_MFCC = 13
N_PAUSE_BANDS = 16

_N_FFT, _WINDOW, _HOP, _N_MELS = 512, 400, 160, 40
# How far under the voice a pause lies, in dB: if WebRTC hears no speech in it, and regardless.
_UNVOICED_PAUSE_DB, _ANY_PAUSE_DB = 15, 25
_PAUSE_MARGIN = 0.06
# Real pauses measure about 0.2. Patients' vowels often fade, quiet but still periodic, at 0.9.
_PERIODIC = 0.4
_HIGHEST_PITCH = 400
_FEWEST_PAUSE_FRAMES, _MOST_PAUSE_FRAMES = 3, 100


def mfcc_statistics(waveform: np.ndarray) -> np.ndarray:
    """Return the means, then the standard deviations, of 13 MFCCs (25 ms windows, 10 ms apart)."""
    log_mel = _log_mel(sliding_window_view(waveform, _WINDOW)[::_HOP], _N_MELS, floor=1e-10)
    mfcc = np.einsum("tm,cm->ct", log_mel, _dct())
    return np.concatenate([mfcc.mean(axis=1), mfcc.std(axis=1)]).astype(np.float32)


def mfcc_frames(n_samples: int) -> int:
    """Count the frames behind `mfcc_statistics`."""
    return (n_samples - _WINDOW) // _HOP + 1


def pause_spectrum(samples: Signal, skipped: int, speech: Speech) -> np.ndarray:
    """Return the median spectrum of the pauses, in dB in 16 mel bands; NaN if there are none.

    It stands for the room and the channel, so a recording that is voice throughout has none:
    its quietest frames would only be more voice.
    """
    below = np.percentile(speech.levels, 95) - speech.levels
    quiet = below >= np.where(speech.voiced, _ANY_PAUSE_DB, _UNVOICED_PAUSE_DB)
    # Keep clear of onsets and decays.
    margin = round(_PAUSE_MARGIN * SAMPLE_RATE / speech.frame)
    near = sliding_window_view(np.pad(quiet, margin, constant_values=True), 2 * margin + 1)
    pauses = np.flatnonzero(near.all(axis=1))
    starts = skipped + speech.frame * pauses[:: len(pauses) // _MOST_PAUSE_FRAMES + 1]
    frames = np.array([samples[start : start + speech.frame] for start in starts])
    room = frames[_periodicity(frames) < _PERIODIC] if len(frames) else frames
    # Among mostly periodic frames, the others are more likely breath than the room.
    if len(room) < max(_FEWEST_PAUSE_FRAMES, len(frames) / 2):
        return np.full(N_PAUSE_BANDS, np.nan, np.float32)
    return np.median(_log_mel(room, N_PAUSE_BANDS, floor=1e-14), axis=0).astype(np.float32)


def _periodicity(frames: np.ndarray) -> np.ndarray:
    """Return each frame's highest autocorrelation at the period of a voice."""
    slopes = np.diff(frames, axis=1)  # so that rumble and hum count for little
    size = slopes.shape[1]
    lags = np.arange(SAMPLE_RATE // _HIGHEST_PITCH, size // 2)
    products = np.fft.irfft(np.abs(np.fft.rfft(slopes, 2 * _N_FFT)) ** 2)
    return (products[:, lags] * size / (size - lags)).max(axis=1) / (products[:, 0] + 1e-30)


def _log_mel(frames: np.ndarray, n_mels: int, floor: float) -> np.ndarray:
    window = np.hanning(frames.shape[1] + 1)[:-1].astype(np.float32)
    # NumPy works in single precision, and much faster, only when it is asked to scale.
    spectrum = np.fft.rfft(frames * (window * _N_FFT), _N_FFT, norm="forward")
    power = spectrum.real**2 + spectrum.imag**2
    # Not a matrix product: that would wake BLAS's threads, which fight the backbone's.
    bins, weights, starts = _sparse_filters(n_mels)
    return 10 * np.log10(np.add.reduceat(power[:, bins] * weights, starts, axis=1).clip(floor))


@cache
def _sparse_filters(n_mels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    filters = mel_filters(SAMPLE_RATE, _N_FFT, n_mels)
    bands, bins = filters.nonzero()
    return bins, filters[bands, bins], np.searchsorted(bands, np.arange(n_mels))


@cache
def _dct() -> np.ndarray:
    basis = np.cos(np.pi / _N_MELS * np.outer(np.arange(N_MFCC), np.arange(_N_MELS) + 0.5))
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)
