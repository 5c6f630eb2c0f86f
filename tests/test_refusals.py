"""`predict` gives no score to what is not the task, and no decision without a threshold."""

import numpy as np
import pytest

import pdembed
from benchmarks.guards import write_impostors


@pytest.fixture(scope="module")
def ah(real_embeddings):
    return pdembed.HeadClassifier(layers=1).fit(real_embeddings.select(corpus="ah"))


def test_sound_that_is_no_voice_gets_a_reason_and_no_score(ah, real_data, tmp_path):
    table = pdembed.predict(
        ah, [real_data / "noise", *write_impostors(tmp_path, 1)], progress=False
    )
    assert len(table) == 18
    assert table["score"].isna().all()
    assert table["reason"].str.startswith("no voice").all()


def test_real_voices_keep_their_score(ah, real_embeddings, real_data):
    assert pdembed.predict(ah, real_data / "other_vowels", progress=False)["score"].notna().all()
    both = pdembed.HeadClassifier().fit(real_embeddings)
    assert pdembed.predict(both, real_embeddings)["score"].notna().mean() >= 0.99


def test_a_vowel_model_refuses_sentences(ah, real_embeddings):
    files = real_embeddings.select(task="read").meta["path"][::2]
    reasons = pdembed.predict(ah, files, progress=False)["reason"]
    assert reasons.str.startswith("another task").mean() >= 0.95


def test_vowels_without_a_task_are_heard_as_vowels(extract, real_embeddings):
    rows = real_embeddings.select(corpus="svd").meta[:12]
    assert (
        extract(rows[["path", "speaker"]]).meta["task"].eq("vowel").equals(rows["task"] == "vowel")
    )


def test_another_corpus_gets_decisions_only_with_a_prevalence(ah, real_embeddings):
    healthy = real_embeddings.select(corpus="svd", task="vowel", label=0)
    heard, new = healthy.split((0.5, 0.5))
    sources = real_embeddings.select(corpus="ah")
    for head in (ah, pdembed.HeadClassifier().fit(sources, adapt=heard)):
        table = pdembed.predict(head, new)
        assert (table["score"].notna().all(), table["predicted"].isna().all()) == (True, True)
        assert table["reason"].str.contains("prevalence=").all()
    stated = pdembed.HeadClassifier().fit(sources, adapt=heard, prevalence=0.05)
    assert np.mean(pdembed.predict(stated, new)["predicted"].to_numpy(int)) <= 0.25
