"""One self-contained HTML page, with its tables as CSV and its figures as PNG and PDF."""

import base64
import hashlib
import platform
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

import pdembed
from pdembed.errors import PdembedError
from pdembed.report.text import with_footnotes, write_csv

NOTICE = (
    "For research only. pdembed is not a medical device, and nothing here can diagnose or rule "
    "out any disease in any person. Label 1 is called 'patient', whatever it means in a corpus."
)
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "matplotlib")
# Inches around each panel, for its labels: fixed, because a layout pass would draw it all again.
MARGINS = {"left": 0.7, "right": 0.2, "top": 0.4, "bottom": 0.6}
LABEL_ROOM = 0.185


@dataclass(frozen=True, eq=False)
class Table:
    """A table on the page, without its index. See `text.readable` for how columns are shown.

    With a ``name``, it is also written to ``tables/<name>.csv``.
    """

    title: str
    frame: pd.DataFrame
    caption: str = ""
    name: str = ""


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


@dataclass(frozen=True, eq=False)
class Section:
    """A heading, then paragraphs (plain text), tables and figures in order."""

    title: str
    items: Sequence[str | Table | Figure]


def write_report(
    folder: str | Path,
    *,
    title: str,
    findings: Sequence[str] | Mapping[str, Sequence[str]],
    sections: Sequence[Section],
    settings: Mapping[str, object],
    files: Mapping[str, pd.DataFrame] | None = None,
) -> Path:
    """Write ``report.html``, ``tables/`` and ``figures/`` into a folder, and return the first.

    Parameters
    ----------
    findings : list of str, or dict of such lists by subheading
        Plain sentences for the top of the page.
    settings : dict
        Shown at the end, before the versions and the research-only notice.
    files : dict of DataFrames
        More tables for ``tables/<name>.csv``, such as predictions.

    Raises
    ------
    PdembedError
        If the folder cannot be written.
    """
    import jinja2

    folder = Path(folder).expanduser()
    items = [item for section in sections for item in section.items]
    tables = {item.name: item.frame for item in items if isinstance(item, Table) and item.name}
    tables |= files or {}
    figures = [item for item in items if isinstance(item, Figure) and item.panels]
    loader = jinja2.PackageLoader("pdembed.report", "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    try:
        for part in ("tables", "figures"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        for name, frame in tables.items():
            write_csv(frame, folder / "tables" / f"{file_name(name)}.csv")
        page = templates.get_template("page.html.jinja").render(
            title=title,
            findings=findings if isinstance(findings, Mapping) else {"": findings},
            sections=sections,
            images={figure: _save_figure(figure, folder / "figures") for figure in figures},
            csv_names=list(tables),
            settings=settings,
            versions=_versions(),
            notice=NOTICE,
            with_footnotes=with_footnotes,
            file_name=file_name,
        )
        (folder / "report.html").write_text(page, encoding="utf-8")
    except OSError as error:
        raise PdembedError(
            f"The report cannot be written to {folder}: {error}. Name another folder."
        ) from error
    return folder / "report.html"


def file_name(name: str) -> str:
    """Make text safe as a file's name on any system, keeping different texts apart."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:80]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _save_figure(figure: Figure, folder: Path) -> str:
    """Write both files, and return the PNG in base 64."""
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
    png = folder / f"{file_name(figure.name)}.png"
    with warnings.catch_warnings():
        # The page's text keeps a name whose script the figure's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas.savefig(png, dpi=200, pil_kwargs={"compress_level": 2})
        canvas.savefig(png.with_suffix(".pdf"), metadata={"CreationDate": None})
    return base64.b64encode(png.read_bytes()).decode()


def _versions() -> dict[str, str]:
    ours = {"pdembed": pdembed.__version__, "Python": platform.python_version()}
    return ours | {name: metadata.version(name) for name in LIBRARIES}
