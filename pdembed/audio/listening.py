"""Tell a sustained vowel from running speech, and both from sound that is no voice.

The rules use no backbone and no training set, so they hold for any model. Their limits lie between
the worst real voices and the best impostors of ``python -m benchmarks.guards``.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pdembed.audio.mel import mel_filters
from pdembed.audio.recipe import SAMPLE_RATE

VOWEL, SPEECH, TONE, NOISE = "vowel", "speech", "tone", "noise"
NO_VOICE = (TONE, NOISE)

_WINDOW, _HOP, _N_FFT = 1024, 320, 2048
_HZ = SAMPLE_RATE / _N_FFT
_BINS = slice(5, 449)  # 40 Hz to 3.5 kHz, so that a telephone changes little.
_PERIODS = slice(28, 270)  # In samples: 570 down to 60 Hz.
_LOUD_DB = 15
_LAG = 4  # Frames, or 80 ms: about half a syllable.
_SPEECH_FROM = {VOWEL: 1.0, None: 0.0, SPEECH: -2.5}
_MOST_SAMPLES = 4 * SAMPLE_RATE


class Cues(NamedTuple):
    """Measures of a clip's loud frames."""

    harmonics: float  # How comb-like a frame's spectrum is, from 0 to 1.
    held_pitch: float  # The same for one comb that lasts through the clip.
    fundamental: float  # How far the clearest lasting partial under 500 Hz stands out, in dB.
    formants: float  # How far the region of /a/'s formants stands above its flanks, in dB.
    strongest: float  # The strongest partial, in Hz.
    change: float  # One minus the cosine between spectra 80 ms apart.
    wander: float  # How far the strongest partial moves in that time, in Hz.
    partials: float  # The number of peaks that stand clear of the noise.
    bandwidth: float  # Hz within 30 dB of the strongest band.
    rhythm: float  # How far the bands' levels move in 80 ms, in dB.


def sound_of(cues: Cues, expected: str | None = None) -> str:
    """Name what a clip holds: a vowel, speech, a tone or noise.

    A voice that could be either, such as a vowel that keeps breaking off, is what was ``expected``.
    """
    if cues.wander < max(0.2, 7e-4 * cues.strongest):  # No larynx holds a pitch to one cent.
        return TONE
    if cues.partials <= 2 or cues.bandwidth < 500:
        return TONE if cues.fundamental > 20 or cues.change < 0.1 else NOISE
    # Very rough or breathy voices lack clear harmonics, but keep a low partial or a rhythm.
    steady = cues.change < 0.18 or cues.formants > 4
    rough = cues.fundamental > (7.5 if steady else 16) and cues.strongest < 2000
    syllables = cues.rhythm > 2.6 and cues.harmonics > 0.2 and cues.wander > 3
    if not (cues.harmonics > 0.28 or rough or syllables):
        return NOISE
    motion = 3.6 * cues.rhythm - 31 * cues.held_pitch - 2.4
    return SPEECH if motion > _SPEECH_FROM[expected] else VOWEL


