import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import pdembed
from pdembed import ClipRecipe, PdembedError
from pdembed.backbone.runner import Backbone

EXACT = {"precision": "float32", "progress": False}


@pytest.fixture
def data(extract, write_corpus, tmp_path):
    recipe = ClipRecipe(vowel_duration=0.4)
    return extract(write_corpus(tmp_path / "clinic", 10), recipe=recipe, precision="float32")


@pytest.fixture
def head(data):
    return pdembed.HeadClassifier(layers=[1, 2]).fit(data[:16])


def test_a_saved_model_scores_files_as_the_head_scores_the_cache(head, data, tmp_path, monkeypatch):
    head.save(tmp_path / "model")
    run, call = set(), Backbone.__call__
    monkeypatch.setattr(
        Backbone, "__call__", lambda self, w: run.update(self.layers) or call(self, w)
    )
    table = pdembed.predict(tmp_path / "model", tmp_path / "clinic", **EXACT)
    expected = head.predict_proba(data)[:, 1]
    np.testing.assert_allclose(table["score"], expected, atol=1e-4)
    by_speaker = expit(logit(expected).reshape(-1, 2).mean(1)).repeat(2)
    np.testing.assert_allclose(table["speaker_score"], by_speaker, atol=1e-4)
    assert table["predicted"].tolist() == head.predict(data).tolist()
    assert table["note"].fillna("").str.contains("has seen").tolist() == [True] * 16 + [False] * 4
    assert run == {1, 2}
    np.testing.assert_allclose(pdembed.predict(head, data)["score"], expected)


def test_a_spectrogram_network_scores_files_without_the_backbone(data, tmp_path, embedded):
    network = pdembed.SpectrogramClassifier(strength=0, epochs=1, channels=4).fit(data[:16])
    network.save(tmp_path / "model")
    embedded.clear()
    files = [*data.meta["path"][16::2], tmp_path / "gone.wav"]
    table = pdembed.predict(tmp_path / "model", files, task="vowel")
    expected = network.predict_proba(data[16::2])[:, 1]
    np.testing.assert_allclose(table["score"], [*expected, np.nan], atol=1e-6)
    assert table["reason"][2] == "file not found"
    assert not embedded


def test_every_loose_input_gets_a_score_or_a_reason(head, data, tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    new = data.meta["path"][18]
    files = [tmp_path / "gone.wav", new, tmp_path / "notes.wav", new]
    table = pdembed.predict(head, files, task="vowel", corpus="clinic", **EXACT)
    assert table["path"].tolist() == list(map(str, files))
    assert table["reason"].notna().tolist() == table["score"].isna().tolist() == [True, False] * 2
    assert table["score"][1] == pytest.approx(head.predict_proba(data)[18, 1], abs=1e-4)
    assert table["speaker_score"].isna().all()
    assert pdembed.predict(head, files[0], task="vowel", **EXACT)["predicted"].tolist() == [pd.NA]


def test_an_unknown_corpus_is_cut_as_in_training_and_named_in_the_note(head, data, embedded):
    table = pdembed.predict(head, data.meta["path"][18], task="vowel", **EXACT)
    assert embedded == [6400]
    assert "new recordings" in table["note"][0]


def test_a_folder_has_speakers_only_by_a_rule(head, tmp_path):
    folders = [tmp_path / "clinic/p8", tmp_path / "clinic/p9"]
    table = pdembed.predict(head, folders, task="read", speaker="folder", **EXACT)
    assert table["speaker"].tolist() == ["p8", "p8", "p9", "p9"]
    assert table["speaker_score"].nunique() == 2


def test_a_column_or_a_table_of_paths_needs_no_speakers(head, data):
    for source in (data.meta["path"][:2], data.meta[["path"]][:2]):
        table = pdembed.predict(head, source, task="read", **EXACT)
        assert table["score"].notna().tolist() == [True, True]
        assert table[["speaker", "speaker_score"]].isna().all(axis=None)


def test_a_task_is_needed_only_with_two_heads(head, data):
    file = data.meta["path"][18]
    with pytest.raises(PdembedError, match="task='vowel'"):
        pdembed.predict(head, file)
    vowels = pdembed.HeadClassifier().fit(data.select(task="vowel"))
    assert pdembed.predict(vowels, file, **EXACT)["task"].tolist() == ["vowel"]


def test_only_the_models_own_backbone_is_accepted(
    head, data, make_backbone, tiny_backbone, tmp_path
):
    file, moved = data.meta["path"][0], shutil.copytree(tiny_backbone, tmp_path / "moved")
    assert pdembed.predict(head, file, task="vowel", backbone=moved, **EXACT)["score"].notna().all()
    with pytest.raises(PdembedError, match="is for the backbone"):
        pdembed.predict(head, file, task="vowel", backbone=make_backbone(seed=1))
    with pytest.raises(PdembedError, match="cannot score audio"):
        pdembed.predict(pdembed.HeadClassifier().fit(data.features(), data.y), file)
