import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ParameterGrid, RandomizedSearchCV

import pdembed
from pdembed import LeakError, PdembedError, SpectrogramClassifier
from pdembed.adversarial.spectrogram import NETWORKS
from pdembed.audio import read_mono


def small(network="2d-cnn", **options):
    return SpectrogramClassifier(network, **{"channels": 8, "epochs": 1, "device": "cpu"} | options)


@pytest.mark.parametrize("strength", [0, 1])
@pytest.mark.parametrize("network", NETWORKS)
def test_each_network_learns_a_real_signal(vowels, network, strength):
    train, test = vowels.split((0.6, 0.4))
    lstm = {"batch_size": 4} if network == "time-cnn-lstm" else {}
    model = small(network, strength=strength, epochs=10, **lstm).fit(train)
    assert roc_auc_score(test.y, model.decision_function(test)) > 0.95
    assert model.score(test) > 0.8


@pytest.mark.parametrize("network", NETWORKS)
def test_scores_depend_on_the_seed_but_not_on_neighbours_saving_or_global_state(
    vowels, network, tmp_path
):
    before = torch.get_rng_state()
    model = small(network, segment_folder=tmp_path / "segments").fit(vowels)
    scores = model.decision_function(vowels)
    assert torch.equal(before, torch.get_rng_state())
    np.testing.assert_array_equal(clone(model).fit(vowels).decision_function(vowels), scores)
    assert not np.allclose(
        small(network, random_state=1).fit(vowels).decision_function(vowels), scores
    )
    np.testing.assert_allclose(model.decision_function(vowels[[5]]), scores[5], atol=1e-5)
    model.save(tmp_path / "network.model")
    loaded = pdembed.load_model(tmp_path / "network.model").set_params(device="cpu")
    np.testing.assert_array_equal(loaded.transform(vowels), model.transform(vowels))
    assert loaded.segment_folder is None


def test_padding_a_sequence_does_not_change_its_score(vowels):
    model = small("time-cnn-lstm", sequence_length=5).fit(vowels)
    tight = model.decision_function(vowels)
    padded = model.set_params(sequence_length=9).decision_function(vowels)
    np.testing.assert_allclose(padded, tight, atol=1e-6)


def test_a_speakers_decision_is_the_joint_probability_of_their_segments(vowels):
    model = small().fit(vowels)
    two = vowels[[0, 4]].assign(speaker="one")
    network = model._network(torch.Generator())
    network.load(model.weights_)
    pieces = [pdembed.mel_segments(read_mono(path, 44_100)) for path in two.meta["path"]]
    features = network.trunk(torch.tensor(np.concatenate(pieces))[:, None], None)
    joint = network.detector(features, None).softmax(1).prod(0).detach()
    speaker = model.predict_speakers(two).squeeze()
    assert speaker["n"] == len(features)
    assert speaker["joint_log_odds"] == pytest.approx((joint[1] / joint[0]).log().item(), abs=1e-4)
    assert speaker["predicted"] == joint.argmax()


@pytest.mark.parametrize("network", NETWORKS)
def test_transfer_freezes_only_the_first_block_and_never_tests_on_pretraining_speakers(
    vowels, network
):
    disorders, train = vowels.split((0.5, 0.5))
    base = small(network, strength=0).fit(disorders)
    model = small(network).fit(train.assign(task="ddk"), init=base)
    for name in base.weights_.keys() - {"losses"}:
        same = np.array_equal(model.weights_[name], base.weights_[name])
        assert same == name.startswith("trunk.first."), name
    with pytest.raises(LeakError):
        pdembed.evaluate(model, disorders)
    with pytest.raises(PdembedError, match="another network or size"):
        small(network, channels=4).fit(train, init=base)


def test_unlabelled_recordings_reach_the_adversary(vowels):
    source, target = (vowels.select(corpus=name) for name in "ab")
    model = small("time-cnn-lstm").fit(source, adapt=target.assign(label=np.nan))
    assert model.history_["corpus_loss"].notna().all()


def test_the_papers_search_space_runs_through_speaker_folds(vowels):
    model = small(max_segments=1)
    space = model.search_space() | {"channels": [8]}
    search = RandomizedSearchCV(
        model, space, n_iter=2, cv=pdembed.SpeakerKFold(2), scoring="roc_auc", random_state=0
    )
    assert np.isfinite(search.fit(vowels, vowels.y).cv_results_["mean_test_score"]).all()
    for kernels in ParameterGrid({name: space[name] for name in space if "kernel" in name}):
        assert small(**kernels, max_segments=1).fit(vowels[:4]).transform(vowels[:4]).size


@pytest.mark.parametrize(
    ("options", "message"),
    [({"network": "cnn"}, "1d-cnn"), ({"first_kernel": 30}, "leave nothing"),
     ({"device": "cuda:99"}, "device"), ({"max_segments": 0}, "max_segments")],
)  # fmt: skip
def test_bad_options_are_named(vowels, options, message):
    with pytest.raises(PdembedError, match=message):
        small(**options).fit(vowels)


def test_vectors_without_audio_are_refused(shifted):
    data = shifted(20)
    for given in (data, data.features(0)):
        with pytest.raises(PdembedError, match="read the audio"):
            small().fit(given, data.y)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("network", NETWORKS)
def test_a_gpu_trains_and_scores_like_the_cpu(vowels, network):
    train, test = vowels.split((0.6, 0.4))
    model = small(network, device="cuda", epochs=10, batch_size=4).fit(train)
    scores = model.decision_function(test)
    assert roc_auc_score(test.y, scores) > 0.9
    on_cpu = model.set_params(device="cpu").decision_function(test)
    np.testing.assert_allclose(on_cpu, scores, atol=0.05)
