import shutil

import numpy as np
import pandas as pd
import parselmouth
import pytest
from parselmouth.praat import call

import pdembed
from pdembed.acoustics.praat import MEASURES, measure

ALONE = {"n_jobs": 1, "progress": False}


def cycles(rng, pitch=125, jitter=0.0, shimmer=0.0, hnr=60, seconds=1.0):
    """Return a synthetic vowel, and its true local jitter and shimmer in per cent."""
    n = round(seconds * pitch)
    periods, sizes = (1 + jitter * rng.normal(size=n)) / pitch, 1 + shimmer * rng.normal(size=n)
    since = np.arange(round(0.95 * seconds * 16_000))[:, None] / 16_000 - np.cumsum(periods)
    rings = np.exp(-((since / 0.001) ** 2)) * np.cos(2 * np.pi * 700 * since)
    sound = rings @ sizes
    sound += sound.std() * 10 ** (-hnr / 20) * rng.normal(size=len(sound))
    return 0.3 * sound, [100 * np.abs(np.diff(own)).mean() / own.mean() for own in (periods, sizes)]


@pytest.mark.parametrize(("pitch", "jitter", "shimmer"), [(110, 0.004, 0.02), (200, 0.01, 0.06)])
def test_measures_follow_the_known_values_of_synthetic_voices(pitch, jitter, shimmer):
    rng = np.random.default_rng(0)
    sound, truth = cycles(rng, pitch, jitter, shimmer)
    found = measure(sound, vowel=True)
    assert found["f0_hz"] == pytest.approx(pitch, rel=0.01)
    assert [found["jitter_percent"], found["shimmer_percent"]] == pytest.approx(truth, rel=0.15)
    assert measure(cycles(rng, pitch, hnr=15)[0], vowel=True)["hnr_db"] == pytest.approx(
        15, abs=1.5
    )


def test_measures_equal_praats_own_commands(real_embeddings):
    clip = real_embeddings.select(corpus="ah").clip(3)
    sound, found = parselmouth.Sound(clip.astype(float), 16_000), measure(clip, vowel=True)
    pulses, periods = (
        call(sound, "To PointProcess (periodic, cc)", 75, 600),
        (0, 0, 1e-4, 0.02, 1.3),
    )
    expected = {
        "f0_hz": call(call(sound, "To Pitch", 0, 75, 600), "Get mean", 0, 0, "Hertz"),
        "jitter_percent": 100 * call(pulses, "Get jitter (local)", *periods),
        "shimmer_percent": 100 * call([sound, pulses], "Get shimmer (local)", *periods, 1.6),
        "hnr_db": call(sound.to_harmonicity_cc(), "Get mean", 0, 0),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_pauses_and_rate_of_a_known_rhythm():
    syllable = cycles(np.random.default_rng(0), seconds=0.26)[0]
    word = np.tile(syllable * np.hanning(len(syllable)) ** 0.5, 4)
    found = measure(np.concatenate([word, np.zeros(8000), word]) + 1e-5, vowel=False)
    assert found["pause_length_s"] == pytest.approx(0.5, abs=0.06)
    assert found["syllables_per_second"] == pytest.approx(8 / 2.48, rel=0.1)
    assert np.isnan(found["jitter_percent"])


def test_measures_are_stored_and_follow_their_speaker(extract, manifest, cache, tmp_path):
    before = pdembed.acoustic_features(extract(manifest), **ALONE)
    jitter = before.features()[:, before.feature_names.index("jitter_percent")]
    assert before.feature_names == tuple(MEASURES)
    assert np.isnan(jitter).tolist() == [False, True] * 4
    shutil.rmtree(manifest.parent)
    pdembed.merge([cache], merged := tmp_path / "merged.h5")
    pdembed.remove(merged, speaker="p0")
    after = pdembed.acoustic_features(pdembed.load(merged), **ALONE)
    np.testing.assert_array_equal(after.features(), before.features()[2:])


def test_egemaps_is_opensmiles(extract, manifest):
    import opensmile

    data = extract(manifest)[:1]
    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
    expected = smile.process_signal(data.clip(0), 16_000).iloc[0]
    found = pdembed.acoustic_features(data, "egemaps", **ALONE)
    assert found.feature_names == tuple(expected.index)
    known = ~np.isnan(found.features()[0])
    assert known.sum() > 70
    np.testing.assert_allclose(found.features()[0][known], expected[known], rtol=1e-4)


def test_a_head_fills_gaps_from_its_training_speakers_alone():
    rng, meta = np.random.default_rng(0), pd.DataFrame({"speaker": range(40), "label": [0, 1] * 20})
    table = pd.DataFrame({"jitter": 2 * meta["label"] + rng.normal(size=40), "f0": rng.random(40)})
    table.loc[[0, 39], "jitter"] = np.nan
    data = pdembed.Embeddings.from_arrays(table, meta)
    head = pdembed.HeadClassifier().fit(data[:30])
    filled = data.with_features(table.fillna(table[:30].mean()))
    np.testing.assert_allclose(head.scores(data[30:]), head.scores(filled[30:]), atol=1e-5)
    assert head.coefficients_.iloc[:, 0].abs().idxmax() == "jitter"
