"""Ways to degrade a recording, to test whether a model survives them or to train one that does.

A condition acts on the 16 kHz source before it is levelled and cut. Its random numbers are seeded
by the recording, so a recording always gets the same copy.
"""

import hashlib
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pdembed.audio import effects
from pdembed.audio.decode import Decoded, read_mono
from pdembed.audio.recipe import SAMPLE_RATE, ClipRecipe
from pdembed.audio.sources import UnusableAudio
from pdembed.audio.tape import Tape
from pdembed.errors import PdembedError, listing
from pdembed.options import check_choice, check_number

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Condition(ABC):
    """One way to degrade a recording. Call it with 16 kHz samples to hear what it does."""

    #: What it is a case of. Conditions of one family with an ``amount`` make a curve.
    family: ClassVar[str] = ""

    @property
    @abstractmethod
    def name(self) -> str:
        """What tables call it."""

    @property
    def amount(self) -> float:
        """The SNR or the reverberation time; NaN where there is none."""
        return np.nan

    @cached_property
    def key(self) -> str:
        """What a cache knows it by: all that decides its output."""
        settings = [getattr(self, field.name) for field in fields(self)]
        return f"{type(self).__name__}({', '.join(map(_spelt, settings))})"

    def __call__(self, samples: np.ndarray, random_state: Any = 0) -> np.ndarray:
        samples = np.asarray(samples, np.float32)
        return np.asarray(self._degraded(samples, np.random.default_rng(random_state)), np.float32)

    @abstractmethod
    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def applied(self, source: Decoded, recipe: ClipRecipe) -> tuple[Decoded, ClipRecipe]:
        """Return the degraded source, and the recipe that cuts it."""
        # Not the amount: along a curve a recording keeps its noise, and only the level changes.
        seed = hashlib.sha256(f"{source.audio_id} {self.family or self.key}".encode()).digest()
        samples = self(source.samples[:], list(seed))
        if samples.ndim != 1 or not np.isfinite(samples).all():
            raise UnusableAudio("the condition gave no finite samples of shape (n,)")
        return replace(source, samples=Tape(samples)), recipe


def _spelt(setting: Any) -> str:
    if isinstance(setting, Path):
        return hashlib.sha256(b"".join(own.tobytes() for own in _sounds(setting))).hexdigest()[:16]
    return f"{setting:g}" if isinstance(setting, int | float | np.number) else str(setting)


def _with_folder(condition: Condition, folder: Folder) -> None:
    if folder is not None:
        object.__setattr__(condition, "folder", Path(folder).expanduser().absolute())
        _ = condition.key  # Reads the sounds, so that a wrong folder is refused at once.


def _sounds(folder: Path) -> list[np.ndarray]:
    files = sorted(folder.rglob("[!.]*")) if folder.is_dir() else [folder]
    stamps = tuple((file, file.stat().st_mtime_ns) for file in files if file.is_file())
    if not (sounds := _read_sounds(stamps)):
        raise PdembedError(f"{folder} holds no audio that can be read. Name a folder of sounds.")
    return sounds


