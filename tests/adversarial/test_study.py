import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import pdembed
from pdembed import AdversarialHeadClassifier, PdembedError
from pdembed.adversarial.base import AdversarialModel
from pdembed.evaluation.estimates import Estimate, mean_estimate

THREE = (0.5, 0.5, 0.5)


def run(data, **options):
    quick = {"head": AdversarialHeadClassifier(epochs=2), "n_splits": 2, "progress": False}
    return pdembed.adversarial_study(data, **quick | options)


@pytest.fixture
def fits(monkeypatch):
    """Record the speakers of every fit, and stop the run at ``fits.limit``."""

    class Record(list):
        limit = None

    record, fit = Record(), AdversarialModel._fit

    def recorded(self, train, *others):
        if len(record) == record.limit:
            raise KeyboardInterrupt
        record.append(set(train.source.meta["speaker"]))
        fit(self, train, *others)

    monkeypatch.setattr(AdversarialModel, "_fit", recorded)
    return record


@pytest.fixture(scope="module")
def study(shifted):
    return run(shifted(240, (0.8, 0.2, 0.5), tasks=("vowel", "ddk", "read")), head=None, n_splits=3)


def test_metrics_equal_scikit_learns_on_the_predictions(study):
    keys = ["task", "test", "training", "corpus"]
    table = study.tables["metrics"].set_index(keys)
    assert len(table) == 2 * (3 + 2) * 3
    for key, own in study.tables["predictions"].groupby(keys):
        y, called = own["label"], own["predicted"]
        assert own["speaker"].is_unique
        assert len(own) == 80
        expected = {
            "accuracy": metrics.accuracy_score(y, called),
            "sensitivity": metrics.recall_score(y, called),
            "specificity": metrics.recall_score(y, called, pos_label=0),
            "f1": metrics.f1_score(y, called),
            "auroc": metrics.roc_auc_score(y, own["score"]),
        }
        row = table.loc[key]
        for name, value in expected.items():
            assert row[name] == pytest.approx(value)
            assert row[f"{name}_low"] <= row[name] <= row[f"{name}_high"]


def test_the_adversary_brings_the_corpora_closer(study):
    for name, column in {"probe": "balanced_accuracy", "kl": "kl"}.items():
        means = study.tables[name].groupby("training")[column].mean()
        assert means["adversarial"] < means["pooled"] - 0.1
    assert any("finds the corpus less easily" in line for line in study.findings)
    probe = study.tables["probe"].query("task == 'vowel'").set_index("training")
    assert probe["change"]["adversarial"] == pytest.approx(
        probe["balanced_accuracy"].diff().iloc[1]
    )
    assert "Not studied unless named as tasks: read." in study.notes


def test_each_score_comes_from_a_model_that_never_saw_the_speaker(shifted):
    data = shifted(60, THREE)
    predictions = run(data).tables["predictions"]
    for (test, training, fold, corpus), own in predictions.groupby(
        ["test", "training", "fold", "corpus"]
    ):
        train = data.exclude(corpus=corpus)
        if test == "folds":
            train = data[list(pdembed.SpeakerKFold(2).split(data))[fold][0]]
            train = train.select(corpus=corpus) if training == "within" else train
        head = AdversarialHeadClassifier(epochs=2, strength=int(training == "adversarial"))
        held_out = data.select(speaker=own["speaker"].tolist())
        assert not head.fit(train).seen(held_out).any()
        np.testing.assert_allclose(own["score"], head.predict_proba(held_out)[:, 1], atol=1e-5)


def test_the_report_holds_every_table_and_keeps_names_as_text(shifted, tmp_path):
    data = shifted(40)
    names = {"c0": "<b>$x^$</b>", "c1": "=1+1"}
    result = run(data.assign(corpus=data.meta["corpus"].map(names), task="../a/b"))
    page = result.save(tmp_path).read_text()
    assert "<b>$x" not in page
    assert "&lt;b&gt;$x^$" in page
    assert page.count("<img") == len(list(tmp_path.glob("figures/*.png"))) == 4
    assert {file.stem for file in tmp_path.glob("tables/*.csv")} == {*result.tables, "headline"}
    assert "nothing to tell apart" in page
    assert "Mean AUROC" in repr(result)
    ax = result.plot_tsne(by="class", ax=Figure().add_subplot())
    assert sum(len(line.get_xdata()) for line in ax.lines) == 40


def test_a_stopped_run_resumes_after_its_last_finished_fit(shifted, tmp_path, fits):
    data = shifted(40)
    whole = run(data)
    n_fits = len(fits)
    fits.clear()
    fits.limit = 4
    with pytest.raises(KeyboardInterrupt):
        run(data, checkpoints=tmp_path)
    next(tmp_path.iterdir()).write_bytes(b"cut short")
    fits.clear()
    fits.limit = None
    resumed = run(data, checkpoints=tmp_path)
    assert len(fits) == n_fits - 3
    for name, table in whole.tables.items():
        pd.testing.assert_frame_equal(resumed.tables[name], table)


