"""`TransferStudy`: a study's tables, with their findings, plots and report."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from pdembed.embeddings.outcomes import Outcome
from pdembed.embeddings.tables import CORE_COLUMNS
from pdembed.errors import PdembedError, listing
from pdembed.evaluation import curves
from pdembed.evaluation.base import with_scores
from pdembed.evaluation.estimates import estimate_of
from pdembed.evaluation.groups import Groups
from pdembed.evaluation.scored import Scored
from pdembed.options import check_choice
from pdembed.report import plots, style
from pdembed.report.page import Report
from pdembed.report.result import Result
from pdembed.report.text import Shown, rows_with
from pdembed.studies.transfer import baselines, layout
from pdembed.studies.transfer.findings import Reading
from pdembed.studies.transfer.operating import FAIR, YOUDEN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    MaybeAxes = Axes | None


class Key(NamedTuple):
    """Names one model's scores of one target."""

    head: str
    target: str
    model: str


_MOST_TARGETS_TOLD = 5
_IN_A_LEGEND = {"paper": "Ganatra (2026)", "default": "pdembed"}
_NO_VOICE = "without the voice"


@dataclass(repr=False, eq=False)
class TransferStudy(Result):
    """The result of `transfer_study`.

    In the plots, ``target`` may be left out if the study has only one, ``head`` defaults to the
    last, and ``model`` to the first draw.

    Attributes
    ----------
    tables : dict of DataFrames
        ``x_low`` and ``x_high`` bound the 95% interval of ``x``; ``x_min`` and ``x_max`` are its
        range over repeats, seeds and draws. ``target_data`` says what was used of the target.
    targets, heads : list of str
    settings : dict
    """

    tables: dict[str, pd.DataFrame]
    targets: list[str]
    heads: list[str]
    settings: dict[str, Any]
    notes: list[str]
    _outcome: Outcome
    _scores: dict[Key, Scored]
    _clips: dict[str, pd.DataFrame]
    _groups: dict[str, Groups]
    _methods: dict[str, str]

    @property
    def title(self) -> str:
        return f"Transfer to {listing(self.targets)}"

    @cached_property
    def _readings(self) -> list[Reading]:
        return [
            Reading(self.tables, name, self.heads[-1], self._groups[name]) for name in self.targets
        ]

    @cached_property
    def findings_by_target(self) -> dict[str, list[str]]:
        """The findings of each target, about the last head."""
        return {own.target: own.findings() for own in self._readings}

    @property
    def findings(self) -> list[str]:
        """The answers to the main questions. With several targets, a summary of each."""
        if len(self.targets) == 1:
            return self.findings_by_target[self.targets[0]]
        told = [own.in_brief() for own in self._readings[:_MOST_TARGETS_TOLD]]
        more = len(self.targets) - len(told)
        return [*told, f"The report has {more} more."] if more else told

    @cached_property
    def headline(self) -> pd.DataFrame:
        """Each target's main AUROCs, with a column for each head."""
        rows: dict[tuple[str, str], dict[str, Any]] = {}
        for own in self._readings:
            table = self._models(own.target)
            for model in [*own.labels, baselines.AGE, baselines.DEMOGRAPHICS]:
                for _, row in rows_with(table, model=model).iterrows():
                    cells = rows.setdefault(
                        (own.target, model), {"target": own.target, "model": model}
                    )
                    cells |= estimate_of(row, own.metric).columns(f"{row['head']}_{own.metric}")
        return pd.DataFrame(list(rows.values()))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The ``score`` of each target's clips, by ``head``, ``model``, ``repeat`` and ``seed``."""
        tables = [
            scored.table(self._clips[key.target].index.to_numpy(), self._outcome.classes).assign(
                head=key.head, model=key.model
            )
            for key, scored in self._scores.items()
        ]
        if not tables:
            return pd.DataFrame(columns=["head", "model", "seed", "score", "threshold"])
        scores = pd.concat(tables, ignore_index=True)
        clips = pd.concat(self._clips.values()).loc[scores.pop("row")].reset_index(drop=True)
        return with_scores(
            clips, {name: scores[name] for name in dict.fromkeys(["head", "model", *scores])}
        )

    def plot_zero_shot(self, *, head: str | None = None, ax: "MaybeAxes" = None) -> "Axes":
        """Draw each corpus's model on each corpus; the diagonal is within-corpus."""
        head = self._head(head)
        within = self.tables["within"].assign(source=self.tables["within"]["target"])
        table = rows_with(pd.concat([within, self.tables["zero_shot"]]), head=head)
        return plots.plot_matrix(table, title=head, ax=ax)

    def plot_calibration(self, target: str | None = None, *, ax: "MaybeAxes" = None) -> "Axes":
        """Draw the AUROC of every model and baseline, with its interval."""
        target = self._target(target)
        metric = self._readings[0].metric
        return plots.plot_estimates(
            self._models(target),
            metric,
            rows="model",
            series="head",
            reference=plots.chance(metric),
            title=target,
            ax=ax,
        )

    def plot_exposure(self, target: str | None = None, *, ax: "MaybeAxes" = None) -> "Axes":
        """Draw AUROC against labelled speakers, with its range over draws and seeds."""
        return plots.plot_exposure(self._of("exposure", target), title=self._target(target), ax=ax)

    def plot_layers(self, target: str | None = None, *, ax: "MaybeAxes" = None) -> "Axes":
        """Draw AUROC against the backbone's layer."""
        if "layers" not in self.tables:
            raise PdembedError(
                "There is no layer curve: it needs two layers, and a head with layers=."
            )
        title = f"{self._target(target)}: {self.heads[-1]}"
        return plots.plot_layers(self._of("layers", target), title=title, ax=ax)

    def plot_tasks(
        self, target: str | None = None, *, metric: str = "auroc", ax: "MaybeAxes" = None
    ) -> "Axes":
        """Draw ``"auroc"`` or ``"fnr_difference"`` by task."""
        check_choice("metric", metric, ("auroc", "fnr_difference"))
        value = self._readings[0].metric if metric == "auroc" else metric
        return self._per_model("tasks", target, value, "task", ax)

    def plot_routing(self, target: str | None = None, *, ax: "MaybeAxes" = None) -> "Axes":
        """Draw head sensitivity: AUROC through the vowel head minus through the other head."""
        return self._per_model("head_sensitivity", target, "head_sensitivity", "tasks", ax)

    def plot_sweep(
        self,
        target: str | None = None,
        *,
        head: str | None = None,
        model: str | None = None,
        ax: "MaybeAxes" = None,
    ) -> "Axes":
        """Draw the scored speakers' sweep, marking the Youden and the fair threshold."""

        def draw(key: Key, **options: Any) -> "Axes":
            marks = {rule: row["threshold"] for rule, row in self._points(key).items()}
            sweep = rows_with(self.tables["sweeps"], **key._asdict(), split="test")
            return plots.plot_sweep(sweep, marks, **options)

        return self._of_model(draw, target, head, model, ax)

    def plot_roc(
        self,
        target: str | None = None,
        *,
        head: str | None = None,
        model: str | None = None,
        ax: "MaybeAxes" = None,
    ) -> "Axes":
        """Draw the mean ROC curve with both operating points."""

        def draw(key: Key, **options: Any) -> "Axes":
            points = {
                f"{rule} threshold": (row["specificity"], row["sensitivity"])
                for rule, row in self._points(key).items()
            }
            return plots.plot_roc(
                {"mean ROC": curves.roc_curve(self._scores[key])}, points, **options
            )

        return self._of_model(draw, target, head, model, ax)

    def plot_scores(
        self,
        target: str | None = None,
        *,
        head: str | None = None,
        model: str | None = None,
        ax: "MaybeAxes" = None,
    ) -> "Axes":
        """Draw histograms of the scores by class and sex."""

        def draw(key: Key, **options: Any) -> "Axes":
            counts = rows_with(self.tables["histograms"], **key._asdict())
            counts = counts.drop(columns=[*key._fields, "target_data"]).dropna(axis="columns")
            return plots.plot_scores(counts, **options)

        return self._of_model(draw, target, head, model, ax)

    def plot_precision_recall(
        self, target: str | None = None, *, model: str | None = None, ax: "MaybeAxes" = None
    ) -> "Axes":
        """Draw each head's precision-recall curve."""
        lines, title = self._per_head(curves.precision_recall_curve, target, model)
        return plots.plot_precision_recall(lines, title=title, ax=ax)

    def plot_reliability(
        self, target: str | None = None, *, model: str | None = None, ax: "MaybeAxes" = None
    ) -> "Axes":
        """Draw how often each head's scores come true."""
        lines, title = self._per_head(curves.reliability_curve, target, model)
        return plots.plot_reliability(lines, title=title, ax=ax)

    def _forest(self) -> pd.DataFrame:
        parts = []
        for own in self._readings:
            table, names = self._models(own.target), own.labels | {baselines.AGE: baselines.AGE}
            others = rows_with(self._of("baselines", own.target), head=own.head)["baseline"]
            several = len(self.targets) > 1
            names |= (
                {}
                if several
                else {name: name.replace("draws", "labelled speakers") for name in others}
            )
            # A baseline stands once, and so does everything when there are several targets.
            shown = (table["head"] == own.head) | (table["model"].isin(own.labels) & (not several))
            table = table[shown & table["model"].isin(names)].sort_values(
                "head", key=lambda heads: heads != own.head, kind="stable"
            )
            prefix = f"{style.shortened(own.target, 10)}: " if several else ""
            parts.append(table.assign(model=prefix + table["model"].map(names)))
        metric = self._readings[0].metric
        rows = pd.concat(parts)[["model", "head", metric, f"{metric}_low", f"{metric}_high"]]
        # In the study's order, so that a head has one colour in every figure.
        voiceless = rows["model"].str.endswith((baselines.AGE, baselines.DEMOGRAPHICS))
        heads = pd.Categorical(rows["head"].mask(voiceless, _NO_VOICE), [*self.heads, _NO_VOICE])
        return rows.assign(head=heads.rename_categories(_IN_A_LEGEND))

    def _shown(self) -> Shown:
        table = self._forest()
        table = table[table["head"].cat.codes >= len(self.heads) - 1].drop(columns="head")
        return Shown(
            self.title,
            self.findings,
            {f"The {self.heads[-1]} head, with 95% intervals": table},
            self.notes,
        )

    def _report(self) -> Report:
        kept = [*CORE_COLUMNS, "head", "model", "repeat", "fold", "seed", "threshold"]
        predictions = self.predictions.filter([*kept, *self.predictions.filter(regex="^score")])
        files = self.tables | {"predictions": predictions}
        return Report(
            layout.sections(self, self._readings),
            self.tables["participants"],
            self._methods,
            files,
            self.settings,
        )

    def _target(self, target: str | None) -> str:
        return _one_of(
            "target",
            self.targets[0] if target is None and len(self.targets) == 1 else target,
            self.targets,
        )

    def _head(self, head: str | None) -> str:
        return _one_of("head", self.heads[-1] if head is None else head, self.heads)

    def _key(self, target: str | None, head: str | None, model: str | None) -> Key:
        target, head = self._target(target), self._head(head)
        if "thresholds" not in self.tables:
            raise PdembedError(
                f"This plot needs two classes, which {self._outcome.column} does not have."
            )
        names = list(
            rows_with(self.tables["thresholds"], target=target, head=head)["model"].unique()
        )
        usual = "draw 1" if "draw 1" in names else names[-1]
        return Key(head, target, _one_of("model", usual if model is None else model, names))

    def _of(self, table: str, target: str | None) -> pd.DataFrame:
        return rows_with(self.tables[table], target=self._target(target))

    def _models(self, target: str) -> pd.DataFrame:
        others = self._of("baselines", target).rename(columns={"baseline": "model"})
        table = pd.concat([self._of("calibration", target), others], ignore_index=True)
        order = table[table["head"] == self.heads[-1]]["model"].tolist()
        rank = table["model"].map({name: n for n, name in enumerate(order)}).fillna(0.5)
        return table.iloc[rank.argsort(kind="stable")]

    def _points(self, key: Key) -> dict[str, pd.Series]:
        rows = rows_with(self.tables["thresholds"], **key._asdict()).dropna(subset="threshold")
        return {row["rule"]: row for _, row in rows.iterrows() if row["rule"] in (YOUDEN, FAIR)}

    def _of_model(
        self,
        draw: Callable[..., "Axes"],
        target: str | None,
        head: str | None,
        model: str | None,
        ax: "MaybeAxes",
    ) -> "Axes":
        key = self._key(target, head, model)
        title = f"{key.target}: {key.head}, {key.model}"
        if key not in self._scores:
            return style.not_available(style.styled(ax, title), "no model, or no test clips")
        return draw(key, title=title, ax=ax)

    def _per_head(
        self, curve: Callable[[Scored], pd.DataFrame], target: str | None, model: str | None
    ) -> tuple[dict[str, pd.DataFrame], str]:
        key = self._key(target, None, model)
        keys = [own for head in self.heads if (own := key._replace(head=head)) in self._scores]
        return {own.head: curve(self._scores[own]) for own in keys}, f"{key.target}: {key.model}"

    def _per_model(
        self, name: str, target: str | None, value: str, series: str, ax: "MaybeAxes"
    ) -> "Axes":
        table = self._of(name, target)
        if len(self.heads) > 1:
            table = table.assign(
                model=table["head"].map(lambda head: f"{style.shortened(head, 11)}, ")
                + table["model"]
            )
        return plots.plot_estimates(
            table,
            value,
            rows="model",
            series=series,
            reference=plots.chance(value),
            title=self._target(target),
            ax=ax,
        )


def _one_of(name: str, value: str | None, known: list[str]) -> str:
    check_choice(name, value, known)
    return str(value)
