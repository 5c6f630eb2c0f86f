"""`Figure`: some plots side by side, as PNG and PDF."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

# Inches around each panel, for its labels: fixed, because a layout pass would draw it all again.
MARGINS = {"left": 0.7, "right": 0.2, "top": 0.4, "bottom": 0.6}
LABEL_ROOM = 0.185


@dataclass(frozen=True, eq=False)
class Figure:
    """A figure on the page, and in ``figures/<name>.png`` and ``.pdf``.

    Each of the ``panels`` is called with ``ax=`` to draw one plot, ``columns`` to a row.
    ``size`` is one panel's, in inches; ``left`` widens its margin for long tick labels.
    """

    name: str
    title: str
    panels: Sequence[Callable[..., Any]]
    caption: str = ""
    columns: int = 2
    size: tuple[float, float] = (4.4, 3.3)
    left: float = MARGINS["left"]


def rendered(figure: Figure, source: str = "pdembed") -> tuple[bytes, bytes]:
    """Draw a figure, and return it as PNG and as PDF."""
    import matplotlib.figure

    columns = min(figure.columns, len(figure.panels))
    rows = -(-len(figure.panels) // columns)
    width, height = figure.size
    canvas = matplotlib.figure.Figure((columns * width, rows * height))
    canvas.set_layout_engine("none")
    inner_width = width - figure.left - MARGINS["right"]
    inner_height = height - MARGINS["top"] - MARGINS["bottom"]
    for number, panel in enumerate(figure.panels):
        row, column = divmod(number, columns)
        box = (
            (column + figure.left / width) / columns,
            (rows - 1 - row + MARGINS["bottom"] / height) / rows,
            inner_width / width / columns,
            inner_height / height / rows,
        )
        ax = canvas.add_axes(box)
        # Placed labels spare matplotlib from measuring every tick, once for each format.
        ax.xaxis.set_label_coords(0.5, (LABEL_ROOM - MARGINS["bottom"]) / inner_height)
        ax.yaxis.set_label_coords((LABEL_ROOM - figure.left) / inner_width, 0.5)
        panel(ax=ax)
    png, pdf = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        # The page's text keeps a name in a script for which the computer has no font.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas.savefig(
            png,
            format="png",
            dpi=200,
            metadata={"Source": source},
            pil_kwargs={"compress_level": 2},
        )
        canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
