"""The look that all plots share, set on the axes so that no global setting changes."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GREY = "#767676"
UNIT_TICKS = (0, 0.25, 0.5, 0.75, 1)


def colour(number: int) -> str:
    """Return the colour of a plot's nth series."""
    return COLOURS[number % len(COLOURS)]


def shortened(text: object, most: int) -> str:
    """Cut the middle out of a text that is too long, since names often differ at their ends."""
    text = " ".join(str(text).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def plain(text: object, most: int = 48) -> str:
    """Shorten a user's text to fit a plot, and keep matplotlib from reading it as mathematics."""
    return shortened(text, most).replace("$", r"\$")


def styled(ax: "Axes | None", title: str = "", xlabel: str = "", ylabel: str = "") -> "Axes":
    """Label the axes, opening new ones in pyplot only if none are given."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(5.5, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    ax.locator_params(nbins=5)
    # A given height spares matplotlib from measuring every tick to place the title.
    ax.set_title(plain(title), loc="left", fontsize=9.5, y=1.0)
    ax.set_xlabel(xlabel, fontsize=9)
    ax.set_ylabel(ylabel, fontsize=9)
    return ax


def legend(ax: "Axes", loc: Any = "lower right") -> None:
    """Name the series that have a label, if any has."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=loc, fontsize=7.5, framealpha=0.85, edgecolor="none", handlelength=1.8)


def not_available(ax: "Axes", reason: str) -> "Axes":
    """Fill a panel that has nothing to draw with the reason."""
    ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
    ax.text(0.5, 0.5, reason, ha="center", color=GREY, fontsize=9, transform=ax.transAxes)
    return ax
