"""Experiments on every corpus: what each holds, and how each one's model does on the others."""

import numpy as np
import pandas as pd

from pdembed.embeddings.splits import PARTS
from pdembed.evaluation.scored import Scored
from pdembed.studies.transfer import columns
from pdembed.studies.transfer.plans import Target
from pdembed.studies.transfer.setup import SPLIT, Setup
from pdembed.validation import Trial


def corpus_summary(setup: Setup) -> pd.DataFrame:
    """Count each corpus's speakers and clips, and those who train a model and who are scored."""
    summary = setup.data.summary()
    other = summary["clips"] - summary["vowel_clips"]
    summary.insert(list(summary).index("vowel_clips") + 1, "other_clips", other)
    sizes = {}
    for name in setup.corpora:
        own = Target.of(setup, name)
        plan = own.own.plans[0]
        parts = plan.train, plan.labelled & ~plan.train, own.rows
        sizes[name] = list(map(setup.n_speakers_in, parts))
    summary[[f"{part}_speakers" for part in PARTS]] = [
        sizes.get(name, [0] * 3) for name in summary.index
    ]
    return summary.reset_index()


def speaker_table(setup: Setup, targets: list[str]) -> pd.DataFrame:
    """List each speaker's split or first fold, and the draw that holds them for the first fold."""
    split, draw = np.full(len(setup.y), "", object), np.full(len(setup.y), np.nan)
    if setup.protocol == SPLIT:
        for part in PARTS:
            split[setup.rows(part, setup.corpora, unlabelled=True)] = part
    else:
        for fold in (own for name in setup.corpora for own in setup.folds_of(name, 1)):
            split[fold.test] = f"fold {fold.number}"
    for target in targets:
        for number, rows in enumerate(Target.of(setup, target).draws, 1):
            draw[rows[0]] = number
    clips = setup.data.meta.assign(split=split, draw=pd.array(draw, "Int64"))
    kept = {"label": "max", "sex": "first", "split": "max", "draw": "first"}
    return clips.groupby(["corpus", "speaker"]).agg(kept).reset_index()


def within_corpus(setup: Setup) -> pd.DataFrame:
    """Train and test within each corpus (the paper's Table 3)."""
    return _table(setup, [(corpus, corpus) for corpus in setup.corpora]).drop(columns="source")


def zero_shot_matrix(setup: Setup) -> pd.DataFrame:
    """Train on each corpus and test on each other, of which nothing is used (Table 4)."""
    return _table(
        setup, [(source, target) for source in setup.corpora for target in setup.sources(source)]
    )


def from_one_source(setup: Setup, source: str, target: str) -> tuple[Trial, Scored]:
    """Score a target with the model of one corpus, which may be the target itself."""
    own = Target.of(setup, target)
    trial = own.own if source == target else Trial.single(setup.plan_on([source], target), own.rows)
    return trial, setup.run([trial], keep=True)[0]


def _table(setup: Setup, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    table = []
    for source, target in pairs:
        trial, scored = from_one_source(setup, source, target)
        table.append(
            {
                "source": source,
                "target": target,
                "target_data": setup.target_data(trial.plans[0], target),
            }
            | columns.counts(setup, trial.rows)
            | columns.ranking(setup, scored, trial.rows)
            | columns.note(setup, trial.rows, columns.model_notes(setup, trial))
        )
    return pd.DataFrame(table)
