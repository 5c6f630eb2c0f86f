"""A study's tables in plain sentences."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pdembed.evaluation import wording
from pdembed.evaluation.result import estimate_of
from pdembed.report.text import NOTE_BREAK, count, number, rows_with
from pdembed.studies import baselines, models
from pdembed.studies.hypotheses import UNCLEAR, UNTESTED
from pdembed.studies.operating import FAIR, YOUDEN
from pdembed.studies.shortcuts import shortcut_findings

Tables = Mapping[str, pd.DataFrame]
# How near its best the exposure curve must come for a size to count as enough.
NEAR = 0.02
FEW_SPEAKERS = 20


def target_findings(tables: Tables, target: str, heads: list[str]) -> list[str]:
    """Say what the study shows about one target. Beyond the hypotheses, it is of the last head."""

    def rows(name: str, head: str = heads[-1], **wanted: object) -> pd.DataFrame:
        return rows_with(tables[name], target=target, head=head, **wanted)

    def per_head(describe: Callable[[Callable[..., pd.DataFrame]], str]) -> str:
        said = {head: describe(partial(rows, head=head)) for head in heads}
        if len(set(said.values())) == 1:
            return _capitalised(said[heads[0]])
        return " ".join(f"{_capitalised(head)} head: {words}" for head, words in said.items())

    model = rows("calibration", model=models.CALIBRATED).iloc[0]
    size = f"{count(model['patients'], 'patient')} and {count(model['controls'], 'control')}"
    few = ", too few for firm conclusions" * bool(
        min(model["patients"], model["controls"]) < FEW_SPEAKERS
    )
    checks = rows_with(tables["shortcuts"], corpus=target)
    who = f"the calibrated {heads[-1]} head" if len(heads) > 1 else "the calibrated model"
    auroc = estimate_of(model, "auroc")
    opening = (
        f"Trained on the other corpora and {_labelled(model)} labelled speakers of {target}, "
        f"{who} has an AUROC of {auroc} there, where guessing gives 0.5 and a perfect model 1. "
    ) * (not np.isnan(auroc))
    findings = [
        f"{opening}The test split of {target} holds {size}{few}.",
        *shortcut_findings(checks),
        f"H1, that a model of other corpora does worse on {target} than its own model. "
        + per_head(_h1),
        f"H2, that a few labelled speakers of {target} help. {per_head(_h2)}",
        "H3, that which sex is missed more depends on training data and threshold. "
        + per_head(_h3),
    ]
    if not np.isnan(model["auroc"]):
        findings += [
            _against_baselines(_capitalised(who), rows("baselines")),
            wording.matching(estimate_of(model, "matched_auroc"), model["matched_pairs"]),
            _at_threshold(model),
            _enough_speakers(rows("exposure")),
        ]
    return list(filter(None, findings))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _labelled(model: pd.Series) -> str:
    return model["target_data"].split()[0]


def _judged(
    rows: Callable[..., pd.DataFrame], name: str, before: str, after: str
) -> tuple[Any, ...]:
    """Return a hypothesis's verdict, its effect in words, and the rows of its two models."""
    test = rows("hypotheses", hypothesis=name).iloc[0]
    first, second = (rows("calibration", model=model).iloc[0] for model in (before, after))
    effect, alike = (estimate_of(test, column) for column in ("effect", "same_task_effect"))
    differs = test["verdict"] == UNCLEAR and (effect.low > 0 or effect.high < 0)
    words = f"{effect}" + f", but {alike} among clips of the same task" * differs
    return test["verdict"], words, first, second


def _why_not(first: pd.Series, second: pd.Series) -> str:
    notes = (first if np.isnan(first["auroc"]) else second)["note"].split(NOTE_BREAK)
    return " ".join(note for note in notes if note.startswith(("No model", "No draw", "No AUROC")))


def _h1(rows: Callable[..., pd.DataFrame]) -> str:
    verdict, effect, pooled, own = _judged(rows, "H1", models.POOLED, models.WITHIN)
    if verdict == UNTESTED:
        return f"{UNTESTED}. {_why_not(pooled, own)}"
    return (
        f"{verdict}; AUROC {number(pooled['auroc'])} against {number(own['auroc'])}, "
        f"a loss of {effect}."
    )


def _h2(rows: Callable[..., pd.DataFrame]) -> str:
    adapted = len(rows("calibration", model=models.ADAPTED))
    before = models.ADAPTED if adapted else models.POOLED
    verdict, effect, base, calibrated = _judged(rows, "H2", before, models.CALIBRATED)
    if verdict == UNTESTED:
        return f"{UNTESTED}. {_why_not(base, calibrated)}"
    return (
        f"{verdict}; AUROC {number(base['auroc'])}{' with unlabelled audio only' * adapted}, and "
        f"{number(calibrated['auroc'])} with {_labelled(calibrated)} labelled "
        f"speakers, a gain of {effect}."
    )


def _h3(rows: Callable[..., pd.DataFrame]) -> str:
    verdict = rows("hypotheses", hypothesis="H3").iloc[0]["verdict"]
    thresholds = rows("thresholds")
    if verdict == UNTESTED:
        return f"{UNTESTED}. {thresholds['note'].iloc[0].split(NOTE_BREAK)[-1]}".strip()
    gaps = thresholds.loc[thresholds["rule"].isin([YOUDEN, FAIR]), "fnr_difference"]
    return (
        f"{verdict}; the FNR difference runs from {number(gaps.min())} to {number(gaps.max())}"
        f"{', but the intervals overlap' * (verdict == UNCLEAR)}."
    )


def _against_baselines(who: str, table: pd.DataFrame) -> str:
    names = {
        baselines.DEMOGRAPHICS: "age and sex alone",
        baselines.DRAW_ALONE: "the drawn speakers without the other corpora",
        baselines.MFCC: "classical MFCC features",
    }
    by_verdict: dict[str, list[str]] = {}
    for _, row in table[table["model_lead"].notna() & table["baseline"].isin(names)].iterrows():
        lead = estimate_of(row, "model_lead")
        words = wording.verdict(lead, 0, "beats", "does worse than", "is not shown to beat")
        by_verdict.setdefault(words, []).append(
            f"{names[row['baseline']]} (AUROC {number(row['auroc'])})"
        )
    clauses = [
        f"{words} {(' or ' if 'not' in words else ' and ').join(own)}"
        for words, own in by_verdict.items()
    ]
    return f"{who} {'; it '.join(clauses)}." if clauses else ""


def _enough_speakers(curve: pd.DataFrame) -> str:
    curve = curve[curve["gain"].notna()]
    if len(curve) < 2:
        return ""
    last = curve.iloc[-1]
    gain = estimate_of(last, "gain")
    start = (
        f"How many speakers to record: going from none to {last['speakers']:,} labelled speakers "
        f"({last['percent']:.0f}% of the training split) changes the AUROC by {gain}"
    )
    if gain.low <= 0:
        return f"{start}, so the data do not show that any number helps."
    enough = curve[curve["auroc"] >= curve["auroc"].max() - NEAR].iloc[0]
    return (
        f"{start}. Of the sizes tried, the least whose mean comes within {NEAR} of the best is "
        f"{enough['speakers']:,} ({enough['percent']:.0f}%)."
    )


def _at_threshold(model: pd.Series) -> str:
    difference = estimate_of(model, "fnr_difference")
    return (
        f"At the threshold from the other corpora, its sensitivity is "
        f"{estimate_of(model, 'sensitivity')} and its specificity "
        f"{estimate_of(model, 'specificity')}. "
        f"{'' if np.isnan(difference) else wording.fairness(difference)}"
    ).strip()
