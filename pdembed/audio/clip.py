"""Cut the clip that stands for a recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from pdembed.audio import prints
from pdembed.audio.decode import ALL, Decoded, Part, decode
from pdembed.audio.facts import pause_spectrum
from pdembed.audio.levels import filtered, gain_for, level_of
from pdembed.audio.listening import SPEECH, VOWEL, cues_of, sound_of
from pdembed.audio.recipe import MIN_SAMPLES, SAMPLE_RATE, ClipRecipe
from pdembed.audio.sources import UnusableAudio
from pdembed.audio.speech import Speech, find_speech, lengths, loudest
from pdembed.audio.tape import Signal


@dataclass(frozen=True, eq=False)
class Clip:
    """What is embedded of a recording: one window or, with ``whole``, all of its speech.

    ``pieces`` and the stretches of ``speech`` count 16 kHz samples in ``samples``, which is the
    source after the recipe's filters and without its skipped start.
    """

    source: Decoded
    recipe: ClipRecipe
    vowel: bool
    samples: Signal
    speech: Speech
    pieces: np.ndarray
    gain: float

    @property
    def waveform(self) -> np.ndarray:
        """All of its windows, end to end: finite ``float32`` samples at 16 kHz, at least 400."""
        return np.concatenate(list(self.windows()))

    def windows(self) -> Iterator[np.ndarray]:
        """Yield the waveforms that the backbone hears, each by itself."""
        size = _window_size(self.recipe, self.vowel)
        for first in range(0, lengths(self.pieces).sum(), size):
            pieces = _span(self.pieces, first, size)
            window = np.concatenate([self.samples[start:end] for start, end in pieces])
            gain = gain_for(window, self.recipe) if self.recipe.level_last else self.gain
            yield window * np.float32(gain)

    def seconds(self, stretches: np.ndarray) -> np.ndarray:
        """Turn samples of ``pieces`` or ``speech`` into seconds from the file's start."""
        skipped = round(self.recipe.skip_start * SAMPLE_RATE)
        within = np.minimum((skipped + stretches) / SAMPLE_RATE, self.source.source_duration)
        return self.source.start + within

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What a cache keeps about the clip and its source; the manual explains each."""
        start, end = self.seconds(self.pieces).ravel()[[0, -1]].tolist()
        return {
            "clip_start": start,
            "clip_end": end,
            "clip_duration": int(lengths(self.pieces).sum()) / SAMPLE_RATE,
            "speech_duration": int(lengths(self.speech.stretches).sum()) / SAMPLE_RATE,
            "detector": self.speech.detector,
            "sound": sound_of(cues_of(next(self.windows())), VOWEL if self.vowel else SPEECH),
            "source_rate": self.source.source_rate,
            "source_duration": self.source.source_duration,
            "source_missing": self.source.source_missing,
            "source_level": level_of(self.source.samples),
            "audio_id": self.source.audio_id,
        }

    def pause_spectrum(self) -> np.ndarray:
        """Return the source's pauses before filters and gain, in dB per mel band; else NaN."""
        skipped = len(self.source.samples) - len(self.samples)
        return pause_spectrum(self.source.samples, skipped, self.speech)

    def print(self) -> np.ndarray:
        """Return the print of the source, from where it first gets loud."""
        levels, skipped = self.speech.levels, len(self.source.samples) - len(self.samples)
        onset = max(int(np.argmax(levels > levels.max() - 30)) - 1, 0) * self.speech.frame + skipped
        return prints.print_of(self.source.samples[onset : onset + prints.MOST_SAMPLES])


def make_clip(
    path: str | PathLike[str], recipe: ClipRecipe, *, vowel: bool, part: Part = ALL
) -> Clip:
    """Decode a recording, or one part of it, and `cut` its clip."""
    return cut(decode(path, SAMPLE_RATE, part), recipe, vowel=vowel)


def cut(source: Decoded, recipe: ClipRecipe, *, vowel: bool) -> Clip:
    """Level a recording, find its speech and choose its clip.

    It is deterministic. Of a sustained vowel it takes the centre, and of anything else the start.

    Raises
    ------
    UnusableAudio
        If the recording gives no clip.
    """
    skipped = round(recipe.skip_start * SAMPLE_RATE)
    if len(source.samples) - skipped < recipe.min_stretch * SAMPLE_RATE:
        needed = recipe.skip_start + recipe.min_stretch
        raise UnusableAudio(
            f"too short: {source.source_duration:.3g} s, and {needed:g} s is needed"
        )
    samples = filtered(source.samples, skipped, recipe)
    gain = 1.0 if recipe.level_last else gain_for(samples, recipe)
    speech = find_speech(samples, gain, recipe, vowel=vowel)
    size, stretches = _window_size(recipe, vowel), speech.stretches
    if recipe.gate_percentiles:
        stretches = loudest(samples, stretches, recipe.gate_percentiles, size)
    if not (recipe.stitch or recipe.whole):
        stretches = stretches[[lengths(stretches).argmax()]]
    total = lengths(stretches).sum()
    if recipe.whole:  # A last window that is too short to give a frame is left out.
        pieces = _span(stretches, 0, total - (total % size if total % size < MIN_SAMPLES else 0))
    else:
        pieces = _span(stretches, max(total - size, 0) // 2 if vowel else 0, size)
    return Clip(source, recipe, vowel, samples, speech, pieces, gain)


def _window_size(recipe: ClipRecipe, vowel: bool) -> int:
    seconds = recipe.vowel_duration if vowel else recipe.other_duration
    return max(round(seconds * SAMPLE_RATE), MIN_SAMPLES)


def _span(stretches: np.ndarray, first: int, size: int) -> np.ndarray:
    """Return the parts of the stretches that make up ``size`` samples, laid end to end."""
    sizes = lengths(stretches)
    before = sizes.cumsum() - sizes
    within = (np.array([first, first + size]) - before[:, None]).clip(0, sizes[:, None])
    pieces = stretches[:, :1] + within
    return pieces[lengths(pieces) > 0]
