"""Synthetic sounds for tests."""

import numpy as np
import soundfile


def voice(seconds, rate=16_000, level=-20, pitch=130):
    """A steady buzz with an RMS of ``level`` dBFS, the same at any rate."""
    time = np.arange(round(seconds * rate)) / rate
    harmonics = np.arange(1, 21)
    sound = sum(np.sin(2 * np.pi * pitch * k * time + k * k) / k for k in harmonics)
    return sound * 10 ** (level / 20) / np.sqrt((0.5 / harmonics**2).sum())


def hiss(seconds, rate=16_000, level=-80, seed=0):
    return np.random.default_rng(seed).normal(0, 10 ** (level / 20), round(seconds * rate))


def save(path, *parts, rate=16_000, subtype="FLOAT", **options):
    soundfile.write(path, np.concatenate(parts), rate, subtype=subtype, **options)
    return path


def dbfs(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))
