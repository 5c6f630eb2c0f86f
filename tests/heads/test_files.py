import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC

import pdembed
from pdembed import PdembedError, load_model


def write(path, header, arrays):
    with path.open("wb") as file:
        np.savez(file, pdembed_model=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


@pytest.fixture
def saved(clips, tmp_path):
    pdembed.HeadClassifier().fit(clips(n_speakers=4, dim=3)).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, changes, **replaced):
    with np.load(path) as archive:
        arrays = dict(archive)
    write(path, json.loads(arrays.pop("pdembed_model").tobytes()) | changes, arrays | replaced)


def test_a_loaded_head_is_the_saved_one(head, clips, tmp_path):
    name = "Košice/<b>"
    train = replace(clips(name), recipes={name: pdembed.ClipRecipe(gate_percentiles=(65, 35))})
    validation, target = clips(name, first=50), clips("b")
    head.set_params(layers=np.array([1, 3])).fit(train, validation=validation, adapt=target)
    head.save(tmp_path / "new folder" / "model.pd")
    loaded = load_model(tmp_path / "new folder" / "model.pd")
    assert type(loaded) is type(head)
    assert loaded.layers == [1, 3]
    for key in ("threshold_", "layers_", "stats_", "routes_", "backbone_", "recipes_", "corpora_"):
        assert getattr(loaded, key) == getattr(head, key)
    assert vars(loaded).keys() == vars(head).keys()
    for data in (train, validation, target, clips("new")):
        for method in ("predict_proba", "predict", "seen", "adapted_on", "notes"):
            assert np.array_equal(getattr(loaded, method)(data), getattr(head, method)(data))


def test_a_head_on_a_table_keeps_its_columns_and_labels(head, tmp_path):
    X = pd.DataFrame(np.eye(4), columns=list("abcd"))
    head.fit(X, pd.Series(["no", "yes", "no", "yes"])).save(tmp_path / "model")
    assert load_model(tmp_path / "model").predict(X).tolist() == head.predict(X).tolist()


def test_a_file_names_no_speaker(head, clips, tmp_path):
    data = clips()
    head.fit(data.assign(speaker="Maria Rossi " + data.meta["speaker"])).save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert not any("Rossi".encode(code) in content for code in ("utf-8", "utf-32-le"))


def test_damage_is_reported_or_harmless(saved, clips):
    whole, data = saved.read_bytes(), clips(dim=3)
    expected = load_model(saved).predict_proba(data)
    for place in range(50, len(whole), 97):
        saved.write_bytes(whole[:place])
        with pytest.raises(PdembedError, match="is damaged"):
            load_model(saved)
    for place in range(0, len(whole), 7):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            loaded = load_model(saved)
        except PdembedError:
            continue
        assert np.array_equal(loaded.predict_proba(data), expected)


def test_foreign_and_missing_files_are_named(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(pdembed.HeadClassifier()))
    (tmp_path / "empty").touch()
    for name in ("arrays.npz", "model.pkl", "empty"):
        with pytest.raises(PdembedError, match=f"{name} is not a pdembed model"):
            load_model(tmp_path / name)
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(PdembedError, match="cannot be read"):
            load_model(path)


@pytest.mark.parametrize("changes", [{"format": 3}, {"head": "FutureHeadClassifier"}])
def test_a_newer_file_says_to_upgrade(saved, changes):
    rewrite(saved, changes | {"written_by": "9.0"})
    with pytest.raises(PdembedError, match=r"pdembed 9\.0.*Upgrade"):
        load_model(saved)


def test_a_pickled_array_is_not_loaded(saved):
    rewrite(saved, {}, **{"weights/extra": np.array([{"a": 1}], object)})
    with pytest.raises(PdembedError, match="is damaged"):
        load_model(saved)


def test_a_failed_write_keeps_the_old_model(saved, monkeypatch):
    before, head = saved.read_bytes(), load_model(saved)

    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(PdembedError, match="No space left"):
        head.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_replaces_a_model_but_nothing_else(saved, clips):
    head = pdembed.PaperHeadClassifier().fit(clips())
    head.save(str(saved))
    assert isinstance(load_model(saved), pdembed.PaperHeadClassifier)
    cache = Path(saved.parent, "voices.h5")
    cache.write_bytes(b"hours of work")
    for path in (cache, saved.parent):
        with pytest.raises(PdembedError, match="is not a model, so it was kept"):
            head.save(path)
    assert cache.read_bytes() == b"hours of work"


def test_a_subclass_is_saved_and_loads_once_it_is_defined(clips, tmp_path, monkeypatch):
    class Mine(pdembed.HeadClassifier):
        pass

    with pytest.raises(NotFittedError):
        Mine().save(tmp_path / "model")
    (head := Mine().fit(clips())).save(tmp_path / "model")
    assert type(loaded := load_model(tmp_path / "model")) is Mine
    assert np.array_equal(loaded.predict_proba(clips()), head.predict_proba(clips()))
    monkeypatch.delitem(pdembed.heads.files._classes, "custom:Mine")
    with pytest.raises(PdembedError, match="your own class Mine"):
        load_model(tmp_path / "model")


def test_a_wrapped_estimator_is_not_pickled(clips, tmp_path):
    with pytest.raises(PdembedError, match="writes no pickle"):
        pdembed.EstimatorHead(SVC()).fit(clips()).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
