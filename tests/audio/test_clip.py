from concurrent.futures import ThreadPoolExecutor

import librosa
import numpy as np
import pytest
import webrtcvad
from scipy import fft, signal

from pdembed.audio import ClipRecipe, UnusableAudio, make_clip, mel_filters, read_mono
from pdembed.audio.facts import mfcc_statistics
from pdembed.corpora import RECIPES, read_corpus
from tests.audio.sounds import dbfs, hiss, save, voice


@pytest.fixture
def cut(tmp_path):
    def cut(*parts, vowel=False, recipe=None, **settings):
        path = save(tmp_path / "a.wav", *parts)
        return make_clip(path, recipe or ClipRecipe(**settings), vowel=vowel)

    return cut


def test_a_vowel_is_its_central_two_seconds(cut):
    clip = cut(hiss(1), voice(5), hiss(3), vowel=True)
    assert len(clip.waveform) == 32_000
    assert (clip.facts["clip_start"], clip.facts["clip_end"]) == pytest.approx((2.5, 4.5), abs=0.1)
    assert (clip.facts["detector"], clip.source.source_rate, clip.source.source_duration) == (
        "webrtc",
        16_000,
        9,
    )
    assert clip.facts["source_level"] == pytest.approx(-20 + 10 * np.log10(5 / 9), abs=0.01)


def test_speech_is_the_padded_start_of_the_longest_stretch(cut):
    clip = cut(voice(3), hiss(2), voice(5), hiss(0.15), voice(5))
    assert (clip.facts["clip_start"], clip.facts["clip_end"]) == pytest.approx(
        (4.75, 12.75), abs=0.04
    )


def test_a_short_file_is_never_padded(tmp_path):
    stereo = np.column_stack([voice(1.01, 44_100)] * 2)
    path = save(tmp_path / "a.wav", stereo, rate=44_100, subtype="PCM_24")
    assert len(make_clip(path, ClipRecipe(), vowel=True).waveform) == 16_160


def test_stitching_drops_the_pauses(cut):
    parts = voice(2), hiss(3), voice(2), hiss(3), voice(1)
    assert len(cut(*parts).waveform) / 16_000 == pytest.approx(2.55, abs=0.1)
    stitched = cut(*parts, stitch=True)
    assert len(stitched.waveform) / 16_000 == pytest.approx(6.2, abs=0.2)
    assert (stitched.facts["clip_start"], stitched.facts["clip_end"]) == (0, 11)


@pytest.mark.parametrize(
    ("level", "expected"), [(-6, -20), (-30, -20), (-50, -32), (-65, -65), (60, -20)]
)
def test_gain(cut, level, expected):
    assert dbfs(cut(voice(3, level=level)).waveform) == pytest.approx(expected, abs=0.05)


def test_the_peak_is_held_by_scaling(cut):
    sound = voice(3, level=-35)
    sound[9000] = -0.5
    np.testing.assert_allclose(cut(sound).waveform, sound * 10 ** (-1 / 20) / 0.5, atol=1e-6)


def test_energy_finds_what_webrtc_cannot(cut):
    clip = cut(np.zeros(16_000), voice(3, level=-68), np.zeros(16_000))
    assert clip.facts["detector"] == "energy"
    assert (clip.facts["clip_start"], clip.facts["clip_end"]) == pytest.approx(
        (0.75, 4.25), abs=0.04
    )


def test_only_a_vowel_falls_back_when_webrtc_finds_under_half(cut):
    sound = np.concatenate([voice(1, level=-20), np.sin(np.arange(96_000) * 2.9) * 0.03])
    assert cut(sound).facts["detector"] == "webrtc"
    assert cut(sound, vowel=True).facts["detector"] == "energy"


def test_ipvs_loses_its_offset_and_six_hums(cut):
    time = np.arange(20 * 16_000) / 16_000
    hum = sum(0.03 * np.sin(2 * np.pi * 50 * k * time) for k in range(1, 8))
    clip = cut(voice(20, pitch=127) + hum + 0.2, recipe=RECIPES["ipvs"], vowel=True)
    amplitude = abs(np.fft.rfft(clip.waveform))[::2]  # 1 Hz apart
    assert amplitude[0:301:50].max() < amplitude[350] / 1000


def test_mdvr_kcl_keeps_the_louder_voice_after_the_ringing(cut):
    turn = voice(3, level=-38, pitch=210), hiss(1), voice(3, level=-26), hiss(1)
    clip = cut(voice(40, level=-10, pitch=400), *turn * 8, recipe=RECIPES["mdvr_kcl"])
    assert clip.facts["clip_start"] >= 43.7
    assert len(clip.waveform) == 8 * 16_000
    assert dbfs(clip.waveform) == pytest.approx(-20, abs=0.01)
    amplitude = abs(np.fft.rfft(clip.waveform))
    assert amplitude[[210 * 8, 400 * 8]].max() < amplitude[128 * 8 : 132 * 8].max() / 50
    with pytest.raises(UnusableAudio, match=r"30 s, and 40\.3 s is needed"):
        cut(voice(30), recipe=RECIPES["mdvr_kcl"])


def test_the_gate_relaxes_until_a_clip_is_full(cut):
    turns = [part for level in range(-35, -25) for part in (voice(1, level=level), hiss(1))]
    gate = {"stitch": True, "gate_percentiles": (65, 50, 35)}
    # Each turn is about 1.6 s with its padding, and the three percentiles keep 4, 5 and 6 turns.
    starts = [
        cut(*turns, other_duration=wanted, **gate).facts["clip_start"] for wanted in (5, 7, 30)
    ]
    assert starts == pytest.approx([11.75, 9.75, 7.75], abs=0.04)


