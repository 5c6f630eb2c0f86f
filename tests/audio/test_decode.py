import struct
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr

from pdembed.audio import ClipRecipe, UnusableAudio, make_clip, read_mono
from tests.audio.sounds import dbfs, hiss, save, voice


def encode(path, samples, rate=44_100, codec="aac", layout="mono", quality=None, **options):
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream(codec, rate=rate, layout=layout, options=quality)
        frame = av.AudioFrame.from_ndarray(np.atleast_2d(samples).astype("f4"), "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def nsp(path, samples, rate=50_000):
    data = (samples * 32768).astype("<i2").tobytes()
    header = b"Jan 13 09:41:27 2000" + struct.pack("<IIHH", rate, len(samples), 1, 0xFFFF)
    body = b"HEDR" + struct.pack("<I", 32) + header + b"SDA_" + struct.pack("<I", len(data)) + data
    path.write_bytes(b"FORMDS16" + struct.pack("<I", len(body)) + body)
    return path


def reason(path):
    with pytest.raises(UnusableAudio) as caught:
        make_clip(path, ClipRecipe(), vowel=False)
    assert path.stem not in str(caught.value)
    return str(caught.value)


def with_data_size(path, size):
    raw = path.read_bytes()
    at = raw.index(b"data") + 4
    path.write_bytes(raw[:at] + struct.pack("<I", size) + raw[at + 4 :])
    return path


@pytest.mark.parametrize(
    ("container", "subtype", "rate", "error_db"),
    [
        ("WAV", "PCM_U8", 8_000, -40),
        ("WAV", "ULAW", 8_000, -50),
        ("WAV", "ALAW", 8_000, -50),
        ("WAV", "GSM610", 8_000, -25),
        ("WAV", "IMA_ADPCM", 22_050, -40),
        ("WAV", "PCM_16", 11_025, -80),
        ("WAV", "PCM_24", 44_100, -80),
        ("WAV", "PCM_32", 96_000, -80),
        ("WAV", "DOUBLE", 12_345, -80),
        ("WAVEX", "FLOAT", 48_000, -80),
        ("AIFF", "PCM_16", 16_000, -80),
        ("FLAC", "PCM_24", 50_000, -80),
        ("OGG", "VORBIS", 44_100, -35),
        ("OGG", "OPUS", 48_000, -30),
        ("MP3", "MPEG_LAYER_III", 44_100, -35),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, container, subtype, rate, error_db):
    # The name is wrong on purpose: the content decides.
    path = save(tmp_path / "a.wav", voice(7, rate), rate=rate, subtype=subtype, format=container)
    samples = read_mono(path, 16_000)
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(7 * 16_000, abs=1000)
    assert dbfs((samples[:110_000] - voice(7)[:110_000])[1000:]) < error_db


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.m4a", "aac"),
        ("a.m4a", "alac"),
        ("a.3gp", "aac"),
        ("a.aac", "aac"),
        ("a.wma", "wmav2"),
        ("a.webm", "libopus"),
    ],
)
def test_phone_formats(tmp_path, name, codec):
    stereo = np.array([voice(2, 48_000), np.zeros(96_000)])
    samples = read_mono(
        encode(tmp_path / name, stereo, 48_000, codec, "stereo", {"b": "128000"}), 16_000
    )
    assert len(samples) == pytest.approx(32_000, abs=1000)
    assert dbfs(samples) == pytest.approx(-20, abs=0.5)


def test_an_amr_file_gives_20_ms_for_each_frame(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(150, 32), dtype=np.uint8)
    frames[:, 0] = 0x3C  # 12.2 kbit/s
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + frames.tobytes())
    assert len(read_mono(tmp_path / "a.amr", 16_000)) == 48_000


@pytest.mark.parametrize("trailer", [b"", b"TAG" + bytes(125)], ids=["bare", "ID3v1"])
@pytest.mark.parametrize("length_header", "01")
@pytest.mark.parametrize("start", [hiss(1, level=-15), np.zeros(16_000)], ids=["dense", "sparse"])
def test_an_mp3_of_variable_bit_rate_is_read_whole(tmp_path, start, length_header, trailer):
    path, variable = tmp_path / "a.mp3", {"flags": "+qscale", "global_quality": "236"}
    sound = np.append(start, voice(9))
    encode(path, sound, 16_000, "libmp3lame", quality=variable, write_xing=length_header)
    path.write_bytes(path.read_bytes() + trailer)
    samples = read_mono(path, 16_000)
    assert len(samples) == pytest.approx(160_000, abs=1800)
    assert dbfs(samples[-16_000:]) == pytest.approx(-20, abs=1)


