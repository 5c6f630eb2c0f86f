"""The columns that the experiments' tables share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pdembed.evaluation.fairness import fnr_by_sex, missing_patients
from pdembed.evaluation.matching import matched_auroc, same_task
from pdembed.evaluation.metrics import auroc
from pdembed.evaluation.scored import Scored
from pdembed.report.text import NOTE_BREAK
from pdembed.studies.setup import NOTHING, Setup

Row = dict[str, Any]


def stacked(parts: Sequence[Scored]) -> Scored:
    """Treat several fits on the same rows as more seeds, so that metrics are their mean."""
    if not (parts := [part for part in parts if len(part.y)]):
        return NOTHING
    scores, thresholds = (
        np.vstack([getattr(part, name) for part in parts]) for name in ("scores", "thresholds")
    )
    return Scored(parts[0].y, scores, thresholds, parts[0].groups)


def subset(scored: Scored, mask: np.ndarray) -> Scored:
    """Keep the marked rows of scores that may be missing."""
    return scored[mask] if len(scored.y) else scored


def spread(name: str, values: Sequence[float] | np.ndarray) -> Row:
    """Give the mean and the range over seeds. One value has no range."""
    low, high = (np.min(values), np.max(values)) if len(values) > 1 else (np.nan, np.nan)
    return {name: float(np.mean(values)), f"{name}_min": low, f"{name}_max": high}


def aurocs(scored: Scored) -> np.ndarray:
    """Return each seed's AUROC."""
    return np.array([auroc(scored.y, scores) for scores in scored.scores])


def fnr_differences(scored: Scored, sex: np.ndarray) -> np.ndarray:
    """Return each seed's FNR difference, female minus male."""
    if not len(scored.y) or missing_patients(scored.y, sex):
        return np.array([np.nan])
    women, men = (scored.positive[:, (scored.y == 1) & (sex == code)] for code in "FM")
    return men.mean(axis=1) - women.mean(axis=1)


def counts(setup: Setup, rows: np.ndarray) -> Row:
    """Count the clips, the patients and the controls that are scored."""
    patients, controls = (setup.n_speakers_in(rows & (setup.y == label)) for label in (1, 0))
    return {"clips": int(rows.sum()), "patients": patients, "controls": controls}


def clip_auroc(setup: Setup, scored: Scored) -> Row:
    """Give the AUROC of clips with its interval and its range."""
    return setup.bootstrap.estimate(scored).columns("auroc") | spread("auroc", aurocs(scored))


def per_speaker(setup: Setup, scored: Scored, rows: np.ndarray) -> tuple[Scored, np.ndarray]:
    """Pool each visit's clips, and also return one row of ``setup.data`` for each visit."""
    if not len(scored.y):
        return scored, np.arange(0)
    speakers, first = scored.per_visit(setup.visits[rows])
    return speakers, np.flatnonzero(rows)[first]


def ranking(setup: Setup, scored: Scored, rows: np.ndarray) -> Row:
    """Give the AUROC of clips and of speakers."""
    speakers = setup.bootstrap.estimate(per_speaker(setup, scored, rows)[0])
    return clip_auroc(setup, scored) | speakers.columns("speaker_auroc")


def matched(setup: Setup, scored: Scored, rows: np.ndarray) -> Row:
    """Give the speakers' AUROC among age- and sex-matched pairs."""
    speakers, first = per_speaker(setup, scored, rows)
    people = setup.data.meta[["corpus", "sex", "age"]].take(first)
    estimate, pairs = matched_auroc(speakers, people, setup.bootstrap)
    return estimate.columns("matched_auroc") | {"matched_pairs": pairs}


def task_cells(setup: Setup, rows: np.ndarray) -> list[np.ndarray]:
    """Group the marked rows by task, numbering them among themselves."""
    return same_task(setup.data.meta.loc[rows, ["corpus", "task"]])


def estimates(setup: Setup, scored: Scored, *metrics: str) -> Row:
    """Give clip-level metrics with their intervals."""
    columns = (setup.bootstrap.estimate(scored, metric).columns(metric) for metric in metrics)
    return {name: value for own in columns for name, value in own.items()}


def fairness(setup: Setup, scored: Scored, rows: np.ndarray) -> Row:
    """Give the FNR by sex, and its difference with an interval and a range."""
    sex = setup.sex[rows][: len(scored.y)]
    return fnr_by_sex(scored, sex, setup.bootstrap) | spread(
        "fnr_difference", fnr_differences(scored, sex)
    )


def confusion(scored: Scored) -> Row:
    """Count the clips in each cell of the confusion matrix, as a mean over seeds."""
    cells = {
        "true_positives": (1, 1),
        "false_negatives": (1, 0),
        "false_positives": (0, 1),
        "true_negatives": (0, 0),
    }
    return {
        name: (scored.positive[:, scored.y == label] == call).sum(axis=1).mean()
        if len(scored.y)
        else np.nan
        for name, (label, call) in cells.items()
    }


def note(setup: Setup, rows: np.ndarray, more: Iterable[str] = (), *, by_sex: bool = False) -> Row:
    """Explain what is missing from a row of a table that scores the marked rows."""
    sentences = list(more)
    if absent := [name for name, n in counts(setup, rows).items() if not n]:
        sentences.append(f"No AUROC: there are no {absent[0]} to score.")
    if by_sex and rows.any() and (why := missing_patients(setup.y[rows], setup.sex[rows])):
        sentences.append(f"No FNR difference: among the scored speakers, {why}.")
    return {"note": NOTE_BREAK.join(dict.fromkeys(filter(None, sentences)))}
