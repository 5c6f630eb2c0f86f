"""Segments, channels, whole recordings, and the clips that they give."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import transformers

import pdembed
from pdembed import PdembedError
from tests.audio.sounds import hiss, save, voice


def pitch_of(clip):
    return np.abs(np.fft.rfft(clip, 32_000)).argmax() / 2


def test_each_segment_of_a_session_is_its_own_speaker(extract, tmp_path, monkeypatch):
    path = save(tmp_path / "session.wav", voice(4, pitch=110), hiss(1), voice(2, pitch=220))
    rows = {"path": path, "speaker": ["examiner", "patient"], "start": [0, 5], "end": [4, 7]}
    data = extract(pd.DataFrame(rows), task="vowel")
    assert [pitch_of(data.clip(row)) for row in range(2)] == [110, 220]
    assert 5 <= data.meta["clip_start"][1] < data.meta["clip_end"][1] <= 7


def test_a_row_that_was_stored_whole_is_embedded_again_for_its_segment(extract, cache, tmp_path):
    path = save(tmp_path / "session.wav", voice(4, pitch=110), hiss(1), voice(2, pitch=220))
    table = pd.DataFrame({"path": [path], "speaker": "patient", "task": "vowel"})
    extract(table)
    extract(table.assign(start=5, end=7))
    data = pdembed.load(cache)
    assert (len(data), pitch_of(data.clip(0))) == (1, 220)


def test_two_sources_need_a_channel(extract, tmp_path):
    turns = [voice(2, pitch=110), hiss(2)], [hiss(2, seed=1), voice(2, pitch=220)]
    soundfile.write(tmp_path / "call.wav", np.stack(list(map(np.concatenate, turns)), 1), 16_000)
    table = pd.DataFrame({"path": [tmp_path / "call.wav"], "speaker": "p", "task": "vowel"})
    with pytest.raises(PdembedError, match="channel="):
        extract(table)
    assert pitch_of(extract(table, channel="right").clip(0)) == 220
    assert pitch_of(extract(table.assign(channel=0)).select(channel=0).clip(0)) == 110


def test_a_whole_recording_pools_the_frames_of_all_its_windows(
    extract, tiny_backbone, tmp_path, capsys
):
    turns = [np.append(voice(5, pitch=100 + 30 * n), hiss(1.5, seed=n)) for n in range(4)]
    table = pd.DataFrame({"path": [save(tmp_path / "talk.wav", *turns)], "speaker": "p"})
    data = extract(table, task="spontaneous", whole=True, precision="float32")
    windows, model = (
        list(data.cut(0).windows()),
        transformers.AutoModel.from_pretrained(tiny_backbone),
    )
    assert len(windows) > 2
    assert data.meta["clip_duration"][0] == pytest.approx(sum(map(len, windows)) / 16_000)
    assert data.meta["clip_duration"][0] >= 20
    with torch.no_grad():
        inputs = (torch.tensor((own - own.mean()) / np.sqrt(own.var() + 1e-7)) for own in windows)
        states = [model(own[None], output_hidden_states=True).hidden_states[3][0] for own in inputs]
    frames = torch.cat(states).numpy()
    np.testing.assert_allclose(data.features(3)[0], frames.mean(0), atol=1e-3)
    np.testing.assert_allclose(data.features(3, "std")[0], frames.std(0), atol=1e-3)

    one = extract(table, cache=tmp_path / "one.h5", task="spontaneous", progress=True)
    share = one.meta["clip_duration"][0] / data.meta["clip_duration"][0]
    assert f"hold {share:.0%} of the speech" in capsys.readouterr().err


def test_saved_clips_are_what_was_embedded_and_replace_nothing_else(extract, manifest, tmp_path):
    data = extract(manifest)[:2]
    for _ in range(2):
        files = pdembed.save_clips(data, tmp_path / "clips", plots=True)
    np.testing.assert_array_equal(soundfile.read(files[1], dtype="float32")[0], data.clip(1))
    assert files[0].with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    save(files[0], voice(1))
    with pytest.raises(PdembedError, match="was kept"):
        pdembed.save_clips(data, tmp_path / "clips")
