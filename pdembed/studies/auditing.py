"""`audit`: what, other than the disease, a model could learn from this data."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import SPEAKER, speaker_names
from pdembed.errors import PdembedError, listing
from pdembed.evaluation.intervals import Bootstrap, Estimate
from pdembed.evaluation.result import estimate_of
from pdembed.evaluation.scored import Scored
from pdembed.heads.rows import Rows
from pdembed.report import page, plots
from pdembed.report.text import Readable, Shown, count
from pdembed.studies import probes
from pdembed.studies.scoring import labelled
from pdembed.studies.shortcuts import (
    ALL,
    FEWEST_PER_CLASS,
    RISK,
    each_corpus,
    shortcut_checks,
    shortcut_findings,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EMBEDDING = "embedding"
CORPUS_FROM_EMBEDDING = "corpus from embedding"
SHORTCUT_CAPTION = (
    "Each row predicts the label from one fact alone, speaker by speaker. The p value comes from "
    "shuffling labels between the corpus's speakers; the adjusted one allows for all checks "
    f"together, and flags a row at {RISK} or under."
)


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Readable):
    """The result of `audit`.

    Attributes
    ----------
    table : DataFrame
        A row per ``corpus`` and ``check``: ``auroc`` with its interval, ``p_value``, and whether
        it is ``flagged`` as a problem. A check that could not be made has a ``note``.
    findings : list of str
        The table in plain sentences.
    duplicates : DataFrame
        The clips that share a recording, numbered by ``recording``.
    skipped : DataFrame
        Each corpus's skipped files by class.
    """

    table: pd.DataFrame
    findings: list[str]
    duplicates: pd.DataFrame
    skipped: pd.DataFrame
    settings: dict[str, Any]

    def plot(self, corpus: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the AUROC of each check, for one corpus or for all."""
        table = self.table[self.table["speakers"].notna() & (self.table["corpus"] != ALL)]
        table = table[table["check"] != CORPUS_FROM_EMBEDDING]
        if corpus is None:
            return plots.plot_estimates(table, rows="check", series="corpus", ax=ax)
        if corpus not in set(table["corpus"]):
            raise PdembedError(
                f"corpus={corpus!r} is not one of {listing(table['corpus'].unique())}."
            )
        return plots.plot_estimates(
            table[table["corpus"] == corpus], rows="check", title=corpus, ax=ax
        )

    def save(self, folder: str | Path) -> Path:
        """Write ``report.html`` with its tables and figures, and return its path."""
        corpora = self.table.loc[self.table["check"] == EMBEDDING, "corpus"]
        checks: list[page.Table | page.Figure] = [
            page.Figure(
                "audit",
                "How well the label follows from each fact alone",
                [partial(self.plot, corpus) for corpus in corpora],
                "0.5 is chance. The embedding's row shows what the voice gives a linear model.",
                left=1.2,
            ),
            page.Table("Every check", self.table, SHORTCUT_CAPTION, "audit"),
        ]
        files = [page.Table("Skipped files by class", self.skipped, name="skipped")]
        if len(self.duplicates):
            caption = "The first 100 rows; duplicates.csv has all." * (len(self.duplicates) > 100)
            files.append(page.Table("Duplicate recordings", self.duplicates[:100], caption))
        return page.write_report(
            folder,
            title="Audit of shortcuts and leaks",
            findings=self.findings,
            sections=[page.Section("Shortcuts", checks), page.Section("Files", files)],
            settings=self.settings,
            files={"duplicates": self.duplicates},
        )

    def _shown(self) -> Shown:
        made = self.table[self.table["auroc"].notna() | self.table["flagged"]]
        title = f"Audit: {count(self.table['flagged'].sum(), 'check')} flagged (95% intervals)"
        columns = "^(corpus|check|speakers|auroc.*|.*p_value|flagged)$"
        rule = f"A check is flagged where its p value, adjusted for all checks, is {RISK} or less."
        return Shown(title, self.findings, {rule: made.filter(regex=columns)})


