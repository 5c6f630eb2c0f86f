"""One unit of work, the same in a thread and on a cluster: a few files become vectors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed import corpora
from pdembed.audio import SAMPLE_RATE, Clip, ClipRecipe, UnusableAudio, make_clip
from pdembed.backbone.identity import STATS
from pdembed.embeddings.dataset import AUDIO_FEATURES
from pdembed.embeddings.vectors import layer_name

if TYPE_CHECKING:
    from pdembed.backbone.runner import Backbone

# Audio per job: enough to fill the matrix products, and on a CPU done in about a second.
JOB_SECONDS = {"cpu": 32.0, "cuda": 400.0}
_CLIP_FACTS = (
    "clip_start",
    "clip_end",
    "detector",
    "source_rate",
    "source_duration",
    "source_level",
    "audio_id",
)


@dataclass(frozen=True)
class Request:
    """A file to embed, and the row of the table that asks for it."""

    row: int
    file: str
    recipe: ClipRecipe
    vowel: bool

    @property
    def likely_seconds(self) -> float:
        """Guess the clip's length without opening the file: a small one is seldom long."""
        most = self.recipe.vowel_duration if self.vowel else self.recipe.other_duration
        try:
            as_pcm = Path(self.file).stat().st_size / (2 * SAMPLE_RATE)
        except (OSError, ValueError):
            return most
        # Compression makes the guess too low, so bound how large a job that can make.
        return min(max(as_pcm, most / 4), most)

    def cut(self) -> Clip | str:
        """Return the clip, or the reason why there is none."""
        try:
            return make_clip(self.file, self.recipe, vowel=self.vowel)
        except UnusableAudio as error:
            return str(error)


def requests_for(table: pd.DataFrame, recipes: Mapping[str, ClipRecipe]) -> list[Request]:
    """Make the request of each row of a table of recordings."""
    files = corpora.locate(table["path"].tolist())
    columns = table.index.tolist(), files, table["corpus"].tolist(), table["task"].tolist()
    return [
        Request(row, file, recipes[corpus], task == "vowel")
        for row, file, corpus, task in zip(*columns, strict=True)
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
    """Group requests in order. Jobs shrink towards the end, so that workers finish together."""
    lengths = [request.likely_seconds for request in requests]
    left, held = sum(lengths), 0.0
    job: list[Request] = []
    for request, length in zip(requests, lengths, strict=True):
        job.append(request)
        held += length
        if held >= min(seconds, left / (2 * workers - 1)):
            yield job
            job, held, left = [], 0.0, left - held
    if job:
        yield job


def cut_job(job: Sequence[Request]) -> tuple[Batch, list[Clip]]:
    """Decode and cut the job's files. The batch has no matrices yet."""
    batch, clips = Batch(), []
    for request in job:
        if isinstance(clip := request.cut(), str):
            batch.reasons[request.row] = clip
            continue
        clips.append(clip)
        batch.rows.append(request.row)
        batch.facts.append(
            {name: getattr(clip, name) for name in _CLIP_FACTS}
            | {"clip_duration": len(clip.waveform) / SAMPLE_RATE}
        )
    return batch, clips


def run_job(job: Sequence[Request], backbone: "Backbone") -> Batch:
    """Decode, cut and embed the job's files."""
    batch, clips = cut_job(job)
    batch.facts = [facts | {"precision": backbone.precision} for facts in batch.facts]
    if clips:
        pooled = backbone([clip.waveform for clip in clips])
        for layer, by_stat in zip(backbone.layers, pooled, strict=True):
            for stat, matrix in zip(STATS, by_stat, strict=True):
                batch.matrices[layer_name(layer, stat)] = matrix
        for name in AUDIO_FEATURES:
            batch.matrices[name] = np.stack([getattr(clip, name) for clip in clips])
    return batch
