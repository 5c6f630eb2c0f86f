"""A transfer study's methods section, from the settings that it really used."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pdembed.evaluation import manuscript
from pdembed.evaluation.result import ABOUT_PAIRS
from pdembed.report.text import count, joined
from pdembed.studies.added import about_added_value
from pdembed.studies.transfer.plans import Target
from pdembed.studies.transfer.setup import SPLIT, Setup


def methods_of(
    setups: Sequence[Setup], targets: list[str], tables: Mapping[str, pd.DataFrame]
) -> dict[str, str]:
    """Describe the heads, the protocol and the statistics."""
    main, heads = setups[-1], []
    for setup in setups:
        own = Target.of(setup, targets[0])
        heads += [
            model for fit in setup.fit([own.sources, own.own.plans[0]]) for model in fit.models
        ][:1]
    design = [
        f"Following Ganatra, 2026, models were carried from all other corpora to {joined(targets)}"
        f"{', each in turn' if len(targets) > 1 else ''}.",
        _protocol(main),
        *(_sizes(Target.of(main, name)) for name in targets),
    ]
    if any(setup.seeded for setup in setups):
        design.append(
            "Heads with randomness used the seeds "
            f"{joined(next(own.seeds for own in setups if own.seeded))}."
        )
    statistics = [
        manuscript.about_intervals(main.bootstrap),
        "Figures are per recording unless named as per speaker.",
    ]
    if main.outcome.kind == "two":
        statistics.append(ABOUT_PAIRS)
    if over := tables["added_value"]["over"].iloc[-1]:
        statistics.append(about_added_value([over]))
    if "shortcuts" in tables:
        statistics.append(
            "Shortcuts were tested with 999 shuffles of the labels, adjusted for their number "
            "(Westfall and Young, 1993)."
        )
    return manuscript.methods(main.data, heads, " ".join(design), " ".join(statistics))


def _protocol(setup: Setup) -> str:
    if setup.protocol == SPLIT:
        return (
            "Each corpus was split once by speaker into training, validation and test parts "
            f"(seed {setup.random_state}). Thresholds were Youden's J on the validation speakers, "
            "and only test speakers were scored."
        )
    return (
        f"The target's speakers were dealt into {setup.n_splits} stratified folds (seed "
        f"{setup.random_state}). Each fold was scored by models that had the whole of the other "
        "corpora, and labelled speakers and unlabelled audio from the other folds only. The "
        "threshold was 0.5, or was chosen on the other folds' remaining speakers. Metrics were "
        "averaged over repeats of the folds and, where the folds had different models, compared "
        "only speakers of one fold (Forman and Scholz, 2010)."
    )


def _sizes(target: Target) -> str:
    size = target.setup.n_speakers_in(target.draws[0][0]) if target.draws else 0
    text = (
        f"For {target.name} there were {count(len(target.draws), 'draw')} of {size:,} labelled "
        "speakers, balanced by class"
    )
    if target.setup.protocol == SPLIT:
        return f"{text}."
    own = target.own_folds[-1].repeat + 1
    return (
        f"{text}, in each of {count(target.n_repeats, 'repeat')}; its own model had "
        f"{count(own, 'repeat')}."
    )
