"""The rules by which `extract` and `merge` meet what a cache already holds."""

import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed import CacheError, LeakError


@pytest.fixture
def record(tmp_path, write_voice):
    """Record one vowel, by default onto the recorder's first file, and return its row."""

    def row(seed, name="REC000.flac", **columns):
        path = write_voice(tmp_path / "card" / name, seed)
        return pd.DataFrame([{"path": path, "task": "vowel"} | columns])

    return row


def test_a_reused_file_name_is_a_new_row_that_inherits_nothing(extract, cache, record):
    first = extract(record(0, speaker="patient0", label=1, updrs=30)).features(1)[0]
    extract(record(1, speaker="control0", label=0))
    data = pdembed.load(cache)
    assert data.meta["speaker"].tolist() == ["patient0", "control0"]
    np.testing.assert_array_equal(data.meta["updrs"], [30, np.nan])
    np.testing.assert_array_equal(data.features(1)[0], first)
    assert first.tobytes() in cache.read_bytes()
    pdembed.remove(cache, speaker="patient0")
    assert first.tobytes() not in cache.read_bytes()
    assert b"patient0" not in cache.read_bytes()


def test_a_second_visit_at_the_same_path_keeps_the_first(extract, cache, record):
    for visit in (1, 2):
        extract(record(visit, speaker="p0", visit=visit, updrs=10 * visit))
    assert pdembed.load(cache).meta["updrs"].tolist() == [10, 20]


def test_remove_finds_a_speaker_by_a_former_name(extract, cache, record):
    extract(record(9, "other.flac", speaker="other"))
    row = record(0, speaker="Jane Doe")
    extract(row)
    extract(row.assign(speaker="p17"))
    assert pdembed.remove(cache, speaker="jane doe")["speaker"].tolist() == ["p17"]
    assert b"Jane Doe" not in cache.read_bytes()


def test_a_thin_cache_takes_nothing_from_a_rich_one(extract, cache, manifest, tmp_path):
    table = pdembed.read_corpus(manifest).assign(updrs=range(8))
    rich = extract(table, precision="float32")
    before = rich.meta.copy(), [rich.features(layer) for layer in rich.layers]
    extract(table[["path", "speaker", "corpus", "task"]], cache=tmp_path / "thin.h5", layers=[1])
    pdembed.merge([tmp_path / "thin.h5"], cache)
    after = pdembed.load(cache)
    kept = ["speaker", "label", "sex", "age", "updrs", "precision"]
    pd.testing.assert_frame_equal(pd.DataFrame(after.meta[kept]), pd.DataFrame(before[0][kept]))
    np.testing.assert_array_equal([after.features(layer) for layer in range(5)], before[1])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"speaker": "p01", "sex": "M", "age": 80}, "another label, sex or age"),
        ({"speaker": "P01", "sex": "F", "age": 50}, "letter case"),
    ],
)
def test_extract_and_merge_refuse_the_same_strangers(
    extract, cache, record, tmp_path, second, cause
):
    extract(record(0, "a.flac", speaker="p01", sex="F", age=50))
    row, before = record(1, "b.flac", **second), cache.read_bytes()
    with pytest.raises(CacheError, match=cause):
        extract(row)
    extract(row, cache=tmp_path / "other.h5")
    with pytest.raises(CacheError, match=cause):
        pdembed.merge([tmp_path / "other.h5"], cache)
    assert cache.read_bytes() == before


def test_two_corpora_of_the_same_people_are_refused(extract, write_corpus, tmp_path):
    before = pdembed.read_corpus(write_corpus(tmp_path / "before", 12, ["vowel"]))
    after = pdembed.read_corpus(write_corpus(tmp_path / "after", 12, ["vowel"], seed=1))
    extract(before)
    with pytest.raises(LeakError, match=r"corpus='before'.*other_people=True"):
        extract(after.assign(age=before["age"]))
    assert len(extract(after.assign(age=before["age"]), other_people=True)) == 12


def test_corpora_that_both_number_their_people_from_one_pass(extract, write_corpus, tmp_path):
    sources = [write_corpus(tmp_path / f"site{n}", 12, ["vowel"], seed=n) for n in range(2)]
    assert len(set(extract(sources).groups)) == 24
