"""A file becomes a clip: decode, resample, level, find speech, cut."""

from pdembed.audio.clip import Clip, make_clip
from pdembed.audio.decode import read_mono
from pdembed.audio.mel import mel_filters
from pdembed.audio.recipe import SAMPLE_RATE, ClipRecipe
from pdembed.audio.sources import UnusableAudio

__all__ = [
    "SAMPLE_RATE",
    "Clip",
    "ClipRecipe",
    "UnusableAudio",
    "make_clip",
    "mel_filters",
    "read_mono",
]
