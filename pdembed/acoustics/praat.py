"""The clinical measures, from Praat with its standard settings."""

from typing import Any

import numpy as np

from pdembed.audio import SAMPLE_RATE
from pdembed.errors import import_extra

#: Each measure's column, which ends in its unit, and its name in a sentence.
MEASURES = {
    "f0_hz": "pitch",
    "f0_sd_semitones": "pitch variation",
    "jitter_percent": "jitter",
    "shimmer_percent": "shimmer",
    "hnr_db": "harmonics-to-noise ratio",
    "cpps_db": "cepstral peak prominence",
    "loudness_sd_db": "loudness variation",
    "pause_percent": "time in pauses",
    "pauses_per_minute": "number of pauses",
    "pause_length_s": "length of pauses",
    "syllables_per_second": "speech rate",
}
_FLOOR, _CEILING = 75, 600
_PERIODS = (0, 0, 0.0001, 0.02, 1.3)
_SILENT_DB, _SHORTEST_PAUSE, _SYLLABLE_DIP_DB = 25, 0.2, 2


def library() -> Any:
    return import_extra("parselmouth", "praat", "Measuring with Praat", "praat-parselmouth")


def measure(samples: np.ndarray, *, vowel: bool) -> dict[str, float]:
    """Measure 16 kHz samples. What cannot be measured is NaN."""
    praat = library()
    sound, values = praat.Sound(samples.astype(float), SAMPLE_RATE), dict.fromkeys(MEASURES, np.nan)
    try:
        pitch = sound.to_pitch(pitch_floor=_FLOOR, pitch_ceiling=_CEILING)
        f0 = pitch.selected_array["frequency"]
        if len(voiced := f0[f0 > 0]) > 2:
            values |= {"f0_hz": voiced.mean(), "f0_sd_semitones": 12 * np.log2(voiced).std(ddof=1)}
        intensity = sound.to_intensity(_FLOOR)
        levels = intensity.values[0]
        loud = levels > np.percentile(levels, 99) - _SILENT_DB
        values["loudness_sd_db"] = levels[loud].std()
        if vowel:
            values |= _of_vowel(praat.praat.call, sound, pitch)
        else:
            is_voiced = np.interp(intensity.xs(), pitch.xs(), f0 > 0) > 0.5
            values |= _of_speech(levels, loud, is_voiced, intensity.dx)
    except praat.PraatError:  # Shorter than a window of the analysis.
        pass
    return values


def _of_vowel(call: Any, sound: Any, pitch: Any) -> dict[str, float]:
    pulses = call([sound, pitch], "To PointProcess (cc)")
    harmonicity = call(sound, "To Harmonicity (cc)", 0.01, _FLOOR, 0.1, 1.0)
    cepstrogram = call(sound, "To PowerCepstrogram", 60, 0.002, 5000, 50)
    # The settings of the Acoustic Voice Quality Index.
    smoothing = False, 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust"
    return {
        "jitter_percent": 100 * call(pulses, "Get jitter (local)", *_PERIODS),
        "shimmer_percent": 100 * call([sound, pulses], "Get shimmer (local)", *_PERIODS, 1.6),
        "hnr_db": call(harmonicity, "Get mean", 0, 0),
        "cpps_db": call(cepstrogram, "Get CPPS", *smoothing),
    }


def _of_speech(
    levels: np.ndarray, loud: np.ndarray, voiced: np.ndarray, step: float
) -> dict[str, float]:
    """Find pauses, and count syllables as voiced peaks of intensity (de Jong and Wempe, 2009)."""
    from scipy.signal import find_peaks

    frames = np.flatnonzero(loud)
    gaps, seconds = (np.diff(frames) - 1) * step, (frames[-1] - frames[0] + 1) * step
    pauses, peaks = (
        gaps[gaps >= _SHORTEST_PAUSE],
        find_peaks(levels, prominence=_SYLLABLE_DIP_DB)[0],
    )
    return {
        "pause_percent": 100 * pauses.sum() / seconds,
        "pauses_per_minute": 60 * len(pauses) / seconds,
        "pause_length_s": pauses.mean() if len(pauses) else np.nan,
        "syllables_per_second": (loud & voiced)[peaks].sum() / seconds or np.nan,
    }
