"""Decide how a file's channels become one, and refuse those that hold different sources."""

from collections.abc import Iterable

import numpy as np

from pdembed.audio.sources import Source

_DEAD_CHANNEL_DB = 30
_FRAME_SECONDS, _MOST_FRAMES = 0.064, 1024
_BAND_EDGES = np.array([4, 26, 58, 122, 224])  # In bins of about 16 Hz: 60 Hz to 3.5 kHz.
# Two microphones in one room stay within these, even where echo outweighs the direct sound.
_LEAST_COSINE, _MOST_TILT_DB, _TURN_DB, _MOST_TURNS = 0.62, 12, 15, 0.1


def channel_signs(blocks: Iterable[np.ndarray], source: Source) -> np.ndarray | str:
    """Return 0 for a dead channel, -1 for one that would cancel the loudest, and else 1.

    If two live channels hold different sources, return a reason that asks for the channel.
    """
    products = np.zeros((source.channels, source.channels))
    size, stride, seen = round(_FRAME_SECONDS * source.rate), 1, 0
    frames: list[np.ndarray] = []
    for block in blocks:
        centred = np.array(block.T, order="C")
        centred -= centred.mean(axis=1, keepdims=True)
        products += np.einsum("in,jn->ij", centred, centred)
        starts = range(0, len(block) - size + 1, size)
        frames += [centred[:, at : at + size].copy() for at in starts[-seen % stride :: stride]]
        seen += len(starts)
        while len(frames) > _MOST_FRAMES:
            frames, stride = frames[::2], 2 * stride
    power = products.diagonal()
    loudest = power.argmax()
    correlation = products[loudest] / (np.sqrt(power * power[loudest]) + 1e-30)
    live = power >= power[loudest] * 10 ** (-_DEAD_CHANNEL_DB / 10)
    for other in np.flatnonzero(live & (np.abs(correlation) < 0.97) & (power > 0)):
        if frames and _differ(np.array([frame[[loudest, other]] for frame in frames])):
            first, second = sorted([loudest, other])
            return (
                f"channels {first} and {second} hold different sources, such as an examiner or an "
                f"electroglottograph: say which is the voice with channel={first}, or a channel "
                "column"
            )
    return (np.where(correlation < -0.5, -1, 1) * live).astype(np.float32)


def _differ(frames: np.ndarray) -> bool:
    """Compare two channels' spectrograms, from frames of shape (n, 2, samples)."""
    spectra = np.abs(np.fft.rfft(frames * np.hanning(frames.shape[2]), 2 * (frames.shape[2] // 2)))
    edges = _BAND_EDGES[spectra.shape[2] > _BAND_EDGES]
    power = spectra[:, :, edges[0] : edges[-1]] ** 2 + 1e-30
    power /= power.sum(axis=(0, 2), keepdims=True)
    cosine = np.sqrt(power[:, 0] * power[:, 1]).sum()
    bands = np.add.reduceat(power.sum(axis=0), edges[:-1] - edges[0], axis=1)
    heard = bands.max(axis=0) > 1e-4
    tilt = np.ptp(10 * np.log10(bands[0] / bands[1])[heard])
    energy = power.sum(axis=2)
    energy = energy[energy.max(axis=1) > 0.01 * energy.max()]
    lead = 10 * np.log10(energy[:, 0] / energy[:, 1])
    turns = np.mean(np.abs(lead - np.median(lead)) > _TURN_DB)
    return bool(cosine < _LEAST_COSINE or tilt > _MOST_TILT_DB or turns > _MOST_TURNS)
