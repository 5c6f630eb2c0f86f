"""Degraded copies belong to their originals; near copies of a recording are one person."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import pdembed
from pdembed import LeakError, PdembedError
from pdembed.audio.conditions import Augmentation

FIRST = Augmentation(0).key


def copies_of(data):
    copies, found = data.degraded(FIRST)
    assert found.all()
    return copies.features(1)


def test_copies_are_never_rows_and_are_embedded_once(extract, manifest, cache, embedded):
    data = extract(manifest, augment=2)
    assert (len(data), len(pdembed.load(cache)), len(embedded)) == (8, 8, 24)
    assert not len(pdembed.audit(data, n_permutations=199).duplicates)
    assert (copies_of(data) != data.features(1)).any(axis=1).all()
    np.testing.assert_array_equal(copies_of(extract(manifest, augment=2)), copies_of(data))
    assert len(embedded) == 24


def test_copies_follow_their_speaker_through_merge_and_remove(extract, manifest, cache, tmp_path):
    before = copies_of(extract(manifest, augment=2))
    pdembed.merge([cache], merged := tmp_path / "merged.h5")
    assert before[0].tobytes() in merged.read_bytes()
    pdembed.remove(merged, speaker="p0")
    np.testing.assert_array_equal(copies_of(pdembed.load(merged)), before[2:])
    assert before[0].tobytes() not in merged.read_bytes()


def test_a_robust_head_asks_for_copies(extract, manifest):
    with pytest.raises(PdembedError, match="augment=2"):
        pdembed.HeadClassifier(robust=True).fit(extract(manifest))


def test_a_study_runs_again_without_the_audio(extract, write_corpus, tmp_path, cache, embedded):
    data = extract(write_corpus(tmp_path / "clinic", 12, ["vowel"]))
    conditions = {
        "hiss": pdembed.conditions.Noise(0),
        "as it is": lambda samples: samples,
        "muted": lambda samples: 0 * samples,
    }
    options = {"conditions": conditions, "n_repeats": 2, "progress": False}
    table = pdembed.robustness_study(data, **options).tables["conditions"]
    plain = table.query("head == 'plain'").set_index("condition")
    assert plain["unusable"].to_dict() == {"clean": 0, "hiss": 0, "as it is": 0, "muted": 12}
    assert plain["decisions_changed"]["as it is"] == 0 < plain["decisions_changed"]["hiss"]
    clean = pdembed.cross_evaluate(pdembed.HeadClassifier(), data, n_repeats=2)
    assert plain["auroc"]["clean"] == pytest.approx(clean.auroc)

    shutil.rmtree(tmp_path / "clinic")
    embedded.clear()
    again = pdembed.robustness_study(pdembed.load(cache), **options)
    pd.testing.assert_frame_equal(again.tables["conditions"], table)
    assert again.findings[0].startswith("The model is broken by hiss")
    assert not embedded


def test_near_copies_are_one_person(extract, real_data, tmp_path):
    rows = []
    for number, file in enumerate(sorted(real_data.glob("ah/*/*.wav"))[::7]):
        sound, rate = soundfile.read(file)
        suffix, changed = [("mp3", sound), ("wav", 0.9 * sound), ("wav", sound[1:])][number % 3]
        soundfile.write(copy := tmp_path / f"{number}.{suffix}", changed, rate)
        for name, path in {"original": file, "copy": copy}.items():
            rows.append({"path": path, "speaker": f"{name}{number}", "label": number % 2})
    data = extract(pd.DataFrame(rows), task="vowel")
    assert (data.groups[::2] == data.groups[1::2]).all()
    assert len(set(data.groups)) == len(data) // 2
    assert len(pdembed.audit(data, n_permutations=199).duplicates) == len(data)
    is_copy = data.meta["speaker"].str.startswith("copy")
    with pytest.raises(LeakError):
        pdembed.evaluate(pdembed.HeadClassifier().fit(data[~is_copy]), data[is_copy])


def test_no_two_real_speakers_are_taken_for_one(real_embeddings):
    meta = real_embeddings.meta
    assert meta["recording_id"].is_unique
    assert len(set(real_embeddings.groups)) == len(meta.groupby(["corpus", "speaker"]))
