import hashlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import pdembed
from pdembed import CacheError, ClipRecipe, PdembedError
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.runner import Backbone
from pdembed.extraction import files


def edit(manifest, change):
    change(pd.read_csv(manifest)).to_csv(manifest, index=False)


def test_each_row_gets_the_vector_of_its_own_clip(extract, manifest, cache, tiny_backbone):
    data = extract(manifest, precision="float32")
    backbone = Backbone(find_checkpoint(tiny_backbone), [3], precision="float32")
    alone = np.concatenate([backbone([data.clip(row)])[0] for row in range(8)], axis=1)
    np.testing.assert_allclose([data.features(3), data.features(3, "std")], alone, atol=1e-4)
    assert len(np.unique(data.features(3), axis=0)) == 8  # Equal names and lengths, in all folders.
    pd.testing.assert_frame_equal(pdembed.load(cache).meta, data.meta)
    np.testing.assert_array_equal(data.features(-1), pdembed.load(cache).features(4))


def test_an_unchanged_corpus_changes_no_byte(extract, manifest, cache, embedded):
    extract(manifest)
    before = cache.read_bytes()
    extract(manifest)
    assert (len(embedded), cache.read_bytes()) == (8, before)


def test_corrections_reordering_and_moving_cost_no_embedding(extract, manifest, cache, embedded):
    first = extract(manifest)
    edit(manifest, lambda table: table[::-1].assign(label=1 - table["label"], updrs=table["age"]))
    moved = manifest.parent.parent / "elsewhere" / "clinic"
    moved.parent.mkdir()
    manifest.parent.rename(moved)
    edit(moved / "manifest.csv", lambda table: table.replace({"speaker": {"p0": "renamed"}}))
    second, stored = extract(moved), pdembed.load(cache)
    assert len(embedded) == 8
    np.testing.assert_array_equal(second.features(2), first.features(2)[::-1])
    pd.testing.assert_frame_equal(stored.meta, second.meta[::-1].reset_index(drop=True))
    assert stored.y.tolist() == (1 - first.y).tolist()


