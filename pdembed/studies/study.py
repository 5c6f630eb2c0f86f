"""`TransferStudy`: a study's tables, with their findings, plots and report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from pdembed.errors import PdembedError, listing
from pdembed.evaluation import curves
from pdembed.evaluation.result import estimate_of
from pdembed.evaluation.scored import Scored
from pdembed.options import check_choice
from pdembed.report import plots, style
from pdembed.report.text import Readable, Shown, rows_with
from pdembed.studies import baselines, models
from pdembed.studies.findings import target_findings
from pdembed.studies.layout import write_study
from pdembed.studies.operating import FAIR, YOUDEN
from pdembed.studies.scoring import with_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    MaybeAxes = Axes | None


class Key(NamedTuple):
    """Names one model's scores of one target's test split."""

    head: str
    target: str
    model: str


#: Each model's seeds and scores.
Scores = dict[Key, tuple[list[Any], Scored]]


@dataclass(frozen=True, repr=False, eq=False)
class TransferStudy(Readable):
    """The result of `transfer_study`.

    In the plots, ``target`` may be left out if the study has only one, ``head`` defaults to the
    last, and ``model`` to the first draw.

    Attributes
    ----------
    tables : dict of DataFrames
        ``x_low`` and ``x_high`` bound the 95% interval of ``x``; ``x_min`` and ``x_max`` are its
        range over seeds and draws. ``target_data`` says what was used of the target.
    targets, heads : list of str
    settings : dict
    """

    tables: dict[str, pd.DataFrame]
    targets: list[str]
    heads: list[str]
    settings: dict[str, Any]
    _scores: Scores = field(repr=False)
    _clips: dict[str, pd.DataFrame] = field(repr=False)

    @cached_property
    def findings_by_target(self) -> dict[str, list[str]]:
        """The findings of each target."""
        return {target: target_findings(self.tables, target, self.heads) for target in self.targets}

    @property
    def findings(self) -> list[str]:
        """What the tables show, in plain sentences. With several targets, each names its own."""
        return [
            f"[{target}] " * (len(self.targets) > 1) + sentence
            for target, sentences in self.findings_by_target.items()
            for sentence in sentences
        ]

    @cached_property
    def headline(self) -> pd.DataFrame:
        """Each target's main AUROCs, with a column for each head."""
        names = [models.POOLED, models.ADAPTED, models.CALIBRATED, models.WITHIN]
        names += [baselines.AGE, baselines.DEMOGRAPHICS]
        rows: dict[tuple[str, str], dict[str, Any]] = {}
        for target in self.targets:
            table = self._models(target)
            for model in names:
                for _, row in rows_with(table, model=model).iterrows():
                    cells = rows.setdefault((target, model), {"target": target, "model": model})
                    cells |= estimate_of(row, "auroc").columns(f"{row['head']}_auroc")
        return pd.DataFrame(list(rows.values()))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The ``score`` of each target's test clips, by ``head``, ``model`` and ``seed``."""
        keys, clips, columns = [], [], ("head", "model", "seed", "score", "threshold")
        for key, (seeds, scored) in self._scores.items():
            for seed, *values in zip(seeds, scored.scores, scored.thresholds, strict=True):
                keys.append(
                    pd.DataFrame(
                        dict(zip(columns, (key.head, key.model, seed, *values), strict=True))
                    )
                )
                clips.append(self._clips[key.target])
        if not keys:
            return pd.DataFrame(columns=list(columns))
        scores = pd.concat(keys, ignore_index=True).astype({"seed": "Int64"})
        return with_scores(
            pd.concat(clips, ignore_index=True), {name: scores[name] for name in columns}
        )

    def save(self, folder: str | Path) -> Path:
        """Write ``report.html``, ``tables/*.csv`` and ``figures/``, and return the page's path."""
        return write_study(self, folder)

    def plot_zero_shot(self, *, head: str | None = None, ax: "MaybeAxes" = None) -> "Axes":
        """Draw each corpus's model on each corpus; the diagonal is within-corpus."""
        head = self._head(head)
        within = self.tables["within"].assign(source=self.tables["within"]["target"])
        table = rows_with(pd.concat([within, self.tables["zero_shot"]]), head=head)
        return plots.plot_matrix(table, title=f"AUROC: {head}", ax=ax)

    def plot_calibration(self, target: str | None = None, *, ax: "MaybeAxes" = None) -> "Axes":
        """Draw the AUROC of every model and baseline, with its interval."""
        target = self._target(target)
        return plots.plot_estimates(
            self._models(target), rows="model", series="head", title=target, ax=ax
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
        return self._per_model("tasks", target, metric, "task", ax)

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
        """Draw the test split's sweep, marking the Youden and the fair threshold."""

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
                {"mean ROC": curves.roc_curve(self._scores[key][1])}, points, **options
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

    def _shown(self) -> Shown:
        title = f"Transfer study of {listing(self.targets)} (95% intervals)"
        return Shown(title, self.findings, {"AUROC on the target's test clips": self.headline})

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
        return {own.head: curve(self._scores[own][1]) for own in keys}, f"{key.target}: {key.model}"

    def _per_model(
        self, name: str, target: str | None, value: str, series: str, ax: "MaybeAxes"
    ) -> "Axes":
        table = self._of(name, target)
        heads = table["head"].map(
            lambda head: f"{style.shortened(head, 11)}, " * (len(self.heads) > 1)
        )
        table = table.assign(model=heads + table["model"])
        reference = 0.5 if value == "auroc" else 0
        return plots.plot_estimates(
            table,
            value,
            rows="model",
            series=series,
            reference=reference,
            title=self._target(target),
            ax=ax,
        )


def _one_of(name: str, value: str | None, known: list[str]) -> str:
    check_choice(name, value, known)
    return str(value)
