"""Find the stretches of speech in a signal. A stretch is a row of (start, end), in samples."""

from dataclasses import dataclass

import numpy as np

from pdembed.audio.levels import frame_levels, frames_of, level_of
from pdembed.audio.recipe import SAMPLE_RATE, ClipRecipe
from pdembed.audio.sources import UnusableAudio
from pdembed.audio.tape import Signal, blocks_of

# Well above the dither of a 16-bit file, and well below any voice.
_SILENT_DBFS = -75
# Padding would turn a lone click into a clip of half a second.
_SHORTEST_SOUND = 0.1


@dataclass(frozen=True)
class Speech:
    """What the detectors found."""

    stretches: np.ndarray  # padded, disjoint and in order
    detector: str
    frame: int  # samples per frame
    levels: np.ndarray  # per frame, in dBFS
    voiced: np.ndarray  # per frame, WebRTC's verdict


def find_speech(samples: Signal, gain: float, recipe: ClipRecipe, *, vowel: bool) -> Speech:
    """Run WebRTC VAD on ``samples * gain``, and the energy detector where it finds too little."""
    frame = SAMPLE_RATE * recipe.frame_ms // 1000
    levels = frame_levels(samples, frame)
    if not np.any(levels >= _SILENT_DBFS):
        raise UnusableAudio("silent")
    threshold = np.percentile(levels, recipe.energy_percentile) - recipe.energy_range_db
    voiced = _webrtc_frames(samples, gain, frame, recipe.vad_mode)
    gap = recipe.join_gap * SAMPLE_RATE
    by_webrtc = _joined(_runs(voiced) * frame, gap)
    by_energy = _joined(_runs(levels >= max(threshold, _SILENT_DBFS)) * frame, gap)

    enough = recipe.fallback_below * SAMPLE_RATE
    if vowel:
        enough = max(enough, recipe.fallback_vowel_share * _longest(by_energy))
    detector, found = (
        ("webrtc", by_webrtc) if _longest(by_webrtc) >= enough else ("energy", by_energy)
    )

    pad = round(recipe.pad * SAMPLE_RATE)
    padded = _joined((found + np.array([-pad, pad])).clip(0, len(samples)), 0)
    stretches = padded[lengths(padded) >= recipe.min_stretch * SAMPLE_RATE]
    if not len(stretches) or _longest(found) < _SHORTEST_SOUND * SAMPLE_RATE:
        raise UnusableAudio("no speech found")
    return Speech(stretches, detector, frame, levels, voiced)


def loudest(
    samples: Signal, stretches: np.ndarray, percentiles: tuple[float, ...], wanted: int
) -> np.ndarray:
    """Keep the louder stretches, relaxing through ``percentiles`` until ``wanted`` samples stay."""
    rms = 10 ** (np.array([level_of(samples, start, end) for start, end in stretches]) / 20)
    for percentile in percentiles:
        kept = stretches[rms >= np.percentile(rms, percentile)]
        if lengths(kept).sum() >= wanted:
            break
    return kept


def lengths(stretches: np.ndarray) -> np.ndarray:
    """Return each stretch's length in samples."""
    return stretches[:, 1] - stretches[:, 0]


def _longest(stretches: np.ndarray) -> int:
    return int(lengths(stretches).max(initial=0))


def _webrtc_frames(samples: Signal, gain: float, frame: int, mode: int) -> np.ndarray:
    import webrtcvad

    # It adapts to what it has heard, so each file needs its own.
    is_speech = webrtcvad.Vad(mode).is_speech
    verdicts: list[bool] = []
    for block in blocks_of(samples):
        pcm = (block * np.float32(gain * 32767)).clip(-32768, 32767).astype(np.int16)
        rows = frames_of(pcm, frame).view(f"V{2 * frame}").ravel().tolist()  # bytes objects
        verdicts += [is_speech(row, SAMPLE_RATE, frame) for row in rows]
    return np.array(verdicts, bool)


def _runs(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _joined(stretches: np.ndarray, gap: float) -> np.ndarray:
    if not len(stretches):
        return stretches
    apart = stretches[1:, 0] - stretches[:-1, 1] > gap
    starts, ends = stretches.T
    return np.column_stack([starts[np.append(True, apart)], ends[np.append(apart, True)]])
