"""Cut the one clip that stands for a recording."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from pdembed.audio.condition import filtered, gain_for, level_of
from pdembed.audio.decode import decode
from pdembed.audio.facts import mfcc_statistics, pause_spectrum
from pdembed.audio.recipe import MIN_SAMPLES, SAMPLE_RATE, ClipRecipe
from pdembed.audio.sources import UnusableAudio
from pdembed.audio.speech import find_speech, lengths, loudest


@dataclass(frozen=True, eq=False)
class Clip:
    """A clip, and the facts about its source that only the audio can give.

    Attributes
    ----------
    waveform : ndarray of float32, shape (n,)
        Finite samples at 16 kHz; at least 400.
    audio_id : str
        32 hex digits: a hash of the source's rate and mono samples, whatever its container.
    clip_start, clip_end : float
        Seconds in the source. A stitched clip is shorter than their difference.
    detector : {"webrtc", "energy"}
        Which detector found the speech.
    source_rate : int
        In Hz.
    source_duration : float
        In seconds.
    source_level : float
        The whole source's RMS level in dBFS, at 16 kHz, before filters and gain.
    mfcc : ndarray of float32, shape (26,)
        The means, then the standard deviations, of the clip's 13 MFCCs.
    pause_spectrum : ndarray of float32, shape (16,)
        The source's pauses before filters and gain, in dB per mel band. NaN if it has none.
    """

    waveform: np.ndarray
    audio_id: str
    clip_start: float
    clip_end: float
    detector: str
    source_rate: int
    source_duration: float
    source_level: float
    mfcc: np.ndarray
    pause_spectrum: np.ndarray


def make_clip(path: str | PathLike[str], recipe: ClipRecipe, *, vowel: bool) -> Clip:
    """Decode a recording, level it, find its speech and cut one clip.

    It is deterministic, and safe to call from several threads.

    Parameters
    ----------
    path : str or path-like
        An audio file.
    recipe : ClipRecipe
        The settings.
    vowel : bool
        Whether it is a sustained vowel, whose centre is taken. Otherwise the start is.

    Raises
    ------
    UnusableAudio
        If the file gives no clip.
    """
    source = decode(path, SAMPLE_RATE)
    skipped = round(recipe.skip_start * SAMPLE_RATE)
    raw = source.samples[skipped:]
    if len(raw) < recipe.min_stretch * SAMPLE_RATE:
        needed = recipe.skip_start + recipe.min_stretch
        raise UnusableAudio(
            f"too short: {source.source_duration:.3g} s, and {needed:g} s is needed"
        )

    samples = filtered(raw, recipe)
    gain = 1.0 if recipe.level_last else gain_for(samples, recipe)
    speech = find_speech(samples, gain, recipe, vowel=vowel)

    duration = recipe.vowel_duration if vowel else recipe.other_duration
    wanted = max(round(duration * SAMPLE_RATE), MIN_SAMPLES)
    stretches = speech.stretches
    if recipe.gate_percentiles:
        stretches = loudest(samples, stretches, recipe.gate_percentiles, wanted)
    if not recipe.stitch:
        stretches = stretches[[lengths(stretches).argmax()]]
    pieces = _window(stretches, wanted, centred=vowel)
    waveform = np.concatenate([samples[start:end] for start, end in pieces])
    waveform *= np.float32(gain_for(waveform, recipe) if recipe.level_last else gain)

    return Clip(
        waveform=waveform,
        audio_id=source.audio_id,
        clip_start=(skipped + int(pieces[0, 0])) / SAMPLE_RATE,
        clip_end=min((skipped + int(pieces[-1, 1])) / SAMPLE_RATE, source.source_duration),
        detector=speech.detector,
        source_rate=source.source_rate,
        source_duration=source.source_duration,
        source_level=level_of(source.samples),
        mfcc=mfcc_statistics(waveform),
        pause_spectrum=pause_spectrum(raw, speech),
    )


def _window(stretches: np.ndarray, wanted: int, *, centred: bool) -> np.ndarray:
    """Return the parts of the stretches that make up their first, or central, samples."""
    sizes = lengths(stretches)
    before = sizes.cumsum() - sizes
    first = max(sizes.sum() - wanted, 0) // 2 if centred else 0
    within = (np.array([first, first + wanted]) - before[:, None]).clip(0, sizes[:, None])
    pieces = stretches[:, :1] + within
    return pieces[lengths(pieces) > 0]
