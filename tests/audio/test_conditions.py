import numpy as np
import pytest
from scipy.signal import welch

from pdembed import PdembedError, conditions
from pdembed.audio.conditions import as_condition
from tests.audio.sounds import dbfs, hiss, save, voice


@pytest.mark.parametrize("snr", [0, 20])
def test_noise_lies_the_stated_level_under_the_voice(tmp_path, snr):
    save(tmp_path / "street.wav", hiss(1, level=-40))
    for folder in (None, tmp_path):
        added = conditions.Noise(snr, folder)(voice(2)) - voice(2)
        assert dbfs(voice(2)) - dbfs(added) == pytest.approx(snr, abs=0.5)


@pytest.mark.parametrize("rt60", [0.3, 0.8])
def test_a_room_falls_by_60_db_in_its_reverberation_time(rt60):
    response = conditions.Room(rt60)(np.eye(1, 32_000)[0])
    left = np.cumsum(response[::-1].astype(float) ** 2)[::-1]
    early, late = (round(share * rt60 * 16_000) for share in (0.1, 0.4))
    assert 10 * np.log10(left[early] / left[late]) == pytest.approx(0.3 * 60, abs=2)


def test_a_telephone_keeps_only_its_band():
    hz, power = welch(conditions.Telephone()(hiss(4, level=-25)), 16_000, nperseg=1024)
    inside = power[(hz > 500) & (hz < 3000)].mean()
    assert power[(hz < 100) | (hz > 4200)].max() < 0.01 * inside


@pytest.mark.parametrize("codec", ["mp3", "opus", "aac"])
def test_a_codec_keeps_the_length_and_the_level_but_not_the_samples(codec):
    coded = conditions.Codec(codec, 16)(sound := voice(2))
    assert (len(coded), dbfs(coded)) == (len(sound), pytest.approx(dbfs(sound), abs=1.5))
    assert dbfs(coded - sound) > dbfs(sound) - 50


def test_clipping_and_level():
    sound = voice(1)
    assert np.abs(conditions.Clipping(20)(sound)).max() == pytest.approx(np.abs(sound).max() / 10)
    assert dbfs(conditions.Level(-12)(sound)) == pytest.approx(dbfs(sound) - 12, abs=0.01)


def test_a_seed_decides_the_copy():
    first, same, other = (conditions.Microphone()(voice(1), seed) for seed in (1, 1, 2))
    assert (np.array_equal(first, same), np.array_equal(first, other)) == (True, False)


def test_a_function_is_known_by_what_it_does():
    half, also_half, third = map(
        as_condition, (lambda x: x / 2, lambda x: 0.5 * x, lambda x: x / 3)
    )
    assert half.key == also_half.key != third.key


def test_a_folder_without_sounds_is_refused_at_once(tmp_path):
    with pytest.raises(PdembedError, match="no audio"):
        conditions.Room(folder=tmp_path)
