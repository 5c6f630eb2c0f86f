"""Every setting that decides which clips are cut from a corpus, and how."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self

from pdembed.errors import PdembedError, listing

SAMPLE_RATE = 16_000
# Wav2Vec2's receptive field: anything shorter gives no frame.
MIN_SAMPLES = 400

_SHORTEST = MIN_SAMPLES / SAMPLE_RATE
_RANGES = {
    "skip_start": (0, 3600),
    "highpass_hz": (1, 4000),
    "highpass_order": (1, 12),
    "hum_hz": (10, 1000),
    "hum_notches": (1, 40),
    "hum_q": (1, 1000),
    "target_dbfs": (-60, 0),
    "max_gain_db": (0, 120),
    "min_level_dbfs": (-200, 0),
    "peak_dbfs": (-60, 0),
    "vad_mode": (0, 3),
    "join_gap": (0, 60),
    "pad": (0, 60),
    "min_stretch": (_SHORTEST, 60),
    "energy_range_db": (1, 120),
    "energy_percentile": (0, 100),
    "fallback_below": (0, 3600),
    "fallback_vowel_share": (0, 1),
    "vowel_duration": (_SHORTEST, 60),
    "other_duration": (_SHORTEST, 60),
    "max_clips": (1, math.inf),
    "cap_random_state": (0, 2**32 - 1),
}
_CHOICES = {
    "remove_dc": (False, True),
    "level_last": (False, True),
    "stitch": (False, True),
    "whole": (False, True),
    "frame_ms": (10, 20, 30),
    "cap_by": ("task", "ddk_with_read", "vowel_or_other"),
}
_OPTIONAL = ("highpass_hz", "hum_hz", "max_clips")
_WHOLE = ("highpass_order", "hum_notches", "vad_mode", "max_clips", "cap_random_state")
_NOT_THE_CUT = ("max_clips", "cap_by", "cap_random_state", "split_fractions")


@dataclass(frozen=True, kw_only=True)
class ClipRecipe:
    """How a corpus's recordings become clips. Times are in seconds.

    The defaults are those of Ganatra (2026). Derive a variant with ``dataclasses.replace``.

    Attributes
    ----------
    skip_start : float
        Time dropped from the start of each file.
    remove_dc : bool
        Subtract the mean.
    highpass_hz, highpass_order : float or None, int
        A Butterworth high-pass filter.
    hum_hz, hum_notches, hum_q : float or None, int, float
        Notches at the mains frequency and its multiples: how many in all, and their quality.
    target_dbfs, max_gain_db, min_level_dbfs, peak_dbfs : float
        Gain moves the RMS level towards the target, by at most ``max_gain_db`` upwards. A file
        under ``min_level_dbfs`` gets none. The peak is then held to ``peak_dbfs``.
    level_last : bool
        Level the clip after cutting, not the file before.
    vad_mode, frame_ms : int
        WebRTC VAD's aggressiveness (0-3) and frame (10, 20 or 30 ms).
    join_gap, pad, min_stretch : float
        Speech is joined across gaps up to ``join_gap`` and padded on both sides; stretches that
        are then shorter than ``min_stretch`` are dropped.
    energy_range_db, energy_percentile : float
        The energy detector takes frames within this range of this percentile of frame levels.
    fallback_below, fallback_vowel_share : float
        It is used when WebRTC's longest stretch is under ``fallback_below`` or, for a vowel,
        under this share of its own longest.
    gate_percentiles : tuple of float
        Keep only stretches whose RMS reaches a percentile of all the stretches': the first of
        these that leaves a full clip, else the last. Empty for no gate.
    stitch : bool
        Cut from all the stretches, end to end, instead of from the longest.
    vowel_duration, other_duration : float
        A vowel's clip is the centre of its speech, and any other the start, at most this long.
    whole : bool
        Use all of the speech, end to end, in windows of that length.
    max_clips : int or None
        Most clips per speaker, visit and group of tasks. ``None`` keeps all.
    cap_by : {"ddk_with_read", "task", "vowel_or_other"}
        Which tasks share a cap: ``ddk`` and ``read``, none, or all but the vowel.
    cap_random_state : int
        Seed of the choice of clips within a cap.
    split_fractions : tuple of float
        Shares of speakers for training, validation and test.

    Raises
    ------
    PdembedError
        If a setting is of the wrong kind or out of range.
    """

    skip_start: float = 0.0
    remove_dc: bool = False
    highpass_hz: float | None = None
    highpass_order: int = 4
    hum_hz: float | None = None
    hum_notches: int = 6
    hum_q: float = 35.0
    target_dbfs: float = -20.0
    max_gain_db: float = 18.0
    min_level_dbfs: float = -60.0
    peak_dbfs: float = -1.0
    level_last: bool = False
    vad_mode: int = 2
    frame_ms: int = 30
    join_gap: float = 0.2
    pad: float = 0.25
    min_stretch: float = 0.3
    energy_range_db: float = 25.0
    energy_percentile: float = 95.0
    fallback_below: float = 0.5
    fallback_vowel_share: float = 0.5
    gate_percentiles: tuple[float, ...] = ()
    stitch: bool = False
    vowel_duration: float = 2.0
    other_duration: float = 8.0
    whole: bool = False
    max_clips: int | None = 8
    cap_by: Literal["task", "ddk_with_read", "vowel_or_other"] = "ddk_with_read"
    cap_random_state: int = 1337
    split_fractions: tuple[float, float, float] = (0.7, 0.15, 0.15)

    def __post_init__(self) -> None:
        # Plain types, so that equal recipes have equal JSON: 2, 2.0 and np.float32(2) agree.
        for field in fields(self):
            object.__setattr__(self, field.name, _checked(field.name, getattr(self, field.name)))
        if len(self.split_fractions) != 3 or not math.isclose(sum(self.split_fractions), 1):
            raise PdembedError("ClipRecipe: split_fractions must be three shares that sum to 1.")
        if self.hum_hz and self.hum_hz * self.hum_notches >= SAMPLE_RATE / 2:
            raise PdembedError("ClipRecipe: hum_hz times hum_notches must be under 8000 Hz.")

    def __repr__(self) -> str:
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        return f"ClipRecipe({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def to_dict(self) -> dict[str, Any]:
        """Return every setting, in a form that JSON gives back unchanged."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Rebuild a recipe from `to_dict`. Settings that are left out take their defaults."""
        if unknown := set(settings) - {field.name for field in fields(cls)}:
            raise PdembedError(
                f"Unknown clip settings: {listing(sorted(unknown))}. Check their spelling or, if "
                "they come from a file, upgrade pdembed."
            )
        return cls(**settings)

    def cut_settings(self) -> dict[str, Any]:
        """Return the settings that change a clip's waveform: all but the cap and the split."""
        return {k: v for k, v in self.to_dict().items() if k not in _NOT_THE_CUT}

    def cut_text(self) -> str:
        """Spell `cut_settings` for a cache's keys, which know ``whole`` only where it is set."""
        settings = {k: v for k, v in self.cut_settings().items() if v or k != "whole"}
        return json.dumps(settings, sort_keys=True)


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise PdembedError(
                f"ClipRecipe: {name} must be one of {listing(_CHOICES[name])}, not {value!r}."
            )
        return next(choice for choice in _CHOICES[name] if choice == value)
    if name in _RANGES:
        return None if value is None and name in _OPTIONAL else _number(name, value, *_RANGES[name])
    if not isinstance(value, tuple | list):
        raise PdembedError(f"ClipRecipe: {name} must be a tuple of numbers, not {value!r}.")
    return tuple(_number(name, each, 0, 1 if name == "split_fractions" else 100) for each in value)


def _number(name: str, value: Any, low: float, high: float) -> float:
    whole = name in _WHOLE
    numeric = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (numeric and low <= value <= high):
        span = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        kind = "a whole number" if whole else "a number"
        raise PdembedError(f"ClipRecipe: {name} must be {kind} {span}, not {value!r}.")
    return int(value) if whole else float(value)
