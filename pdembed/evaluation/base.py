"""`ScoredClips`: what every evaluation holds, whatever its kind of outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.errors import PdembedError, listing
from pdembed.evaluation import manuscript
from pdembed.evaluation.estimates import Estimate, estimate_of
from pdembed.evaluation.groups import Groups
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.metrics import BY_KIND, Metric
from pdembed.evaluation.scored import Scored
from pdembed.report.page import Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.text import count

LEVELS = ("clip", "speaker")


def with_scores(meta: pd.DataFrame, columns: Any) -> pd.DataFrame:
    """Add result columns to clips. A user's column of the same name gains ``_in_data``."""
    return meta.rename(columns={name: f"{name}_in_data" for name in columns}).assign(**columns)


@dataclass(repr=False, eq=False)
class ScoredClips(Result):
    """Clip-level and speaker-level metrics of one model.

    In every table, ``x_low`` and ``x_high`` bound the 95% interval of ``x``, and a metric that the
    rows cannot give is NaN. Tables are computed when first read.

    Attributes
    ----------
    data : Embeddings
        The clips that were scored.
    head : Model or None
        A fitted head, such as the first fold's; None for scores from another tool.
    notes : list of str
        Anything special in how the clips were scored.
    baselines : dict of Scored
        What simpler predictors give for the same clips.
    """

    data: Embeddings
    scored: Scored
    outcome: Outcome
    bootstrap: Bootstrap
    head: Any = None
    #: What was fitted in each fold, if the scores are out of fold.
    estimator: Any = None
    grouped_by: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    baselines: dict[str, Scored] = field(default_factory=dict)
    #: From `added_value`, where ``over=`` asked for it.
    added: Any = None

    def __post_init__(self) -> None:
        several = ["corpus"] if len(self.data.people.corpora) > 1 else []
        names = dict.fromkeys(["sex", "task", *several, *self.grouped_by])
        self._groupings = {name: Groups.of(self.data.meta, name) for name in names}
        self.visits = (
            self.data.meta.groupby(["corpus", "speaker", "visit"], dropna=False).ngroup().to_numpy()
        )

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return BY_KIND[self.outcome.kind]

    @cached_property
    def by_visit(self) -> tuple[Scored, np.ndarray]:
        """The scores of each speaker and visit, and one clip of each."""
        return self.scored.per_visit(self.visits)

    @property
    def n_speakers(self) -> int:
        return int(self.scored.speaker.max()) + 1

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each clip, in the data's order. Its ``score`` is pooled over the repeats."""
        fold = {} if self.scored.folds is None else {"fold": self.scored.folds[0]}
        return with_scores(self.data.meta, self._score_columns(self.scored) | fold)

    @cached_property
    def all_predictions(self) -> pd.DataFrame:
        """The score of each ``row`` of `predictions` in each ``repeat``, with its ``fold``."""
        return self.scored.table(np.arange(len(self.data)), self.outcome.classes)

    @cached_property
    def speaker_predictions(self) -> pd.DataFrame:
        """A row for each speaker and visit, whose ``score`` is pooled over its clips."""
        scored, first = self.by_visit
        columns = dict.fromkeys(
            ["corpus", "speaker", "visit", "sex", "age", "label", self.outcome.column]
        )
        people = self.data.meta[list(columns)].take(first).reset_index(drop=True)
        return with_scores(
            people,
            {"clips": np.bincount(self.visits)[self.visits[first]]} | self._score_columns(scored),
        )

    def estimate(self, metric: str = "", *, level: str = "clip") -> Estimate:
        """Return one column of `overall`, with its interval, for ``"clip"`` or ``"speaker"``."""
        own = {each.name: each for each in self.metrics}.get(metric or self.metrics[0].name)
        if own and level in LEVELS:
            return self.bootstrap.estimate(
                self.scored if level == "clip" else self.by_visit[0], own
            )
        known = [name for name in self.overall if f"{name}_low" in self.overall]
        if metric not in known or level not in LEVELS:
            raise PdembedError(
                f"There is no {metric!r} at level {level!r}. The metrics are {listing(known)}, "
                f"and the levels {listing(LEVELS)}."
            )
        return estimate_of(self.overall.loc[level], metric)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Every metric, in a row for clips and a row for speakers."""
        return pd.DataFrame(self._measure(np.ones(len(self.data), bool))).set_index("level")

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every metric, by ``level``, for all rows and for each ``group`` of each ``by``."""
        parts = [self.overall.reset_index().assign(by="all", group="all")]
        parts += [self._by(own).assign(by=name) for name, own in self._groupings.items()]
        table = pd.concat(parts, ignore_index=True).astype({"group": str})
        return table[["by", "group", *table.columns.drop(["by", "group"])]]

    def by(self, column: str | Any) -> pd.DataFrame:
        """Return every metric, at both levels, for each group.

        ``column`` is a column's name, or a value for each clip. A column of many numbers, such as
        age, is cut into three bands. Where no group holds both patients and controls, as with
        diagnoses, each group of patients is scored against all the controls.
        """
        own = isinstance(column, str) and column in self.data.meta
        return self._by(Groups.of(self.data.meta if own else self.predictions, column))

    def _by(self, groups: Groups) -> pd.DataFrame:
        masks, y = groups.masks(), self.scored.y
        if self.outcome.kind == "two" and not any(np.ptp(y[own]) for own in masks.values()):
            masks = {name: own | (y == 0) if y[own].any() else own for name, own in masks.items()}
        return pd.DataFrame(
            [{"group": name} | row for name, own in masks.items() for row in self._measure(own)]
        )

    def _measure(self, mask: np.ndarray) -> list[dict[str, Any]]:
        clips, rows = self.scored[mask], np.flatnonzero(mask)
        speakers, first = self.by_visit if mask.all() else clips.per_visit(self.visits[mask])
        counts = {"clips": len(clips)} | self._counts(clips)
        of_speakers = self._metrics(speakers, rows[first])
        of_clips = of_speakers if speakers is clips else self._metrics(clips, rows)
        return [{"level": "clip"} | counts | of_clips, {"level": "speaker"} | counts | of_speakers]

    def _counts(self, scored: Scored) -> dict[str, int]:
        return {"speakers": len(np.unique(scored.groups))}

    def _metrics(self, scored: Scored, rows: np.ndarray) -> dict[str, float]:
        columns = (self.bootstrap.estimate(scored, own).columns(own.name) for own in self.metrics)
        return {name: value for own in columns for name, value in own.items()}

    def _score_columns(self, scored: Scored) -> dict[str, Any]:
        return {"score": scored.mean_scores()}

    @property
    def title(self) -> str:
        how = "Cross-validation" if self.scored.folds is not None else "Evaluation"
        return (
            f"{how} on {count(self.n_speakers, 'speaker')} of "
            f"{listing(self.data.people.corpora, 4)}"
        )

    @cached_property
    def headline(self) -> pd.DataFrame:
        """The speaker-level headline metric of the model and of its baselines."""
        metric = self.metrics[0]
        models = {"the model": self.by_visit[0]} | {
            n: own.per_visit(self.visits)[0] for n, own in self.baselines.items()
        }
        rows = [
            {"model": n} | self.bootstrap.estimate(own, metric).columns(metric.name)
            for n, own in models.items()
        ]
        return pd.DataFrame(rows + self._more_headlines()).dropna(subset=metric.name)

    def _more_headlines(self) -> list[dict[str, Any]]:
        return []

    def methods(self, design: str = "", statistics: str = "") -> dict[str, str]:
        """The methods of this evaluation, with any further sentences."""
        folds, seed = self.scored.folds, self.bootstrap.random_state
        own = (
            "The model was scored on speakers whom it had not met."
            if self.head
            else "Scores came from another tool."
        )
        if folds is not None:
            own = manuscript.about_folds(int(folds.max()) + 1, len(folds), seed)
        own += f" {self.added.method}" if self.added else ""
        about = f"{manuscript.about_intervals(self.bootstrap)} {statistics}"
        return manuscript.methods(
            self.data, [self.head] if self.head else [], f"{own} {design}".strip(), about
        )

    def _page(
        self, sections: list[Section], tables: dict[str, pd.DataFrame], statistics: str = ""
    ) -> Report:
        groups = self.table.query("level == 'speaker' and by != 'all'").drop(
            columns=["level", "clips"]
        )
        groups = groups[groups.groupby("by")["group"].transform("size") > 1].filter(
            regex="^(?!fnr_|brier|average)"
        )
        by_group = Table(
            "Results by group", groups, "Speaker by speaker.", "groups", for_paper=True
        )
        overall = Table("Every metric", self.overall.reset_index(), name="overall")
        added = [self.added.section()] if self.added else []
        return Report(
            [*sections, *added, Section("Does it work for every group?", [by_group], [overall])],
            participants=manuscript.participants(self.data, self.outcome),
            methods=self.methods(statistics=statistics),
            files=tables
            | {
                "table": self.table,
                "predictions": self.predictions,
                "all_predictions": self.all_predictions,
            },
        )
