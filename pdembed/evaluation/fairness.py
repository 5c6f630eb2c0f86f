"""Who is missed: false-negative rates by sex, and the sweep that trades them against thresholds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pdembed.errors import PdembedError, listing
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored
from pdembed.evaluation.thresholds import count_at_least
from pdembed.options import check_share
from pdembed.report import plots
from pdembed.report.text import Readable, Shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THRESHOLDS = np.linspace(0.01, 0.99, 199)
SEXES = {"F": "female", "M": "male"}


def fnr_by_sex(scored: Scored, sex: np.ndarray, bootstrap: Bootstrap) -> dict[str, float]:
    """Return the columns ``fnr_female``, ``fnr_male`` and ``fnr_difference``, with intervals."""
    women, men = (scored[(sex == code) & (scored.y == 1)] for code in SEXES)
    female, male = (bootstrap.estimate(own, "sensitivity").complement() for own in (women, men))
    difference = bootstrap.gap(men, women, "sensitivity").columns("fnr_difference")
    return female.columns("fnr_female") | male.columns("fnr_male") | difference


def missing_patients(y: np.ndarray, sex: np.ndarray) -> str:
    """Say why there is no FNR difference; nothing if there is one."""
    if not any((sex == code).any() for code in SEXES):
        return "no speaker's sex is known"
    absent = [name for code, name in SEXES.items() if not ((sex == code) & (y == 1)).any()]
    return f"there is no {' or '.join(absent)} patient" if absent else ""


@dataclass(frozen=True)
class Recommendation:
    """A threshold, with its means over seeds on the very scores that chose it.

    ``failed_constraints`` names ``"sensitivity"``, ``"specificity"``, both or neither.
    """

    threshold: float
    sensitivity: float
    specificity: float
    fnr_difference: float
    abs_fnr_difference: float
    failed_constraints: tuple[str, ...]

    def __repr__(self) -> str:
        failed = " and ".join(self.failed_constraints)
        return (
            f"Threshold {self.threshold:.4f}: sensitivity {self.sensitivity:.2f}, specificity "
            f"{self.specificity:.2f}, |FNR difference| {self.abs_fnr_difference:.2f}"
            + (f"; none met both minimums, and this one fails on {failed}" if failed else "")
        )


@dataclass(frozen=True, repr=False, eq=False)
class ThresholdSweep(Readable):
    """The result of `threshold_sweep`.

    Attributes
    ----------
    table : DataFrame
        199 rows of ``threshold, sensitivity, specificity, fnr_female, fnr_male, fnr_difference,
        abs_fnr_difference``, each a mean over seeds. The difference is female minus male.
    missing : str
        Why some columns are NaN, if any are.
    """

    table: pd.DataFrame
    missing: str

    def recommend(
        self, min_sensitivity: float = 0.6, min_specificity: float = 0.5
    ) -> Recommendation:
        """Pick the threshold with the least absolute FNR difference that meets both minimums.

        Ties go to higher sensitivity, higher specificity, then the lower threshold. If none
        qualifies, the least total shortfall wins and ``failed_constraints`` says what failed.
        Sweep validation scores, and measure the chosen threshold on other speakers.

        Raises
        ------
        PdembedError
            If the scores lack controls, female patients or male patients.
        """
        minimums = {"sensitivity": min_sensitivity, "specificity": min_specificity}
        for name, minimum in minimums.items():
            check_share(f"min_{name}", minimum)
        if self.missing:
            raise PdembedError(f"No threshold can be recommended, because {self.missing}.")
        column = {str(name): values.to_numpy() for name, values in self.table.items()}
        short = {
            name: np.maximum(minimum - column[name], 0).round(12)
            for name, minimum in minimums.items()
        }
        shortfall = (short["sensitivity"] + short["specificity"]).round(11)
        gap = column["abs_fnr_difference"]
        best = np.lexsort((-column["specificity"], -column["sensitivity"], gap, shortfall))[0]
        kept = ("threshold", *minimums, "fnr_difference", "abs_fnr_difference")
        return Recommendation(
            **{name: float(column[name][best]) for name in kept},
            failed_constraints=tuple(name for name in minimums if short[name][best]),
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the rates against the threshold, marking the recommended one."""
        marks = {} if self.missing else {"recommended": self.recommend().threshold}
        return plots.plot_sweep(self.table, marks, ax=ax)

    def _shown(self) -> Shown:
        verdict = f"No recommendation: {self.missing}" if self.missing else repr(self.recommend())
        title = f"Sweep of {len(self.table)} thresholds (every 22nd shown)"
        return Shown(title, [f"{verdict}."], {"": self.table[::22]})


