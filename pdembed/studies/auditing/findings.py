"""An audit's tables in plain sentences."""

from pathlib import PurePath

import pandas as pd

from pdembed.embeddings.speakers import SPEAKER, speaker_names
from pdembed.errors import listing
from pdembed.report.text import count, joined, number, rows_with
from pdembed.studies.auditing.checks import CORPUS_FROM_EMBEDDING, EMBEDDING, SAME_PEOPLE
from pdembed.studies.auditing.shortcuts import ALL, CHECKS, CONSTANT, RISK

_MOST_CORPORA_TOLD = 3


def audit_findings(
    table: pd.DataFrame, duplicates: pd.DataFrame, doubtful: pd.DataFrame, skipped: pd.DataFrame
) -> list[str]:
    """Say what was found: leaks first if there are any, then shortcuts, the voice and the files."""
    found = [*_shortcuts(table), _embedding(table), _files(doubtful, skipped)]
    leaks = [
        f"{detail}, so they are probably the same people."
        for detail in rows_with(table, check=SAME_PEOPLE)["detail"][:1]
    ]
    leaks += [_duplicates(duplicates)] if len(duplicates) else []
    if leaks:
        return list(filter(None, [" ".join(leaks), *found]))
    return list(filter(None, [*found[:-1], f"No recording occurs twice. {found[-1]}".strip()]))


def unmade_checks(table: pd.DataFrame) -> list[str]:
    """Say which checks could not be made, and why."""
    unmade = table[table["check"].isin(CHECKS) & ~table["note"].isin(["", CONSTANT])]
    return [
        f"Not checked in {corpus}: "
        + "; ".join(
            f"{listing(checks)} ({str(why).lower().rstrip('.')})"
            for why, checks in own.groupby("note", sort=False)["check"]
        )
        + "."
        for corpus, own in unmade.groupby("corpus")
    ]


def _shortcuts(table: pd.DataFrame) -> list[str]:
    made = table[table["check"].isin(CHECKS) & table["p_value"].notna()]
    flagged = dict(list(made[made["flagged"]].groupby("corpus")))
    found = []
    for corpus, own in list(flagged.items())[:_MOST_CORPORA_TOLD]:
        rows = own.sort_values("auroc", ascending=False).to_dict("records")
        first = f"{rows[0]['check']} (AUROC {number(rows[0]['auroc'])}: {rows[0]['detail']})"
        checks = joined([first, *(f"{row['check']} ({number(row['auroc'])})" for row in rows[1:])])
        found.append(
            f"In {corpus!s}, a model can score without hearing the disease. The label follows "
            f"from {checks}."
        )
    if others := list(flagged)[_MOST_CORPORA_TOLD:]:
        found[-1] += f" There are shortcuts in {listing(others, 4)} too."
    if len(clean := made[~made["corpus"].isin(flagged)]):
        text = (
            f"In {listing(clean['corpus'].unique(), 4)}, no shortcut was found, though a weak one "
            "could be missed."
        )
        found = (
            [*found, text]
            if len(found) < _MOST_CORPORA_TOLD
            else [*found[:-1], f"{found[-1]} {text}"]
        )
    return found or unmade_checks(table)[:1]


def _embedding(table: pd.DataFrame) -> str:
    made, said = rows_with(table, check=EMBEDDING).dropna(subset="p_value"), []
    for words, own in {
        "beats": made[made["p_value"] <= 0.05],
        "does not beat": made[made["p_value"] > 0.05],
    }.items():
        if len(own):
            places = [f"{row['corpus']} ({number(row['auroc'])})" for row in own.to_dict("records")]
            said.append(f"{words} shuffled labels in {listing(places, 4)}")
    text = f"A linear model of the voice {', and '.join(said)}." if said else ""
    if len(apart := rows_with(table, check=CORPUS_FROM_EMBEDDING)):
        clear = (
            "tell corpora apart, so a model may not carry over"
            if (apart["auroc_low"] > 0.6).any()
            else "do not clearly tell the corpora apart"
        )
        text += f" The embeddings {clear}."
    if len(rows_with(table, corpus=ALL, check="corpus", flagged=True)):
        text += " The share of patients differs between corpora, so compare within each."
    return text.strip()


def _duplicates(duplicates: pd.DataFrame) -> str:
    holders = duplicates.drop_duplicates(["recording", *SPEAKER])
    shared = holders[holders.duplicated("recording", keep=False)]
    disputed = (duplicates.groupby("recording")["label"].nunique() > 1).sum()
    who = f" ({listing(speaker_names(shared), 2)})" if len(shared) else ""
    return (
        f"Duplicates: {count(duplicates['recording'].nunique(), 'recording')} used more than once, "
        f"{shared['recording'].nunique():,} under different speakers{who} and {disputed:,} with "
        "different labels. Keep one copy of each."
    )


def _files(doubtful: pd.DataFrame, skipped: pd.DataFrame) -> str:
    said = [
        f"{str(problem).capitalize()}: {listing([PurePath(path).name for path in paths], 2)}."
        for problem, paths in doubtful.groupby("problem", sort=False)["path"]
    ]
    for row in skipped[skipped["p_value"] <= RISK].to_dict("records")[:1]:
        said.append(
            f"In {row['corpus']}, files were skipped for {row['patients_affected']:,} of "
            f"{count(row['patients'], 'patient')} and {row['controls_affected']:,} of "
            f"{count(row['controls'], 'control')}, so what is left misrepresents one class."
        )
    return " ".join(said)
