import pickle

import numpy as np
import pandas as pd
import pytest

from pdembed import ClipRecipe, Embeddings, HeadClassifier, PdembedError


def rows(data):
    return data.features()[:, 0].astype(int).tolist()


def test_subsets_and_sums_keep_vectors_with_their_rows(make_data):
    a, b = make_data(3, 1), make_data(2, 1, corpus="b")
    both = a.select(task=["read", "ddk"]).exclude(speaker="s1") + b[3:]
    assert rows(both) == [1, 2, 7, 8, 3, 4, 5]
    assert rows(both[[-1, 0]]) == [5, 1]
    assert both[[-1, 0]].meta["corpus"].tolist() == ["b", "a"]
    assert both.shape == (7, 1)
    assert both.y.tolist() == [1, 1, 0, 0, 0, 0, 0]
    assert rows(pickle.loads(pickle.dumps(both))) == rows(both)
    assert rows(both[[]]) == []


def test_only_row_numbers_that_cut_a_speaker_mark_the_subset(make_data):
    data = make_data()
    assert data[:4].parts_speakers
    assert data[np.array([0, 1]), ...].select(task="vowel").parts_speakers
    assert (data[6:9] + data[:4]).parts_speakers
    assert not data[:6].parts_speakers
    assert not data[np.arange(len(data)) < 4].parts_speakers
    assert not data.select(task="vowel")[:4].parts_speakers


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda data: data.select(task="vowels"), "'vowels'.*'vowel', 'read', 'ddk'"),
        (lambda data: data.exclude(tasks="vowel"), "no column 'tasks'.*task"),
        (lambda data: data.select(speaker="s0", label=0), "No row is left"),
        (lambda data: data["label"], r"\.meta"),
        (lambda data: np.asarray(data), r"features\(layer\).*groups="),
        (lambda data: data.features(3), "layers 0 and"),
        (lambda data: data.features(0, "std"), "stats mean"),
        (lambda data: data[:6] + data[3:], r"same 3 clips, of s1 \(a\)"),
        (lambda data: data + data.with_features(np.ones((len(data), 2))), "cannot be added"),
        (lambda data: data[[True, False]], "2 values for 120 clips"),
        (lambda data: data.join("speakers.csv"), "read_csv"),
        (lambda data: HeadClassifier().fit("voices.h5"), r"pdembed\.load"),
        (lambda data: data.clip(0), "no audio"),
        (lambda data: Embeddings.from_arrays(np.ones((3, 2)), data.meta), r"need \(120, dim\)"),
        (lambda data: Embeddings.from_arrays([[1], [np.nan]], data.meta[:2]), "rows 1 hold NaN"),
        (lambda data: Embeddings.from_arrays([[1]], {"label": [1]}), "no column 'speaker'"),
    ],
)
def test_mistakes_are_loud(make_data, mistake, message):
    with pytest.raises(PdembedError, match=message):
        mistake(make_data())


def test_select_takes_none_for_missing(make_data):
    data = make_data(2, 1, sex=["F"] * 3 + [None] * 3)
    assert rows(data.select(sex=None)) == [3, 4, 5]


def test_join_fills_gaps_and_refuses_what_is_ambiguous(make_data):
    data = make_data(2, 1)
    table = pd.DataFrame({"speaker": ["s1", "s0"], "sex": ["male", "w"], "updrs": [0, 31]})
    joined = data.join(table, on="speaker")
    assert joined.meta["sex"].tolist() == ["F"] * 3 + ["M"] * 3
    assert joined.meta["updrs"].tolist() == [31] * 3 + [0] * 3
    assert "updrs" not in data.meta
    for wrong, onto, message in [
        (table.assign(updrs=5), joined, "contradicts the data's updrs"),
        (table.assign(speaker="s0", sex="F"), data, "several different rows"),
        (table.assign(speaker=["x", "y"]), data, "Nothing matches"),
        (table, data + make_data(2, 1, corpus="b"), "Several corpora"),
    ]:
        with pytest.raises(PdembedError, match=message):
            onto.join(wrong)


def test_reprs_count_speakers_and_escape_names(make_data):
    data = make_data(5, 2, corpus="<b>a")
    assert data.summary().loc["<b>a", ["speakers", "patients", "clips"]].tolist() == [5, 2, 15]
    assert "15 clips" in repr(data)
    assert "0 clips" in repr(data[[]])
    assert "&lt;b&gt;a" in data._repr_html_()


def test_sums_across_caches_check_backbone_recipe_and_audio(
    extract, manifest, make_backbone, tmp_path
):
    data = extract(manifest)
    for message, options in [
        ("cannot be added", {"backbone": make_backbone(seed=1)}),
        ("different recipes", {"recipe": ClipRecipe(pad=0.1)}),
        ("same 8 clips", {"corpus": "renamed"}),
    ]:
        other = extract(manifest, cache=tmp_path / f"{message}.h5", **options)
        with pytest.raises(PdembedError, match=message):
            data + other