def threshold_sweep(y: ArrayLike, scores: ArrayLike, sex: ArrayLike) -> ThresholdSweep:
    """Measure sensitivity, specificity and FNR by sex at 199 thresholds from 0.01 to 0.99.

    Parameters
    ----------
    y : array of shape (n,)
        1 for a patient, 0 for a control.
    scores : array of shape (n,) or (seeds, n)
        Probabilities of being a patient. A score at the threshold is positive.
    sex : array of shape (n,)
        ``"F"``, ``"M"`` or missing. Rows without a sex count in sensitivity and specificity.

    Returns
    -------
    ThresholdSweep
        With ``.table``, ``.recommend()`` and ``.plot()``.

    Raises
    ------
    PdembedError
        If the shapes disagree, or a label, a score or a sex is not of its kind.
    """
    y, scores, sex = _checked(y, scores, sex)
    groups = [y == 1, y == 0, (y == 1) & (sex == "F"), (y == 1) & (sex == "M")]
    patients, controls, women, men = (float(rows.sum()) or np.nan for rows in groups)
    caught, alarms, women_caught, men_caught = (
        np.array([count_at_least(own[rows], THRESHOLDS) for own in scores]) for rows in groups
    )
    # Whole numbers until the last division, so that equal rates stay equal.
    gap, seeds = men_caught * women - women_caught * men, len(scores)
    table = {
        "threshold": THRESHOLDS,
        "sensitivity": caught.sum(axis=0) / (seeds * patients),
        "specificity": (controls - alarms).sum(axis=0) / (seeds * controls),
        "fnr_female": (women - women_caught).sum(axis=0) / (seeds * women),
        "fnr_male": (men - men_caught).sum(axis=0) / (seeds * men),
        "fnr_difference": gap.sum(axis=0) / (seeds * women * men),
        "abs_fnr_difference": np.abs(gap).sum(axis=0) / (seeds * women * men),
    }
    missing = missing_patients(y, sex) or ("there is no control" if np.isnan(controls) else "")
    return ThresholdSweep(pd.DataFrame(table), missing)


def _checked(y: ArrayLike, scores: ArrayLike, sex: ArrayLike) -> tuple[np.ndarray, ...]:
    y, sex = np.asarray(y), np.asarray(sex, object)
    scores = np.atleast_2d(np.asarray(scores, float))
    if not scores.size or y.ndim != 1 or not y.shape == sex.shape == scores.shape[1:]:
        raise PdembedError(
            f"y has shape {y.shape}, scores {scores.shape} and sex {sex.shape}, but they need "
            "(n,), (n,) or (seeds, n), and (n,). Of predict_proba's result, pass column 1."
        )
    if wrong := [label for label in pd.unique(y) if pd.isna(label) or label not in (0, 1)]:
        raise PdembedError(f"y must be 1 for a patient and 0 for a control, not {listing(wrong)}.")
    if len(rows := np.flatnonzero(~((scores >= 0) & (scores <= 1)).all(axis=0))):
        raise PdembedError(
            f"scores must be probabilities between 0 and 1, but rows {listing(rows)} are not."
        )
    codes, spellings = pd.factorize(sex)
    known = {"": ""} | {word: code for code, name in SEXES.items() for word in (name, name[0])}
    words = [str(spelling).strip().lower() for spelling in spellings]
    if wrong := [word for word in words if word not in known]:
        raise PdembedError(f"sex must be 'F', 'M' or missing, not {listing(wrong)}.")
    return y, scores, np.array([*map(known.get, words), ""])[codes]
