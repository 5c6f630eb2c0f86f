"""One unit of work, the same in a thread and on a cluster: a few files become vectors."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import SAMPLE_RATE, Clip, ClipRecipe, UnusableAudio
from pdembed.audio.clip import cut
from pdembed.audio.conditions import Condition
from pdembed.audio.decode import ALL, Decoded, Part, decode_parts
from pdembed.audio.facts import mfcc_frames, mfcc_statistics
from pdembed.backbone.identity import STATS
from pdembed.corpora.segments import parts_of
from pdembed.embeddings.vectors import PRINT, layer_name

if TYPE_CHECKING:
    from pdembed.backbone.runner import Backbone

# Audio per job: enough to fill the matrix products, and on a CPU done in about a second.
JOB_SECONDS = {"cpu": 32.0, "cuda": 400.0}


@dataclass(frozen=True)
class Request:
    """A recording to embed, as it is or in a condition, and the row that asks for it."""

    row: int
    file: str
    recipe: ClipRecipe
    vowel: bool
    part: Part = ALL
    condition: Condition | None = None

    @property
    def likely_seconds(self) -> float:
        """Guess the clip's length without opening the file: a small one is seldom long."""
        most = self.recipe.vowel_duration if self.vowel else self.recipe.other_duration
        try:
            as_pcm = Path(self.file).stat().st_size / (2 * SAMPLE_RATE)
        except (OSError, ValueError):
            return most
        as_pcm = min(as_pcm, self.part.end - self.part.start)
        # Compression makes the guess too low, so bound how large a job that can make.
        return min(max(as_pcm, most / 4), np.inf if self.recipe.whole else most)

    def cut(self, source: Decoded | str) -> Clip | str:
        """Return the clip, or the reason why there is none."""
        if isinstance(source, str):
            return source
        try:
            if self.condition is None:
                return cut(source, self.recipe, vowel=self.vowel)
            return cut(*self.condition.applied(source, self.recipe), vowel=self.vowel)
        except UnusableAudio as error:
            return str(error)


def requests_for(table: pd.DataFrame, recipes: Mapping[str, ClipRecipe]) -> list[Request]:
    """Make the request of each row of a table, with those of one file next to each other."""
    files = corpora.locate(table["path"].tolist())
    columns = table.index.tolist(), files, table["corpus"].tolist(), table["task"].tolist()
    requests = [
        Request(row, file, recipes[corpus], task == "vowel", part)
        for row, file, corpus, task, part in zip(*columns, parts_of(table), strict=True)
    ]
    return [
        requests[n] for n in np.argsort(pd.factorize(np.array(files, object))[0], kind="stable")
    ]


def by_file(requests: Sequence[Request]) -> Iterator[list[Request]]:
    return (list(own) for _, own in groupby(requests, lambda request: request.file))


def clips_of(requests: Sequence[Request]) -> Iterator[tuple[Request, Clip | str]]:
    """Yield each request's clip, or the reason why there is none, decoding each file once."""
    for own in by_file(requests):
        asking: dict[Part, list[Request]] = {}
        for request in own:
            asking.setdefault(request.part, []).append(request)
        parts = list(asking)
        for number, source in decode_parts(own[0].file, SAMPLE_RATE, parts):
            yield from ((request, request.cut(source)) for request in asking[parts[number]])


def verify(job: Sequence[Request], audio_ids: Sequence[str]) -> list[tuple[int, str]]:
    """List the rows of one file whose sound is no longer the one with their id, and why."""
    sources = decode_parts(job[0].file, SAMPLE_RATE, [request.part for request in job])
    return [
        (job[number].row, source if isinstance(source, str) else "changed since it was embedded")
        for number, source in sources
        if isinstance(source, str) or source.audio_id != audio_ids[job[number].row]
    ]


@dataclass
class Batch:
    """What became of some requests. ``facts`` and each matrix line up with ``rows``."""

    reasons: dict[int, str] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)
    facts: list[dict[str, Any]] = field(default_factory=list)
    matrices: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        filled = [batch.matrices for batch in batches if batch.rows]
        return cls(
            {row: reason for batch in batches for row, reason in batch.reasons.items()},
            [row for batch in batches for row in batch.rows],
            [facts for batch in batches for facts in batch.facts],
            {
                name: np.concatenate([each[name] for each in filled])
                for name in next(iter(filled), {})
            },
        )


