"""The mel filter bank."""

import numpy as np

# Slaney's scale is linear up to 1 kHz, and logarithmic above.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_LOG_STEP = np.log(6.4) / 27


def mel_filters(rate: int, n_fft: int, n_mels: int) -> np.ndarray:
    """Return triangular filters of equal area on Slaney's mel scale, from 0 Hz to ``rate / 2``.

    Returns
    -------
    ndarray of float32, shape (n_mels, n_fft // 2 + 1)
        Equal to the default of ``librosa.filters.mel``.
    """
    ratio = rate / 2 / _KNEE_HZ
    top = _KNEE_MEL + np.log(ratio) / _LOG_STEP if ratio > 1 else _KNEE_MEL * ratio
    mels = np.linspace(0, top, n_mels + 2)[:, None]
    edges = _KNEE_HZ * np.where(
        mels > _KNEE_MEL, np.exp(_LOG_STEP * (mels - _KNEE_MEL)), mels / _KNEE_MEL
    )
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hz = np.fft.rfftfreq(n_fft, 1 / rate)
    triangles = np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre)).clip(0)
    return (triangles * 2 / (high - low)).astype(np.float32)
