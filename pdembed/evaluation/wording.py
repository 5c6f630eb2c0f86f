"""Plain sentences that claim no more than an interval allows."""

import numpy as np

from pdembed.evaluation.intervals import Estimate
from pdembed.evaluation.matching import MAX_AGE_GAP
from pdembed.report.text import count


def verdict(estimate: Estimate, reference: float, above: str, below: str, unclear: str) -> str:
    """Choose words by where the whole interval lies."""
    return above if estimate.low > reference else below if estimate.high < reference else unclear


def against_chance(auroc: Estimate) -> str:
    """Place an AUROC against 0.5."""
    return verdict(auroc, 0.5, "better than chance", "worse than chance", "compatible with chance")


def separation(auroc: Estimate) -> str:
    """Describe a speaker-level AUROC."""
    if np.isnan(auroc):
        return "There is no AUROC, because it needs both patients and controls."
    return f"Speaker by speaker, the AUROC is {auroc}: {against_chance(auroc)}."


def matching(auroc: Estimate, pairs: float) -> str:
    """Describe the AUROC among matched pairs."""
    alike = f"of the same sex and within {MAX_AGE_GAP} years of age"
    if not pairs:
        return (
            f"No patient and control are known to be {alike}, so age or sex may explain any "
            "success."
        )
    rest = "." if auroc.low > 0.5 else ", so age or sex may explain any success."
    return (
        f"Among {count(pairs, 'patient-control pair')} {alike}, the AUROC is {auroc}: "
        f"{against_chance(auroc)}{rest}"
    )


def fairness(difference: Estimate, missing: str = "") -> str:
    """Describe the FNR difference, or say why there is none."""
    if np.isnan(difference):
        return f"Missed patients cannot be compared by sex, because {missing}."
    words = verdict(
        difference,
        0,
        "Women are missed more often than men",
        "Men are missed more often than women",
        "The data do not show whether women or men are missed more often",
    )
    return f"{words}: the FNR difference (female minus male) is {difference}."