def into_jobs(requests: Sequence[Request], seconds: float, workers: int) -> Iterator[list[Request]]:
    """Group whole files in order. Jobs shrink towards the end, so that workers finish together."""
    files = [(own, sum(request.likely_seconds for request in own)) for own in by_file(requests)]
    left, held = sum(length for _, length in files), 0.0
    job: list[Request] = []
    for own, length in files:
        job += own
        held += length
        if held >= min(seconds, left / (2 * workers - 1)):
            yield job
            job, held, left = [], 0.0, left - held
    if job:
        yield job


class Moments:
    """The mean and standard deviation of frames that arrive in groups, each with its own."""

    def __init__(self) -> None:
        self._count, self._sums = 0, np.zeros(1)

    def add(self, count: int, moments: np.ndarray) -> None:
        """Take in a group's ``(..., 2, dim)``: its mean, then its standard deviation."""
        mean, std = np.moveaxis(moments.astype(float), -2, 0)
        self._count += count
        self._sums = self._sums + count * np.array([mean, std**2 + mean**2])

    def result(self) -> np.ndarray:
        mean, square = self._sums / self._count
        return np.stack([mean, np.sqrt(np.maximum(square - mean**2, 0))], -2).astype(np.float32)


Submit = Callable[..., Future[np.ndarray]]


class _Windows:
    """Sends windows to the backbone in batches, and pools each clip's into one vector."""

    def __init__(self, backbone: "Backbone", submit: Submit | None, ahead: int) -> None:
        self._backbone, self._submit, self._ahead = backbone, submit, ahead
        self._waiting: list[tuple[Moments, np.ndarray]] = []
        self._sent: deque[tuple[list[tuple[Moments, np.ndarray]], Future[np.ndarray]]] = deque()

    def add(self, clip: Moments, window: np.ndarray) -> None:
        held = sum(len(own) for _, own in self._waiting)
        if held > 1.25 * JOB_SECONDS[self._backbone.device.type] * SAMPLE_RATE:
            self._send(self._submit)
        self._waiting.append((clip, window))

    def finish(self) -> None:
        self._ahead = 0
        self._send(None)

    def _send(self, submit: Submit | None) -> None:
        batch, self._waiting = self._waiting, []
        windows = [window for _, window in batch]
        if submit:
            self._sent.append((batch, submit(self._backbone, windows)))
        elif batch:
            self._take(batch, self._backbone(windows))
        while len(self._sent) > self._ahead:
            batch, future = self._sent.popleft()
            self._take(batch, future.result())

    def _take(self, batch: list[tuple[Moments, np.ndarray]], pooled: np.ndarray) -> None:
        for number, (clip, window) in enumerate(batch):
            clip.add(self._backbone.n_frames(len(window)), pooled[:, :, number])


def run_job(
    job: Sequence[Request],
    backbone: "Backbone | None",
    submit: Submit | None = None,
    ahead: int = 0,
) -> Batch:
    """Decode, cut and, given a backbone, embed the job's files.

    A long job passes its batches to ``submit``, up to ``ahead`` at a time, for other threads.
    """
    batch, pooled = Batch(), []
    of_audio: dict[str, list[np.ndarray]] = {}
    windows = backbone and _Windows(backbone, submit, ahead)
    for request, clip in clips_of(job):
        if isinstance(clip, str):
            batch.reasons[request.row] = clip
            continue
        original, mfcc = request.condition is None, Moments()
        pooled.append(Moments())
        for window in clip.windows():
            if windows:
                windows.add(pooled[-1], window)
            if original:
                mfcc.add(mfcc_frames(len(window)), mfcc_statistics(window).reshape(2, -1))
        batch.rows.append(request.row)
        facts = clip.facts if original else {"audio_id": clip.source.audio_id}
        batch.facts.append(facts | ({"precision": backbone.precision} if backbone else {}))
        if original:
            own = {
                "mfcc": mfcc.result().ravel(),
                "pause_spectrum": clip.pause_spectrum(),
                PRINT: clip.print(),
            }
            for name, values in own.items():
                of_audio.setdefault(name, []).append(values)
    batch.matrices = {name: np.stack(values) for name, values in of_audio.items()}
    if backbone and windows and pooled:
        windows.finish()
        vectors = np.stack([own.result() for own in pooled], 2)
        for layer, by_stat in zip(backbone.layers, vectors, strict=True):
            for stat, matrix in zip(STATS, by_stat, strict=True):
                batch.matrices[layer_name(layer, stat)] = matrix
    return batch