def test_no_fit_is_reused_after_its_data_or_settings_change(shifted, tmp_path):
    data = shifted(24)
    run(data, checkpoints=tmp_path / "first")
    nudged, relabelled = data.features(0), data.y
    nudged[3, 0] += 1
    relabelled[3] = 1 - relabelled[3]
    changes = [
        (data.with_features(nudged), {}),
        (data.assign(label=relabelled.astype(float)), {}),
        (data.exclude(speaker="0-3"), {}),
        (data, {"random_state": 1}),
        (data, {"head": AdversarialHeadClassifier(epochs=2, strength=3)}),
        (data, {"head": AdversarialHeadClassifier(epochs=3)}),
        (data, {"pretrain": shifted(20, seed=1)}),
        (data, {"pretrain": shifted(20, seed=2)}),
    ]
    for changed, options in changes:
        resumed = run(changed, checkpoints=tmp_path / "first", **options)
        fresh = run(changed, **options)
        pd.testing.assert_frame_equal(resumed.tables["predictions"], fresh.tables["predictions"])


def test_a_network_study_with_pretraining_never_tests_on_those_speakers(vowels, tmp_path, fits):
    disorders = vowels.select(corpus="a").split((0.5, 0.5))[0]
    model = pdembed.SpectrogramClassifier("1d-cnn", channels=4, epochs=1, max_segments=1)
    options = {"head": model, "pretrain": disorders, "checkpoints": tmp_path}
    predictions = run(vowels, **options).tables["predictions"]
    assert fits[0] == set(disorders.meta["speaker"])
    assert not fits[0] & set().union(predictions["speaker"], *fits[1:])
    left_out = predictions[predictions["test"] == "left out"].groupby("pretrained")["corpus"]
    assert left_out.agg(set).to_dict() == {False: {"a", "b"}, True: {"b"}}
    fits.clear()
    run(vowels, **options)
    assert not fits


def test_a_missing_recording_stops_a_study_before_any_fit(voices, tmp_path, fits):
    data = voices(tmp_path, 12, seed=4)
    (tmp_path / "4-11.wav").unlink()
    with pytest.raises(PdembedError, match=r"4-11.wav: file not found"):
        run(data, head="2d-cnn")
    assert not fits


def test_a_corpus_can_be_named_for_pretraining(shifted):
    result = run(shifted(60, THREE), pretrain="c2")
    assert set(result.tables["predictions"]["corpus"]) == {"c0", "c1"}
    assert set(result.tables["summary"]["pretrained"]) == {False, True}


def test_parallel_fits_give_the_same_result(shifted):
    data = shifted(40)
    with joblib.parallel_config("threading"):
        parallel = run(data, n_jobs=3)
    pd.testing.assert_frame_equal(parallel.tables["predictions"], run(data).tables["predictions"])


def test_only_the_vowel_a_is_studied_unless_vowels_are_asked_for(shifted):
    data = shifted(20, (0.5,), tasks=("vowel",) * 4).assign(item=["a", None, "i", "U2"] * 20)
    assert run(data).tables["corpora"]["clips"].item() == 40
    assert run(data, tasks="vowel").tables["corpora"]["clips"].item() == 80


@pytest.mark.parametrize(
    ("n", "prevalence", "note"),
    [
        (20, (0.5,), "Only c0 has this task"),
        (8, (0.5, 0.5), "With 8 speakers"),
        (30, (1, 0.5, 0.5), "too few patients or controls for training within c0."),
        (20, (1, 0), "training within c0, training within c1, leaving out c0"),
    ],
)
def test_awkward_data_gives_the_rest_and_explains_the_gap(shifted, tmp_path, n, prevalence, note):
    result = run(shifted(n, prevalence), n_splits=10 if n < 10 else 2)
    assert len(result.tables["metrics"])
    assert note in " ".join(repr(result).split())
    assert note in result.save(tmp_path).read_text()


def test_impossible_studies_are_refused(shifted):
    data = shifted(20, tasks=("vowel", "vowel"))
    for given, options, message in [
        (data.select(label=1), {}, "two patients and two controls"),
        (data.features(0), {}, "must be Embeddings"),
        (data, {"head": "cnn"}, "2d-cnn"),
        (data, {"head": "2d-cnn"}, "read the audio"),
        (data, {"head": AdversarialHeadClassifier(strength=0)}, "own plain twin"),
        (data, {"pretrain": data}, "nobody is left"),
        (data, {"tasks": "ddk"}, "No row has task"),
        (data, {"n_splits": 1}, "n_splits"),
    ]:
        with pytest.raises(PdembedError, match=message):
            run(given, **options)


def test_the_mean_of_independent_estimates_has_a_narrower_interval():
    mean = mean_estimate([Estimate(0.6, 0.3, 0.66), Estimate(0.8, 0.4, 0.88), Estimate()])
    assert (mean, mean.low, mean.high) == pytest.approx((0.7, 0.45, 0.75))
