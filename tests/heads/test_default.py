from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pdembed import Embeddings, HeadClassifier, PdembedError, SpeakerKFold, calibration_draws


@pytest.fixture
def vowels(clips):
    return lambda *args, **options: clips(*args, **{"tasks": ["vowel"] * 2} | options)


def auroc(head, data):
    return roc_auc_score(data.y, head.decision_function(data))


def regression(C, **options):
    return make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / C, tol=1e-9, **options))


@pytest.mark.parametrize("balance", [True, False])
def test_on_an_array_it_is_a_scaler_and_a_logistic_regression(vowels, balance):
    data = vowels(n_speakers=50, patient_share=0.2, dim=40)
    X = np.column_stack([data.features(0) * 1000 + 1e5, np.full(len(data), 0.1)])
    reference = regression(0.1, class_weight="balanced" if balance else None).fit(X, data.y)
    head = HeadClassifier(C=0.1, balance=balance).fit(X, data.y)
    np.testing.assert_allclose(head.predict_proba(X), reference.predict_proba(X), atol=1e-3)


def test_a_corpus_gets_the_documented_mix_of_two_regressions(clips):
    data = clips(n_speakers=36, tasks=["vowel"], patient_share=1 / 3)
    mean, std = (np.mean([data.features(k, stat) for k in range(5)], 0) for stat in data.stats)
    shared, own = (
        regression(0.05, class_weight="balanced").fit(X, data.y).decision_function(X)
        for X in (np.hstack([mean, np.log(std)]), mean)
    )
    head = HeadClassifier(C=0.05, smooth=False).fit(data)
    lean = 32 / (32 + 24)  # 12 patients and 24 controls tell as much as 16 of each.
    expected = (1 - lean) * shared + lean * own
    # The classes are uneven, so the offset is the head's own.
    assert np.ptp(head.decision_function(data) - expected) < 6e-3
    assert np.ptp(head.decision_function(data.assign(corpus="new")) - shared) < 6e-3


@pytest.mark.parametrize(
    ("n_layers", "stored", "expected"),
    [
        (12, range(13), (0, 1, 2, 3, 4)),
        (24, range(25), tuple(range(9))),
        (2, range(3), (0, 1, 2)),
        (12, [2, 3, 12], (2, 3)),
        (12, [9, 12], (9,)),
    ],
)
def test_default_layers(vowels, n_layers, stored, expected):
    data = vowels(n_layers=n_layers)
    matrices = data.vectors.stores[0].matrices
    for name in [name for name in matrices if int(name.partition("/")[2]) not in stored]:
        del matrices[name]
    assert HeadClassifier().fit(data).layers_ == expected
    assert HeadClassifier(layers=[-1, n_layers]).fit(data).layers_ == (n_layers,)


def test_wrapped_arrays_and_clips_without_spread(vowels):
    data = vowels(signal=6)
    head = HeadClassifier().fit(data.with_features(data.features(0)[:, :1]))
    assert (head.layers_, head.stats_) == ((0,), ("mean",))
    flat = Embeddings.from_arrays(data.features(0), data.meta, std=np.zeros((len(data), 12)))
    assert auroc(HeadClassifier().fit(flat), flat) > 0.95


def test_a_corpus_offset_changes_nothing_once_the_corpus_is_known(vowels):
    def scores(offset):
        train = vowels() + vowels("b", 8, patient_share=0.25, offset=offset)
        head = HeadClassifier().fit(train, adapt=vowels("c", offset=-offset))
        test = vowels("b", first=50, offset=offset) + vowels("c", first=50, offset=-offset)
        return head.decision_function(test)

    np.testing.assert_allclose(scores(0), scores(20), atol=1e-2)


def test_a_corpus_share_of_patients_is_no_shortcut(vowels):
    def corpora(first):
        options = {"n_speakers": 200, "signal": 0, "first": first}
        return vowels(patient_share=0.9, offset=3, **options) + vowels(
            "b", patient_share=0.1, **options
        )

    assert auroc(HeadClassifier(centre=False).fit(corpora(0)), corpora(500)) > 0.8
    assert auroc(HeadClassifier().fit(corpora(0)), corpora(500)) == pytest.approx(0.5, abs=0.12)


