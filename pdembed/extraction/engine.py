"""Running jobs, on this computer's threads or on a Dask cluster, with results in order."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pdembed.backbone.checkpoint import Checkpoint
from pdembed.errors import CacheError
from pdembed.extraction import cluster
from pdembed.extraction.jobs import (
    JOB_SECONDS,
    Batch,
    Request,
    by_file,
    clips_of,
    into_jobs,
    run_job,
)
from pdembed.options import check_choice, check_device
from pdembed.progress import progress_bar

if TYPE_CHECKING:
    from pdembed.backbone.runner import Backbone

# What a killed run can lose, and what a fast one holds in memory.
COMMIT_SECONDS = 5.0
COMMIT_CLIPS = 1024

Batches = Generator[Batch, None, None]


@dataclass
class Engine:
    """Embeds files. The checkpoint is found, and torch imported, only once a file is usable."""

    find_checkpoint: Callable[[], Checkpoint]
    precision: str = "auto"
    device: str = "auto"
    client: Any = None
    progress: bool = True

    def __post_init__(self) -> None:
        self._backbone: Backbone | None = None
        self.device = str(self.device)
        check_choice("precision", self.precision, ("auto", "float32"))
        check_device(self.device)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return self.find_checkpoint()

    def embed(self, requests: Sequence[Request], layers: Sequence[int]) -> Batches:
        """Yield what becomes of the requests, in their order."""
        unusable = Batch()
        for own in by_file(requests):
            reasons = {}
            for request, clip in clips_of(own):
                if not isinstance(clip, str):
                    break
                reasons[request.row] = clip
            if len(reasons) < len(own):
                break
            unusable.reasons |= reasons
        yield unusable
        if not (requests := requests[len(unusable.reasons) :]):
            return
        batches = (self._in_threads if self.client is None else self._on_cluster)(requests, layers)
        bar = progress_bar(self.progress, total=len(requests), desc="Embedding", unit="file")
        with bar, closing(batches):
            for batch in batches:
                bar.update(len(batch.rows) + len(batch.reasons))
                yield batch

    def _in_threads(self, requests: Sequence[Request], layers: Sequence[int]) -> Batches:
        checkpoint = self.checkpoint  # First, so that a wrong name does not wait for torch.

        from pdembed.backbone.runner import Backbone

        if self._backbone is None or self._backbone.layers != layers:
            self._backbone = Backbone(
                checkpoint, layers, precision=self.precision, device=self.device
            )
        return _run_in_threads(requests, self._backbone)

    def _on_cluster(self, requests: Sequence[Request], layers: Sequence[int]) -> Batches:
        model = cluster.Model(self.checkpoint.identity, tuple(layers), self.precision, self.device)
        submit = partial(self.client.submit, pure=False)
        device = submit(cluster.load_on_worker, model, requests[0].file).result()

        def threads() -> int:
            return max(sum(self.client.nthreads().values()), 1)

        jobs = into_jobs(requests, JOB_SECONDS[device], threads())
        futures = (submit(cluster.run_on_worker, job, model) for job in jobs)
        return _in_order(futures, lambda: 4 * threads())


def _run_in_threads(requests: Sequence[Request], backbone: "Backbone") -> Batches:
    """Let each thread decode and embed its own job, which overlaps the two and never waits."""
    from pdembed.backbone.hardware import job_threads

    seconds = sum(request.likely_seconds for request in requests)
    n_jobs = max(len(requests), round(seconds / JOB_SECONDS["cpu"]))
    # The second pool takes the batches of a long recording, which would else keep to one thread.
    with job_threads(backbone.device, n_jobs) as (pool, helpers, threads):
        jobs = into_jobs(requests, JOB_SECONDS[backbone.device.type], threads)
        futures = (pool.submit(run_job, job, backbone, helpers.submit, threads) for job in jobs)
        yield from _in_order(futures, lambda: 3 * threads)


def on_threads[Result](
    work: Callable[[list[Request]], Result], requests: Sequence[Request]
) -> list[Result]:
    """Do some work that needs no backbone on each file's requests."""
    if not requests:
        return []
    from joblib import cpu_count

    with ThreadPoolExecutor(min(cpu_count(), 8)) as threads:
        return list(threads.map(work, by_file(requests)))


def cut_only(requests: Sequence[Request]) -> Batch:
    """Cut the requests' clips for their facts, without embedding them."""
    return Batch.joined(on_threads(partial(run_job, backbone=None), requests))


def commit_as_they_come(
    batches: Batches, commit: Callable[[Batch], None], check: Callable[[Batch], None]
) -> None:
    """Check each batch, and commit them every few seconds, and also when interrupted."""
    waiting: list[Batch] = []
    committed = time.monotonic()
    try:
        with closing(batches):
            for batch in batches:
                check(batch)
                waiting.append(batch)
                due = time.monotonic() - committed >= COMMIT_SECONDS
                if due or sum(len(each.rows) for each in waiting) >= COMMIT_CLIPS:
                    ready, waiting, committed = waiting, [], time.monotonic()
                    commit(Batch.joined(ready))
    except CacheError:
        raise
    except BaseException:
        commit(Batch.joined(waiting))
        raise
    commit(Batch.joined(waiting))


def _in_order(futures: Iterator[Any], ahead: Callable[[], int]) -> Batches:
    """Start only a few jobs ahead of the one awaited, so that memory stays flat."""
    started: deque[Any] = deque()
    try:
        for future in futures:
            started.append(future)
            while len(started) >= ahead():
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        for future in started:
            future.cancel()