def cues_of(waveform: np.ndarray) -> Cues:
    """Measure a 16 kHz clip's first 4 s."""
    samples = waveform[:_MOST_SAMPLES]
    samples = np.pad(samples, (0, max(_WINDOW + 2 * _LAG * _HOP - len(samples), 0)))
    frames = sliding_window_view(samples, _WINDOW)[::_HOP]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(_WINDOW).astype("f4")
    amplitude = np.abs(np.fft.rfft(frames, _N_FFT, norm="forward")[:, _BINS])
    amplitude = amplitude / (amplitude.max() or 1) + np.float32(1e-7)
    power = amplitude**2
    energy = power.sum(axis=1)
    loud = energy >= np.percentile(energy, 95) * 10 ** (-_LOUD_DB / 10)
    combs = _combs(amplitude[loud])
    combs = sliding_window_view(combs, 3, axis=1).max(axis=2)  # Pitch moves a little.
    lasting = 10 * np.log10(power[loud]).mean(axis=0)
    spectrum = _smoothed(lasting[None], 13)[0]
    low = lasting[:90]
    dips = sliding_window_view(np.pad(low, 10, "edge"), 11).min(axis=1)
    # Pairs of frames 80 ms apart. A click has none that are both loud.
    both = np.flatnonzero(loud[:-_LAG] & loud[_LAG:])
    both = both if len(both) else np.flatnonzero(loud[:-_LAG] | loud[_LAG:])
    before, after = amplitude[both], amplitude[both + _LAG]
    cosines = np.vecdot(before, after) / np.sqrt(energy[both] * energy[both + _LAG])
    return Cues(
        harmonics=float(np.percentile(_smoothed(combs.T, 3).max(axis=0), 80)),
        held_pitch=float(combs.mean(axis=0).max()),
        fundamental=float((low - np.maximum(dips[:-10], dips[10:]))[5:60].max()),
        formants=float(
            spectrum[65:190].max() - max(np.median(spectrum[15:55]), np.median(spectrum[230:]))
        ),
        strongest=float((np.median(amplitude[loud].argmax(axis=1)) + 5) * _HZ),
        change=float(1 - np.median(cosines)),
        wander=_wander(before, after),
        partials=_partials(power[loud]),
        bandwidth=float((spectrum > spectrum.max() - 30).sum() * _HZ),
        rhythm=_rhythm(power, loud),
    )


def _smoothed(rows: np.ndarray, width: int) -> np.ndarray:
    sums = np.pad(rows, ((0, 0), (width // 2 + 1, width // 2)), "symmetric").cumsum(
        axis=1, dtype=float
    )
    return ((sums[:, width:] - sums[:, :-width]) / width).astype(np.float32)


def _combs(amplitude: np.ndarray) -> np.ndarray:
    """Correlate each frame's spectrum, without its formants, with a comb of every pitch."""
    envelope = _smoothed(amplitude, 51)
    ripple = amplitude / (envelope + 0.03 * envelope.max(axis=1, keepdims=True))
    ripple -= _smoothed(ripple, 51)
    ripple /= np.sqrt(np.vecdot(ripple, ripple) * ripple.shape[1] + 1e-12)[:, None]
    spectra = np.zeros((len(ripple), _N_FFT // 2 + 1), np.complex64)
    spectra[:, _BINS] = ripple
    return np.fft.irfft(spectra)[:, _PERIODS] * (_N_FFT / 2)


def _wander(before: np.ndarray, after: np.ndarray) -> float:
    rows, peaks = np.arange(len(before))[:, None], before[:, 1:-1].argmax(axis=1)[:, None]

    def offset(amplitude: np.ndarray) -> np.ndarray:
        left, top, right = np.log(amplitude[rows, peaks + np.arange(3)]).T
        return (0.5 * (left - right) / np.minimum(left - 2 * top + right, -1e-6)).clip(-2, 2)

    return float(np.median(np.abs(offset(after) - offset(before))) * _HZ)


def _partials(power: np.ndarray) -> float:
    power = power[:: len(power) // 32 + 1]
    bands = power.reshape(len(power), -1, 37)
    noise = np.repeat(np.partition(bands, 9, axis=2)[:, :, 9], 37, axis=1)
    highest = sliding_window_view(np.pad(power, ((0, 0), (4, 4))), 9, axis=1).max(axis=2)
    clear = power > np.maximum(40 * noise, 6e-5 * power.max(axis=1, keepdims=True))
    return float(np.percentile((clear & (power == highest)).sum(axis=1), 75))


def _rhythm(power: np.ndarray, loud: np.ndarray) -> float:
    filters = mel_filters(7000, 896, 12)[:, _BINS]
    floor = 0.04 * power[loud].sum(axis=1).mean() * filters.mean()
    levels = 10 * np.log10(np.einsum("tf,bf->tb", power, filters) + floor)
    moves = np.abs(levels[_LAG:] - levels[:-_LAG]).mean(axis=1)
    return float(np.median(moves[loud[_LAG:] | loud[:-_LAG]]))
