import json

import h5py
import numpy as np
import pytest

import pdembed
from pdembed.cache import store


def test_plain_h5py_reads_vectors_and_provenance(extract, manifest, cache, tiny_backbone):
    data = extract(manifest, precision="float32")
    with h5py.File(cache) as file:
        rows = file["corpora/clinic/rows"]
        vector = rows["_vector"][()]
        np.testing.assert_array_equal(file["std/3"][()][vector], data.features(3, "std"))
        assert rows["speaker"].asstr()[2] == "p1"
        assert file["vectors/precision"].asstr()[0] == "float32"
        assert file["backbone"].attrs["name"] == str(tiny_backbone)
        assert json.loads(file["corpora/clinic"].attrs["recipe"])["vad_mode"] == 2


def test_format_1_opens(cache):
    """Spelled out by hand: a change that fails here needs a migration."""
    facts = {
        "clip_start": 0.5,
        "clip_end": 2.5,
        "clip_duration": 2.0,
        "detector": b"webrtc",
        "source_rate": 8000,
        "source_duration": 3.0,
        "source_level": -20.0,
        "audio_id": b"ab",
        "precision": b"float32",
        "key": 7,
        "layers": 0b10,
    }
    row = {
        "speaker": b"007",
        "task": b"vowel",
        "label": 1.0,
        "path": b"/x.wav",
        "recipe": b"default",
    }
    row |= {"_file_hash": b"cd", "_file_stamp": 1, "_vector": 0, "a%2Fb": 4}
    skipped = {
        "path": b"/y.wav",
        "reason": b"silent",
        "speaker": b"007",
        "task": b"read",
        "label": 1.0,
    }
    with h5py.File(cache, "w", userblock_size=512) as file:
        file.attrs.update(format="pdembed cache", format_version=1)
        file.create_group("backbone").attrs.update(
            name="m", revision="r", fingerprint="f", n_layers=1, dim=2
        )
        file.create_group("corpora/c%2E1").attrs["recipe"] = '{"vowel_duration": 1.5}'
        for name, table in {
            "vectors": facts,
            "corpora/c%2E1/rows": row,
            "corpora/c%2E1/skipped": skipped,
        }.items():
            file.create_group(name).attrs["length"] = 1
            for column, value in table.items():
                file[name].create_dataset(column, data=np.array([value]), chunks=True)
        for name, value in {"mean/1": 1, "std/1": 2, "mfcc": 3, "pause_spectrum": 4}.items():
            file.create_dataset(name, data=np.full((1, 2), value, np.float32), chunks=True)
    with cache.open("r+b") as file:
        file.write(b"pdembed cache\n\0\0")
    data = pdembed.load(cache)
    assert data.meta.loc[0, ["corpus", "speaker", "a/b", "source_rate"]].tolist() == [
        "c.1",
        "007",
        4,
        8000,
    ]
    assert (data.features(1, "std").tolist(), data.audio_features("mfcc").tolist()) == (
        [[2, 2]],
        [[3, 3]],
    )
    assert (data.recipes["c.1"].vowel_duration, data.skipped["reason"][0]) == (1.5, "silent")


@pytest.mark.parametrize("remembered", [1 << 20, 700, 130])
def test_any_rows_read_right_within_a_memory_budget(
    extract, manifest, cache, monkeypatch, remembered
):
    extract(manifest)
    monkeypatch.setattr(store, "REMEMBERED_BYTES", remembered)
    data, rng = pdembed.load(cache), np.random.default_rng(0)
    with h5py.File(cache) as file:
        for layer in rng.integers(5, size=40):
            rows = rng.integers(8, size=rng.integers(9))
            features = data[rows].features(layer)
            np.testing.assert_array_equal(features, file[f"mean/{layer}"][()][rows])
            features[:] = 0  # A caller's change must not reach the next read.
    assert data.vectors.stores[0]._memory.n_bytes <= remembered


def test_adding_clips_leaves_stored_vectors_where_they_are(extract, write_corpus, tmp_path, cache):
    vector = extract(write_corpus(tmp_path / "a", 20)).features(2)[0].tobytes()
    inode, offset = cache.stat().st_ino, cache.read_bytes().index(vector)
    extract(write_corpus(tmp_path / "b", seed=1))
    assert (cache.stat().st_ino, cache.read_bytes().index(vector)) == (inode, offset)


def test_a_missing_cache_or_a_folder_is_named(tmp_path):
    with pytest.raises(pdembed.CacheError, match="no cache at"):
        pdembed.load(tmp_path / "none.h5")
    with pytest.raises(pdembed.CacheError, match="is a folder"):
        pdembed.load(tmp_path)
