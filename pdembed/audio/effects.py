"""Signal processing behind the conditions. Samples are at 16 kHz, and keep their length."""

import io

import numpy as np

from pdembed.audio.levels import frame_levels
from pdembed.audio.recipe import SAMPLE_RATE

_ROOM_VOLUME = 60
# FFmpeg's encoder, its container and its rate.
_CODECS = {
    "mp3": ("libmp3lame", "mp3", SAMPLE_RATE),
    "opus": ("libopus", "ogg", SAMPLE_RATE),
    "aac": ("aac", "mp4", SAMPLE_RATE),
    "mu-law": ("pcm_mulaw", "wav", 8000),
}


def _shaped(
    samples: np.ndarray, gain_at: "np.ndarray | tuple[np.ndarray, np.ndarray]"
) -> np.ndarray:
    from scipy import fft

    size = fft.next_fast_len(len(samples) + 1024, real=True)
    gains = np.interp(fft.rfftfreq(size, 1 / SAMPLE_RATE), *gain_at).astype(np.float32)
    return fft.irfft(fft.rfft(samples, size) * gains, size)[: len(samples)]


_HZ = np.geomspace(20, SAMPLE_RATE / 2, 256)


def coloured_noise(size: int, slope: float, rng: np.random.Generator) -> np.ndarray:
    """Make noise of unit power that falls as frequency to the ``slope``: 0 is white, 1 pink."""
    gains = np.maximum(_HZ, 60) ** (-slope / 2)
    noise = _shaped(rng.standard_normal(size, np.float32), (_HZ, gains))
    return noise / noise.std()


def with_noise(samples: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    """Add noise that lies ``snr`` dB under the voice, whose level leaves out its pauses."""
    levels = frame_levels(samples, min(480, len(samples)))
    power = np.mean(10 ** (levels[levels >= np.percentile(levels, 95) - 25] / 10))
    return samples + noise * np.float32(np.sqrt(power / (noise.var() + 1e-20) / 10 ** (snr / 10)))


def room_response(rt60: float, metres: float, rng: np.random.Generator) -> np.ndarray:
    """Simulate a direct sound and, from 3 ms on, a diffuse tail whose energy follows Sabine."""
    time = np.arange(round(rt60 * SAMPLE_RATE)) / SAMPLE_RATE
    tail = rng.standard_normal(len(time)) * 10 ** (-3 * time / rt60) * (time >= 0.003)
    critical_distance = 0.057 * np.sqrt(_ROOM_VOLUME / rt60)
    tail *= metres / critical_distance / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


def in_room(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Convolve with an impulse response from its direct sound on, and keep the level."""
    from scipy.signal import oaconvolve

    onset = np.argmax(np.abs(response) >= 0.1 * np.abs(response).max())
    heard = oaconvolve(samples, response[onset:][: len(samples)])[: len(samples)]
    return heard * (samples.std() / (heard.std() + 1e-20))


def coloured(samples: np.ndarray, gains_db: np.ndarray) -> np.ndarray:
    """Apply gains that are spread evenly in pitch from 60 Hz up, and joined smoothly."""
    knots = np.log(np.geomspace(60, SAMPLE_RATE / 2, len(gains_db)))
    return _shaped(samples, (_HZ, 10 ** (np.interp(np.log(_HZ), knots, gains_db) / 20)))


def band(samples: np.ndarray, low: float, high: float) -> np.ndarray:
    """Keep a band of frequencies, with a fourth-order Butterworth filter."""
    from scipy.signal import butter, sosfilt

    cascade = butter(4, [low, high], "bandpass", fs=SAMPLE_RATE, output="sos")
    return sosfilt(cascade, samples).astype(np.float32)


def through_codec(samples: np.ndarray, codec: str, kbps: float) -> np.ndarray:
    """Encode and decode again, in memory."""
    import av

    encoder, container, rate = _CODECS[codec]
    # As a recorder would, use most of the range, and never more.
    gain = np.float32(0.7 / (np.abs(samples).max() + 1e-20))
    stored = io.BytesIO()
    with av.open(stored, "w", container) as file:
        stream = file.add_stream(
            encoder, rate, options={"b": str(round(1000 * kbps))}, layout="mono"
        )
        frame = av.AudioFrame.from_ndarray((samples * gain)[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])  # type: ignore[union-attr, arg-type]
    stored.seek(0)
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(stored, "r", container) as file:
        frames = [*file.decode(audio=0), None]
        heard = np.concatenate(
            [own.to_ndarray()[0] for f in frames for own in resampler.resample(f)]
        )
    return np.pad(heard, (0, max(len(samples) - len(heard), 0)))[: len(samples)] / gain