def audit(data: Embeddings, *, n_permutations: int = 999, random_state: int | None = 1337) -> Audit:
    """Look for shortcuts and leaks that would let a model score without hearing the disease.

    Within each corpus, it tests how well the label follows from age, sex, sample rate, duration,
    level, the spectrum of the pauses and the mix of tasks, each alone; and, by permuting labels
    between speakers, whether it follows from the embedding at all. It also tests how well the
    corpus follows from the embedding, and looks for duplicate recordings and for files that were
    skipped more in one class.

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
    rng, bootstrap = (
        np.random.default_rng(random_state),
        Bootstrap(500, random_state, out_of_fold=True),
    )
    layers = Rows.of(data).default_layers()
    duplicates, skipped = _duplicates(data, layers[0]), _skipped(data)
    checks = [
        *_file_checks(duplicates, skipped),
        *_embedding_checks(known, layers, n_permutations, rng, bootstrap),
    ]
    rows = [{"flagged": False, "detail": "", "note": ""} | row for row, _ in checks]
    table = pd.DataFrame([*shortcuts.to_dict("records"), *rows]).astype({"speakers": "Int64"})
    table = table.iloc[np.lexsort((table["corpus"].to_numpy(str), table["corpus"] == ALL))]
    findings = [
        *shortcut_findings(shortcuts),
        *filter(None, (words for _, words in checks)),
        *notes,
    ]
    settings = {
        "backbone": data.backbone or "none: wrapped arrays",
        "layers of the embedding checks": listing(layers),
        "n_permutations": n_permutations,
        "random_state": random_state,
    }
    return Audit(table.reset_index(drop=True), findings, duplicates, skipped, settings)


Check = tuple[dict[str, Any], str]


def _embedding_checks(
    data: Embeddings,
    layers: tuple[int, ...],
    n_permutations: int,
    rng: np.random.Generator,
    bootstrap: Bootstrap,
) -> list[Check]:
    checks, vectors = [], {}
    for corpus, people in each_corpus(data):
        X = Rows.of(people.data).features(layers, people.data.stats)
        vectors[corpus] = people.means(X)
        probe: probes.Probe | str = (
            f"Needs {FEWEST_PER_CLASS} patients and {FEWEST_PER_CLASS} controls."
        )
        if people.testable:
            labels = probes.permuted_labels(people.y, n_permutations, rng)
            probe = probes.vector_probe(people.means(X, by_task=True), labels, rng)
        row: dict[str, Any] = {"corpus": corpus, "check": EMBEDDING}
        row |= people.row(probe, bootstrap)
        words = (
            f"In {corpus}, a linear model on the embeddings reaches an AUROC of "
            f"{estimate_of(row, 'auroc')} out of fold, which "
            f"{'beats' if row['p_value'] <= 0.05 else 'does not beat'} labels shuffled between "
            f"speakers (p = {row['p_value']:.3f})."
        )
        checks.append((row, words * people.testable))
    vectors = {corpus: X for corpus, X in vectors.items() if len(X) >= probes.N_FOLDS}
    return checks + (_corpus_checks(vectors, rng, bootstrap) if len(vectors) > 1 else [])


def _corpus_checks(
    vectors: dict[str, np.ndarray], rng: np.random.Generator, bootstrap: Bootstrap
) -> list[Check]:
    """Tell each corpus's speakers from all the others'."""
    member = np.repeat(
        np.eye(len(vectors), dtype=np.float32), list(map(len, vectors.values())), axis=0
    )
    scores = probes.out_of_fold(np.vstack(list(vectors.values())), member, rng)
    aurocs: dict[str, Estimate] = {
        corpus: bootstrap.estimate(Scored.of(member[:, n], scores[:, n], np.arange(len(member))))
        for n, corpus in enumerate(vectors)
    }
    clear = [f"{corpus} {auroc}" for corpus, auroc in aurocs.items() if auroc.low > 0.6]
    words = (
        f"The embeddings tell corpora apart (AUROC against the rest: {listing(clear)}), so a "
        "model may not carry over from one to another."
        if clear
        else "The embeddings do not clearly tell the corpora apart."
    )
    rows = [
        {"corpus": corpus, "check": CORPUS_FROM_EMBEDDING, "speakers": len(member)}
        | auroc.columns("auroc")
        for corpus, auroc in aurocs.items()
    ]
    return [(row, words * (row is rows[-1])) for row in rows]


def _duplicates(data: Embeddings, layer: int) -> pd.DataFrame:
    meta = data.meta
    if "audio_id" in meta and meta["audio_id"].notna().all():
        recording = pd.factorize(meta["audio_id"])[0]
    else:
        recording = pd.factorize(np.array([row.tobytes() for row in data.features(layer)], object))[
            0
        ]
    repeated = np.bincount(recording)[recording] > 1
    clips = meta.loc[repeated, [*SPEAKER, "task", "label", "path"]]
    clips.insert(0, "recording", pd.factorize(recording[repeated])[0] + 1)
    return clips.sort_values("recording", kind="stable").reset_index(drop=True)


def _skipped(data: Embeddings) -> pd.DataFrame:
    """Count skipped files by class, and test whether one class's speakers lost files more often."""
    table = []
    for corpus, kept in data.meta.groupby("corpus"):
        lost = data.skipped[data.skipped["corpus"] == corpus]
        row, cells = {"corpus": corpus}, []
        for label, name in ((1, "patient"), (0, "control")):
            own = lost.loc[lost["label"] == label, "speaker"]
            losers, others = set(own), set(kept.loc[kept["label"] == label, "speaker"])
            row |= {f"{name}_files": len(own), f"{name}s_affected": len(losers)}
            row[f"{name}s"] = len(losers | others)
            cells.append([len(losers), len(others - losers)])
        unlabelled = int(lost["label"].isna().sum())
        table.append(row | {"unlabelled_files": unlabelled, "p_value": fisher_exact(cells).pvalue})
    return pd.DataFrame(table)


