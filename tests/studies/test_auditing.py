from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pdembed import audit
from pdembed.embeddings.vectors import ArrayStore, Vectors
from pdembed.studies import shortcut_checks
from pdembed.studies.auditing import probes
from tests.studies.voices import embedded, speakers


def recorded(seed=0, plant=None, *, meta=None, signal=1.0):
    """Return corpora that differ in every condition, with a shortcut planted in corpus b."""
    rng = np.random.default_rng(seed)
    meta = speakers(n=50, seed=seed) if meta is None else meta
    speaker, corpus = (
        meta.groupby(keys).ngroup().to_numpy() for keys in (["corpus", "speaker"], "corpus")
    )
    planted = ((meta["corpus"] == "b") & (meta["label"] == 1)).to_numpy()

    def fact(name, width=1):
        # The same for all of a speaker's clips, which would fool a test of clips.
        own = rng.normal(size=(len(meta), width))[speaker] + 5 * corpus[:, None]
        return (own + 2.5 * planted[:, None] * (plant == name)).squeeze()

    meta = meta.assign(
        age=50 + 3 * fact("age"),
        source_rate=np.where(fact("sample rate") > 6.2, 44100, 16000),
        source_duration=9 + fact("duration"),
        source_level=fact("level") - 30,
    )
    data, pauses = embedded(meta, signal, seed), fact("pause spectrum", 16)
    pauses[rng.random(len(meta)) < 0.4] = np.nan
    store = ArrayStore({"mean/0": data.features(0), "pause_spectrum": pauses})
    return replace(data, vectors=Vectors.of(store, np.arange(len(meta))))


def flagged(table):
    return table.loc[table["flagged"], ["corpus", "check"]].to_numpy().tolist()


@pytest.mark.parametrize("check", ["age", "sample rate", "duration", "level", "pause spectrum"])
def test_a_planted_shortcut_is_found_and_nothing_else(check):
    result = audit(recorded(plant=check))
    assert flagged(result.table) == [["b", check]]
    assert any(line.startswith("In b, a model can") and check in line for line in result.findings)


def test_it_stays_quiet_without_a_shortcut():
    tables = [
        shortcut_checks(recorded(seed), n_permutations=299, random_state=seed) for seed in range(40)
    ]
    assert sum(table["flagged"].any() for table in tables) <= 2
    assert 0.02 < (pd.concat(tables)["p_value"].dropna() <= 0.05).mean() < 0.08


def test_differences_between_corpora_are_not_taken_for_differences_within_one():
    meta = speakers("ab", 100)
    rare = meta["speaker"].str[1:].astype(int) < 20
    result = audit(recorded(meta=meta[rare | (meta["label"] == (meta["corpus"] == "b"))]))
    assert flagged(result.table) == [["(all)", "corpus"]]
    assert result.table.query("check == 'corpus from embedding'")["auroc"].min() > 0.9


def test_the_permutation_test_tells_signal_from_speakers_noise():
    def p_values(signal):
        return audit(recorded(signal=signal)).table.query("check == 'embedding'")["p_value"]

    assert p_values(1.5).max() <= 0.005
    assert p_values(0).min() > 0.02


def test_probes_equal_their_references():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    values = rng.normal(0.5 * y)
    probe = probes.number_probe(values, probes.permuted_labels(y, 19999, rng))
    assert probe.p_value == pytest.approx(
        mannwhitneyu(values[y == 1], values[y == 0]).pvalue, abs=0.01
    )
    for width in (5, 60):
        X, folds = rng.normal(size=(40, width)), np.random.default_rng(1).permutation(40) % 5
        ridge = make_pipeline(StandardScaler(), Ridge(width, fit_intercept=False))
        expected = cross_val_predict(ridge, X, y, cv=PredefinedSplit(folds))
        found = probes.out_of_fold(X, y[:, None], np.random.default_rng(1))
        np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)


def test_duplicates_and_lopsided_skips_are_reported(tmp_path):
    data = embedded(speakers("ab"))
    X = data.features()
    X[3] = X[0]
    lost = data.meta.query("corpus == 'b' and label == 1 and task == 'vowel'").assign(
        reason="silent"
    )
    result = audit(replace(data.with_features(X), skipped=lost))
    assert flagged(result.table) == [["b", "skipped files"], ["(all)", "duplicates"]]
    assert result.duplicates["speaker"].tolist() == ["s0", "s1"]
    page = result.save(tmp_path).read_text(encoding="utf-8")
    assert "1 with different labels" in page
    assert "20 of 20 patients and 0 of 20 controls" in page


@pytest.mark.parametrize(
    "meta", [speakers("a", 2), speakers("ab").query("label == 1")[["corpus", "speaker", "label"]]]
)
def test_too_little_data_is_said_and_not_passed(meta, tmp_path):
    result = audit(embedded(meta))
    assert not flagged(result.table)
    assert "Not checked in a: age" in result.findings[0]
    assert "no shortcut" not in result.save(tmp_path).read_text(encoding="utf-8")


def test_on_ah_age_gives_086(real_embeddings):
    table = audit(real_embeddings.select(corpus="ah")).table
    assert table.set_index("check")["auroc"]["age"] == pytest.approx(0.86, abs=0.01)
    assert flagged(table) == [["ah", "age"]]
