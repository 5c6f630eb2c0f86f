"""`audit`: what, other than the disease, a model could learn from this data."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError, listing
from pdembed.evaluation import manuscript
from pdembed.heads.rows import Rows
from pdembed.report import plots
from pdembed.report.page import Figure, Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.text import Shown, count, pick
from pdembed.studies.auditing import checks
from pdembed.studies.auditing.findings import audit_findings, unmade_checks
from pdembed.studies.auditing.shortcuts import ALL, RISK, SHORTCUT_CAPTION, shortcut_checks
from pdembed.studies.crossing import labelled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS_SHOWN = 100


@dataclass(repr=False, eq=False)
class Audit(Result):
    """The result of `audit`.

    Attributes
    ----------
    table : DataFrame
        A row per ``corpus`` and ``check``: ``auroc`` with its interval, ``p_value``, and whether
        it is ``flagged`` as a problem. A check that could not be made has a ``note``.
    duplicates : DataFrame
        The clips that are copies of one recording, numbered by ``recording``.
    doubtful : DataFrame
        The files that hold no voice, are truncated, or are not the vowel that they claim to be.
    skipped : DataFrame
        Each corpus's skipped files by class.
    """

    table: pd.DataFrame
    duplicates: pd.DataFrame
    doubtful: pd.DataFrame
    skipped: pd.DataFrame
    notes: list[str]
    settings: dict[str, Any]
    _data: Embeddings

    @property
    def title(self) -> str:
        return f"Audit: {count(self.table['flagged'].sum(), 'check')} flagged"

    @cached_property
    def findings(self) -> list[str]:
        """The table in plain sentences."""
        return audit_findings(self.table, self.duplicates, self.doubtful, self.skipped)

    @property
    def headline(self) -> pd.DataFrame:
        """How well the label follows from each fact alone, in each corpus."""
        table = self.table[self.table["speakers"].notna() & (self.table["corpus"] != ALL)]
        return pick(
            table[table["check"] != checks.CORPUS_FROM_EMBEDDING], ["check", "corpus", "auroc"]
        )

    def plot(self, corpus: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the AUROC of each check, for one corpus or for all."""
        table = self.headline
        if corpus is None:
            return plots.plot_forest(table, ax=ax)
        if corpus not in set(table["corpus"]):
            raise PdembedError(
                f"corpus={corpus!r} is not one of {listing(table['corpus'].unique())}."
            )
        return plots.plot_estimates(
            table[table["corpus"] == corpus], rows="check", title=corpus, ax=ax
        )

    def _shown(self) -> Shown:
        made = self.table[self.table["auroc"].notna() | self.table["flagged"]]
        rule = f"A check is flagged where its p value, adjusted for all checks, is {RISK} or less."
        shown = pick(
            made, ["corpus", "check", "speakers", "auroc", "p_value", "adjusted_p_value", "flagged"]
        )
        return Shown(self.title, self.findings, {rule: shown}, self.notes)

    def _report(self) -> Report:
        panels = [partial(self.plot, corpus) for corpus in self.headline["corpus"].unique()]
        caption = "0.5 is chance. The embedding's row shows what the voice gives a linear model."
        flagged = pick(self.table[self.table["flagged"]], ["corpus", "check", "detail"])
        first = f"At most {_MOST_ROWS_SHOWN} rows are shown; the CSV file has all."
        statistics = (
            f"{SHORTCUT_CAPTION} There were {self.settings['n_permutations']:,} shuffles "
            "(Westfall and Young, 1993). Spectra and embeddings were tested by ridge regression "
            "in five folds."
        )
        sections = [
            Section(
                "What gives the label away?",
                [
                    Table("Flagged checks", flagged),
                    Figure("audit", "Each fact alone", panels, caption, left=1.2),
                ],
                [Table("Every check", self.table, SHORTCUT_CAPTION, "audit", for_paper=True)],
            ),
            Section(
                "Is anything wrong with the files?",
                [
                    Table("Copies of one recording", self.duplicates[:_MOST_ROWS_SHOWN], first),
                    Table("Doubtful files", self.doubtful[:_MOST_ROWS_SHOWN], first),
                    Table("Skipped files by class", self.skipped, name="skipped"),
                ],
            ),
        ]
        files = {"duplicates": self.duplicates, "doubtful": self.doubtful}
        methods = manuscript.methods(self._data, [], "", statistics)
        return Report(sections, manuscript.participants(self._data), methods, files, self.settings)


def audit(data: Embeddings, *, n_permutations: int = 999, random_state: int | None = 1337) -> Audit:
    """Look for shortcuts and leaks that would let a model score without hearing the disease.

    Within each corpus, it tests how well the label follows from age, sex, sample rate, duration,
    level, the spectrum of the pauses and the mix of tasks, each alone; and, by permuting labels
    between speakers, whether it follows from the embedding at all. It also tests how well the
    corpus follows from the embedding, and looks for copies of a recording, for the same people in
    two corpora, for files without a voice, and for files that were skipped more in one class.

    Parameters
    ----------
    data : Embeddings
    n_permutations : int
        Shuffles of the speakers' labels.
    random_state : int
        Seeds the shuffles, the folds and the intervals.

    Returns
    -------
    Audit
        With ``.table``, ``.findings``, ``.plot()`` and ``.save(folder)``.
    """
    known, notes = labelled(data)
    shortcuts = shortcut_checks(known, n_permutations=n_permutations, random_state=random_state)
    layers = Rows.of(data).default_layers()
    duplicates, skipped = checks.duplicates_of(data, layers[0]), checks.skipped_by_class(data)
    rows = checks.file_checks(data, duplicates, skipped)
    rows += checks.embedding_checks(known, layers, n_permutations, random_state)
    rows = [{"flagged": False, "detail": "", "note": ""} | row for row in rows]
    table = pd.DataFrame([*shortcuts.to_dict("records"), *rows]).astype({"speakers": "Int64"})
    table = table.iloc[np.lexsort((table["corpus"].to_numpy(str), table["corpus"] == ALL))]
    if "sound" in data.meta and (unheard := data.meta["sound"].isna().sum()):
        notes.append(
            f"{count(unheard, 'clip')} came from an earlier release, which did not look for near "
            "copies or listen for a voice. Run extract on them again: it embeds nothing twice."
        )
    settings = {
        "backbone": data.backbone or "none: wrapped arrays",
        "layers of the embedding checks": listing(layers),
        "n_permutations": n_permutations,
        "random_state": random_state,
    }
    notes += unmade_checks(table)
    return Audit(
        table.reset_index(drop=True),
        duplicates,
        checks.doubtful_files(data),
        skipped,
        notes,
        settings,
        data,
    )
