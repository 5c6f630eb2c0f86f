"""Plots of tables. Each draws on ``ax``, or on new axes, and returns them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pdembed.report.fonts import in_any_script
from pdembed.report.style import (
    GREY,
    MARKERS,
    UNIT_TICKS,
    colour,
    legend,
    not_available,
    plain,
    styled,
)
from pdembed.report.text import heading, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, pd.DataFrame]
LINES = ("-", "--", "-.", ":")


def chance(column: str) -> float:
    """Return what guessing gives for a column's metric."""
    return 0.5 if column.endswith(("auroc", "accuracy")) else 0


@in_any_script
def plot_sweep(
    table: pd.DataFrame, marks: Mapping[str, float], *, title: str = "", ax: "Axes | None" = None
) -> "Axes":
    """Draw a sweep's rates against the threshold, with a line at each marked threshold."""
    ax = styled(ax, title, "threshold", "rate")
    names = {"sensitivity": "", "specificity": "", "abs_fnr_difference": "|FNR difference|"}
    for n, (column, name) in enumerate(names.items()):
        if table[column].notna().any():
            x, y = table["threshold"].to_numpy(), table[column].to_numpy()
            ax.plot(x, y, LINES[n], color=colour(n), label=name or column)
    for n, (name, threshold) in enumerate(marks.items()):
        ax.axvline(threshold, color="black", linestyle=LINES[-1 - n], linewidth=0.9, label=name)
    ax.set(xlim=(0, 1), ylim=(-0.02, 1.3), yticks=UNIT_TICKS)
    ax.legend(
        loc="upper center", ncols=3, fontsize=7, edgecolor="none", framealpha=1, borderaxespad=0
    )
    return ax


