import shutil

import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed import CacheError, ClipRecipe, PdembedError


def test_a_withdrawn_speaker_leaves_no_byte(extract, manifest, cache, write_voice):
    table = pdembed.read_corpus(manifest).replace({"speaker": {"p1": "withdrawn-person"}})
    (manifest.parent / "p1/1.wav").write_text("not audio")
    earlier = extract(table).select(speaker="withdrawn-person")
    write_voice(manifest.parent / "p1/0.wav", 99)
    data = extract(table)
    traces = [b"withdrawn-person", b"/p1/"]
    for version in (earlier, data.select(speaker="withdrawn-person")):
        traces += [version.features(layer).tobytes() for layer in range(5)]
        traces += [version.audio_features("mfcc").tobytes(), version.meta["audio_id"][0].encode()]
    assert all(trace in cache.read_bytes() for trace in traces)
    others = data.exclude(speaker="withdrawn-person")
    expected, notebook = others.features(), pdembed.load(cache)

    assert len(pdembed.remove(cache, speaker="withdrawn-person")) == 2
    left = b"".join(file.read_bytes() for file in cache.parent.glob("cache.h5*"))
    assert not [trace for trace in traces if trace in left]
    pd.testing.assert_frame_equal(pdembed.load(cache).meta, others.meta)
    np.testing.assert_array_equal(pdembed.load(cache).features(), expected)
    np.testing.assert_array_equal(notebook.exclude(speaker="withdrawn-person").features(), expected)
    with pytest.raises(CacheError, match="have been removed"):
        notebook.features()


def test_removal_takes_copies_under_other_names_and_says_so(extract, manifest, cache):
    shutil.copy(manifest.parent / "p0/0.wav", manifest.parent / "p2/0.wav")
    extract(manifest)
    assert pdembed.remove(cache, speaker="p0")["speaker"].tolist() == ["p0", "p0", "p2"]
    assert len(pdembed.load(cache)) == 5


def test_removal_must_be_unambiguous(extract, manifest, cache, write_corpus, tmp_path):
    extract([manifest, write_corpus(tmp_path / "other", seed=1)])
    for wanted, message in [
        ({"speaker": "p0"}, "Several corpora"),
        ({"speaker": "p9"}, "No row has"),
        ({"corpus": "other", "speaker": None}, "holds no file"),
        ({}, "Say what"),
    ]:
        with pytest.raises(PdembedError, match=message):
            pdembed.remove(cache, **wanted)
    pdembed.remove(cache, corpus="other")
    assert list(pdembed.load(cache).recipes) == ["clinic"]
    pdembed.remove(cache, corpus="clinic")
    assert len(extract(manifest, recipe=ClipRecipe(pad=0))) == 8


def test_merged_caches_equal_one_run(extract, manifest, cache, write_corpus, tmp_path, embedded):
    table, other = pdembed.read_corpus(manifest), write_corpus(tmp_path / "other", seed=1)
    (other.parent / "p0/0.wav").unlink()
    parts = [
        extract(table[:5]),
        extract(table[3:], cache=tmp_path / "b.h5"),
        extract(other, cache=tmp_path / "c.h5", layers=[1]),
    ]
    whole = parts[0][:3] + parts[1] + parts[2]
    expected = whole.features(1)
    pdembed.merge([tmp_path / "b.h5", tmp_path / "c.h5"], into=cache)
    merged = pdembed.load(cache)
    pd.testing.assert_frame_equal(merged.meta, whole.meta)
    np.testing.assert_array_equal(merged.features(1), expected)
    assert (merged.layers, len(merged.select(corpus="clinic").layers), len(merged.skipped)) == (
        (1,),
        5,
        1,
    )
    embedded.clear()
    extract([manifest, other], layers=[1])
    assert not embedded


def test_caches_that_disagree_are_not_merged(extract, manifest, cache, make_backbone, tmp_path):
    extract(manifest)
    before, table = cache.read_bytes(), pdembed.read_corpus(manifest)
    for message, source, options in [
        ("backbone", table, {"backbone": make_backbone(seed=1)}),
        ("other clip settings", table, {"recipe": ClipRecipe(pad=0)}),
        ("already belong", table.assign(corpus="twin"), {}),
        ("different labels", table.assign(label=1), {}),
    ]:
        other = tmp_path / "other.h5"
        other.unlink(missing_ok=True)
        extract(source, cache=other, **options)
        with pytest.raises(CacheError, match=message):
            pdembed.merge([other], into=cache)
    assert cache.read_bytes() == before


def test_a_renamed_corpus_is_not_embedded_again(extract, manifest, cache, embedded):
    extract(manifest)
    pdembed.rename_corpus(cache, "clinic", "site/2")
    extract(manifest, corpus="site/2")
    assert (len(embedded), pdembed.load(cache).meta["corpus"].tolist()) == (8, ["site/2"] * 8)
    with pytest.raises(CacheError, match="holds site/2"):
        pdembed.rename_corpus(cache, "clinic", "x")