def test_real_nsp_files_equal_their_raw_samples(real_data):
    for path in (real_data / "svd_nsp/1580-a_n.nsp", real_data / "svd_nsp/1580-i_n.nsp"):
        raw = path.read_bytes()
        expected = np.frombuffer(raw[raw.index(b"SDA_") + 8 :], "<i2") / 32768
        np.testing.assert_array_equal(read_mono(path, 50_000), expected)
        assert make_clip(path, ClipRecipe(), vowel=True).source.source_rate == 50_000


def test_blocks_leave_no_seams(tmp_path):
    noise = hiss(20, 44_100, -20).astype(np.float32)
    samples = read_mono(save(tmp_path / "a.wav", noise, rate=44_100), 16_000)
    np.testing.assert_allclose(samples, soxr.resample(noise, 44_100, 16_000), atol=1e-6)


@pytest.mark.parametrize("other", ["same", "dead", "hiss", "offset", "reversed"])
@pytest.mark.parametrize("side", [0, 1])
def test_a_second_channel_costs_the_voice_nothing(tmp_path, other, side):
    mono = voice(1)
    second = {"same": mono, "dead": 0 * mono, "hiss": hiss(1), "offset": 0 * mono + 0.3}
    pair = [mono, second.get(other, -mono)]
    path = save(tmp_path / "a.wav", np.column_stack(pair[::-1] if side else pair))
    np.testing.assert_allclose(abs(read_mono(path, 16_000)), abs(mono), atol=1e-7)


def test_ordinary_stereo_is_averaged_and_two_sources_never_are(tmp_path):
    sound = voice(2) * (1.2 + np.sin(np.arange(32_000) / 900))
    pair = np.column_stack([sound + hiss(2, level=-50), 0.6 * np.roll(sound, 5)])
    samples = read_mono(save(tmp_path / "a.wav", pair), 16_000)
    np.testing.assert_allclose(samples, pair.mean(axis=1), atol=1e-7)
    path = save(tmp_path / "rossi.wav", np.column_stack([voice(1), voice(1, pitch=210, level=-30)]))
    assert "say which is the voice with channel=" in reason(path)
    np.testing.assert_allclose(
        read_mono(path, 16_000, channel=1), voice(1, pitch=210, level=-30), atol=1e-7
    )


def test_identity_is_the_sound_alone(tmp_path):
    def identity(name, samples, recipe=None, rate=16_000):
        path = save(tmp_path / name, samples, rate=rate, subtype="PCM_16")
        return make_clip(path, recipe or ClipRecipe(), vowel=bool(recipe)).source.audio_id

    pcm = (voice(20) * 32767).astype(np.int16)
    first = identity("a.wav", pcm)
    assert len(bytes.fromhex(first)) == 16
    assert identity("a.flac", pcm, ClipRecipe(skip_start=1, hum_hz=50)) == first
    assert identity("b.wav", np.column_stack([pcm, pcm])) == first
    assert identity("c.wav", pcm, rate=22_050) != first
    pcm[-1] += 1
    assert identity("d.wav", pcm) != first


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (np.zeros(0), "no samples"),
        (voice(1)[:1], "too short"),
        (voice(1)[:399], "too short"),
        (voice(1)[:400], "too short"),
        (np.zeros(32_000), "silent"),
        (np.zeros((32_000, 2)), "silent"),
        (np.full(32_000, 0.2), "silent"),
        (hiss(2, level=-90), "silent"),
        (np.eye(1, 32_000, 9000)[0], "no speech"),
        (np.append(voice(1), np.nan), "NaN"),
        (np.append(voice(1), -np.inf), "NaN"),
        (np.column_stack([voice(1), voice(1) * np.nan]), "NaN"),
    ],
)
def test_unusable_samples(tmp_path, samples, expected):
    assert expected in reason(save(tmp_path / "rossi.wav", samples))


def test_what_is_not_audio(tmp_path):
    assert reason(tmp_path / "rossi.wav") == "file not found"
    assert reason(tmp_path) == "not a file"
    assert "cannot be read" in reason(tmp_path / ("x" * 5000))
    for name, content, expected in [
        ("rossi.wav", b"", "empty"),
        ("rossi.wav", b"path,speaker\n" * 99, "not audio"),
        ("rossi.mp3", b"path,speaker\n" * 99, "not audio"),
        ("rossi.au", b"path,speaker\n" * 999, "not audio"),
        ("rossi.raw", b"\1\2" * 9999, "not audio"),
        ("rossi.m4a", b"\0\0\0\x18ftypM4A " + bytes(99), "damaged"),
    ]:
        (tmp_path / name).write_bytes(content)
        assert expected in reason(tmp_path / name), name


