"""The columns that the experiments' tables share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pdembed.evaluation.groups import Groups, fnr_columns, fnr_differences
from pdembed.evaluation.matching import matched_columns, same_task
from pdembed.evaluation.metrics import Metric
from pdembed.evaluation.scored import Scored
from pdembed.report.text import NOTE_BREAK, heading
from pdembed.studies.transfer.setup import Setup
from pdembed.validation import Trial

Row = dict[str, Any]


def spread(name: str, values: Sequence[float] | np.ndarray) -> Row:
    """Give the mean and the range over runs. One value has no range."""
    low, high = (np.min(values), np.max(values)) if len(values) > 1 else (np.nan, np.nan)
    return {name: float(np.mean(values)), f"{name}_min": low, f"{name}_max": high}


def counts(setup: Setup, rows: np.ndarray) -> Row:
    """Count the clips and the speakers that are scored; of two classes, patients and controls."""
    if setup.outcome.kind != "two":
        return {"clips": int(rows.sum()), "speakers": setup.n_speakers_in(rows)}
    patients, controls = (setup.n_speakers_in(rows & (setup.y == label)) for label in (1, 0))
    return {"clips": int(rows.sum()), "patients": patients, "controls": controls}


def estimates(setup: Setup, scored: Scored, *metrics: Metric) -> Row:
    """Give clip-level metrics with their intervals."""
    columns = (setup.bootstrap.estimate(scored, own).columns(own.name) for own in metrics)
    return {name: value for own in columns for name, value in own.items()}


def of_clips(setup: Setup, scored: Scored) -> Row:
    """Give the headline metric of clips, with its interval and its range."""
    return spread(setup.metric.name, setup.metric.of_each_run(scored)) | estimates(
        setup, scored, setup.metric
    )


def per_speaker(setup: Setup, scored: Scored, rows: np.ndarray) -> tuple[Scored, np.ndarray]:
    """Pool each visit's clips, and also return one row of ``setup.data`` for each visit."""
    speakers, first = scored.per_visit(setup.data.people.visit[rows])
    return speakers, np.flatnonzero(rows)[first]


def ranking(setup: Setup, scored: Scored, rows: np.ndarray) -> Row:
    """Give the headline metric of clips and of speakers."""
    speakers = setup.bootstrap.estimate(per_speaker(setup, scored, rows)[0], setup.metric)
    own = estimates(setup, scored, setup.metric)
    return own | of_clips(setup, scored) | speakers.columns(f"speaker_{setup.metric.name}")


def gain(setup: Setup, a: Scored, b: Scored, name: str = "gain") -> Row:
    """Give a's headline metric minus b's, paired."""
    return setup.bootstrap.difference(a, b, setup.metric).columns(name)


def matched(setup: Setup, scored: Scored, rows: np.ndarray) -> Row:
    """Give the speakers' AUROC among age- and sex-matched pairs, and that of age on the same."""
    speakers, first = per_speaker(setup, scored, rows)
    own = matched_columns(
        speakers, setup.data.meta[["corpus", "sex", "age"]].take(first), setup.bootstrap
    )
    return {
        name if name.startswith("pair_") else f"matched_{name}": value
        for name, value in own.items()
    }


def task_cells(setup: Setup, rows: np.ndarray) -> list[np.ndarray]:
    """Group the marked rows by task, numbering them among themselves."""
    return same_task(setup.data.meta.loc[rows, ["corpus", "task"]])


def fairness(setup: Setup, scored: Scored, groups: Groups) -> Row:
    """Give the FNR of each group, and its difference with an interval and a range."""
    own = fnr_columns(scored, groups, setup.bootstrap)
    return own | spread("fnr_difference", fnr_differences(scored, groups)) | own


def confusion(scored: Scored) -> Row:
    """Count the clips in each cell of the confusion matrix, as a mean over runs."""
    cells = {
        "true_positives": (1, 1),
        "false_negatives": (1, 0),
        "false_positives": (0, 1),
        "true_negatives": (0, 0),
    }
    return {
        name: (scored.positive[:, scored.y == label] == call).sum(axis=1).mean()
        if len(scored)
        else np.nan
        for name, (label, call) in cells.items()
    }


def model_notes(setup: Setup, trial: Trial) -> list[str]:
    """Say why a trial has no model, or what is special in its first one."""
    if why := setup.why_missing(trial):
        return [why]
    return setup.notes(setup.fit(trial.plans[:1])[0], trial.folds[0].test)


def note(
    setup: Setup, rows: np.ndarray, more: Iterable[str] = (), groups: Groups | None = None
) -> Row:
    """Explain what is missing from a row of a table that scores the marked rows."""
    sentences = list(more)
    if absent := [name for name, n in counts(setup, rows).items() if not n]:
        sentences.append(f"No {heading(setup.metric.name)}: there are no {absent[0]} to score.")
    if groups and rows.any() and (why := groups[rows].why_no_gap(setup.y[rows])):
        sentences.append(f"No FNR difference: among the scored speakers, {why}.")
    return {"note": NOTE_BREAK.join(dict.fromkeys(filter(None, sentences)))}
