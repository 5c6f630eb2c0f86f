"""Filter and level a signal. Long signals go a block at a time, to spare memory."""

import math
from collections.abc import Iterator

import numpy as np

from pdembed.audio.recipe import SAMPLE_RATE, ClipRecipe
from pdembed.audio.tape import Signal, Tape, blocks_of

_FLOOR = 1e-20


def frames_of(samples: np.ndarray, size: int) -> np.ndarray:
    """View the whole frames as rows."""
    return samples[: len(samples) // size * size].reshape(-1, size)


def level_of(samples: Signal, start: int = 0, end: int | None = None) -> float:
    """Return the RMS level in dBFS."""
    energy = sum(float(np.square(block).sum()) for block in blocks_of(samples, start, end))
    return 10 * math.log10(energy / ((len(samples) if end is None else end) - start) + _FLOOR)


def frame_levels(samples: Signal, size: int) -> np.ndarray:
    """Return each whole frame's level in dBFS, less any offset, which is not sound."""
    power = np.concatenate([frames_of(block, size).var(axis=1) for block in blocks_of(samples)])
    return 10 * np.log10(power + _FLOOR)


def gain_for(samples: Signal, recipe: ClipRecipe) -> float:
    """Return the factor that brings a signal to the recipe's level."""
    level = level_of(samples)
    gain_db = min(recipe.target_dbfs - level, recipe.max_gain_db)
    gain = 10 ** (gain_db / 20) if level >= recipe.min_level_dbfs else 1.0
    peak = max(_FLOOR, *(float(max(block.max(), -block.min())) for block in blocks_of(samples)))
    return min(gain, 10 ** (recipe.peak_dbfs / 20) / peak)


def filtered(samples: Signal, skipped: int, recipe: ClipRecipe) -> Signal:
    """Drop the first samples, and apply the recipe's filters. The input is left as it is."""
    filters = recipe.highpass_hz or recipe.hum_hz
    if not (skipped or recipe.remove_dc or filters):
        return samples
    offset = np.float32(0)
    if recipe.remove_dc:
        total = sum(block.sum(dtype=np.float64) for block in blocks_of(samples, skipped))
        offset = np.float32(total / (len(samples) - skipped))
    blocks = (block - offset for block in blocks_of(samples, skipped))
    result = Tape()
    for block in _through_filters(blocks, recipe) if filters else blocks:
        result.append(block)
    return result


def _through_filters(blocks: Iterator[np.ndarray], recipe: ClipRecipe) -> Iterator[np.ndarray]:
    from scipy import signal

    sections = []
    if recipe.highpass_hz:
        order, cutoff = recipe.highpass_order, recipe.highpass_hz
        sections += list(signal.butter(order, cutoff, "highpass", fs=SAMPLE_RATE, output="sos"))
    if recipe.hum_hz:
        for multiple in range(1, recipe.hum_notches + 1):
            notch = signal.iirnotch(multiple * recipe.hum_hz, recipe.hum_q, fs=SAMPLE_RATE)
            sections.append(np.concatenate(notch))
    cascade, state = np.array(sections), None
    for block in blocks:
        if state is None:  # Start settled on the first sample, so that an offset makes no click.
            state = signal.sosfilt_zi(cascade) * block[0]
        block, state = signal.sosfilt(cascade, block, zi=state)
        yield block
