"""The conditions that `robustness_study` takes."""

from pdembed.audio.conditions import (
    Clipping,
    Codec,
    Condition,
    Level,
    Microphone,
    Noise,
    Room,
    Telephone,
)

__all__ = ["Clipping", "Codec", "Condition", "Level", "Microphone", "Noise", "Room", "Telephone"]