@lru_cache(maxsize=8)
def _read_sounds(files: tuple[tuple[Path, int], ...]) -> list[np.ndarray]:
    """Read the first minute of up to 200 files, passing over what is not audio."""
    sounds = []
    for file, _ in files[:: len(files) // 200 + 1]:
        try:
            sounds.append(read_mono(file, SAMPLE_RATE, end=60, channel=0))
        except UnusableAudio:
            continue
    return [sound for sound in sounds if sound.any()]


def _pick(folder: Folder, rng: np.random.Generator) -> np.ndarray:
    sounds = _sounds(Path(folder or ""))
    return sounds[rng.integers(len(sounds))]


@dataclass(frozen=True)
class Noise(Condition):
    """Background noise, ``snr`` dB under the voice.

    It is generated, between white and brown, or taken from a ``folder`` of your own sounds.
    """

    snr: float = 20
    folder: Folder = None
    family: ClassVar[str] = "noise"

    def __post_init__(self) -> None:
        check_number("snr", self.snr, -30, 100)
        _with_folder(self, self.folder)

    @property
    def name(self) -> str:
        return f"{'recorded noise' if self.folder else 'noise'} at {self.snr:g} dB"

    @property
    def amount(self) -> float:
        return self.snr

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.folder is None:
            noise = effects.coloured_noise(len(samples), rng.uniform(0, 2), rng)
        else:
            sound = _pick(self.folder, rng)
            noise = np.resize(np.roll(sound, rng.integers(len(sound))), len(samples))
        return effects.with_noise(samples, noise, self.snr)


@dataclass(frozen=True)
class Room(Condition):
    """A room's echo: simulated, or from a ``folder`` of impulse responses.

    A simulated room takes ``rt60`` seconds to fall by 60 dB, holds 60 cubic metres, and has its
    microphone half a metre from the mouth.
    """

    rt60: float = 0.4
    folder: Folder = None
    family: ClassVar[str] = "room"

    def __post_init__(self) -> None:
        check_number("rt60", self.rt60, 0.05, 10)
        _with_folder(self, self.folder)

    @property
    def name(self) -> str:
        return "measured rooms" if self.folder else f"room of {self.rt60:g} s"

    @property
    def amount(self) -> float:
        return np.nan if self.folder else self.rt60

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.folder is None:
            return effects.in_room(samples, effects.room_response(self.rt60, 0.5, rng))
        return effects.in_room(samples, _pick(self.folder, rng))


@dataclass(frozen=True)
class Microphone(Condition):
    """Another microphone: a smooth, random colouring of up to ``depth`` dB either way."""

    depth: float = 6

    def __post_init__(self) -> None:
        check_number("depth", self.depth, 0, 60)

    @property
    def name(self) -> str:
        return f"microphone within {self.depth:g} dB"

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return effects.coloured(samples, rng.uniform(-self.depth, self.depth, 8))


@dataclass(frozen=True)
class Telephone(Condition):
    """A telephone line: 300 to 3,400 Hz, at 8 kHz, in 8-bit mu-law."""

    @property
    def name(self) -> str:
        return "telephone line"

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return effects.through_codec(effects.band(samples, 300, 3400), "mu-law", 64)


@dataclass(frozen=True)
class Codec(Condition):
    """Encoding as ``"mp3"``, ``"opus"`` or ``"aac"`` at ``kbps`` kbit/s, and decoding again."""

    codec: str = "mp3"
    kbps: float = 16

    def __post_init__(self) -> None:
        check_choice("codec", self.codec, ("mp3", "opus", "aac"))
        check_number("kbps", self.kbps, 6 if self.codec == "opus" else 8, 161)

    @property
    def name(self) -> str:
        return f"{'Opus' if self.codec == 'opus' else self.codec.upper()} at {self.kbps:g} kbit/s"

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return effects.through_codec(samples, self.codec, self.kbps)


@dataclass(frozen=True)
class Clipping(Condition):
    """An overloaded recorder, which flattens all that is within ``db`` of the peak."""

    db: float = 6

    def __post_init__(self) -> None:
        check_number("db", self.db, 0, 60)

    @property
    def name(self) -> str:
        return f"clipping by {self.db:g} dB"

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        most = np.abs(samples).max() * 10 ** (-self.db / 20)
        return samples.clip(-most, most)


@dataclass(frozen=True)
class Level(Condition):
    """A recorder's gain, changed by ``db`` and saved in 16 bits."""

    db: float = -30

    def __post_init__(self) -> None:
        check_number("db", self.db, -90, 60)

    @property
    def name(self) -> str:
        return f"level {self.db:+g} dB"

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (samples * 10 ** (self.db / 20) * 32768).round().clip(-32768, 32767) / 32768


@dataclass(frozen=True)
class Custom(Condition):
    """Your own ``function(samples, rate, rng)``, which may leave out the last one or two."""

    function: Callable[..., np.ndarray]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "own function").strip("<>")

    @cached_property
    def key(self) -> str:
        """A function is known by what it does to a test sound, so an edit is never missed."""
        probe = effects.coloured_noise(3 * SAMPLE_RATE, 1, np.random.default_rng(0))
        heard = [self(gain * probe, seed).tobytes() for seed, gain in enumerate((0.01, 0.1, 0.3))]
        return f"Custom({hashlib.sha256(b''.join(heard)).hexdigest()[:16]})"

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        extra = {"rng": rng}
        parameters = list(inspect.signature(self.function).parameters.values())
        needed = sum(
            own.default is own.empty and "POSITIONAL_O" in own.kind.name for own in parameters
        )
        if needed == 2 and parameters[1].name in extra:
            return self.function(samples.copy(), rng)
        return self.function(*(samples.copy(), SAMPLE_RATE, rng)[: max(needed, 1)])


@dataclass(frozen=True)
class Recut(Condition):
    """The same sound, cut with the settings in which ``recipe`` departs from the default."""

    recipe: ClipRecipe

    @property
    def changes(self) -> dict[str, Any]:
        usual = ClipRecipe().cut_settings()
        return {k: v for k, v in self.recipe.cut_settings().items() if v != usual[k]} or usual

    @property
    def name(self) -> str:
        changes = self.changes
        return (
            "default recipe"
            if len(changes) > 20
            else listing(f"{k}={v}" for k, v in changes.items())
        )

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return samples

    def applied(self, source: Decoded, recipe: ClipRecipe) -> tuple[Decoded, ClipRecipe]:
        return source, replace(recipe, **self.changes)


@dataclass(frozen=True)
class Augmentation(Condition):
    """The training copy of this ``number``, from 0: a random mix of generated degradations."""

    number: int

    @property
    def name(self) -> str:
        return f"training copy {self.number + 1}"

    def _degraded(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Copies take turns, so that two of them already hold every kind.
        if self.number % 2 == 0:
            if rng.random() < 0.7:
                response = effects.room_response(rng.uniform(0.2, 1.2), rng.uniform(0.3, 2), rng)
                samples = effects.in_room(samples, response)
            samples = Microphone(8)(samples, rng)
            return Noise(rng.uniform(12, 35))(samples, rng)
        if rng.random() < 0.5:
            samples = Noise(rng.uniform(15, 40))(samples, rng)
        if rng.random() < 0.4:
            return effects.through_codec(
                effects.band(samples, rng.uniform(100, 400), rng.uniform(3000, 3900)), "mu-law", 64
            )
        codec, kbps = [("mp3", 8), ("mp3", 24), ("opus", 8), ("opus", 20), ("aac", 12)][
            rng.integers(5)
        ]
        return effects.through_codec(samples, codec, kbps)


#: What a robust head learns from unless more were asked for.
TRAINING_COPIES = Augmentation(0), Augmentation(1)


def as_condition(given: Any) -> Condition:
    """Accept a condition, a `ClipRecipe` or a function."""
    if isinstance(given, Condition):
        return given
    if isinstance(given, ClipRecipe):
        return Recut(given)
    if callable(given) and not isinstance(given, type):
        return Custom(given)
    raise PdembedError(
        f"{given!r:.60} is not a condition. Pass one such as pdembed.conditions.Noise(20), a "
        "ClipRecipe, or a function of 16 kHz samples."
    )