def test_a_changed_file_is_embedded_again_even_with_its_old_time(
    extract, manifest, cache, embedded, write_voice
):
    first = extract(manifest)
    file = manifest.parent / "p1/0.wav"
    times = file.stat()
    os.utime(write_voice(file, 99), ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(PdembedError, match="has changed"):
        first.clip(2)
    extract(manifest)
    changed = (pdembed.load(cache).features(1) != first.features(1)).any(axis=1)
    assert (len(embedded), changed.nonzero()[0].tolist()) == (9, [2])


def test_a_task_that_changes_the_cut_is_embedded_again(extract, manifest, embedded):
    extract(manifest)
    edit(manifest, lambda table: table.replace({"task": {"read": "ddk"}}))
    extract(manifest)
    edit(manifest, lambda table: table.replace({"task": {"vowel": "read"}}))
    extract(manifest)
    assert len(embedded) == 12


def test_a_partial_manifest_removes_nothing_and_corrects_the_whole_visit(extract, manifest, cache):
    extract(manifest)
    edit(manifest, lambda table: table[:1].assign(label=1))
    assert len(extract(manifest)) == 1
    assert pdembed.load(cache).y.tolist() == [1, 1, 1, 1, 0, 0, 1, 1]


def test_other_people_under_stored_names_are_refused(extract, manifest, write_corpus, tmp_path):
    extract(manifest)
    other = write_corpus(tmp_path / "other lab" / "clinic", seed=1)
    edit(other, lambda table: table.assign(label=1 - table["label"]))
    with pytest.raises(CacheError, match=r"p0 \(clinic\).*corpus="):
        extract(other)


def test_more_layers_and_exact_precision_are_added_on_request(extract, manifest, cache, embedded):
    low = extract(manifest, layers=[1, 2])
    assert low.layers == (1, 2)
    with pytest.raises(PdembedError, match="Run extract again"):
        low.features(4)
    assert extract(manifest, layers=4, precision="float32").layers == (1, 2, 4)
    assert set(extract(manifest, layers=1).meta["precision"]) == {"float32"}
    assert (len(embedded), len(pdembed.load(cache))) == (16, 8)


def test_another_backbone_or_recipe_is_refused_by_name(
    extract, manifest, cache, make_backbone, tiny_backbone
):
    extract(manifest)
    before, other = cache.read_bytes(), make_backbone(seed=1)
    with pytest.raises(CacheError, match=f"{tiny_backbone.name}.*{other.name}"):
        extract(manifest, backbone=other)
    with pytest.raises(CacheError, match=r"'clinic'.*vowel_duration=2\.0, not 1\.0"):
        extract(manifest, recipe=ClipRecipe(vowel_duration=1))
    assert cache.read_bytes() == before
    assert extract(manifest, backbone=None).backbone.name == str(tiny_backbone)


@pytest.mark.parametrize("how", ["later", "together", "converted"])
def test_known_audio_under_a_new_corpus_name_is_refused(extract, manifest, cache, how):
    second = shutil.copy(manifest, manifest.with_name("clinic_v2.csv"))
    if how == "converted":
        for file in manifest.parent.glob("*/*.wav"):
            soundfile.write(file.with_suffix(".flac"), *soundfile.read(file, dtype="int16"))
        second.write_text(second.read_text().replace(".wav", ".flac"))
    if how != "together":
        extract(manifest)
    with pytest.raises(CacheError, match=r"'clinic_v2'.*corpus='clinic'.*rename_corpus"):
        extract([manifest, second] if how == "together" else second)
    assert not cache.exists() if how == "together" else len(pdembed.load(cache)) == 8


def test_the_same_audio_under_two_speakers_links_them(extract, manifest):
    shutil.copy(manifest.parent / "p0/0.wav", manifest.parent / "p2/0.wav")
    groups = extract(manifest).groups
    assert groups[0] == groups[1] == groups[4] == groups[5] != groups[2]


def test_bad_files_are_skipped_counted_and_tried_again(
    extract, manifest, cache, write_voice, capsys
):
    (manifest.parent / "p0/0.wav").write_text("not audio")
    (manifest.parent / "p1/0.wav").unlink()
    soundfile.write(manifest.parent / "p3/1.wav", np.zeros(16000), 16000)
    data = extract(manifest, progress=True)
    assert "5 embedded, 3 skipped (2 patients', 1 controls')" in capsys.readouterr().err
    for each in (data, pdembed.load(cache)):
        assert each.skipped["speaker"].tolist() == ["p0", "p1", "p3"]
        assert each.skipped["reason"].nunique() == 3
        assert each.summary().loc["clinic", "skipped_patient_files"] == 2
    write_voice(manifest.parent / "p1/0.wav", 99)
    assert len(extract(manifest)) == 6
    assert pdembed.load(cache).skipped["speaker"].tolist() == ["p0", "p3"]


def test_a_file_that_arrives_during_a_run_lends_no_vector_to_missing_ones(
    extract, manifest, write_voice, monkeypatch
):
    late, never = manifest.parent / "p0/0.wav", manifest.parent / "p1/0.wav"
    late.unlink()
    never.unlink()

    def arriving(*arguments, fingerprints=files.fingerprints):
        prints = fingerprints(*arguments)
        write_voice(late, 99)
        return prints

    with monkeypatch.context() as patch:
        patch.setattr(files, "fingerprints", arriving)
        assert extract(manifest).skipped["path"].tolist() == [str(late), str(never)]
    assert extract(manifest).skipped["path"].tolist() == [str(never)]


def test_days_of_audio_are_refused_unread(extract, manifest, monkeypatch):
    with soundfile.SoundFile(manifest.parent / "p0/0.wav", "w", 16000, 1, format="RF64") as file:
        file.truncate(24 * 3600 * 16000)  # A sparse file.
    digest, sizes = hashlib.file_digest, []
    monkeypatch.setattr(
        hashlib,
        "file_digest",
        lambda f, name: sizes.append(os.fstat(f.fileno()).st_size) or digest(f, name),
    )
    assert "the limit is 3 hours" in extract(manifest).skipped["reason"].item()
    assert max(sizes) < 1e6


def test_nothing_usable_is_an_error(extract, manifest, cache):
    for file in manifest.parent.glob("*/*.wav"):
        file.write_bytes(b"")
    with pytest.raises(PdembedError, match=r"None of the 8 files.*0\.wav"):
        extract(manifest)
    assert not cache.exists()


def test_the_cap_applies_first_and_a_skipped_file_is_replaced(
    extract, write_corpus, tmp_path, embedded
):
    manifest = write_corpus(tmp_path / "many", n_speakers=2, tasks=["read"] * 11)
    chosen = extract(manifest).meta["path"]
    assert len(chosen) == len(embedded) == 16
    soundfile.write(chosen[0], np.zeros(100), 16000)
    again = extract(manifest, cache=tmp_path / "again.h5")
    assert (len(again), again.skipped["path"].tolist()) == (16, [chosen[0]])
    assert set(chosen[1:]) < set(again.meta["path"])


def test_lifting_the_cap_embeds_only_the_rest(extract, write_corpus, tmp_path, cache, embedded):
    manifest = write_corpus(tmp_path / "many", n_speakers=1, tasks=["read"] * 11)
    extract(manifest)
    assert len(extract(manifest, recipe=ClipRecipe(max_clips=None))) == len(embedded) == 11
    assert pdembed.load(cache).recipes["many"].max_clips is None


def test_users_text_and_columns_come_back_as_they_were(extract, manifest, cache):
    table = pdembed.read_corpus(manifest).assign(
        corpus="a/../b.c", speaker=["007", "7", "NA", "é/ü"] * 2, label=np.nan, sex=None, age=None
    )
    columns = {"a/b": "x" * 2000, ".": True, "position": 3, "precision": "high"}
    data = extract(table.assign(**columns))
    pd.testing.assert_frame_equal(pdembed.load(cache).meta, data.meta)
    assert data.meta["speaker"][:4].tolist() == ["007", "7", "NA", "é/ü"]
    assert data.meta.loc[0, ["position", "manifest_precision"]].tolist() == [3, "high"]
    pd.testing.assert_frame_equal(extract(data.meta).meta, data.meta)


def test_threads_give_the_same_vectors_and_restore_torch(extract, manifest, tmp_path):
    before, results = torch.get_num_threads(), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(extract(manifest, cache=tmp_path / f"{threads}.h5", precision="float32"))
        assert torch.get_num_threads() == threads
    torch.set_num_threads(before)
    np.testing.assert_allclose(results[0].features(), results[1].features(), atol=1e-4)


def test_a_second_extract_load_and_training_never_import_torch(
    extract, write_corpus, cache, tiny_backbone
):
    manifest = write_corpus(cache.parent / "clinic", n_speakers=8)
    (manifest.parent / "p0/1.wav").write_text("not audio")
    extract(manifest)
    script = f"""
import sys, pdembed
pdembed.extract({str(manifest)!r}, {str(cache)!r}, backbone={str(tiny_backbone)!r})
train, test = pdembed.load({str(cache)!r}).split((0.5, 0.5))
for head in pdembed.HeadClassifier(), pdembed.PaperHeadClassifier():
    pdembed.evaluate(head.fit(train), test)
print(*sys.modules.keys() & {{"torch", "transformers"}})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_the_real_corpora_lose_no_file(real_embeddings):
    summary = real_embeddings.summary()
    assert summary[["speakers", "patients", "clips"]].T.to_dict("list") == {
        "ah": [81, 40, 81],
        "svd": [332, 176, 542],
        "voiced": [127, 92, 127],
    }
