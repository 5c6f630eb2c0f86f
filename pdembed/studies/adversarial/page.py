"""The adversarial study's page, and its t-SNE plot."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from pdembed.report.page import Figure, Item, Section, Table
from pdembed.report.plots import plot_estimates
from pdembed.report.style import MARKERS, colour, plain, styled
from pdembed.report.text import rows_with

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Tables = Mapping[str, pd.DataFrame]


def runs(table: pd.DataFrame) -> list[dict[str, Any]]:
    """List a table's pairs of task and pretraining."""
    pairs = table[["task", "pretrained"]].drop_duplicates().itertuples(index=False)
    return [{"task": task, "pretrained": pretrained} for task, pretrained in pairs]


def run_title(run: Mapping[Any, Any]) -> str:
    """Name one of `runs`."""
    return f"Task {run['task']}{', pretrained' if run['pretrained'] else ''}"


def shown(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that say nothing."""
    unused = [] if table["pretrained"].any() else ["pretrained"]
    return table.drop(columns=unused).dropna(axis=1, how="all")


def plot_tsne(
    points: pd.DataFrame, by: str, *, title: str = "", ax: "Axes | None" = None
) -> "Axes":
    """Draw a t-SNE map, coloured by a column. Training speakers are faint, held-out ones solid."""
    ax = styled(ax, title)
    handles, names = [], []
    for n, (name, own) in enumerate(points.groupby(by)):
        for held_out, look in {False: (2.8, 0.35, 0, 2), True: (4.5, 1, 0.4, 3)}.items():
            size, alpha, edge, order = look
            x, y = own.loc[own["held_out"] == held_out, ["x", "y"]].to_numpy().T
            (line,) = ax.plot(
                x, y, MARKERS[n % len(MARKERS)], color=colour(n), markersize=size, alpha=alpha,
                markeredgewidth=edge, markeredgecolor="white", zorder=order,
            )  # fmt: skip
        handles.append(line)
        names.append(plain(name, 14))
    ax.set(xticks=[], yticks=[])
    ax.legend(
        handles, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, fontsize=7.5,
        frameon=False, handletextpad=0, columnspacing=0.6,
    )  # fmt: skip
    return ax


def sections(tables: Tables) -> list[Section]:
    """Lay the tables out under their questions."""
    known, left_out, features = (
        _performance(tables, "folds"),
        _performance(tables, "left out"),
        _features(tables),
    )
    return [
        Section("Does the adversary help?", _overview(tables)),
        Section("What happens on new speakers of known corpora?", known[:1], known[1:]),
        Section("What happens on a corpus that was left out?", left_out[:1], left_out[1:]),
        Section("How much of the corpus is left in the features?", features[:2], features[2:]),
    ]


def _overview(tables: Tables) -> list[Item]:
    return [
        "This follows Ibarra, Arias-Londoño, Zañartu and Godino-Llorente (Bioengineering, 2023). "
        "A plain model is trained within each corpus (within) and on all corpora (pooled). The "
        "adversarial model is the pooled one plus a corpus detector, whose reversed gradient "
        "pushes the corpus out of the features.",
        Table(
            "Mean AUROC over corpora",
            shown(tables["summary"]),
            "The difference is adversarial minus pooled. Corpora are scored apart and averaged, so "
            "that recognising a corpus with many patients earns nothing.",
            "summary",
            for_paper=True,
        ),
        Table("Speakers", tables["corpora"], "Age alone ranks older speakers as patients."),
    ]


def _performance(tables: Tables, test: str) -> list[Item]:
    metrics, differences = (rows_with(tables[n], test=test) for n in ("metrics", "differences"))
    if metrics.empty:
        return []
    panels = [
        partial(
            plot_estimates,
            _pooled_first(rows_with(metrics, **run)),
            rows="corpus",
            series="training",
            title=run_title(run),
        )
        for run in runs(metrics)
    ]
    caption = (
        "Each speaker is scored by models that were trained on the other folds."
        if test == "folds"
        else "Each corpus is scored by models that met none of its clips, labelled or not."
    )
    height = max(3.3, 1.2 + 0.45 * metrics["corpus"].nunique())
    name = f"auroc_{test.replace(' ', '_')}"
    items: list[Item] = [
        Figure(name, "AUROC by corpus", panels, caption, size=(4.4, height), left=1.3),
        Table("Metrics by corpus", shown(metrics.drop(columns="test")), "The threshold is 0.5."),
    ]
    if len(differences):
        frame = shown(differences.drop(columns="test"))
        items.append(Table("Adversarial minus pooled", frame, "Paired, on the same speakers."))
    return items


def _pooled_first(metrics: pd.DataFrame) -> pd.DataFrame:
    """Give each twin the same colour in every figure."""
    return metrics.sort_values("training", key=lambda names: names == "within", kind="stable")


def _features(tables: Tables) -> list[Item]:
    if tables["probe"].empty:
        return []
    maps = [
        Figure(
            f"tsne_{run['task']}{'_pretrained' if run['pretrained'] else ''}",
            f"t-SNE: {run_title(run)}",
            [
                partial(plot_tsne, own, by, title=f"{training}, by {by}")
                for training, own in rows_with(tables["tsne"], **run).groupby(
                    "training", sort=False
                )
                for by in ("corpus", "class")
            ],
            "The first fold's features, a point per speaker. Solid points were held out; faint "
            "ones were trained on, so their classes part too well.",
            left=0.3,
        )
        for run in runs(tables["tsne"])
    ]
    return [
        Table(
            "Corpus probe",
            shown(tables["probe"]),
            "A fresh logistic regression learns the corpus from the training speakers' features "
            "and names it for the held-out speakers. Lower means better hidden.",
        ),
        *maps,
        Table(
            "KL divergence between corpora",
            shown(
                tables["kl"].sort_values(["task", "pretrained", "class", "corpus", "other_corpus"])
            ),
            "In nats, on held-out speakers of one class, averaged over the folds that have two "
            "from each corpus. Lower means closer. On few speakers it is noisy, even negative.",
        ),
        Table(
            "Trace of the covariance matrix (TCM)",
            shown(tables["tcm"]),
            "The spread of one class's held-out speakers, corpora pooled, averaged over folds. "
            "The unit-length form ignores changes in the features' scale.",
        ),
    ]
