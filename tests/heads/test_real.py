"""The default head's accuracy on real recordings. Only Ah is about Parkinson's disease."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from pdembed import HeadClassifier, SpeakerKFold, calibration_draws


def repeated_folds(data, seed):
    folds = SpeakerKFold(5, seed)
    scores = cross_val_predict(HeadClassifier(), data, cv=folds, method="decision_function")
    return roc_auc_score(data.y, scores)


@pytest.mark.parametrize(
    ("corpus", "task", "least"),
    [("ah", "vowel", 0.76), ("svd", "vowel", 0.88), ("svd", "read", 0.93)],
)
def test_within_a_corpus(real_embeddings, corpus, task, least):
    data = real_embeddings.select(corpus=corpus, task=task)
    assert np.mean([repeated_folds(data, seed) for seed in range(5)]) >= least
    shuffled = (data.assign(label=np.random.default_rng(k).permutation(data.y)) for k in range(5))
    assert np.mean([repeated_folds(own, 0) for own in shuffled]) == pytest.approx(0.5, abs=0.08)


def test_voiced_and_ah_to_svd_vowels(real_embeddings):
    sources = real_embeddings.exclude(corpus="svd")
    target = real_embeddings.select(corpus="svd", task="vowel")
    base, adapted = HeadClassifier().fit(sources), HeadClassifier().fit(sources, adapt=target)
    figures = []
    for seed in range(20):
        draw = calibration_draws(target, n_draws=1, n_speakers=16, random_state=seed)[0]
        test = target[~np.isin(target.groups, draw.groups)]
        heads = [base, HeadClassifier().fit(draw), adapted, HeadClassifier().fit(sources + draw)]
        heads.append(HeadClassifier().fit(sources + draw, adapt=target))
        figures.append([roc_auc_score(test.y, head.decision_function(test)) for head in heads])
    sources_alone, draw_alone, unlabelled, labelled, both = np.mean(figures, axis=0)
    assert unlabelled >= max(0.84, sources_alone)
    assert both >= 0.86
    assert min(labelled, both) >= max(sources_alone, draw_alone)
