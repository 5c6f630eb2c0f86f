from pathlib import Path

import librosa
import numpy as np
import pytest
import soundfile

from pdembed import PdembedError, mel_segments
from pdembed.adversarial import segments
from pdembed.adversarial.spectrogram import sequences
from pdembed.audio import read_mono


@pytest.fixture
def forget(monkeypatch):
    """Empty the process's memory of segments, as a new process would find it."""
    return lambda: monkeypatch.setattr(segments, "_MEMORY", segments._Memory())


def read(data, cap=None, folder=None):
    return list(segments.recording_segments(data.meta, "vowel", cap, folder))


def assert_like_librosa(samples, window_ms):
    ours = mel_segments(samples, window_ms=window_ms)
    samples = samples / np.abs(samples).max()
    starts = range(0, len(samples) - 17_639, 8820)
    assert ours.shape == (len(starts), 65, 41)
    options = {"n_fft": 2048, "hop_length": 441, "win_length": int(44.1 * window_ms), "n_mels": 65}
    for segment, start in zip(ours, starts, strict=True):
        power = librosa.feature.melspectrogram(y=samples[start:][:17_640], sr=44_100, **options)
        decibels = librosa.power_to_db(power, ref=np.max)
        np.testing.assert_allclose(
            segment, (decibels - decibels.mean()) / decibels.std(), atol=1e-3
        )


@pytest.mark.parametrize("window_ms", [40, 15])
def test_segments_match_librosa(vowels, window_ms):
    assert_like_librosa(read_mono(vowels.meta["path"][0], 44_100), window_ms)


def test_segments_of_telephone_audio_match_librosa(real_data):
    assert_like_librosa(read_mono(min((real_data / "ah").rglob("*.wav")), 44_100), 40)


def test_short_silent_and_capped_recordings():
    noise = np.random.default_rng(0).normal(size=6 * 8820)
    assert mel_segments(noise[:5000]).shape == (1, 65, 41)
    assert not mel_segments(np.zeros(30_000)).any()
    np.testing.assert_array_equal(mel_segments(noise, max_segments=3), mel_segments(noise)[1:4])
    with pytest.raises(PdembedError, match="one channel"):
        mel_segments(np.zeros((2, 30_000)))


def test_sequences_use_each_segment_once_and_stay_within_a_recording():
    index, row = sequences(np.array([2, 4, 3]), 3)
    assert index.tolist() == [[0, 1, -1], [2, 3, 4], [5, -1, -1], [6, 7, 8]]
    assert row.tolist() == [0, 1, 1, 2]


def test_segments_are_computed_once_and_written_only_to_a_named_folder(voices, tmp_path, forget):
    data, folder = voices(tmp_path, 3, seed=1), tmp_path / "segments"
    first = read(data)
    assert len(list(tmp_path.iterdir())) == 3
    read(data, 1, folder)
    assert sorted(file.name[:32] for file in folder.iterdir()) == sorted(data.meta["audio_id"])
    next(folder.iterdir()).write_bytes(b"cut short")
    forget()
    read(data, None, folder)
    for path in data.meta["path"]:
        Path(path).unlink()
    np.testing.assert_equal(read(data), first)
    forget()
    np.testing.assert_equal(read(data, None, folder), first)


def test_memory_is_bounded(voices, tmp_path, forget, monkeypatch):
    forget()
    monkeypatch.setattr(segments, "MEMORY_BYTES", 2 * 65 * 41 * 4)
    assert len(read(voices(tmp_path, 4, seed=2), 1)) == 4
    assert len(segments._MEMORY._arrays) == 2


def test_a_changed_or_missing_recording_is_named(voices, tmp_path):
    data = voices(tmp_path, 1, seed=3)
    soundfile.write(data.meta["path"][0], np.full(9000, 0.1), 8000)
    with pytest.raises(PdembedError, match=r"3-0.wav has changed"):
        read(data)
    Path(data.meta["path"][0]).unlink()
    with pytest.raises(PdembedError, match=r"3-0.wav: file not found.*run extract"):
        read(data)
