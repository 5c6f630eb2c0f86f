from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pdembed
from pdembed import LeakError, PdembedError, SpeakerKFold


def test_folds_that_part_speakers_are_refused(head, clips):
    data = clips()
    data = data[np.random.default_rng(0).permutation(len(data))]
    with pytest.raises(ValueError, match="SpeakerKFold"):
        cross_val_score(head, data, data.y, cv=5)


def test_train_test_split_is_refused_even_after_a_sum_or_a_selection(head, clips):
    train, _ = train_test_split(clips(), random_state=0)
    for parted in (train, train + clips("b"), train.select(task="vowel")):
        with pytest.raises(LeakError, match="SpeakerKFold"):
            head.fit(parted)


def test_masks_and_whole_speakers_are_accepted(head, clips):
    data = clips()
    assert head.fit(data[np.arange(len(data)) % 3 > 0]).routes_ == ("vowel", "other")
    assert head.fit(data[3:]).seen(data).tolist() == [False] * 3 + [True] * (len(data) - 3)


def test_a_scaler_cannot_hide_the_speakers(head, clips):
    data = clips()
    with pytest.raises(PdembedError, match=r"features\(layer\).*groups="):
        make_pipeline(StandardScaler(), head).fit(data, data.y)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_search_without_labels_says_to_pass_them(head, clips, scoring):
    search = GridSearchCV(head, {"layers": [1, 2]}, cv=SpeakerKFold(3), scoring=scoring)
    with pytest.raises(ValueError, match=r"Pass data\.y"):
        search.fit(clips())


def test_unlabelled_rows_are_listed(head, clips):
    data = clips()
    holed = data.assign(label=data.meta["label"].mask(data.meta["speaker"] == "s1"))
    with pytest.raises(PdembedError, match=r"rows 3, 4, 5, of s1 \(a\)"):
        head.fit(holed)
    with pytest.raises(PdembedError, match="3 rows of validation have no label"):
        head.fit(clips("b"), validation=holed)
    assert not head.fit(holed.exclude(label=None), adapt=holed).seen(holed)[3:6].any()


def test_validation_may_share_neither_speaker_nor_recording(head, clips):
    data = clips()
    with pytest.raises(LeakError, match=r"s0 \(a\)"):
        head.fit(data.select(task="vowel"), validation=data.select(task="read"))
    with pytest.raises(LeakError, match=r"s0 \(renamed\)"):
        head.fit(data, validation=data.assign(corpus="renamed"))


def test_both_classes_are_needed(head, clips):
    with pytest.raises(PdembedError, match="one class only"):
        head.fit(clips(patient_share=0))
    with pytest.raises(PdembedError, match="a threshold needs both"):
        head.fit(clips(), validation=clips("b", patient_share=1))
    by_task = clips(tasks=["vowel"], patient_share=1) + clips("b", tasks=["read"], patient_share=0)
    with pytest.raises(PdembedError, match="could learn only the task"):
        head.fit(by_task)
    with pytest.raises(PdembedError, match="no clips"):
        head.fit(clips()[:0])


def test_another_backbone_is_refused_everywhere(head, clips):
    data, other = clips(), clips("b")
    other = replace(other, backbone=replace(other.backbone, name="other", fingerprint="xyz"))
    fitted = clone(head).fit(data)
    for call in (
        lambda: fitted.predict_proba(other),
        lambda: head.fit(data, validation=other),
        lambda: head.fit(data, adapt=other),
        lambda: head.fit(other, init=fitted),
    ):
        with pytest.raises(PdembedError, match=r"comes from other \(xyz\).*tiny"):
            call()


def test_arrays_and_embeddings_do_not_mix(head, clips):
    data = clips()
    X = data.features(1)
    with pytest.raises(PdembedError, match="must be Embeddings"):
        head.fit(data).predict(X)
    with pytest.raises(PdembedError, match="must be a plain array"):
        head.fit(X, data.y).predict(data)
    with pytest.raises(PdembedError, match=r"validation=\(X, y\)"):
        head.fit(X, data.y, validation=X)
    with pytest.raises(PdembedError, match="from_arrays"):
        head.fit(X, data.y, adapt=X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 9}, "layers 0, 1, 2, 3, 4"),
        ({"layers": -9}, "layers 0, 1, 2, 3, 4"),
        ({"layers": []}, "must be a layer's number"),
        ({"layers": 1.5}, "must be a layer's number"),
        ({"stats": "median"}, "one or more of 'mean', 'std'"),
    ],
)
def test_bad_layers_and_stats_list_the_good_ones(head, clips, options, message):
    with pytest.raises(PdembedError, match=message):
        head.set_params(**options).fit(clips())


@pytest.mark.parametrize(
    "bad",
    [
        pdembed.HeadClassifier(C=0),
        pdembed.HeadClassifier(C=np.nan),
        pdembed.HeadClassifier(C="1"),
        pdembed.PaperHeadClassifier(dropout=1),
        pdembed.PaperHeadClassifier(batch_size=0),
    ],
)
def test_bad_numbers_are_named(bad, clips):
    with pytest.raises(
        PdembedError,
        match=r"^(C|dropout)=.* must be a finite number|^batch_size=0 must be a whole number",
    ):
        bad.fit(clips())


def test_init_must_be_a_fitted_head_of_the_same_class(head, clips):
    for init in (clone(head), StandardScaler()):
        with pytest.raises(PdembedError, match="must be a fitted"):
            head.fit(clips(), init=init)


def test_a_refused_fit_leaves_the_head_as_it_was(head, clips):
    data, other = clips(), clips("b")
    before = head.fit(data).decision_function(other)
    with pytest.raises(LeakError):
        head.fit(other, validation=other)
    assert np.array_equal(head.decision_function(other), before)
    assert head.seen(data).all()
    assert not head.seen(other).any()


def test_features_that_overflow_are_refused():
    with pytest.raises(PdembedError, match="columns 1 are too large"):
        pdembed.HeadClassifier().fit(np.eye(4) * [1, 1e25, 1, 1], [0, 1, 0, 1])