def test_a_speaker_with_many_clips_counts_once(vowels):
    data, test = vowels(n_speakers=40, signal=1), vowels(first=50)
    repeated = data[np.append(np.arange(len(data)), [0, 1] * 10)]

    def change(**options):
        one, other = (HeadClassifier(**options).fit(own) for own in (data, repeated))
        return np.abs(one.decision_function(test) - other.decision_function(test)).max()

    assert change() < change(balance=False) / 3


def test_row_order_and_init_do_not_change_the_fit(clips):
    sources, target = clips() + clips("b", offset=2), clips("c", 40, offset=-1)
    train, test = sources + calibration_draws(target, n_speakers=8)[0], clips("c", first=50)
    expected = HeadClassifier().fit(train, adapt=target).decision_function(test)
    shuffled = train[np.random.default_rng(0).permutation(len(train))]
    other = clips("other", tasks=["read"], column=5)
    for init in (
        HeadClassifier().fit(sources),
        HeadClassifier().fit(other),
        HeadClassifier(layers=1, stats="std").fit(test),
    ):
        head = HeadClassifier().fit(shuffled, adapt=target, init=init)
        np.testing.assert_allclose(head.decision_function(test), expected, atol=2e-2)
        assert not head.seen(test + other).any()


def test_it_leans_on_a_corpus_as_its_speakers_grow(vowels):
    sources = vowels(n_speakers=1000, signal=3)
    target, test = (vowels("b", 200, signal=3, column=4, first=first) for first in (0, 500))
    draws = [calibration_draws(target, n_speakers=size)[0] for size in (2, 16, 128)]
    reached = [auroc(HeadClassifier().fit(sources + draw), test) for draw in draws]
    assert reached == sorted(reached)
    assert reached[-1] > auroc(HeadClassifier().fit(draws[-1]), test) - 0.01
    assert reached[-1] > auroc(HeadClassifier(lean=False).fit(sources + draws[-1]), test) + 0.03


def test_two_speakers_do_not_spoil_good_sources(vowels):
    sources, test = vowels(n_speakers=200, dim=100), vowels("b", 200, first=50, dim=100)
    alone = auroc(HeadClassifier().fit(sources), test)
    for seed in range(5):
        draw = vowels("b", 2, tasks=["vowel"], seed=seed, dim=100)
        assert auroc(HeadClassifier().fit(sources + draw, adapt=draw), test) > alone - 0.03
    assert "very few speakers" in HeadClassifier().fit(sources + draw).notes(test)[0]


def test_adapt_centres_a_corpus_without_reading_labels(vowels):
    sources = vowels(n_speakers=100, signal=4)
    audio, test = (vowels("b", 100, signal=4, offset=5, first=first) for first in (0, 500))
    head = HeadClassifier().fit(sources, adapt=audio)
    assert head.score(test) > 0.9
    assert "on 100 unlabelled speakers" in head.notes(test)[0]
    for label in (np.nan, 1 - audio.y):
        again = HeadClassifier().fit(sources, adapt=audio.assign(label=label))
        assert np.array_equal(again.decision_function(test), head.decision_function(test))


def test_an_unknown_corpus_is_noted_and_three_speakers_are_no_statistics(vowels):
    sources, test = vowels() + vowels("b", offset=2), vowels("new", first=50)
    plain = HeadClassifier().fit(sources)
    for head in (plain, HeadClassifier().fit(sources, adapt=vowels("new", 3))):
        assert np.array_equal(head.decision_function(test), plain.decision_function(test))
        assert "no statistics for the vowels of new" in head.notes(test)[0]
        assert head.notes(sources) == []


def test_labelled_speakers_outweigh_the_class_mix_of_adapt(vowels):
    sources = vowels(n_speakers=100, signal=4)
    audio = vowels("b", 400, signal=4, patient_share=0.1)
    test, draw = vowels("b", 400, signal=4, first=500), calibration_draws(audio, n_speakers=60)[0]
    called_patients = [
        HeadClassifier().fit(train, adapt=audio).predict(test).mean()
        for train in (sources, sources + draw)
    ]
    assert called_patients[0] > 0.6
    assert called_patients[1] == pytest.approx(0.5, abs=0.05)


