"""Plain sentences that claim no more than an interval allows. They are written from numbers."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pdembed.evaluation.estimates import Estimate, estimate_of
from pdembed.evaluation.groups import Groups
from pdembed.evaluation.matching import FEWEST_MATCHED
from pdembed.report.style import shortened
from pdembed.report.text import count, joined, number

MOST_FINDINGS = 6
# Smaller effects are not worth planning a study for.
LEAST_EFFECT = {"auroc": 0.05, "rate": 0.15}


class Finding(NamedTuple):
    """An answer; or a question that is left open, and how many times the speakers it would take."""

    text: str = ""
    open_question: str = ""
    times: float = np.nan


def summary(findings: Iterable[Finding], n_speakers: int) -> list[str]:
    """Return the answers, with one sentence for all that the data cannot tell."""
    findings = list(findings)
    texts = [finding.text for finding in findings if finding.text][:MOST_FINDINGS]
    if not (unclear := [finding for finding in findings if finding.open_question]):
        return texts
    asked = joined([finding.open_question for finding in unclear], "or")
    needed = [
        _rounded(n_speakers * max(own.times, 1.5)) for own in unclear if np.isfinite(own.times)
    ]
    size = " to ".join(f"{n:,}" for n in sorted({min(needed), max(needed)})) if needed else ""
    sentence = f"With {count(n_speakers, 'speaker')}, the data cannot tell {asked}."
    sentence += f" That would take about {size}." if size else ""
    return (
        [*texts, sentence]
        if len(texts) < MOST_FINDINGS
        else [*texts[:-1], f"{texts[-1]} {sentence}"]
    )


def _rounded(size: float) -> int:
    step = 10 ** max(int(math.log10(size)) - 1, 1)
    return math.ceil(size / step) * step


def undecided(
    question: str, estimate: Estimate, reference: float = 0, kind: str = "auroc", text: str = ""
) -> Finding:
    """Leave a question open, with the growth that gives 80% power for the effect that was seen."""
    effect = max(abs(estimate - reference), LEAST_EFFECT[kind])
    return Finding(text, question, (1.43 * (estimate.high - estimate.low) / 2 / effect) ** 2)


def verdict(estimate: Estimate, reference: float, above: str, below: str, unclear: str) -> str:
    """Choose words by where the whole interval lies."""
    return above if estimate.low > reference else below if estimate.high < reference else unclear


def is_clear(estimate: Estimate, reference: float = 0) -> bool:
    return estimate.low > reference or estimate.high < reference


def against_chance(estimate: Estimate, chance: float = 0.5) -> str:
    """Place an AUROC, or a correlation, against guessing."""
    return verdict(
        estimate, chance, "better than chance", "worse than chance", "compatible with chance"
    )


def works(
    subject: str, estimate: Estimate, measure: str = "an AUROC", chance: float = 0.5
) -> Finding:
    """Say whether a model does better than guessing."""
    text = (
        f"{subject} has {measure} of {estimate}: {against_chance(estimate, chance)} ({chance:g})."
    )
    if is_clear(estimate, chance) or estimate.high < chance + LEAST_EFFECT["auroc"]:
        return Finding(text)
    return undecided("whether it works", estimate, chance, text=text)


def rates(sensitivity: float, specificity: float) -> str:
    """Describe an operating point."""
    return f"catches {sensitivity:.0%} of patients and clears {specificity:.0%} of controls"


def beyond_age(
    by_age: Estimate,
    matched: Mapping[str, Any],
    gain: Estimate | None = None,
    over: str = "age and sex",
) -> Finding:
    """Say what age alone achieves, what is left among matched pairs, and what the voice adds."""
    if np.isnan(by_age):
        return Finding("Ages are not known for both classes, so age may explain any success.")
    text, voice = f"Age alone has an AUROC of {number(by_age)}.", estimate_of(matched, "auroc")
    enough = matched["speakers"] >= FEWEST_MATCHED
    if enough:
        text += (
            f" In {matched['pairs']:,.0f} matched pairs, the voice scores "
            f"{voice} and age {number(matched['pair_age_auroc'])}."
        )
    else:
        text += " Too few patients and controls match in age and sex to compare them."
    if gain is not None and not np.isnan(gain):
        text += f" The voice adds {gain} to {over}."
    # What is left of age within the pairs is the figure to beat.
    to_beat = max(0.5, matched["pair_age_auroc"]) if enough else np.nan
    if voice.low > to_beat or (gain is not None and gain.low > 0 and over.startswith("age")):
        return Finding(f"The model hears more than age. {text}")
    question = "whether it hears more than age"
    if gain is not None and not np.isnan(gain):
        return undecided(question, gain, text=text)
    return undecided(question, voice, to_beat, text=text) if enough else Finding(text, question)


def who_is_missed(row: Mapping[str, Any], groups: Groups) -> Finding:
    """Say which group's patients are missed more, from the columns of `fnr_columns`."""
    difference = estimate_of(row, "fnr_difference")
    if np.isnan(difference):
        return Finding()
    if not is_clear(difference):
        return undecided(
            f"whether misses differ by {shortened(groups.column, 24)}", difference, kind="rate"
        )
    missed = {name: row[f"fnr_{name}"] for name in groups.words if not np.isnan(row[f"fnr_{name}"])}
    worst, best = max(missed, key=missed.__getitem__), min(missed, key=missed.__getitem__)
    names = {"female": "women", "male": "men"} if groups.column == "sex" else {}
    first, second = (
        names.get(own, f"patients with {groups.column} {own}") for own in (worst, best)
    )
    return Finding(
        f"It misses {first} more often than {second}: {missed[worst]:.0%} against "
        f"{missed[best]:.0%}."
    )
