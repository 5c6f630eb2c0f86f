import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pdembed
from pdembed import PdembedError, SpeakerKFold


@parametrize_with_checks(
    [
        pdembed.HeadClassifier(),
        pdembed.PaperHeadClassifier(),
        pdembed.HeadRegressor(),
        pdembed.EstimatorHead(LogisticRegression(tol=1e-12)),
    ]
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def learner(head):
    """A head that learns from a few dozen clips, which ten steps at the paper's rate do not."""
    if isinstance(head, pdembed.PaperHeadClassifier):
        head.set_params(learning_rate=0.03)
    return head


def test_a_search_over_layers_finds_the_one_with_the_signal(learner, clips):
    data, noise = clips(n_speakers=60, signal=8), clips(n_speakers=60, signal=0)
    layers = np.stack([noise.features(0), data.features(0), noise.features(1)], axis=1)
    data = pdembed.Embeddings.from_arrays(layers, data.meta)
    search = GridSearchCV(
        learner, {"layers": [0, 1, [0, 2]]}, cv=SpeakerKFold(3), scoring="roc_auc"
    )
    assert search.fit(data, data.y).best_params_ == {"layers": 1}
    assert cross_val_score(search, data, data.y, cv=SpeakerKFold(2)).min() > 0.85
    assert cross_val_predict(learner, data, cv=SpeakerKFold(2)).shape == (len(data),)


def test_a_pipeline_on_arrays(learner, clips):
    data = clips(n_speakers=60, signal=4, tasks=["vowel"] * 2)
    scores = cross_val_score(
        make_pipeline(StandardScaler(), learner),
        data.features(1),
        data.y,
        groups=data.groups,
        cv=SpeakerKFold(3),
        scoring="roc_auc",
    )
    assert scores.min() > 0.9


def test_each_task_goes_to_its_own_head_unless_forced(learner, clips):
    learner.fit(clips(n_speakers=100, signal=5))
    test = clips(n_speakers=100, signal=5, first=100)
    vowel = (test.meta["task"] == "vowel").to_numpy()
    forced = {route: learner.decision_function(test, route=route) for route in ("vowel", "other")}
    routed = learner.decision_function(test)
    assert np.array_equal(routed, np.where(vowel, forced["vowel"], forced["other"]))
    assert np.mean((routed > 0) == test.y) > 0.9
    assert np.mean((forced["other"][vowel] > 0) == test.y[vowel]) < 0.7
    assert learner.notes(test) == []


@pytest.mark.parametrize("vowels_of_controls", [False, True])
def test_a_task_without_a_head_goes_to_the_trained_one(head, clips, vowels_of_controls):
    train, test = clips(tasks=["read"]), clips(first=100)
    if vowels_of_controls:
        train += clips(tasks=["vowel"], patient_share=0, first=50)
    assert head.fit(train).routes_ == ("other",)
    assert np.array_equal(head.predict_proba(test), head.predict_proba(test, route="other"))
    assert "task vowel, so 48 clips were scored by the head for other" in head.notes(test)[0]
    with pytest.raises(PdembedError, match="route='vowel' names no trained head"):
        head.predict_proba(test, route="vowel")


def test_a_score_does_not_depend_on_the_rest_of_the_batch(head, clips):
    head.fit(clips(dim=100) + clips("b", dim=100), adapt=clips("c", dim=100))
    test = clips("b", 6, first=50, dim=100) + clips("c", 6, first=50, dim=100)
    test += clips("new", 6, offset=3, dim=100)
    alone = [head.decision_function(test[row])[0] for row in range(len(test))]
    assert head.decision_function(test).tolist() == alone
    assert head.predict_proba(test[:0]).shape == (0, 2)


def test_the_threshold_is_youdens_on_validation_and_serves_predict(learner, clips):
    train, validation = clips(), clips(n_speakers=40, patient_share=0.25, first=50)
    assert learner.fit(train).threshold_ == 0.5
    assert learner.fit(train, validation=validation[:0], adapt=validation[:0]).threshold_ == 0.5
    scores = learner.fit(train, validation=validation).predict_proba(validation)[:, 1]
    false_alarms, caught, thresholds = roc_curve(validation.y, scores)
    assert learner.threshold_ == thresholds[np.argmax((caught - false_alarms).round(9))]
    assert np.array_equal(learner.predict(validation), scores >= learner.threshold_)
    assert learner.score(validation) == np.mean(learner.predict(validation) == validation.y)


def test_arrays_take_any_two_labels_and_a_validation_pair(head, clips):
    train, validation = clips(), clips(first=50)
    names = np.array(["control", "patient"])
    X, held_out = train.features(1), validation.features(1)
    named = clone(head).fit(X, names[train.y], validation=(held_out, names[validation.y]))
    head.fit(X, train.y, validation=(held_out, validation.y))
    assert head.threshold_ != 0.5
    assert np.array_equal(named.predict(held_out), names[head.predict(held_out)])


def test_y_overrides_the_labels(learner, clips):
    data = clips(signal=5)
    assert learner.fit(data, 1 - data.y).score(data) < 0.2


def test_it_knows_whom_it_saw(head, clips):
    train, validation, target = clips(), clips(first=50), clips("b")
    head.fit(train.select(task="vowel"), validation=validation, adapt=target)
    assert head.seen(train + validation).all()
    assert head.seen(train.select(task="vowel").assign(corpus="renamed")).all()
    assert not head.seen(target + clips(first=100)).any()
    assert head.adapted_on(target).tolist() == [head.uses_adapt] * len(target)
    assert not head.adapted_on(train).any()
    assert set(head.recipes_) == set(head.corpora_) == ({"a", "b"} if head.uses_adapt else {"a"})


def test_another_recipe_is_noted(head, clips):
    test = replace(clips(first=50), recipes={"a": pdembed.ClipRecipe(vowel_duration=1)})
    assert "another recipe" in head.fit(clips()).notes(test)[0]


def test_fitting_and_scoring_leave_the_input_alone(head, clips):
    data = clips()
    X = data.features(4)
    head.fit(data).predict(data)
    head.fit(X, data.y).predict(X)
    assert np.array_equal(X, clips().features(4))
    assert np.array_equal(X, data.features(4))


def test_training_imports_neither_torch_nor_matplotlib():
    code = """
import sys, numpy, pdembed
for head in pdembed.HeadClassifier(), pdembed.PaperHeadClassifier():
    head.fit(numpy.eye(4), [0, 1, 0, 1])
print({"torch", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