def _file_checks(duplicates: pd.DataFrame, skipped: pd.DataFrame) -> list[Check]:
    words = "No recording occurs twice."
    if len(duplicates):
        holders = duplicates.drop_duplicates(["recording", *SPEAKER])
        shared = holders[holders.duplicated("recording", keep=False)]
        disputed = (duplicates.groupby("recording")["label"].nunique() > 1).sum()
        words = (
            f"Duplicates: {count(duplicates['recording'].nunique(), 'recording')} used more than "
            f"once, {shared['recording'].nunique():,} under different speakers"
            + (f" ({listing(speaker_names(shared))})" if len(shared) else "")
            + f" and {disputed:,} with different labels. Keep one copy of each."
        )
    detail = count(len(duplicates), "clip")
    checks = [
        (
            {
                "corpus": ALL,
                "check": "duplicates",
                "flagged": bool(len(duplicates)),
                "detail": detail,
            },
            words,
        )
    ]
    for row in skipped.to_dict("records"):
        flagged = row["p_value"] <= RISK
        detail = f"{row['patient_files']:,} of patients, {row['control_files']:,} of controls"
        words = (
            f"In {row['corpus']}, files were skipped for {row['patients_affected']:,} of "
            f"{count(row['patients'], 'patient')} and {row['controls_affected']:,} of "
            f"{count(row['controls'], 'control')}"
            + (", so what is left misrepresents one class." if flagged else ".")
        )
        check = {"corpus": row["corpus"], "check": "skipped files", "p_value": row["p_value"]}
        any_lost = bool(row["patient_files"] or row["control_files"])
        checks.append((check | {"flagged": flagged, "detail": detail}, words * any_lost))
    return checks