def test_pauses_describe_the_room_and_not_the_voice(cut):
    def pauses(room, **speaker):
        return cut(hiss(1, level=room), voice(3, **speaker), hiss(1, level=room)).pause_spectrum()

    np.testing.assert_allclose(pauses(-70, level=-35, pitch=220), pauses(-70), atol=0.7)
    np.testing.assert_allclose(pauses(-60) - pauses(-70), 10, atol=0.7)
    assert np.isnan(cut(voice(3) * np.linspace(1, 0.2, 48_000)).pause_spectrum()).all()


def test_a_voice_that_fades_is_no_pause(cut):
    assert np.isnan(cut(voice(3), voice(1, level=-50)).pause_spectrum()).all()


@pytest.mark.parametrize(
    ("rate", "n_fft", "n_mels"), [(16_000, 512, 40), (44_100, 2048, 65), (1500, 256, 8)]
)
def test_mel_filters_are_librosas(rate, n_fft, n_mels):
    expected = librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=n_mels)
    np.testing.assert_allclose(mel_filters(rate, n_fft, n_mels), expected, atol=1e-8)


def test_mfcc_against_scipy(cut):
    clip = cut(voice(1) + hiss(1, level=-40), hiss(0.1, level=-30), voice(1, pitch=200) + hiss(1))
    transform = signal.ShortTimeFFT(signal.get_window("hann", 400), 160, 16_000, mfft=512)
    frames = (len(clip.waveform) - 400) // 160 + 1
    power = transform.spectrogram(clip.waveform, p0=0, p1=frames, k_offset=200)
    mel = librosa.filters.mel(sr=16_000, n_fft=512, n_mels=40) @ power
    mfcc = fft.dct(10 * np.log10(mel.clip(1e-10)), axis=0, norm="ortho")[:13]
    np.testing.assert_allclose(
        mfcc_statistics(clip.waveform), [*mfcc.mean(axis=1), *mfcc.std(axis=1)], atol=0.01
    )


def test_clips_are_the_same_in_any_order_or_thread(tmp_path):
    rng = np.random.default_rng(0)
    paths = []
    for number in range(12):
        times = rng.uniform(0.1, 2, (rng.integers(1, 6), 2))
        parts = [
            part
            for pause, speech in times
            for part in (hiss(pause, level=-65), voice(speech + 0.2, level=rng.uniform(-45, -5)))
        ]
        paths.append(save(tmp_path / f"{number}.wav", *parts))

    def clip_of(path):
        return make_clip(path, ClipRecipe(), vowel=int(path.stem) % 2 == 0)

    with ThreadPoolExecutor(4) as pool:
        again = [(own.facts, own.waveform) for own in pool.map(clip_of, paths[::-1])][::-1]
    for path, other in zip(paths, again, strict=True):
        clip = clip_of(path)
        np.testing.assert_equal((clip.facts, clip.waveform), other)
        # Its times point at the samples that it holds.
        start, end = (
            round(clip.facts["clip_start"] * 16_000),
            round(clip.facts["clip_end"] * 16_000),
        )
        source = read_mono(path, 16_000)[start:end]
        gain = clip.waveform.std() / source.std()
        np.testing.assert_allclose(clip.waveform, source * gain, atol=1e-5)
        assert clip.waveform.dtype == np.float32
        assert abs(clip.waveform).max() <= 0.8913


def test_no_real_voice_is_lost(real_data):
    table = read_corpus([real_data / name for name in ("ah", "svd", "voiced")])
    rescued, paused = [], []
    for row in table.itertuples():
        clip = make_clip(row.path, RECIPES[row.recipe], vowel=row.task == "vowel")
        assert len(clip.waveform) / 16_000 >= 0.5 * min(clip.source.source_duration, 2), row.path
        if clip.facts["detector"] == "energy":
            rescued.append(row.label)
        if row.corpus == "ah" and np.isfinite(clip.pause_spectrum()).all():
            paused.append(row.speaker[:12])
    assert set(rescued) == {1}
    # Ah is trimmed to the voice, but for one lead-in. A third of its patients fade away.
    assert paused == ["AH_545789668"]


def test_real_speech_against_a_plain_loop(real_data):
    paths = sorted((real_data / "mdvr_kcl_excerpts").glob("*.flac"))
    assert len(paths) == 4
    for path in paths:
        sound = read_mono(path, 16_000)
        sound *= 10 ** (min(-20 - dbfs(sound), 18) / 20)
        sound *= min(1, 10 ** (-1 / 20) / abs(sound).max())
        pcm, vad, stretches = (sound * 32767).astype(np.int16), webrtcvad.Vad(2), []
        for at in range(0, len(pcm) - 479, 480):
            if vad.is_speech(pcm[at : at + 480].tobytes(), 16_000):
                start, end = max(at - 4000, 0), min(at + 480 + 4000, len(pcm))
                if stretches and start <= stretches[-1][1]:
                    start = stretches.pop()[0]
                stretches.append((start, end))
        start, end = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
        clip = make_clip(path, ClipRecipe(), vowel=False)
        np.testing.assert_allclose(clip.waveform, sound[start:end][:128_000], atol=1e-5)
        assert np.isfinite(clip.pause_spectrum()).all()
