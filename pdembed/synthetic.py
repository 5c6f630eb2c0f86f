"""Small synthetic corpora, for the demo and for trying pdembed without anyone's voice.

The "patients" are a formula with more jitter, tremor and breath. Results on them show that the
software runs, and nothing about Parkinson's disease.
"""

import csv
import wave
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from pdembed.options import check_count
from pdembed.saving import require_replaceable, unwritable

_RATE = 16_000
_VOWEL_SECONDS, _SYLLABLE_SECONDS, _PAUSE_SECONDS = 1.2, 1.4, 0.3
# Centre and bandwidth, in Hz, of the formants of /a/ and of the bursts of /p/, /t/ and /k/.
_FORMANTS = ((730, 90), (1150, 110), (2500, 170), (3500, 250))
_BURSTS = ((900, 900), (4000, 1500), (2000, 700))
# The distance between the classes' mean severities, in standard deviations.
_SEPARATION = 2.0


@dataclass(frozen=True)
class _Channel:
    rate: int
    band: tuple[float, float]  # Hz
    noise_db: float  # relative to the voice
    reverberation: float  # seconds to fall by 60 dB


_CHANNELS = {
    "synthetic_studio": _Channel(16_000, (40, 7800), -50, 0.02),
    "synthetic_room": _Channel(16_000, (120, 6000), -38, 0.15),
    "synthetic_phone": _Channel(8_000, (300, 3400), -34, 0.03),
}


@dataclass(frozen=True)
class _Voice:
    pitch: float  # Hz
    tract: float  # scales the formants
    jitter: float
    tremor: float
    breath: float
    syllable_rate: float  # per second


def write_corpora(
    folder: str | PathLike[str], *, random_state: int | None = 0, n_speakers: int = 40
) -> list[Path]:
    """Write three synthetic corpora, each heard through another channel.

    Every speaker has a sex, an age, a sustained /a/ and a /pa-ta-ka/. Half are "patients", and
    the two classes overlap.

    Parameters
    ----------
    folder : path
        Gets ``synthetic_studio/``, ``synthetic_room/`` and ``synthetic_phone/``.
    random_state : int or None
        The same seed gives the same files.
    n_speakers : int
        Speakers in each corpus.

    Returns
    -------
    list of Path
        The three manifests, to pass to `extract`.

    Raises
    ------
    PdembedError
        If there are fewer than two speakers, or the folder cannot be written.
    """
    check_count("n_speakers", n_speakers, 2)
    streams = np.random.default_rng(random_state).spawn(len(_CHANNELS))
    try:
        return [
            _write_corpus(Path(folder).expanduser() / name, channel, n_speakers, rng)
            for (name, channel), rng in zip(_CHANNELS.items(), streams, strict=True)
        ]
    except OSError as error:
        raise unwritable(Path(folder), error, "Choose another folder.") from error


def _write_corpus(root: Path, channel: _Channel, n_speakers: int, rng: np.random.Generator) -> Path:
    manifest = root / "manifest.csv"
    require_replaceable(
        manifest, "a synthetic corpus", lambda start: b"\naudio/s01_a.wav,s01," in start
    )
    (root / "audio").mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(n_speakers):
        speaker, label, sex = f"s{number + 1:02}", number % 2, "FM"[number // 2 % 2]
        age = round(np.clip(rng.normal(64 + 2 * label, 8), 40, 90))
        voice = _voice(label, sex, rng)
        for task, item, say in (("vowel", "a", _vowel), ("ddk", "pataka", _syllables)):
            path = f"audio/{speaker}_{item}.wav"
            _write_wav(root / path, _recorded(say(voice, rng), channel, rng), channel.rate)
            rows.append([path, speaker, label, task, item, sex, age])
    with manifest.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["path", "speaker", "label", "task", "item", "sex", "age"], *rows]
        )
    return manifest


def _write_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    with path.open("wb") as raw, wave.open(raw, "wb") as file:
        file.setparams((1, 2, rate, len(samples), "NONE", ""))
        file.writeframes((samples * 32767).round().astype(np.int16).tobytes())


