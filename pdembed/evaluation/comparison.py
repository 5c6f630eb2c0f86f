"""The paired comparison of two models on the same recordings."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import speaker_names
from pdembed.errors import PdembedError, listing
from pdembed.evaluation import findings, manuscript
from pdembed.evaluation.base import LEVELS, ScoredClips
from pdembed.evaluation.estimates import Estimate, estimate_of
from pdembed.report.page import Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.text import count, heading, number

# Two caches of one corpus may have skipped a few different files.
_LEAST_SHARED = 0.8
_WITHOUT_AUDIO = ["corpus", "speaker", "visit", "task", "item", "path"]


@dataclass(repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`.

    Attributes
    ----------
    table : DataFrame
        By ``level`` and ``metric``: ``a``, ``b``, and their ``difference`` with its 95% interval.
    """

    table: pd.DataFrame
    results: tuple[ScoredClips, ScoredClips]
    notes: list[str] = field(default_factory=list)
    title = "Paired comparison, a minus b"

    @classmethod
    def of(cls, a: ScoredClips, b: ScoredClips) -> "Comparison":
        """Pair two results by recording, and resample the same speakers for both."""
        if a.outcome.kind != b.outcome.kind:
            raise PdembedError("The two results are of different kinds of outcome.")
        rows = paired_rows(a.data, b.data)
        shared, most = rows >= 0, max(len(a.data), len(b.data))
        if shared.sum() < _LEAST_SHARED * most:
            raise PdembedError(
                f"A paired comparison needs the same clips, but a has {len(a.data):,}, b has "
                f"{len(b.data):,}, and they share {shared.sum():,}. Evaluate both models on the "
                "same data."
            )
        first, second = a.scored[shared], b.scored[rows[shared]]
        if (torn := first.y != second.y).any():
            raise PdembedError(
                "A paired comparison needs the same clips with the same labels, but they differ "
                f"for {listing(speaker_names(a.data.meta[shared][torn]))}."
            )
        # Two caches may name the same people differently, and both must be resampled alike.
        clips = first, replace(second, groups=first.groups)
        speakers = tuple(own.per_visit(a.visits[shared])[0] for own in clips)
        table = [
            {"level": level, "metric": metric.name}
            | a.bootstrap.estimate(one, metric).columns("a")
            | a.bootstrap.estimate(two, metric).columns("b")
            | a.bootstrap.difference(one, two, metric).columns("difference")
            for level, (one, two) in zip(LEVELS, (clips, speakers), strict=True)
            for metric in a.metrics
        ]
        unpaired = len(a.data) + len(b.data) - 2 * shared.sum()
        notes = (
            [f"Left out for being in one result only: {count(unpaired, 'clip')}."]
            if unpaired
            else []
        )
        return cls(pd.DataFrame(table), (a, b), notes)

    @property
    def difference(self) -> Estimate:
        """The clip-level AUROC, or rank correlation, of a minus that of b, with its interval."""
        return estimate_of(self.table.iloc[0], "difference")

    @property
    def _main(self) -> pd.Series:
        return self.table.query("level == 'speaker'").iloc[0]

    @property
    def findings(self) -> list[str]:
        """Which model ranks the speakers better."""
        if np.isnan(difference := estimate_of(self._main, "difference")):
            return ["These clips give no AUROC to compare."]
        words = findings.verdict(
            difference, 0, "a is better", "b is better", "neither is clearly better"
        )
        text = (
            f"Speaker by speaker, {words}: a's {heading(self._main['metric'])} is "
            f"{number(self._main['a'])} and b's {number(self._main['b'])}, a difference of "
            f"{difference}."
        )
        found = (
            findings.Finding(text)
            if findings.is_clear(difference) or difference.low == difference.high
            else findings.undecided("which is better", difference, text=text)
        )
        return findings.summary([found], self.results[0].n_speakers)

    @property
    def headline(self) -> pd.DataFrame:
        """Both models' speaker-level headline metric."""
        return pd.DataFrame(
            {"model": name} | estimate_of(self._main, name).columns(self._main["metric"])
            for name in "ab"
        )

    def _report(self) -> Report:
        table = self.table.assign(metric=self.table["metric"].map(heading))
        a, b = self.results
        other = b.methods()
        second = f"Model b: {other['Features']} {other.get('Models', '')}"
        return Report(
            [
                Section(
                    "How do they differ?",
                    [Table("Every metric", table, name="comparison", for_paper=True)],
                )
            ],
            participants=manuscript.participants(a.data, a.outcome),
            methods=a.methods(f"That was model a. {second}"),
        )


def paired_rows(a: Embeddings, b: Embeddings) -> np.ndarray:
    """Find each of a's recordings among b's rows; -1 where it is not there."""
    by_sound = "audio_id" in a.meta and "audio_id" in b.meta
    return _index(b, by_sound).get_indexer(_index(a, by_sound))


def _index(data: Embeddings, by_sound: bool) -> pd.MultiIndex:
    columns = ["audio_id"] if by_sound else _WITHOUT_AUDIO
    keys = data.meta[list(dict.fromkeys([*columns, "speaker"]))].astype(str).fillna("")
    copy = keys.sort_values("speaker", kind="stable").groupby(columns).cumcount()
    return pd.MultiIndex.from_frame(keys[columns].assign(copy=copy))