def recordings(folder):
    sound = voice(6) + hiss(6, level=-40)
    for suffix in ("wav", "aiff", "flac", "w64", "rf64", "au"):
        yield save(folder / f"rossi.{suffix}", sound, subtype="PCM_16")
    yield save(folder / "rossi.ogg", sound, subtype="VORBIS")
    yield save(folder / "rossi.mp3", sound, subtype="MPEG_LAYER_III")
    yield nsp(folder / "rossi.nsp", sound, 16_000)
    yield encode(folder / "rossi.m4a", sound, 16_000)
    yield encode(folder / "bianchi.m4a", sound, 16_000, movflags="faststart")


def test_a_truncated_file_is_used_for_what_it_holds(tmp_path, capfd):
    for path in recordings(tmp_path):
        assert make_clip(path, ClipRecipe(), vowel=True).source.source_missing == 0
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
        if path.name == "rossi.m4a":  # Its index was at the end.
            assert "truncated" in reason(path)
            continue
        source = make_clip(path, ClipRecipe(), vowel=True).source
        assert 2 < source.source_duration < 4.5, path.name
        if path.suffix in (".wav", ".aiff", ".flac", ".mp3", ".nsp", ".m4a"):
            assert source.source_duration + source.source_missing == pytest.approx(6, abs=0.2), (
                path.name
            )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("size", [0, 1000])
def test_a_wav_whose_header_was_never_finished_is_whole(tmp_path, size):
    path = with_data_size(save(tmp_path / "a.wav", voice(3), subtype="PCM_16"), size)
    assert len(read_mono(path, 16_000)) == 48_000


def test_no_playlist_or_second_file_is_followed(tmp_path):
    real = save(tmp_path / "real.wav", voice(1), subtype="PCM_16")
    for name, content in {
        "rossi.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{real}\n#EXT-X-ENDLIST\n",
        "rossi.wav": "ffconcat version 1.0\nfile real.wav\n",
    }.items():
        (tmp_path / name).write_text(content)
        assert "not audio" in reason(tmp_path / name)
    (tmp_path / "rossi.wav").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"
    )
    assert "git lfs pull" in reason(tmp_path / "rossi.wav")


def test_damage_gives_a_clip_or_a_reason(tmp_path):
    rng = np.random.default_rng(0)
    reasons = []
    for path in recordings(tmp_path):
        intact = np.frombuffer(path.read_bytes(), np.uint8)
        for _ in range(12):
            damaged = intact.copy()
            damaged[rng.integers(0, rng.choice([64, len(intact)]), 3)] = rng.integers(0, 256, 3)
            path.write_bytes(damaged.tobytes())
            try:
                assert np.isfinite(make_clip(path, ClipRecipe(), vowel=True).waveform).all()
            except UnusableAudio as error:
                reasons.append(str(error))
    assert reasons
    assert not any("rossi" in each for each in reasons)


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000])
def test_a_wav_written_to_a_pipe_is_whole(tmp_path, size):
    path = with_data_size(save(tmp_path / "a.wav", voice(1), subtype="PCM_16"), size)
    assert len(read_mono(path, 16_000)) == 16_000


def test_the_limits_go_by_the_audio_and_not_by_its_header(tmp_path):
    wav = save(tmp_path / "rossi.wav", voice(1, 8000), rate=8000, subtype="PCM_U8")
    assert len(read_mono(with_data_size(wav, 72 * 3600 * 8000), 16_000)) == 16_000
    assert "sample rate" in reason(save(tmp_path / "rossi.wav", voice(1), rate=100))
    days = save(
        tmp_path / "rossi.flac", np.zeros(4 * 3600 * 4000, np.int16), rate=4000, subtype="PCM_16"
    )
    assert "limit is 3 hours" in reason(days)


def test_a_flac_written_to_a_pipe_is_whole(tmp_path):
    flac = save(tmp_path / "a.flac", voice(1), subtype="PCM_16")
    whole, raw = read_mono(flac, 16_000), flac.read_bytes()
    flac.write_bytes(raw[:22] + bytes(4) + raw[26:])
    np.testing.assert_array_equal(read_mono(flac, 16_000), whole)


def test_an_hour_is_never_held_whole(tmp_path):
    minute = np.column_stack([np.append(voice(50, 8000), hiss(10, 8000))] * 2)
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 8000, 2, "PCM_U8") as file:
        for _ in range(60):
            file.write(minute)
    tracemalloc.start()
    clip = make_clip(tmp_path / "a.wav", ClipRecipe(), vowel=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (clip.source.source_duration, len(clip.waveform)) == (3600, 8 * 16_000)
    assert peak < 0.4 * 3600 * 16_000 * 4
