"""Filter and level a signal. Long signals go a block at a time, to spare memory."""

import math
from collections.abc import Iterator

import numpy as np

from pdembed.audio.recipe import SAMPLE_RATE, ClipRecipe

_BLOCK = 480 * 512  # a whole number of frames of 10, 20 or 30 ms
_FLOOR = 1e-20


def blocks_of(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Yield consecutive views that end on frame boundaries."""
    return (samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK))


def frames_of(samples: np.ndarray, size: int) -> np.ndarray:
    """View the whole frames as rows."""
    return samples[: len(samples) // size * size].reshape(-1, size)


def level_of(samples: np.ndarray) -> float:
    """Return the RMS level in dBFS."""
    energy = sum(float(np.square(block).sum()) for block in blocks_of(samples))
    return 10 * math.log10(energy / len(samples) + _FLOOR)


def frame_levels(samples: np.ndarray, size: int) -> np.ndarray:
    """Return each whole frame's level in dBFS, less any offset, which is not sound."""
    power = np.concatenate([frames_of(block, size).var(axis=1) for block in blocks_of(samples)])
    return 10 * np.log10(power + _FLOOR)


def gain_for(samples: np.ndarray, recipe: ClipRecipe) -> float:
    """Return the factor that brings a signal to the recipe's level."""
    level = level_of(samples)
    gain_db = min(recipe.target_dbfs - level, recipe.max_gain_db)
    gain = 10 ** (gain_db / 20) if level >= recipe.min_level_dbfs else 1.0
    peak = max(float(samples.max()), -float(samples.min()), _FLOOR)
    return min(gain, 10 ** (recipe.peak_dbfs / 20) / peak)


def filtered(samples: np.ndarray, recipe: ClipRecipe) -> np.ndarray:
    """Apply the recipe's filters, if it has any. The input is left as it is."""
    if not (recipe.remove_dc or recipe.highpass_hz or recipe.hum_hz):
        return samples
    result = samples - np.float32(samples.mean(dtype=np.float64) if recipe.remove_dc else 0)
    if not (recipe.highpass_hz or recipe.hum_hz):
        return result

    from scipy import signal

    sections = []
    if recipe.highpass_hz:
        order, cutoff = recipe.highpass_order, recipe.highpass_hz
        sections += list(signal.butter(order, cutoff, "highpass", fs=SAMPLE_RATE, output="sos"))
    if recipe.hum_hz:
        for multiple in range(1, recipe.hum_notches + 1):
            notch = signal.iirnotch(multiple * recipe.hum_hz, recipe.hum_q, fs=SAMPLE_RATE)
            sections.append(np.concatenate(notch))
    cascade = np.array(sections)
    # Start settled on the first sample, so that an offset makes no click.
    state = signal.sosfilt_zi(cascade) * result[0]
    for block in blocks_of(result):
        block[:], state = signal.sosfilt(cascade, block, zi=state)
    return result