@in_any_script
def plot_roc(
    curves: Curves,
    points: Mapping[str, tuple[float, float]] | None = None,
    *,
    title: str = "",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw ROC curves, and operating points given as (specificity, sensitivity)."""
    ax = styled(ax, title, "1 - specificity", "sensitivity")
    if _draw_curves(ax, curves, "false_positive_rate", "sensitivity"):
        ax.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.9)
        for n, (name, (specificity, sensitivity)) in enumerate((points or {}).items()):
            look = {
                "color": "black",
                "fillstyle": "none",
                "markersize": 8,
                "clip_on": False,
                "label": plain(name),
            }
            ax.plot(1 - specificity, sensitivity, MARKERS[n % len(MARKERS)], **look)  # type: ignore[arg-type]
        legend(ax)
    return ax


@in_any_script
def plot_precision_recall(curves: Curves, *, title: str = "", ax: "Axes | None" = None) -> "Axes":
    """Draw precision against sensitivity. The dotted line is the share of patients."""
    ax = styled(ax, title, "sensitivity (recall)", "precision")
    if _draw_curves(ax, curves, "sensitivity", "precision"):
        prevalence = next(curve for curve in curves.values() if len(curve))["prevalence"].iloc[0]
        ax.axhline(prevalence, linestyle=":", color=GREY, linewidth=0.9)
        legend(ax, "lower left")
    return ax


@in_any_script
def plot_reliability(curves: Curves, *, title: str = "", ax: "Axes | None" = None) -> "Axes":
    """Draw the share of patients against the mean score, in bins of equal counts."""
    ax = styled(ax, title, "mean score", "share who are patients")
    if _draw_curves(ax, curves, "score", "patients", marked=True):
        ax.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.9)
        legend(ax, "upper left")
    return ax


@in_any_script
def plot_scores(counts: pd.DataFrame, *, title: str = "", ax: "Axes | None" = None) -> "Axes":
    """Draw histograms of scores, stacked by sex: patients above the axis, and controls below."""
    from matplotlib.ticker import MaxNLocator

    ax = styled(ax, title, "score", "clips")
    edges = np.repeat(np.append(counts["from"], counts["to"].iloc[-1]), 2)[1:-1]
    colours = {"female": colour(3), "male": colour(2), "unknown-sex": GREY, "": colour(0)}
    named, reach = set(), {}
    for label, side in (("patients", 1), ("controls", -1)):
        base = np.zeros(len(edges))
        for sex, shade in colours.items():
            if (column := f"{sex} {label}".strip()) in counts:
                top = base + side * np.repeat(counts[column].to_numpy(), 2)
                name = None if sex in named else sex.replace("-", " ")
                alpha = 0.6 if sex == "female" else 1  # So that lightness differs too.
                ax.fill_between(edges, base, top, color=shade, alpha=alpha, linewidth=0, label=name)
                base = top
                named.add(sex)
        reach[label] = np.abs(base).max()
        ax.text(0.02, 0.5 + 0.44 * side, label, size=8.5, va="center", transform=ax.transAxes)
    ax.axhline(0, color="black", linewidth=0.8)
    margin = 0.25 * sum(reach.values())
    ax.set(xlim=(0, 1), ylim=(-reach["controls"] - margin, reach["patients"] + margin))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    if named != {""}:
        ax.legend(
            loc="upper right",
            ncols=3,
            fontsize=7.5,
            frameon=False,
            borderaxespad=0,
            columnspacing=0.8,
        )
    return ax


@in_any_script
def plot_estimates(
    table: pd.DataFrame,
    value: str = "auroc",
    *,
    rows: str,
    series: str | None = None,
    reference: float = 0.5,
    title: str = "",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a column with its interval for each value of ``rows``, a colour per ``series``."""
    ax = styled(ax, title, heading(value))
    if table[value].isna().all():
        return not_available(ax, "not available: see the table")
    table = table[table[value].notna()]
    position, names = pd.factorize(table[rows])
    kinds = table[series] if series else pd.Series(0, table.index)
    member, members = pd.factorize(kinds, sort=kinds.dtype == "category")
    for n, name in enumerate(members):
        own = table[member == n]
        y = position[member == n] + (n - (len(members) - 1) / 2) * 0.6 / len(members)
        ends = np.column_stack([own[f"{value}_low"], own[f"{value}_high"], np.nan * y])
        ax.plot(ends.ravel(), np.repeat(y, 3), color=colour(n), linewidth=1.2)
        label = _label(name) if series else None
        marker = MARKERS[n % len(MARKERS)]
        ax.plot(own[value].to_numpy(), y, marker, color=colour(n), markersize=4.5, label=label)
    ax.axvline(reference, linestyle=":", color=GREY, linewidth=0.9)
    ax.set_yticks(range(len(names)), [plain(name, 32) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5 - (0.12 * len(names) if series else 0))
    if reference == 0.5:
        least = min(np.floor(np.nanmin([table[f"{value}_low"].min(), 0.4]) * 10) / 10, 0.4)
        ax.set(
            xlim=(least - 0.01, 1.01),
            xticks=np.arange(1, least - 0.01, -0.1 if least > 0.25 else -0.2),
        )
    if series:
        ax.legend(loc="upper center", ncols=4, fontsize=7.5, edgecolor="none", framealpha=1,
                  borderaxespad=0, handletextpad=0, columnspacing=0.6)  # fmt: skip
    return ax


def plot_forest(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a headline table: its first column names the rows, and a second of text their series."""
    value = next(str(name) for name in table if f"{name}_low" in table)
    labels = list(table.columns[: list(table.columns).index(value)])
    series = labels[1] if len(labels) > 1 and table[labels[1]].nunique() > 1 else None
    return plot_estimates(
        table, value, rows=labels[0], series=series, reference=chance(value), ax=ax
    )


@in_any_script
def plot_confusion(counts: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw counts by true class (rows) and predicted class, shaded by their share of the row."""
    ax = styled(ax, "", "predicted", "true")
    shares = counts.div(counts.sum(axis=1), axis=0).fillna(0).to_numpy()
    ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    size = min(9, 60 / len(counts))
    for (row, column), value in np.ndenumerate(counts.to_numpy()):
        ink = "white" if shares[row, column] > 0.55 else "black"
        ax.text(
            column + 0.5, row + 0.5, f"{value:.0f}", color=ink, size=size, ha="center", va="center"
        )
    places = np.arange(len(counts)) + 0.5
    ax.set_xticks(
        places, [plain(name, max(60 // len(counts), 4)) for name in counts.columns], size=size - 1
    )
    ax.set_yticks(places, [plain(name, 20) for name in counts.index], size=size - 1)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    return ax


@in_any_script
def plot_agreement(
    true: np.ndarray,
    estimated: np.ndarray,
    kinds: pd.Series,
    name: str,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw estimates against true values, with the line on which they would agree."""
    ax = styled(ax, "", f"true {plain(name)}", f"estimated {plain(name)}")
    for n, (kind, rows) in enumerate(kinds.groupby(kinds).indices.items()):
        ax.plot(
            true[rows],
            estimated[rows],
            MARKERS[n],
            color=colour(n),
            markersize=3.5,
            alpha=0.6,
            label=kind,
        )
    ax.axline((true.mean(), true.mean()), slope=1, linestyle=":", color=GREY, linewidth=0.9)
    legend(ax, "upper left")
    return ax


@in_any_script
def plot_bland_altman(
    means: np.ndarray, changes: np.ndarray, unit: str, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw each speaker's change against their mean, with the bias and the limits of agreement."""
    ax = styled(ax, "", f"mean of the two ({plain(unit)})", "second minus first")
    ax.plot(means, changes, "o", color=colour(0), markersize=3.5, alpha=0.7)
    bias, reach = changes.mean(), 1.96 * changes.std(ddof=1)
    ax.axhline(bias, color="black", linewidth=0.9, label=f"mean change {number(bias)}")
    ax.axhline(
        bias + reach,
        color=colour(1),
        linestyle="--",
        linewidth=0.9,
        label=f"95% limits, ±{number(reach)}",
    )
    ax.axhline(bias - reach, color=colour(1), linestyle="--", linewidth=0.9)
    ax.margins(y=0.22)
    legend(ax, "upper right")
    return ax


@in_any_script
def plot_curve(
    table: pd.DataFrame, value: str, xlabel: str, *, falling: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """Draw a column against ``amount``: a line for each ``head``, with its interval as a band."""
    ax = styled(ax, "", xlabel, heading(value))
    if _draw_trend(ax, table.sort_values("amount"), "amount", "head", value, ("low", "high")):
        ax.set_xticks(np.unique(table["amount"]))
        if falling:
            ax.invert_xaxis()
    return ax


@in_any_script
def plot_recording(
    levels: np.ndarray,
    seconds: np.ndarray,
    marked: Mapping[str, np.ndarray],
    *,
    title: str = "",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a recording's outline, with a bar under it for each named list of (start, end)."""
    ax = styled(ax, title, "seconds in the file")
    ax.fill_between(seconds, -levels, levels, color=GREY, linewidth=0)
    for n, (name, stretches) in enumerate(marked.items()):
        spans = [(start, end - start) for start, end in stretches]
        ax.broken_barh(spans, (-1.2 - 0.16 * n, 0.11), color=colour(n), label=name)
    ax.set(yticks=[], ylim=(-1.5, 1.4))
    ax.spines["left"].set_visible(False)
    ax.legend(loc="upper right", ncols=2, fontsize=7.5, frameon=False)
    return ax


@in_any_script
def plot_matrix(table: pd.DataFrame, *, title: str = "", ax: "Axes | None" = None) -> "Axes":
    """Draw the headline metric of each ``source`` on each ``target``."""
    metric = _main(table)
    ax = styled(ax, title, "tested on", "trained on")
    grid = table.pivot(index="source", columns="target", values=metric)
    ax.pcolormesh(
        grid.to_numpy(float), cmap="PuOr", vmin=2 * chance(metric) - 1, vmax=1, edgecolors="white"
    )
    size = min(9, 60 / len(grid))
    for (row, column), value in np.ndenumerate(grid.to_numpy(float)):
        ink = "white" if abs(value - chance(metric)) > 0.54 * (1 - chance(metric)) else "black"
        ax.text(
            column + 0.5, row + 0.5, number(value), color=ink, size=size, ha="center", va="center"
        )
    most = max(round(400 / size / grid.shape[1]), 4)
    ax.set_xticks(np.arange(grid.shape[1]) + 0.5, [plain(n, most) for n in grid], size=size - 1)
    ax.set_yticks(np.arange(len(grid)) + 0.5, [plain(n, 12) for n in grid.index], size=size - 1)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    return ax


@in_any_script
def plot_exposure(table: pd.DataFrame, *, title: str = "", ax: "Axes | None" = None) -> "Axes":
    """Draw one target's AUROC against its labelled speakers, with the band over draws or seeds.

    The axis follows the square root, which gives the small sizes room.
    """
    ax = styled(
        ax,
        title,
        "labelled speakers of the target, and their share of those at hand",
        heading(_main(table)),
    )
    table = table.assign(place=np.sqrt(table["speakers"]))
    if _draw_trend(ax, table, "place", "head", _main(table), ("min", "max")):
        ticks: dict[float, str] = {}
        for step in table.sort_values("place").to_dict("records"):
            if not ticks or step["place"] - max(ticks) >= table["place"].max() / 20:
                ticks[step["place"]] = f"{step['speakers']}\n{step['percent']:.0f}%"
        ax.set_xticks(list(ticks), list(ticks.values()))
    return ax


@in_any_script
def plot_layers(table: pd.DataFrame, *, title: str = "", ax: "Axes | None" = None) -> "Axes":
    """Draw one target's AUROC against the backbone's layer, with its interval as a band."""
    ax = styled(ax, title, "layer", heading(_main(table)))
    if _draw_trend(ax, table, "layer", "model", _main(table), ("low", "high")):
        layers = np.unique(table["layer"])
        ax.set_xticks(layers[:: -(-len(layers) // 7)])
    return ax


def _main(table: pd.DataFrame) -> str:
    return "auroc" if "auroc" in table else "spearman"


def _label(name: object) -> str:
    return plain(name, 36).replace("_", " _", str(name).startswith("_"))  # Else legends hide it.


def _draw_curves(ax: "Axes", curves: Curves, x: str, y: str, *, marked: bool = False) -> bool:
    if not any(map(len, curves.values())):
        not_available(ax, "needs patients and controls")
        return False
    for n, (name, curve) in enumerate(curves.items()):
        marker = MARKERS[n % len(MARKERS)] if marked else ""
        points = curve[x].to_numpy(), curve[y].to_numpy()
        ax.plot(*points, LINES[n % 4] + marker, color=colour(n), label=_label(name), markersize=4)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=UNIT_TICKS, yticks=UNIT_TICKS)
    return True


def _draw_trend(
    ax: "Axes", table: pd.DataFrame, x: str, series: str, value: str, ends: tuple[str, str]
) -> bool:
    band = [f"{value}_{end}" for end in ends]
    if table[value].isna().all():
        not_available(ax, "not available: see the table")
        return False
    groups = table.groupby(series, sort=False) if series in table else [("", table)]
    for n, (name, own) in enumerate(groups):
        at, look = own[x].to_numpy(float), MARKERS[n % len(MARKERS)] + "-"
        ax.plot(at, own[value].to_numpy(), look, color=colour(n), markersize=4, label=_label(name))
        low, high = (own[column].fillna(own[value]).to_numpy() for column in band)
        ax.fill_between(at, low, high, color=colour(n), alpha=0.16, linewidth=0)
    if scores := value.endswith(("auroc", "accuracy", "spearman")):
        ax.axhline(guess := chance(value), linestyle=":", color=GREY, linewidth=0.9)
        ax.set_ylim(
            max(min(table[[value, band[0]]].min().min(), guess) - 0.15, 2 * guess - 1.02), 1.02
        )
    legend(ax, "lower right" if scores else "upper left")
    return True
