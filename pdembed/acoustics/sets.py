"""The sets of measures, and taking one from many recordings at once."""

from collections.abc import Iterator, Sequence
from typing import Any

import joblib
import numpy as np

from pdembed.acoustics import egemaps, praat
from pdembed.audio import SAMPLE_RATE, Clip
from pdembed.extraction.jobs import Request, clips_of, into_jobs
from pdembed.progress import progress_bar

#: Each set's option, and its name in a table.
SETS = {"praat": "Praat", "egemaps": "eGeMAPS"}
MOST_SECONDS = 120
_MODULES: dict[str, Any] = {"praat": praat, "egemaps": egemaps}
# Less audio than this is done before other processes have started.
_JOB_SECONDS, _WORTH_PROCESSES = 20, 30

#: A request's row, with its clip's facts and measures; or with the reason why it has no clip.
Measured = tuple[int, dict[str, Any] | str, dict[str, float]]


def set_with(columns: Sequence[str] | None) -> str | None:
    """Name the set that holds these measures, if any does."""
    if columns and set(columns) <= set(praat.MEASURES):
        return "praat"
    is_like = columns and any("_sma3" in name for name in columns)
    return (
        "egemaps"
        if is_like and set(columns or ()) <= set(egemaps.library().feature_names)
        else None
    )


def measured(
    requests: Sequence[Request], name: str, n_jobs: int | None, progress: bool
) -> Iterator[list[Measured]]:
    """Yield a few files' measures at a time, from processes, since Praat holds Python's lock."""
    _MODULES[name].library()
    worth = sum(request.likely_seconds for request in requests) > _WORTH_PROCESSES
    n_workers = joblib.effective_n_jobs(n_jobs) if worth else 1
    calls = (
        joblib.delayed(_measure)(job, name) for job in into_jobs(requests, _JOB_SECONDS, n_workers)
    )
    with progress_bar(progress, total=len(requests), desc="Measuring", unit="file") as bar:
        for results in joblib.Parallel(n_workers, return_as="generator", batch_size=1)(calls):
            bar.update(len(results))
            yield results


def _measure(job: Sequence[Request], name: str) -> list[Measured]:
    return [
        (request.row, clip, {})
        if isinstance(clip, str)
        else (request.row, clip.facts, _MODULES[name].measure(_sound(clip), vowel=clip.vowel))
        for request, clip in clips_of(job)
    ]


def _sound(clip: Clip) -> np.ndarray:
    """Return a vowel's clip, or else all the speech, with the pauses that a clip leaves out."""
    most = MOST_SECONDS * SAMPLE_RATE
    if clip.vowel:
        return clip.waveform[:most]
    start, end = clip.speech.stretches.ravel()[[0, -1]]
    return clip.samples[start : min(end, start + most)] * np.float32(clip.gain)
