"""Measure the default head on real recordings: the accuracy tables of docs/methods.md.

Each corpus's speakers are split in two. The defaults were chosen on the first half alone, so the
second half's figures are the ones to quote. Only Ah is about Parkinson's disease.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit
from sklearn.model_selection import GridSearchCV, cross_val_predict

from benchmarks.timing import BUILD, print_table, real_embeddings
from pdembed import (
    Embeddings,
    HeadClassifier,
    PaperHeadClassifier,
    SpeakerKFold,
    calibration_draws,
    load,
)
from pdembed.evaluation.matching import MAX_AGE_GAP
from pdembed.evaluation.metrics import auroc
from pdembed.heads import Rows

NAMES = {"svd": "SVD", "ah": "Ah", "voiced": "VOICED"}
N_DRAWS = 20
N_REPEATS = 5


@cache
def _second_half():
    # The speakers were divided before any was excluded.
    return load(BUILD / "voices.h5").split((0.5, 0.5), random_state=0)[1].groups


def halves(data):
    """Return the half for choosing and the half for publishing."""
    second = np.isin(data.groups, _second_half())
    return data[~second], data[second]


def matched(data, scores):
    """Return the AUROC among patient-control pairs of one sex and about one age."""
    age, sex = np.floor(data.meta["age"].to_numpy(float)), data.meta["sex"].to_numpy(str)
    patient, control = np.ix_(data.y == 1, data.y == 0)
    pairs = (sex[patient] == sex[control]) & (np.abs(age[patient] - age[control]) <= MAX_AGE_GAP)
    wins = (np.sign(scores[patient] - scores[control])[pairs] + 1) / 2
    return wins.mean() if len(wins) else np.nan


def _figure(values):
    return "" if np.isnan(values).any() else f"{np.mean(values):.3f}"


def show(title, first_column, cells):
    """Print the mean of each list in ``cells[row][column]``."""
    rows = [
        {first_column: row} | {column: _figure(values) for column, values in own.items()}
        for row, own in cells.items()
    ]
    print_table(title, rows)


def new_cells():
    return defaultdict(lambda: defaultdict(list))


def searched(head):
    """Wrap a head so that inner speaker folds choose its layers and C."""
    grid = {"layers": [[0, 1], [0, 1, 2, 3, 4], [3, 4, 5, 6]], "C": [0.001, 0.01, 0.1]}
    return GridSearchCV(head, grid, cv=SpeakerKFold(4), scoring="roc_auc")


def within_corpora(data):
    cells, published = new_cells(), halves(data)[1].groups
    sets = {
        "Ah": data.select(corpus="ah"),
        "SVD vowels": data.select(corpus="svd", task="vowel"),
        "SVD read": data.select(corpus="svd", task="read"),
        "VOICED": data.select(corpus="voiced"),
    }
    for name, own in sets.items():
        half = np.isin(own.groups, published)
        for seed in range(N_REPEATS):

            def scores(head, own=own, seed=seed):
                folds = SpeakerKFold(5, seed)
                return cross_val_predict(head, own, own.y, cv=folds, method="decision_function")

            default = scores(HeadClassifier())
            shuffled = own.assign(label=np.random.default_rng(seed).permutation(own.y))
            figures = {
                "Default head": auroc(own.y, default),
                "Default head, second half only": auroc(own.y[half], default[half]),
                "Default head, matched pairs": matched(own, default),
                "Layers and `C` from inner folds": auroc(own.y, scores(searched(HeadClassifier()))),
                "`lean=False`": auroc(own.y, scores(HeadClassifier(lean=False))),
                "`layers=[1, 2, 3]`": auroc(own.y, scores(HeadClassifier(layers=[1, 2, 3]))),
                "The paper's head": auroc(own.y, scores(PaperHeadClassifier())),
                "Labels shuffled": auroc(shuffled.y, scores(HeadClassifier(), shuffled)),
                "Age alone": auroc(own.y, own.meta["age"]),
            }
            for row, figure in figures.items():
                cells[row][name].append(figure)
    show("AUROC within a corpus: five repeats of 5 speaker folds", "Model", cells)


def draws(pool, n_speakers, spare=0):
    """Return seeded draws, or one empty draw; none unless each class keeps ``spare`` speakers."""
    if not n_speakers:
        return [pool[:0]]
    if np.bincount(pool.y).min() < n_speakers // 2 + spare:
        return []
    return [
        calibration_draws(pool, n_draws=1, n_speakers=n_speakers, random_state=seed)[0]
        for seed in range(N_DRAWS)
    ]


def undrawn(target, draw):
    return target[~np.isin(target.groups, draw.groups)]


def across_corpora(vowels, *, second_half):
    cells = new_cells()
    for corpus, name in NAMES.items():
        sources, target = vowels.exclude(corpus=corpus), vowels.select(corpus=corpus)
        pool, scored = halves(target) if second_half else (target, target)
        base = HeadClassifier().fit(sources)
        for n_speakers in (0, 8, 16, 32, 64):
            for draw in draws(pool, n_speakers, spare=0 if second_half else 10):
                test = undrawn(scored, draw)
                heads = {
                    "Sources alone": base,
                    "Draw alone": HeadClassifier().fit(draw) if n_speakers else None,
                    "Sources + draw": HeadClassifier().fit(sources + draw),
                    "With `adapt`": HeadClassifier().fit(sources + draw, adapt=pool),
                }
                row = cells[f"{name}, {n_speakers}"]
                for column, head in heads.items():
                    row[column].append(
                        auroc(test.y, head.decision_function(test)) if head else np.nan
                    )
                row["Matched: sources"].append(matched(test, base.decision_function(test)))
                best = heads["With `adapt`"].decision_function(test)
                row["Matched: with `adapt`"].append(matched(test, best))
    scope = "the second half" if second_half else "all undrawn speakers"
    show(f"AUROC across corpora, on {scope}", "Target, labelled speakers", cells)


def with_options(**options):
    def score(train, audio, test):
        return HeadClassifier(**options).fit(train, adapt=audio).decision_function(test)

    return score


def by_inner_folds(train, audio, test):
    options = searched(HeadClassifier()).set_params(refit=False).fit(train, train.y).best_params_
    return with_options(**options)(train, audio, test)


def with_corpus_maps(fit_map, **options):
    """Score after passing each corpus's features through a map that is fitted to that corpus."""

    def features(data):
        return Rows.of(data).features(range(5), data.stats, log_std=True)

    def score(train, audio, test):
        maps = {}
        for corpus in {*train.meta["corpus"], *audio.meta["corpus"]}:
            own = train[(train.meta["corpus"] == corpus).to_numpy()]
            heard = audio if corpus in set(audio.meta["corpus"]) else own
            maps[corpus] = fit_map(features(heard), features(own[own.y == 0]))

        def mapped(data):
            X = features(data)
            for corpus, rows in data.meta.groupby("corpus").indices.items():
                X[rows] = maps[corpus](X[rows])
            mean, log_std = np.hsplit(X, 2)
            wrapped = Embeddings.from_arrays(mean, data.meta, std=np.exp(log_std))
            return replace(wrapped, backbone=data.backbone)

        return with_options(**options)(*map(mapped, (train, audio, test)))

    return score


