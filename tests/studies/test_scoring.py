import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict

from pdembed import (
    HeadClassifier,
    LeakError,
    PdembedError,
    SpeakerKFold,
    compare,
    cross_evaluate,
    evaluate,
)
from tests.studies.voices import embedded, speakers

DATA = embedded(speakers("a", 200))
TRAIN, VALIDATION, TEST = DATA.split((0.5, 0.2, 0.3))


@pytest.fixture(scope="module")
def head():
    return HeadClassifier().fit(TRAIN, validation=VALIDATION)


def test_clip_speaker_and_group_metrics_equal_scikit_learns(head):
    result = evaluate(head, TEST)
    clips = TEST.meta.assign(score=head.predict_proba(TEST)[:, 1], called=head.predict(TEST))
    assert result.predictions["predicted"].tolist() == clips["called"].tolist()
    assert result.auroc == pytest.approx(roc_auc_score(TEST.y, clips["score"]))
    people = clips.assign(score=logit(clips["score"])).groupby("speaker")[["label", "score"]].mean()
    assert result.estimate(level="speaker") == pytest.approx(
        roc_auc_score(people["label"], people["score"])
    )
    recall = {sex: recall_score(own["label"], own["called"]) for sex, own in clips.groupby("sex")}
    assert result.fnr_difference == pytest.approx(recall["M"] - recall["F"])
    row = result.table.query("level == 'clip' and group == 'read'").iloc[0]
    read = clips.query("task == 'read'")
    assert row["auroc"] == pytest.approx(roc_auc_score(read["label"], read["score"]))
    assert (row["clips"], row["patients"]) == (120, 30)


def test_groups_by_any_column_and_a_users_score_column_survives(head):
    result = evaluate(head, TEST.assign(score=np.where(TEST.y, "severe", None)), by="score")
    groups = result.table.query("by == 'score' and level == 'clip'").set_index("group")
    assert groups["patients"].to_dict() == {"severe": 30, "missing": 0}
    assert groups["auroc"]["severe"] == pytest.approx(result.auroc)
    assert result.predictions["score_in_data"].count() == 90
    bands = result.by(pd.cut(result.predictions["age"], [0, 60, 120]))
    assert bands.query("level == 'clip'")["clips"].sum() == len(TEST)
    with pytest.raises(PdembedError, match="no column 'agee'"):
        evaluate(head, TEST, by="agee")


@pytest.mark.parametrize("seen", [TRAIN, VALIDATION, DATA])
def test_seen_speakers_are_refused(head, seen):
    with pytest.raises(LeakError, match="cross_evaluate"):
        evaluate(head, seen)


def test_visits_are_scored_apart_and_unlabelled_clips_are_counted(head):
    visits = TEST.assign(
        visit=TEST.meta["task"], label=TEST.meta["label"].mask(TEST.meta.index < 3)
    )
    result = evaluate(head, visits)
    assert len(result.speaker_predictions) == 2 * 59
    assert "Left out for lack of a label: 3 clips." in result.notes


def test_pooling_tasks_is_called_out():
    meta = speakers("a", 200, ("vowel", "read"))
    rare = np.random.default_rng(0).random(len(meta)) < 0.9
    data = embedded(meta[~(rare & ((meta["task"] == "read") == meta["label"]))], signal=0)
    result = cross_evaluate(HeadClassifier(balance=False), data)
    assert result.auroc.low > 0.65
    words = next(line for line in result.findings if "same task" in line)
    assert float(words.split("the AUROC is ")[1][:4]) < 0.65


def test_out_of_fold_scores_equal_scikit_learns():
    noise = embedded(speakers("a", 120), signal=0)
    result = cross_evaluate(HeadClassifier(), noise, n_repeats=1)
    expected = cross_val_predict(
        HeadClassifier(), noise, noise.y, cv=SpeakerKFold(), method="predict_proba"
    )
    np.testing.assert_allclose(result.predictions["score"], expected[:, 1])
    assert result.predictions.groupby("speaker")["fold"].nunique().eq(1).all()


def test_out_of_fold_intervals_hold_chance_on_noise():
    meta = speakers("a", 60)
    results = [
        cross_evaluate(HeadClassifier(), embedded(meta, 0, seed), n_repeats=1, n_rounds=100)
        for seed in range(60)
    ]
    aurocs = [result.bootstrap.estimate(result.scored) for result in results]
    assert np.mean(aurocs) == pytest.approx(0.5, abs=0.04)
    assert np.mean([auroc.low < 0.5 < auroc.high for auroc in aurocs]) >= 0.9


def test_a_search_can_be_scored_nested_or_fitted():
    search = GridSearchCV(HeadClassifier(), {"layers": [0, 1]}, cv=SpeakerKFold(2))
    assert cross_evaluate(search, TRAIN, n_splits=2).auroc > 0.7
    with pytest.raises(LeakError):
        evaluate(search.fit(TRAIN, TRAIN.y), TRAIN)


def test_compare_pairs_clips_whatever_their_order(head):
    result, reversed_ = evaluate(head, TEST), evaluate(head, TEST[::-1])
    assert compare(result, reversed_).table["difference"].abs().max() < 1e-6
    shuffled = np.random.default_rng(0).permutation(TRAIN.y)
    noise = evaluate(HeadClassifier().fit(TRAIN, shuffled), TEST[::-1])
    comparison = compare(result, noise)
    assert comparison.difference == pytest.approx(result.auroc - noise.auroc)
    assert "a is better" in repr(comparison)
    with pytest.raises(PdembedError, match="same clips"):
        compare(result, evaluate(head, TEST.select(task="read")))


@pytest.mark.parametrize(
    "part", [TEST, TEST.select(label=1), TEST.assign(sex=None, age=np.nan), TEST[:1]]
)
def test_every_result_prints_and_plots(head, part):
    result = evaluate(head, part.assign(task=part.meta["task"].replace("read", "<b>")))
    assert "nan" not in repr(result)
    assert "<td><b>" not in result._repr_html_()
    plots = (
        result.plot_roc,
        result.plot_precision_recall,
        result.plot_reliability,
        result.plot_scores,
    )
    for plot in (*plots, result.sweep().plot):
        ax = Figure().add_subplot()
        assert plot(ax=ax) is ax
        assert ax.has_data() or ax.texts


def test_wrong_arguments_say_what_to_do(head):
    with pytest.raises(PdembedError, match="from_arrays"):
        evaluate(head, TEST.features())
    with pytest.raises(PdembedError, match="not a head"):
        cross_evaluate(LogisticRegression, TEST)
    with pytest.raises(PdembedError, match="two patients"):
        cross_evaluate(head, TEST.select(label=0))
