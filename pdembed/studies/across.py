"""Experiments on every corpus: what each holds, and how each one's model does on the others."""

import numpy as np
import pandas as pd

from pdembed.embeddings.splits import PARTS
from pdembed.studies import measures
from pdembed.studies.models import plan_on
from pdembed.studies.setup import Setup


def corpus_summary(setup: Setup) -> pd.DataFrame:
    """Count each corpus's speakers, clips, and speakers per split (the paper's Table 2)."""
    summary = setup.data.summary()
    other = summary["clips"] - summary["vowel_clips"]
    summary.insert(list(summary).index("vowel_clips") + 1, "other_clips", other)
    for part in PARTS:
        speakers = {name: setup.n_speakers_in(setup.rows(part, name)) for name in setup.corpora}
        summary[f"{part}_speakers"] = [speakers.get(name, 0) for name in summary.index]
    return summary.reset_index()


def speaker_table(setup: Setup, targets: list[str]) -> pd.DataFrame:
    """List each speaker's split, and the draw that holds them when their corpus is the target."""
    split, draw = np.full(len(setup.y), "", object), np.full(len(setup.y), np.nan)
    for part in PARTS:
        split[setup.rows(part, setup.corpora, unlabelled=True)] = part
    for target in targets:
        for number, rows in enumerate(setup.draws(target), 1):
            draw[rows] = number
    clips = setup.data.meta.assign(split=split, draw=pd.array(draw, "Int64"))
    columns = {"label": "max", "sex": "first", "split": "first", "draw": "first"}
    return clips.groupby(["corpus", "speaker"]).agg(columns).reset_index()


def within_corpus(setup: Setup) -> pd.DataFrame:
    """Train and test within each corpus (Table 3)."""
    return _train_and_test(setup, [(corpus, corpus) for corpus in setup.corpora]).drop(
        columns="source"
    )


def zero_shot_matrix(setup: Setup) -> pd.DataFrame:
    """Train on each corpus and test on each other, of which nothing is used (Table 4)."""
    pairs = [(source, target) for source in setup.corpora for target in setup.sources(source)]
    return _train_and_test(setup, pairs)


def _train_and_test(setup: Setup, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    table = []
    fits = setup.fit([plan_on(setup, source) for source, _ in pairs])
    for (source, target), fit in zip(pairs, fits, strict=True):
        test = setup.rows("test", target)
        table.append(
            {"source": source, "target": target, "target_data": setup.target_data(fit.plan, target)}
            | measures.counts(setup, test)
            | measures.ranking(setup, setup.scored(fit, test), test)
            | measures.note(setup, test, setup.notes(fit, test))
        )
    return pd.DataFrame(table)
