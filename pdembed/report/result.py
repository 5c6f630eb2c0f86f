"""`Result`: findings, one forest plot and a report, the same for every study."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pdembed.report import plots
from pdembed.report.page import Figure, Report, write_report
from pdembed.report.text import Readable, Shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(Readable):
    """What a study found. Printing it gives its findings; `save` writes the whole report.

    Attributes
    ----------
    findings : list of str
        At most six plain sentences or short paragraphs, which claim no more than the intervals
        allow.
    headline : DataFrame
        The main figure of each model and baseline, with its interval.
    notes : list of str
        What was left out or could not be done, and why.
    """

    title: Any
    findings: Any
    headline: Any
    notes: Any

    def _report(self) -> Report:
        raise NotImplementedError

    def _forest(self) -> pd.DataFrame:
        """Return the rows to plot: a label, perhaps a series, and a value with its interval."""
        return self.headline

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the headline figures with their intervals."""
        return plots.plot_forest(self._forest(), ax=ax)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report into a folder, and return the path of ``report.html``.

        Beside it go ``methods.md``, ``tables/`` as CSV, ``figures/`` as PNG and PDF, and the main
        tables in ``manuscript/``, for LaTeX and for Word. Only an earlier report is ever replaced.
        """
        rows = self._forest()
        names = rows.iloc[:, 0].astype(str).unique()
        left = min(0.4 + 0.068 * max(map(len, names), default=0), 2.5)
        size = 3.9 + left, min(1.3 + 0.22 * len(names) + 0.1 * len(rows), 14)
        forest = Figure("headline", "The main results", [self.plot], size=size, left=left)
        report = self._report()
        return write_report(
            Path(folder), self.title, self.findings, self.headline, forest, self.notes, report
        )

    def _shown(self) -> Shown:
        return Shown(self.title, self.findings, {"": self.headline}, self.notes)