def _voice(label: int, sex: str, rng: np.random.Generator) -> _Voice:
    severity = rng.normal(_SEPARATION * label) + rng.normal(0, 0.3, 4)
    return _Voice(
        pitch=(200 if sex == "F" else 120) * rng.lognormal(0, 0.08),
        tract=(1.14 if sex == "F" else 1.0) * rng.lognormal(0, 0.03),
        jitter=0.005 * np.exp(0.5 * severity[0]),
        tremor=0.006 * np.exp(0.6 * severity[1]),
        breath=0.04 * np.exp(0.6 * severity[2]),
        syllable_rate=6.4 * np.exp(-0.07 * severity[3]),
    )


def _phonation(voice: _Voice, time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pass unsteady glottal pulses and breath through the formants of /a/."""
    tremor = voice.tremor * np.sin(2 * np.pi * (rng.uniform(4, 6.5) * time + rng.random()))
    cycle = (time * voice.pitch).astype(int)
    jitter, shimmer = voice.jitter * rng.standard_normal((2, cycle[-1] + 1))[:, cycle]
    phase = np.cumsum(voice.pitch * (1 + tremor + jitter)) / _RATE % 1
    opening = np.minimum(phase / 0.65, 1)
    flow = opening**2 * (1 - opening) * (1 + 4 * shimmer + 3 * tremor)
    pulses = _unit(np.gradient(flow))
    source = pulses + voice.breath * rng.standard_normal(len(time))
    return _resonated(source, [(centre * voice.tract, width) for centre, width in _FORMANTS])


def _vowel(voice: _Voice, rng: np.random.Generator) -> np.ndarray:
    time = np.arange(round(_VOWEL_SECONDS * _RATE)) / _RATE
    return _phonation(voice, time, rng) * np.minimum(np.minimum(time, time[::-1]) / 0.05, 1)


def _syllables(voice: _Voice, rng: np.random.Generator) -> np.ndarray:
    time = np.arange(round(_SYLLABLE_SECONDS * _RATE)) / _RATE
    syllable, place = np.divmod(time * voice.syllable_rate, 1)
    voiced = np.sin(np.pi * ((place - 0.2) / 0.6).clip(0, 1)) * np.minimum(time[::-1] / 0.05, 1)
    sound = _phonation(voice, time, rng) * voiced
    noise = rng.standard_normal(len(time))
    for consonant, burst in enumerate(_BURSTS):
        release = (syllable % len(_BURSTS) == consonant) * np.exp(-place / 0.06)
        sound += 0.5 * release * _resonated(noise, [burst])
    return sound


def _resonated(source: np.ndarray, resonances: list[tuple[float, float]]) -> np.ndarray:
    hz = np.fft.rfftfreq(len(source), 1 / _RATE)
    spectrum = np.fft.rfft(source)
    for centre, width in resonances:
        spectrum *= centre**2 / (centre**2 - hz**2 + 1j * hz * width)
    return _unit(np.fft.irfft(spectrum, len(source)))


def _recorded(sound: np.ndarray, channel: _Channel, rng: np.random.Generator) -> np.ndarray:
    """Add pauses, a room, a microphone's band and its noise, none of which knows the label."""
    sound = np.pad(sound, round(_PAUSE_SECONDS * _RATE))
    decay = 10 ** (-3 * np.linspace(0, 1, round(channel.reverberation * _RATE)))
    room = np.append(1, 0.02 * decay * rng.standard_normal(len(decay)))
    hz = np.fft.rfftfreq(len(sound), 1 / _RATE)
    low, high = channel.band
    band = (hz / low) ** 2 / np.hypot(1, (hz / low) ** 2) / np.hypot(1, (hz / high) ** 8)
    spectrum = np.fft.rfft(sound) * np.fft.rfft(room, len(sound)) * band
    heard = _unit(np.fft.irfft(spectrum, len(sound) * channel.rate // _RATE))
    heard += 10 ** (rng.normal(channel.noise_db, 1.5) / 20) * rng.standard_normal(len(heard))
    return heard * rng.uniform(0.3, 0.7) / np.abs(heard).max()


def _unit(signal: np.ndarray) -> np.ndarray:
    return signal / signal.std()
