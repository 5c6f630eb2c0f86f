"""The audit's checks of the embeddings and of the files."""

from typing import Any

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.namesakes import namesakes
from pdembed.embeddings.speakers import SPEAKER
from pdembed.embeddings.tables import doubtful
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored
from pdembed.heads.rows import Rows
from pdembed.report.text import count
from pdembed.studies.auditing import probes
from pdembed.studies.auditing.shortcuts import ALL, RISK, TOO_FEW, each_corpus

EMBEDDING = "embedding"
CORPUS_FROM_EMBEDDING = "corpus from embedding"
SAME_PEOPLE = "same people"

Row = dict[str, Any]


def embedding_checks(
    data: Embeddings, layers: tuple[int, ...], n_permutations: int, random_state: int | None
) -> list[Row]:
    """Test whether the label follows from the voice, and how far the corpus does."""
    rng, bootstrap = np.random.default_rng(random_state), Bootstrap(500, random_state)
    rows, vectors = [], {}
    for corpus, people in each_corpus(data):
        clips = Rows.of(people.data)
        X = clips.features(layers, people.data.stats)
        X = np.where(np.isnan(X), clips.column_means(), X) if np.isnan(X).any() else X
        vectors[corpus] = people.means(X)
        probe: probes.Probe | str = TOO_FEW
        if people.testable:
            labels = probes.permuted_labels(people.y, n_permutations, rng)
            probe = probes.vector_probe(people.means(X, by_task=True), labels, rng)
        rows.append({"corpus": corpus, "check": EMBEDDING} | people.row(probe, bootstrap))
    vectors = {corpus: X for corpus, X in vectors.items() if len(X) >= probes.N_FOLDS}
    if len(vectors) < 2:
        return rows
    member = np.repeat(
        np.eye(len(vectors), dtype=np.float32), list(map(len, vectors.values())), axis=0
    )
    scores = probes.out_of_fold(np.vstack(list(vectors.values())), member, rng)
    for n, corpus in enumerate(vectors):
        auroc = bootstrap.estimate(
            Scored.of(member[:, n], scores[:, n], np.arange(len(member)), dependence=1)
        )
        rows.append(
            {"corpus": corpus, "check": CORPUS_FROM_EMBEDDING, "speakers": len(member)}
            | auroc.columns("auroc")
        )
    return rows


def duplicates_of(data: Embeddings, layer: int) -> pd.DataFrame:
    """List the clips that share a recording, exactly or as near copies."""
    if "audio_id" in data.meta and data.meta["audio_id"].notna().all():
        recording = pd.factorize(data.people.recording)[0]
    else:
        recording = pd.factorize(np.array([row.tobytes() for row in data.features(layer)], object))[
            0
        ]
    repeated = np.bincount(recording)[recording] > 1
    clips = data.meta.loc[repeated, [*SPEAKER, "task", "label", "path"]]
    clips.insert(0, "recording", pd.factorize(recording[repeated])[0] + 1)
    return clips.sort_values("recording", kind="stable").reset_index(drop=True)


def doubtful_files(data: Embeddings) -> pd.DataFrame:
    """List the files that were embedded although something is wrong with them."""
    columns = [*SPEAKER, "label", "path"]
    parts = [
        data.meta.loc[rows, columns].assign(problem=name)
        for name, rows in doubtful(data.meta).items()
    ]
    return pd.concat(parts, ignore_index=True)


def skipped_by_class(data: Embeddings) -> pd.DataFrame:
    """Count skipped files by class, and test whether one class's speakers lost files more often."""
    from scipy.stats import fisher_exact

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


def file_checks(data: Embeddings, duplicates: pd.DataFrame, skipped: pd.DataFrame) -> list[Row]:
    rows = [
        {
            "corpus": ALL,
            "check": "duplicates",
            "flagged": bool(len(duplicates)),
            "detail": count(len(duplicates), "clip"),
        }
    ]
    for first, second, n in namesakes(data.meta) if "audio_id" in data.meta else ():
        detail = f"{first} and {second} list {n:,} speakers with the same ids, sexes and ages"
        rows.append({"corpus": ALL, "check": SAME_PEOPLE, "flagged": True, "detail": detail})
    for row in skipped.to_dict("records"):
        detail = f"{row['patient_files']:,} of patients, {row['control_files']:,} of controls"
        check = {"corpus": row["corpus"], "check": "skipped files", "p_value": row["p_value"]}
        rows.append(check | {"flagged": row["p_value"] <= RISK, "detail": detail})
    return rows