def control_centroid(X, controls):
    return lambda rows: rows - (controls if len(controls) else X).mean(axis=0)


def coral(X, controls):
    """Whiten by the corpus's covariance plus the identity, which aligns all corpora's."""

    def standardised(rows):
        return (rows - X.mean(axis=0)) / X.std(axis=0)

    _, values, axes = np.linalg.svd(standardised(X) / np.sqrt(len(X)), full_matrices=False)
    change = (values**2 + 1) ** -0.5 - 1
    return lambda rows: standardised(rows) + (standardised(rows) @ axes.T * change) @ axes


VARIANTS = {
    "Default": with_options(),
    "`centre=False`": with_options(centre=False),
    "`balance=False`": with_options(balance=False),
    "`lean=False`": with_options(lean=False),
    "`smooth=False`": with_options(smooth=False),
    "`rescale=True`": with_options(rescale=True),
    '`stats="mean"`': with_options(stats="mean"),
    "`layers=[1, 2, 3]`": with_options(layers=[1, 2, 3]),
    "`layers=12`": with_options(layers=12),
    "Layers and `C` from inner folds": by_inner_folds,
    "Each corpus centred on its controls": with_corpus_maps(control_centroid, centre=False),
    "CORAL": with_corpus_maps(coral),
}


def variants(data):
    """Compare on four targets. SVD's sentences stand for one that the sources hardly help."""
    cells, vowels = new_cells(), data.select(task="vowel")
    # Calling them vowels sends them to the one head that the sources train.
    sentences = data.select(task="read").assign(task="vowel")
    for target in (*(vowels.select(corpus=corpus) for corpus in NAMES), sentences):
        sources = vowels.exclude(corpus=target.meta["corpus"][0])
        (pool, published), first_sources = halves(target), halves(sources)[0]
        for n_speakers in (0, 16):
            for name, score in VARIANTS.items():
                for draw in draws(pool, n_speakers)[:10]:
                    test = undrawn(pool, draw)
                    scores = score(first_sources + draw, pool, test)
                    cells[name][f"First half, {n_speakers}"].append(auroc(test.y, scores))
                    scores = score(sources + draw, pool, published)
                    cells[name][f"Second half, {n_speakers}"].append(auroc(published.y, scores))
                    cells[name][f"Matched, {n_speakers}"].append(matched(published, scores))
    show("Mean AUROC over four targets, by labelled speakers", "Variant", cells)


def probabilities(vowels):
    cells = new_cells()
    for corpus, name in NAMES.items():
        sources = vowels.exclude(corpus=corpus)
        pool, test = halves(vowels.select(corpus=corpus))
        for draw in draws(pool, 16):
            rest = undrawn(pool, draw)
            heads = {
                "Unknown corpus, `centre=False`": HeadClassifier(centre=False).fit(sources),
                "Unknown corpus": HeadClassifier().fit(sources),
                "`adapt`": HeadClassifier().fit(sources, adapt=pool),
                "`adapt`, 16 labelled": HeadClassifier().fit(sources + draw, adapt=pool),
                "The same, `recalibrate=True`": HeadClassifier(recalibrate=True).fit(
                    sources + draw, adapt=pool, validation=rest
                ),
            }
            for row, head in heads.items():
                log_odds = head.decision_function(test)
                cells[row][f"AUROC, {name}"].append(auroc(test.y, log_odds))
                cells[row][f"Brier, {name}"].append(np.mean((expit(log_odds) - test.y) ** 2))
    show("What the head knows of the target, on the second half", "Target data", cells)


def main():
    data = real_embeddings()
    vowels = data.select(task="vowel")
    within_corpora(data)
    across_corpora(vowels, second_half=True)
    across_corpora(vowels, second_half=False)
    probabilities(vowels)
    variants(data)


if __name__ == "__main__":
    main()