def test_a_task_on_the_other_head_is_centred_on_its_own_audio(clips):
    sources = clips(n_speakers=100, tasks=["read"], signal=4)
    audio, test = (
        clips("b", 100, tasks=["vowel"], signal=4, column=1, offset=5, first=first)
        for first in (0, 500)
    )
    assert HeadClassifier().fit(sources, adapt=audio).score(test) > 0.85


def test_corpora_of_one_class_each_keep_their_signal(vowels):
    def both(first):
        options = {"n_speakers": 40, "signal": 4, "first": first}
        return vowels("ill", patient_share=1, **options) + vowels(
            "well", patient_share=0, **options
        )

    for adapt in (None, both(100)):
        head = HeadClassifier().fit(both(0), adapt=adapt)
        assert head.score(both(500)) > 0.9
        assert "ill, well hold one class each" in head.notes(both(500))[0]


def test_a_lone_corpus_of_one_class_is_left_out_and_its_name_gives_nothing_away(vowels):
    sources, test = vowels(), vowels("well", first=50)
    head = HeadClassifier().fit(sources + vowels("well", patient_share=0, offset=5))
    expected = HeadClassifier().fit(sources).decision_function(test)
    assert np.array_equal(head.decision_function(test), expected)
    assert "well hold one class only" in head.notes(test)[0]


def test_recalibration_meets_the_share_of_patients_and_keeps_the_order(vowels):
    sources = vowels(n_speakers=60)
    validation, test = (
        vowels("b", 400, patient_share=0.1, offset=1, first=first) for first in (0, 500)
    )
    before, head = HeadClassifier().fit(sources), HeadClassifier(recalibrate=True)
    log_odds = head.fit(sources, validation=validation).decision_function(test)
    assert before.predict_proba(test)[:, 1].mean() > 0.25
    assert expit(log_odds).mean() == pytest.approx(0.1, abs=0.03)
    assert np.corrcoef(log_odds, before.decision_function(test))[0, 1] > 0.99999
    assert "recalibrated on 400 validation speakers" in head.notes(test)[0]
    with pytest.raises(PdembedError, match="needs validation="):
        head.fit(sources)


@pytest.mark.parametrize("seed", range(3))
def test_noise_scores_at_chance_out_of_fold(vowels, seed):
    options = {"n_speakers": 150, "signal": 0, "dim": 60, "seed": seed}
    data = vowels(**options) + vowels("b", patient_share=0.3, offset=1, **options)
    scores = cross_val_predict(
        HeadClassifier(), data, cv=SpeakerKFold(), method="decision_function"
    )
    assert roc_auc_score(data.y, scores) == pytest.approx(0.5, abs=0.11)


def test_units_of_wrapped_features_do_not_matter(vowels):
    data = replace(vowels() + vowels("b", 4), backbone=None)
    X = data.features(0)
    one, other = (data.with_features(own) for own in (X, X * 10.0 ** np.arange(-6, 6)))
    np.testing.assert_allclose(
        *(HeadClassifier().fit(own, adapt=own).decision_function(own) for own in (one, other)),
        atol=1e-2,
    )


@pytest.mark.parametrize("labelled", [False, True])
def test_rescale_undoes_a_corpus_with_louder_columns(vowels, labelled):
    def target(first):
        data = vowels("b", 400, first=first, dim=40)
        return data.with_features(data.features(0) * np.append(1, np.full(39, 30)))

    sources = vowels(n_speakers=400, dim=40)
    sources, audio, test = sources.with_features(sources.features(0)), target(0), target(500)
    train = sources + calibration_draws(audio, n_speakers=40)[0] if labelled else sources
    shared, own = (
        HeadClassifier(rescale=rescale).fit(train, adapt=audio) for rescale in (False, True)
    )
    assert auroc(own, test) > auroc(shared, test) + 0.1
