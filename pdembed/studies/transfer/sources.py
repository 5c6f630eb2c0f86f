"""Which source helps or harms, and what meaningless sources give."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pdembed.embeddings.speakers import shuffled_speakers
from pdembed.evaluation.estimates import Estimate, estimate_of
from pdembed.evaluation.scored import stacked
from pdembed.studies.transfer import columns
from pdembed.studies.transfer.plans import POOLED, Target
from pdembed.studies.transfer.setup import Setup
from pdembed.validation import Plan, Trial
from pdembed.validation.runner import seed_of

ALL, EQUAL, SHUFFLED = "all", "equal sizes", "labels shuffled"
_CUTS = 3
# There are as many shuffles as hold this many clips, within these bounds.
_SHUFFLED_CLIPS, _SHUFFLES = 10_000, (3, 20)


def source_comparison(setup: Setup, target: str) -> pd.DataFrame:
    """Carry the pooled model to the target with its sources changed, using nothing of the target.

    The rows are: all sources; all without one, for each; all cut to the speakers of the smallest;
    and all with labels shuffled between each one's speakers, which should score as chance does.
    ``change`` is paired, against all sources. The last two are means over several cuts or
    shuffles, and their intervals cover that luck too.
    """
    own, names, metric = Target.of(setup, target), setup.sources(target), setup.metric.name
    plans = {ALL: [own.sources]}
    if len(names) > 1:
        plans |= {
            f"without {name}": [setup.plan_on([n for n in names if n != name], target)]
            for name in names
        }
        plans[EQUAL] = [
            _one_seed(setup, _cut(own, seed_of(setup.random_state, n)), n) for n in range(_CUTS)
        ]
    rng = np.random.default_rng(setup.random_state)
    n_shuffles = np.clip(_SHUFFLED_CLIPS // max(own.sources.train.sum(), 1), *_SHUFFLES)
    ys = (setup.shuffled(setup.data.people.corpus, rng) for _ in range(n_shuffles))
    plans[SHUFFLED] = [_one_seed(setup, replace(own.sources, y=y), n) for n, y in enumerate(ys)]
    table, pooled = [], own.scores[POOLED]
    trials = {name: [Trial.single(plan, own.rows) for plan in some] for name, some in plans.items()}
    results = iter(setup.run([trial for some in trials.values() for trial in some]))
    for name, some in trials.items():
        scored = stacked([next(results) for _ in some])
        row = columns.of_clips(setup, scored) | columns.gain(setup, scored, pooled, "change")
        if len(some) > 1 and len(values := setup.metric.of_each_run(scored)) > 1:
            luck = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
            for column, least in {metric: 0 if metric == "auroc" else -1, "change": -1}.items():
                wide = estimate_of(row, column).minus(Estimate(0, -luck, luck))
                row |= Estimate(wide, max(wide.low, least), min(wide.high, 1)).columns(column)
        labels = {
            "target": target,
            "sources": name,
            "source_speakers": setup.n_speakers_in(some[0].plans[0].train),
        }
        table.append(labels | row | columns.note(setup, own.rows, [setup.why_missing(some[0])]))
    return pd.DataFrame(table)


def _one_seed(setup: Setup, plan: Plan, number: int) -> Plan:
    return replace(plan, seeds=[number % len(setup.seeds)])


def _cut(target: Target, seed: int | None) -> Plan:
    """Keep as many speakers of each source as the smallest has, in its own mix of classes."""
    setup, train = target.setup, target.sources.train.copy()
    sources = [
        rows
        for name in setup.sources(target.name)
        if (rows := train & setup.rows("all", name)).any()
    ]
    least = min(map(setup.n_speakers_in, sources), default=0)
    for rows in sources:
        speaker, classes = shuffled_speakers(setup.groups[rows], setup.strata[rows], seed)
        within = pd.Series(classes).groupby(classes)
        place = (within.cumcount() + 0.5) / within.transform("size")
        train[rows] = np.isin(speaker, np.argsort(place.to_numpy(), kind="stable")[:least])
    return replace(target.sources, train=train)
