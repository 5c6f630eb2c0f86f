import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pdembed
from pdembed import AdversarialHeadClassifier, LeakError, PdembedError
from pdembed.heads import Rows


def probe(head, data):
    """How well a fresh model names the corpus, among speakers whose label does not tell."""
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return cross_val_score(model, head.transform(data), data.meta["corpus"], cv=2).mean()


@pytest.mark.parametrize("schedule", ["ramp", "constant"])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_adversary_beats_its_twin_when_the_corpus_is_a_shortcut(shifted, schedule, seed):
    train, test = shifted(600, (0.9, 0.1), seed=seed), shifted(1000, seed=9)
    plain, adversarial = (
        AdversarialHeadClassifier(strength=strength, schedule=schedule).fit(train)
        for strength in (0, 1)
    )
    aurocs = [roc_auc_score(test.y, head.decision_function(test)) for head in (plain, adversarial)]
    assert aurocs[1] > aurocs[0] + 0.04
    assert probe(adversarial, test) < probe(plain, test) - 0.1


def test_unlabelled_clips_hide_their_corpus_and_their_labels_are_never_read(shifted):
    data, test = shifted(600), shifted(600, seed=1)
    source, target = data.select(corpus="c0"), data.select(corpus="c1")
    alone = AdversarialHeadClassifier().fit(source)
    adapted = AdversarialHeadClassifier().fit(source, adapt=target)
    assert probe(adapted, test) < probe(alone, test) - 0.1
    assert "one corpus only" in alone.notes(test)[0]
    assert not adapted.notes(test)
    assert adapted.adapted_on(target).all()
    blind = AdversarialHeadClassifier().fit(source, adapt=target.assign(label=np.nan))
    np.testing.assert_array_equal(blind.predict_proba(test), adapted.predict_proba(test))


def test_strength_zero_is_the_limit_of_a_weak_adversary_and_ignores_adapt(shifted):
    data, target = shifted(100), shifted(50, seed=1)
    twin = AdversarialHeadClassifier(strength=0).fit(data, adapt=target)
    weak = AdversarialHeadClassifier(strength=1e-9).fit(data)
    np.testing.assert_allclose(twin.predict_proba(data), weak.predict_proba(data), atol=1e-5)
    assert not twin.uses_adapt
    assert twin.history_["corpus_loss"].isna().all()
    assert weak.history_["corpus_loss"].iloc[-1] < weak.history_["corpus_loss"].iloc[0]


def test_each_task_group_has_its_own_detector(shifted):
    data = shifted(400, tasks=("vowel", "ddk"))
    sign = np.where(data.meta["task"] == "vowel", 1, -1)[:, None]
    train, test = data.with_features(data.features(0) * sign).split((0.7, 0.3))
    head, ddk = AdversarialHeadClassifier().fit(train), test.select(task="ddk")
    assert roc_auc_score(test.y, head.decision_function(test)) > 0.8
    assert roc_auc_score(ddk.y, head.decision_function(ddk, route="vowel")) < 0.3
    np.testing.assert_allclose(head.transform(test)[1::2], head.transform(ddk), atol=1e-5)


def test_numpy_scoring_equals_the_trained_torch_network(shifted):
    data = shifted(60, tasks=("vowel", "ddk"))
    head = AdversarialHeadClassifier(epochs=3).fit(data)
    network = head._network(torch.Generator())
    network.load(head.weights_)
    fetch, _ = head._inputs([(Rows.of(data).on("other"), "other")])
    logits = network.detector(network.trunk(*fetch(torch.arange(60))), torch.ones(60, dtype=int))
    expected = logits.diff()[:, 0].detach()
    np.testing.assert_allclose(head.decision_function(data)[1::2], expected, atol=1e-5)


def test_a_seed_fixes_the_result_and_global_random_state_is_untouched(shifted):
    data = shifted(80)
    before = torch.get_rng_state(), np.random.get_state()  # noqa: NPY002
    with torch.no_grad():
        a, b, c = (
            AdversarialHeadClassifier(epochs=2, random_state=seed).fit(data).predict_proba(data)
            for seed in (1, 1, 2)
        )
    assert np.array_equal(a, b)
    assert not np.allclose(a, c)
    assert torch.equal(before[0], torch.get_rng_state())
    np.testing.assert_equal(before[1], np.random.get_state())  # noqa: NPY002


def test_fitting_leaves_torchs_thread_count_as_it_was(shifted, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    AdversarialHeadClassifier(epochs=1).fit(shifted(20))
    assert torch.get_num_threads() == 2


def test_a_saved_head_scores_the_same_without_torch(shifted, tmp_path):
    train, validation = shifted(100).split((0.7, 0.3))
    head = AdversarialHeadClassifier(epochs=3).fit(train, validation=validation)
    head.save(tmp_path / "head.model")
    loaded = pdembed.load_model(tmp_path / "head.model")
    np.testing.assert_array_equal(loaded.predict_proba(train), head.predict_proba(train))
    assert loaded.threshold_ == head.threshold_ != 0.5
    with pytest.raises(LeakError):
        pdembed.evaluate(loaded, validation)
    script = (
        "import sys, pdembed; head = pdembed.load_model(sys.argv[1]);"
        "head.predict(pdembed.Embeddings.from_arrays([[0.0] * 24], {'speaker': ['s']}));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "head.model"], check=True)


def test_a_warm_start_keeps_no_route_that_it_did_not_train(shifted):
    base = AdversarialHeadClassifier(epochs=2).fit(shifted(60))
    data = shifted(60, seed=1, tasks=("ddk",))
    validation = shifted(40, seed=2, tasks=("vowel", "ddk"))
    head = AdversarialHeadClassifier(epochs=2).fit(data, init=base, validation=validation)
    assert head.routes_ == ("other",)
    assert head.threshold_ in head.predict_proba(validation)[:, 1]


def test_it_runs_in_the_transfer_study(shifted):
    data = shifted(240, (0.5, 0.5, 0.5))
    study = pdembed.transfer_study(
        data, "c2", head=AdversarialHeadClassifier(epochs=6), progress=False
    )
    assert any(table["auroc"].max() > 0.75 for table in study.tables.values() if "auroc" in table)


@pytest.mark.parametrize(
    "options",
    [{"strength": -1}, {"schedule": "up"}, {"epochs": 0}, {"width": 2.5}, {"dropout": 1},
     {"batch_size": 0}, {"random_state": -1}, {"learning_rate": 1e30, "weight_decay": 0}],
)  # fmt: skip
def test_bad_options_are_named(shifted, options):
    with pytest.raises(PdembedError, match=next(iter(options))):
        AdversarialHeadClassifier(**options).fit(shifted(40))


@parametrize_with_checks([AdversarialHeadClassifier(epochs=6)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
